//! Where a board's rows come from: the one trait that publishers and reads use, and its kinds.

mod attached;
mod entry_ranking;
mod lazy_rows;
mod memory;
mod merged;
mod pages;
mod published;
mod ranking;

pub use attached::AttachedRanking;
pub use entry_ranking::EntryRanking;
pub use lazy_rows::{LazyRows, Selection, decode_all, fingerprint};
pub use memory::MemoryRanking;
pub use merged::follow_regions;
pub use pages::{Source, Window, positions_among};
pub use published::PublishedRanking;
pub use ranking::{Estimate, LedgerReads, Located, Placed, Ranking};
