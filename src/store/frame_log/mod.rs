//! The last minutes of each board's entries, which publishers append to and gateways follow.

mod memory;
mod redis;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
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

    /// Tells gateways what a publisher publishes. It lapses some minutes after it was last repeated.
    async fn announce(&self, text: &Bytes) -> Result<(), StoreError>;

    /// Each distinct announcement, the one heard last at the end. One that others have outlived by some seconds is
    /// left out. If all publishers are gone, the last ones stay.
    async fn announcements(&self) -> Result<Vec<Bytes>, StoreError>;

    /// The shed level that an admin has set for the whole fleet, if any.
    async fn admin_level(&self) -> Result<Option<u8>, StoreError>;

    async fn set_admin_level(&self, level: Option<u8>) -> Result<(), StoreError>;

    /// The revision of the organiser's orders for attached boards, and their text if that is above `known`.
    async fn orders(&self, known: u64) -> Result<(u64, Option<Bytes>), StoreError>;

    /// Only if the stored revision is `expected`. Says whether it was.
    async fn set_orders(
        &self,
        expected: u64,
        revision: u64,
        text: Bytes,
    ) -> Result<bool, StoreError>;

    /// Replaces what the process with this name says of itself.
    async fn report(&self, name: &str, text: Bytes) -> Result<(), StoreError>;

    /// Those of the last minutes, each with its age in milliseconds.
    async fn reports(&self) -> Result<Vec<(u64, Bytes)>, StoreError>;
}
