//! What an admin does to a board and sees of it: rulings, sheets, holds, lists and the true standings.

pub(super) mod holds;
pub(super) mod listing;
mod overrides;
mod overview;
pub(super) mod redactions;
mod rulings;
mod sheets;
pub(super) mod true_rows;

pub use listing::{Page, PlayerFile, player_file, review_queue, ruling_log};
pub use overrides::{BackupDuty, OverriddenBoard, OverrideStore, OverridesBackup};
pub use overview::{Overview, overview};
pub use rulings::rule;
