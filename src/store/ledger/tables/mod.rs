//! The queries of the ledger, with one module for each table. The migrations of each database define the tables.

pub mod boards;
pub mod certificates;
pub mod commits;
pub mod histograms;
pub mod lookup;
pub mod overrides;
pub mod players;
pub mod redactions;
pub mod results;
pub mod rulings;
pub mod seasons;
pub mod sort_keys;
pub mod standings;
