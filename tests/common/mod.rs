//! What the test programs share. Each uses a part of it.
#![allow(dead_code, unused_imports)]

mod identity;
mod process;
mod wire;

use std::time::Duration;

pub use identity::Identity;
pub use process::{Process, grandstand};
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
