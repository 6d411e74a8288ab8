//! Decides when to reconnect. `web/client/backoff.js` does the same, so that a load test behaves
//! like a crowd of browsers.

use std::time::Duration;

/// A client gives up on a connection that has brought no frame after this long.
pub const FIRST_FRAME_WAIT: Duration = Duration::from_secs(8);
const FIRST_MAX_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A connection that lasted this long was a success, and the next wait starts short again.
const STABLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Returns the wait that the server asked for. Without one, it returns a random `fraction` (0
    /// to 1) of a limit that doubles with each failure.
    pub fn wait(&mut self, lasted: Duration, hint_ms: Option<u64>, fraction: f64) -> Duration {
        // A server that gives a hint is working, and a deploy may send a viewer on several times in
        // a row.
        if lasted >= STABLE_AFTER || hint_ms.is_some() {
            self.failures = 0;
        }
        let max_wait = FIRST_MAX_WAIT
            .saturating_mul(2u32.saturating_pow(self.failures))
            .min(LONGEST_WAIT);
        self.failures = self.failures.saturating_add(1);
        hint_ms.map_or(max_wait.mul_f64(fraction), Duration::from_millis)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_ceiling_and_start_again_after_a_success() {
        let mut backoff = Backoff::default();
        let waits: Vec<u64> = (0..100)
            .map(|_| backoff.wait(Duration::ZERO, None, 0.5).as_secs())
            .collect();
        assert_eq!((&waits[..5], waits[99]), (&[1, 2, 4, 8, 15][..], 15));
        assert_eq!(backoff.wait(STABLE_AFTER, None, 0.5).as_secs(), 1);
        assert_eq!(
            backoff.wait(STABLE_AFTER, Some(7312), 0.5).as_millis(),
            7312
        );
        (0..9).for_each(|_| assert!(backoff.wait(Duration::ZERO, Some(0), 0.5).is_zero()));
        assert_eq!(backoff.wait(Duration::ZERO, None, 0.5).as_secs(), 2);
    }
}
