//! Connections to Redis that reconnect by themselves: standalone, Sentinel or Cluster, with or
//! without TLS.

mod address;
mod clock;
mod cluster;
mod connection;
mod dialer;
mod link;
mod log_slot;
mod sentinel;
mod server_kind;

pub use address::{InvalidRedisUrl, RedisUrl};
pub use clock::TimedScript;
pub use link::{Link, Script};
pub use log_slot::LogSlot;
pub use server_kind::Wanted;
