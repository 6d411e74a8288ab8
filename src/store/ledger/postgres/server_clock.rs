//! A database server's clock, as a process that talks to it knows it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A reading serves this long, so that many boards do not each ask for the time in every tick.
const FRESH_FOR: Duration = Duration::from_millis(50);

/// Holds the server's last reading and when it arrived. Between readings it runs on this machine's monotonic clock,
/// so this machine's time of day plays no part.
#[derive(Default)]
pub struct ServerClock(Mutex<Option<(i64, Instant)>>);

impl ServerClock {
    pub fn set(&self, server_ms: i64) {
        *self.0.lock() = Some((server_ms, Instant::now()));
    }

    pub fn is_fresh(&self) -> bool {
        self.0
            .lock()
            .is_some_and(|(_, arrived_at)| arrived_at.elapsed() < FRESH_FOR)
    }

    /// Until the server has answered once, this machine's time stands in. Nothing can be written before then.
    pub fn now_ms(&self) -> i64 {
        match *self.0.lock() {
            Some((server_ms, arrived_at)) => server_ms + arrived_at.elapsed().as_millis() as i64,
            None => jiff::Timestamp::now().as_millisecond(),
        }
    }
}
