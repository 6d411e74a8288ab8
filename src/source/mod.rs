//! Where a board's rows come from: the one trait that publishers and reads use, and its kinds.

mod answering;
mod attached;
mod lazy_rows;
mod memory;
mod merged;
mod pages;
mod published;
mod ranking;

pub use answering::Answering;
pub use attached::AttachedRanking;
pub use lazy_rows::{LazyRows, Selection, decode_all, fingerprint};
pub use memory::MemoryRanking;
pub use merged::follow_regions;
pub use pages::{Source, Window, positions_among};
pub use published::PublishedRanking;
pub use ranking::{Estimate, Located, Placed, Ranking, Records};
