//! A board's time. It is that of the ledger, so the clocks of the processes that share one play no part.

use std::time::{Duration, Instant};

/// A clock that is further behind than this has been put right after being ahead, and waiting for it would stop the board.
const LONGEST_STANDSTILL_MS: i64 = 600_000;
/// A reading that differs from the expected one by more than this is a step of the clock.
const LARGEST_DRIFT_MS: i64 = 5000;
/// A wrong clock is usually put right within this time, as after a machine has started.
const PROBATION: Duration = Duration::from_mins(1);

/// Returns the board's time. When the ledger's clock steps back a little, the board's waits for it at the last commit.
pub fn board_time(ledger_ms: i64, last_commit_ms: i64) -> i64 {
    if last_commit_ms - ledger_ms <= LONGEST_STANDSTILL_MS {
        ledger_ms.max(last_commit_ms)
    } else {
        ledger_ms
    }
}

/// Watches the board's time for steps, so that a clock that is wrong for a moment makes nothing final.
pub struct ClockWatch {
    /// When the clock was first read or last stepped, and what it read then.
    steady_since: (Instant, i64),
    last_reading: (Instant, i64),
    last_step_was_ahead: bool,
}

impl ClockWatch {
    pub fn new(now: Instant, clock_ms: i64) -> Self {
        Self {
            steady_since: (now, clock_ms),
            last_reading: (now, clock_ms),
            last_step_was_ahead: false,
        }
    }

    pub fn observe(&mut self, now: Instant, clock_ms: i64) {
        let (last_at, last_ms) = std::mem::replace(&mut self.last_reading, (now, clock_ms));
        let expected_ms = last_ms + (now - last_at).as_millis() as i64;
        if (clock_ms - expected_ms).abs() > LARGEST_DRIFT_MS {
            self.steady_since = (now, clock_ms);
            self.last_step_was_ahead = clock_ms > expected_ms;
        }
    }

    /// Returns true for a short while after the clock has stepped ahead, unless it has stepped back since.
    pub fn has_just_stepped_ahead(&self) -> bool {
        self.last_step_was_ahead && self.last_reading.0 - self.steady_since.0 < PROBATION
    }

    /// Returns true if the clock was first seen past this deadline, or stepped past it, only a short while ago.
    pub fn doubts(&self, deadline_ms: i64) -> bool {
        let (since, since_ms) = self.steady_since;
        deadline_ms <= since_ms && self.last_reading.0 - since < PROBATION
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_MS: i64 = 86_400_000;

    #[test]
    fn the_board_waits_for_a_small_step_back_and_follows_a_large_one() {
        let times = [
            DAY_MS + 1,
            DAY_MS - 5000,
            DAY_MS - 600_000,
            DAY_MS - 600_001,
        ]
        .map(|ms| board_time(ms, DAY_MS));
        assert_eq!(times, [DAY_MS + 1, DAY_MS, DAY_MS, DAY_MS - 600_001]);
    }

    #[test]
    fn a_deadline_is_believed_if_it_was_seen_to_pass_or_the_clock_has_held_for_a_minute() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut watch = ClockWatch::new(start, 1000);
        watch.observe(at(10), 11_000);
        assert_eq!([watch.doubts(500), watch.doubts(5000)], [true, false]);
        watch.observe(at(60), 61_000);
        assert!(!watch.doubts(500));

        watch.observe(at(61), DAY_MS);
        watch.observe(at(120), DAY_MS + 59_000);
        assert!(watch.doubts(DAY_MS / 2));
        watch.observe(at(121), DAY_MS + 60_000);
        assert!(!watch.doubts(DAY_MS / 2));
    }
}
