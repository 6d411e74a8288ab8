//! The rules of a board of results. Nothing here does I/O, reads a clock or is `async`.
//!
//! A rule takes a `BoardUpdate`, which holds the board's state, the time and the rows that the caller has loaded, and
//! leaves its effects there. The caller stores them in one transaction.

pub mod admit;
pub mod certification;
pub mod clock;
pub mod closing;
pub mod effects;
pub mod fault;
pub mod holds;
pub mod listed_result;
pub mod loaded_rows;
pub mod overrides;
pub mod player_rulings;
pub mod recount;
pub mod result_rulings;
pub mod row_times;
pub mod ruling;
pub mod season_rulings;
pub mod sheets;
pub mod sorting;
pub mod standings;
pub mod submission;
pub mod thresholds;
pub mod true_standings;
pub mod update;
