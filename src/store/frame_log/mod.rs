//! The last minutes of each board's entries, which publishers append to and gateways follow.

mod memory;
mod redis;

use std::ops::Range;

use async_trait::async_trait;
pub use memory::MemoryLog;
pub use redis::RedisLog;

use super::StoreError;
use crate::{
    board::BoardId,
    frame::{Position, Record},
};

/// The newest records of a board, oldest first, with the store's clock when they were read.
#[derive(Debug)]
pub struct Tail {
    pub now_ms: u64,
    pub records: Vec<Record>,
}

#[derive(Clone, Debug)]
pub struct Append {
    /// The newest record that the writer saw; `None` for an empty log.
    pub after: Option<Position>,
    /// The store's clock must still be in this span.
    pub during_ms: Range<u64>,
    pub record: Record,
    /// How many of the newest records to keep.
    pub keep: usize,
}

#[async_trait]
pub trait FrameLog: Send + Sync {
    async fn tail(&self, board: &BoardId, count: usize) -> Result<Tail, StoreError>;

    /// The store's clock, which decides for every process which season is the current one.
    async fn now_ms(&self) -> Result<u64, StoreError> {
        // Any board's log tells the time, even an empty one.
        Ok(self
            .tail(&"clock/clock".parse().expect("the id is plain"), 1)
            .await?
            .now_ms)
    }

    /// Appends in one atomic step if both conditions hold, and says whether it did.
    async fn append(&self, board: &BoardId, append: Append) -> Result<bool, StoreError>;

    /// Delivers the records above `after`, then each new one, until the receiver is dropped. A store that is down
    /// or has gone back is only silent: the reader must notice that and read the tail.
    fn follow(&self, board: &BoardId, after: Option<Position>) -> flume::Receiver<Record>;

    /// Nothing more will be appended. A store whose logs lapse by themselves need do nothing.
    fn retire(&self, _: &BoardId) {}
}
