//! The result of a run: as text, JSON and HTML, and merged from several machines.

mod distribution;
mod html;
mod merge;
mod output;
mod summary;
mod tally;
mod verdict;

pub use distribution::Distribution;
pub use merge::{MergeOptions, merge};
pub use output::Output;
pub use summary::{Report, Second};
pub use tally::{Tally, count};
