//! The frame log of a single process.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use dashmap::DashMap;
use tokio::time::Instant;

use super::log::{Append, FrameLog, Tail};
use crate::{
    board::BoardId,
    frame::{Position, Record},
    store::StoreError,
};

type Clock = Box<dyn Fn() -> Duration + Send + Sync>;

pub struct MemoryLog {
    boards: DashMap<BoardId, Stream>,
    since_epoch: Clock,
}

#[derive(Default)]
struct Stream {
    records: VecDeque<Record>,
    followers: Vec<flume::Sender<Record>>,
}

impl Default for MemoryLog {
    fn default() -> Self {
        let since_epoch = Box::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        Self {
            boards: DashMap::new(),
            since_epoch,
        }
    }
}

impl MemoryLog {
    /// Returns a log whose clock starts at `now` and follows the runtime's time, which a simulation
    /// can pause.
    pub fn starting_at(now: Duration) -> Self {
        let start = Instant::now();
        Self {
            since_epoch: Box::new(move || now + start.elapsed()),
            ..Self::default()
        }
    }

    fn clock_ms(&self) -> u64 {
        (self.since_epoch)().as_millis() as u64
    }
}

#[async_trait]
impl FrameLog for MemoryLog {
    async fn tail(&self, board: &BoardId, count: usize) -> Result<Tail, StoreError> {
        let records = self.boards.get(board).map_or_else(Vec::new, |stream| {
            stream
                .records
                .range(stream.records.len().saturating_sub(count)..)
                .cloned()
                .collect()
        });
        Ok(Tail {
            now_ms: self.clock_ms(),
            records,
        })
    }

    async fn append(&self, board: &BoardId, append: Append) -> Result<bool, StoreError> {
        let mut stream = self.boards.entry(board.clone()).or_default();
        let head = stream.records.back().map(|record| record.position);
        if head != append.after || !append.during_ms.contains(&self.clock_ms()) {
            return Ok(false);
        }
        stream
            .followers
            .retain(|follower| follower.send(append.record.clone()).is_ok());
        stream.records.push_back(append.record);
        let surplus = stream.records.len().saturating_sub(append.keep);
        stream.records.drain(..surplus);
        Ok(true)
    }

    fn follow(&self, board: &BoardId, after: Option<Position>) -> flume::Receiver<Record> {
        let (sender, receiver) = flume::unbounded();
        let mut stream = self.boards.entry(board.clone()).or_default();
        let first = stream
            .records
            .partition_point(|record| Some(record.position) <= after);
        for record in stream.records.range(first..) {
            sender
                .send(record.clone())
                .expect("the receiver is in scope");
        }
        stream
            .followers
            .retain(|follower| !follower.is_disconnected());
        stream.followers.push(sender);
        receiver
    }

    fn retire(&self, board: &BoardId) {
        self.boards.remove(board);
    }
}
