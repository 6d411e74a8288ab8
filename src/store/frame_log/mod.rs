//! The frame log: each board's entries from the last few minutes. Publishers append to it, and
//! gateways follow it.

mod log;
mod memory;
mod redis;

pub use log::{Append, FrameLog, Tail};
pub use memory::MemoryLog;
pub use redis::RedisLog;
