//! Decides when viewers stall, leave and are cut off. It is given the time.

use std::time::Duration;

use crate::plan::Disruptions;

pub struct DisruptionSchedule {
    disruptions: Disruptions,
    /// This worker's part of the whole crowd.
    share: f64,
    leavers_so_far: u64,
    storms_so_far: u64,
}

/// Returns true if `number` is among `share` of all numbers, evenly spread.
pub fn is_among(number: usize, share: f64) -> bool {
    ((number + 1) as f64 * share).floor() > (number as f64 * share).floor()
}

impl DisruptionSchedule {
    pub fn new(disruptions: Disruptions, share: f64) -> Self {
        Self {
            disruptions,
            share,
            leavers_so_far: 0,
            storms_so_far: 0,
        }
    }

    /// Returns true if this slow viewer is not reading now. Each one stalls at a different time.
    pub fn is_stalled(&self, viewer: usize, since_start: Duration) -> bool {
        let turns = since_start.div_duration_f64(self.disruptions.stall.mul_f64(1.5))
            + viewer as f64 * 0.618;
        turns.fract() < 2.0 / 3.0
    }

    /// Returns how many more viewers are due to leave.
    pub fn leavers(&mut self, measured: Duration) -> u64 {
        let due = (measured.as_secs_f64() * f64::from(self.disruptions.churn) * self.share) as u64;
        due - std::mem::replace(&mut self.leavers_so_far, due)
    }

    /// Returns the share of the viewers to cut off, if a storm is due.
    pub fn storm(&mut self, measured: Duration) -> Option<f64> {
        let due = (measured.div_duration_f64(self.disruptions.storm_every) + 0.5) as u64;
        (self.disruptions.storm > 0.0 && due > std::mem::replace(&mut self.storms_so_far, due))
            .then_some(self.disruptions.storm)
    }
}
