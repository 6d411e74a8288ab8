//! Results in files: sheets as people save them, and a whole ledger as JSON Lines.
//!
//! An export is for backups, for moving between stores, and for counting again under new rules. It holds results,
//! rulings and signed certificates. Standings and archives are derived from those again.

mod export;
mod export_format;
mod import;
mod recount;
pub mod sheet;

pub use export::{OneSeason, export};
pub use import::{Imported, check_import, import};
pub use recount::recount;
