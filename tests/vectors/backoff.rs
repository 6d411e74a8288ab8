//! How long a client waits after each of several attempts to connect. `fraction` stands in for its random number.

use std::time::Duration;

use fastrand::Rng;
use grandstand::client::Backoff;
use serde_json::json;

#[test]
fn each_wait_is_the_hint_or_within_thirty_seconds() {
    let mut random = Rng::with_seed(2027);
    let case = |_| {
        let mut backoff = Backoff::default();
        let attempt = |_| {
            let lasted_ms = [0, 0, 0, 0, 0, 300, 9999, 10_000][random.usize(..8)];
            let hint_ms = (random.u8(..10) == 0).then(|| random.u64(..3) * 4312);
            // Sixteenths of whole seconds are exact in every language.
            let fraction = f64::from(random.u8(..16)) / 16.0;
            let wait_ms = backoff
                .wait(Duration::from_millis(lasted_ms), hint_ms, fraction)
                .as_millis() as u64;
            assert!(hint_ms.map_or(wait_ms < 30_000, |hint_ms| wait_ms == hint_ms));
            json!({ "lasted_ms": lasted_ms, "hint_ms": hint_ms, "fraction": fraction, "wait_ms": wait_ms })
        };
        json!({ "attempts": (0..12).map(attempt).collect::<Vec<_>>() })
    };
    super::assert_file_has("backoff.jsonl", &(0..20).map(case).collect::<Vec<_>>());
}
