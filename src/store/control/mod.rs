//! Control data: what the processes of a fleet tell each other, apart from frames.

mod memory;
mod redis;
mod store;

pub use memory::MemoryControl;
pub use redis::RedisControl;
pub use store::ControlStore;
