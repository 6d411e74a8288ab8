//! Bans and freezes on boards that have no ledger. They are called overrides, since the board's own rows stay as they are.

mod backup;
mod board;
mod rulings;
mod store;

pub use backup::OverridesBackup;
pub use board::OverriddenBoard;
pub use store::{BackupDuty, OverrideStore};
