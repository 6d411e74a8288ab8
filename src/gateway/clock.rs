//! The gateway's own monotonic clock. Delays and timeouts use it, so no other machine's clock can disturb them.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

/// Milliseconds since the process began. It is negative for entries of the frame log that are older than the process.
pub type Millis = i64;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Millis {
    millis(ORIGIN.elapsed())
}

/// The clock of `now`, in the form that rate limiters need.
#[derive(Clone, Copy)]
pub struct Monotonic;

impl governor::clock::Clock for Monotonic {
    type Instant = Duration;

    fn now(&self) -> Duration {
        ORIGIN.elapsed()
    }
}

/// Returns the time by the wall clock. It is only used to label things, never to measure a delay.
pub fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as u64
}

pub const fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}

pub async fn sleep_until(time: Millis) {
    tokio::time::sleep_until(*ORIGIN + Duration::from_millis(time.try_into().unwrap_or(0))).await;
}
