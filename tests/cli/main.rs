//! The real binary, as a user starts it.

mod commands;
#[path = "../common/mod.rs"]
mod common;
mod import_graph;
mod layout;
#[cfg(target_os = "linux")]
mod rude_crowd;
#[cfg(target_os = "linux")]
mod stalled_crowd;
#[cfg(unix)]
mod standards;

use std::net::SocketAddr;

use common::{Process, grandstand};

/// Two crowds together would need more descriptors and cores than a test may expect.
#[cfg(target_os = "linux")]
static ONE_CROWD_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

fn demo(tick: &str) -> (Process, SocketAddr) {
    let mut process = Process::start(&mut grandstand(&[
        "demo",
        "--listen",
        "127.0.0.1:0",
        "--tick",
        tick,
    ]));
    let address = process.address();
    (process, address)
}
