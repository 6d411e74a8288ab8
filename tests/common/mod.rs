//! What the test programs share. Each uses a part of it.
#![allow(dead_code, unused_imports)]

mod identity;
mod ports;
mod process;
mod stalls;
mod wire;

use std::time::Duration;

pub use identity::Identity;
pub use ports::free_port;
pub use process::{Process, grandstand};
pub use stalls::{Stopwatch, stalled_between};
pub use wire::{Response, Socket, UPGRADE, masked};

/// Far longer than anything should take, so that a busy machine fails no test.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(DEADLINE, wait)
        .await
        .unwrap_or_else(|_| panic!("timed out waiting until {what}"));
}

/// Returns the time now in a zone where it is about noon, so that no day, week or month ends during a test.
pub fn midday() -> jiff::ZonedDateTime {
    let now = jiff::Timestamp::now();
    let utc_hour = now.in_tz("UTC").unwrap().hour();
    // The sign in these zones' names is the opposite of their offset.
    now.in_tz(&format!("Etc/GMT{:+}", utc_hour - 12)).unwrap()
}

/// Returns the line of a board's settings that puts it in the zone of [`midday`].
pub fn midday_timezone() -> String {
    format!("timezone = '{}'", midday().time_zone().iana_name().unwrap())
}
