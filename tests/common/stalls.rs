//! Tells time that the product took from time that a busy machine took away.
//!
//! A thread asks to be woken every few milliseconds, and notes each time that it was woken late. The servers under test
//! were held up then too, so a test does not count that time against them.

use std::{
    ops::Range,
    sync::Once,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;

const STEP: Duration = Duration::from_millis(10);

static STALLS: Mutex<Vec<Range<Instant>>> = Mutex::new(Vec::new());
static LAST_WOKEN_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// Starts the thread, unless it runs already.
pub(super) fn watch() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        std::thread::spawn(|| {
            let mut woken_at = Instant::now();
            loop {
                let due = woken_at + STEP;
                std::thread::sleep(STEP);
                woken_at = Instant::now();
                if woken_at > due + STEP / 10 {
                    STALLS.lock().push(due..woken_at);
                }
                *LAST_WOKEN_AT.lock() = Some(woken_at);
            }
        });
    });
}

fn stalled_during(span: Range<Instant>) -> Duration {
    watch();
    // The thread may not have noted a stall that has only just ended.
    while *LAST_WOKEN_AT.lock() < Some(span.end) {
        std::thread::sleep(STEP / 10);
    }
    let overlap = |stall: &Range<Instant>| stall.end.min(span.end) - stall.start.max(span.start);
    STALLS.lock().iter().map(overlap).sum()
}

/// Returns how long the machine stalled between two Unix times in milliseconds, such as two versions.
pub fn stalled_between(unix_ms: Range<u64>) -> Duration {
    let now = Instant::now();
    let instant = |ms| {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(ms);
        now - time.elapsed().unwrap_or_default()
    };
    stalled_during(instant(unix_ms.start)..instant(unix_ms.end))
}

/// It stands still while the machine stalls. Use it for any upper bound on time.
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        watch();
        Self(Instant::now())
    }

    pub fn elapsed(&self) -> Duration {
        let now = Instant::now();
        (now - self.0).saturating_sub(stalled_during(self.0..now))
    }
}
