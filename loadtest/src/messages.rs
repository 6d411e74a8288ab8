//! What the leading process and its workers tell each other, as lines of JSON.
//!
//! A worker is sent an [`Assignment`], and then each new [`Phase`]. When its input ends, it reports once more and stops.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    plan::{Phase, Plan},
    report::Tally,
};

/// The viewers that one worker is to hold.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub plan: Plan,
    pub viewers: Range<usize>,
}

/// What a worker has seen since its last report. It sends one at the end of each second and of each phase.
#[derive(Serialize, Deserialize)]
pub struct WorkerReport {
    /// The Unix time in seconds.
    pub second: u64,
    pub phase: Phase,
    pub held: usize,
    /// How many viewers are on an old board. Only the last report counts them.
    pub behind: usize,
    pub tally: Tally,
}
