//! Ranks a board's standings: keeps each open season's ranking in step with the ledger, and answers reads.

pub(super) mod archive_reads;
pub(super) mod catch_up;
pub(super) mod cursor;
mod deadline;
pub(super) mod entries;
pub(super) mod histograms;
mod reads;
pub(super) mod reconcile;
pub(super) mod sort_key_writer;
pub(super) mod standing_batches;
pub(super) mod tiers;

pub use reconcile::reconcile;
pub use tiers::lift_cuts;
