//! The trait that both frame logs implement.

use std::ops::Range;

use async_trait::async_trait;

use crate::{
    board::BoardId,
    frame::{Position, Record},
    store::StoreError,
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

    /// Returns the store's clock, by which every process decides which season is the current one.
    async fn now_ms(&self) -> Result<u64, StoreError> {
        // Reading any board's log also reads the clock, even if the log is empty.
        Ok(self
            .tail(&"clock/clock".parse().expect("the id is plain"), 1)
            .await?
            .now_ms)
    }

    /// Appends atomically if both conditions of `append` are met. Returns true if it did.
    async fn append(&self, board: &BoardId, append: Append) -> Result<bool, StoreError>;

    /// Delivers the records after `after`, and then each new one, until the receiver is dropped. If
    /// the store is down or has lost records, nothing arrives. The reader must notice that and read
    /// the tail.
    fn follow(&self, board: &BoardId, after: Option<Position>) -> flume::Receiver<Record>;

    /// Frees the log of a board that will get no more records. A store whose logs expire need do
    /// nothing.
    fn retire(&self, _: &BoardId) {}
}
