//! Boards whose results we keep: signed results and rulings in, standings and certificates out.
//!
//! The ledger is written first and is the only truth. Each commit also logs what it did to the rankings, which follow
//! that log, so that writing, repairing and rebuilding a ranking are one loop.
//!
//! `rules` decides and does no I/O. Every other folder loads rows for it, and stores its effects.

mod board;
pub mod files;
mod jobs;
pub mod moderation;
pub mod ranking;
mod rules;
pub mod seasons;
pub mod submit;
mod transaction;

pub use board::{Clock, Leaderboard};
pub use jobs::BackgroundJobs;
pub use rules::{
    admit::{Receipt, Status},
    fault::Fault,
    listed_result::ListedResult,
    ruling::{Action, LoggedRuling, Ruling, RulingAnswer, Verdict},
    submission::{CheckedResult, MAX_BATCH, MAX_BATCH_BYTES, Number, Submission, parse_json},
    thresholds::Thresholds,
};
