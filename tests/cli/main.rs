//! The real binary, as a user starts it.

mod commands;
#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod stalled_crowd;

use std::net::SocketAddr;

use common::{Process, grandstand};

fn demo(tick: &str) -> (Process, SocketAddr) {
    let mut process = Process::start(&mut grandstand(&["demo", "--listen", "127.0.0.1:0", "--tick", tick]));
    let address = process.address();
    (process, address)
}
