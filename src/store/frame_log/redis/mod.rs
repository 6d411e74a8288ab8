//! The frame log on Redis Streams, one per board. All keys share a hash tag, so one `XREAD` follows
//! them all.

mod entry;
mod follow;

use std::sync::{Arc, LazyLock, OnceLock};

use async_trait::async_trait;
use entry::{RawEntry, record, stream_id};
use follow::Follower;
use tokio::sync::Semaphore;

use super::log::{Append, FrameLog, Tail};
use crate::{
    board::BoardId,
    frame::{Position, Record, WHOLE_EVERY},
    store::{
        StoreError,
        redis::{Link, LogSlot, RedisUrl, TimedScript, Wanted},
    },
};

/// A gateway that starts with many boards must not queue so much history that its reads time out.
const LONG_READS_AT_ONCE: usize = 2;

static TAIL: LazyLock<TimedScript> = LazyLock::new(|| TimedScript::new(include_str!("tail.lua")));
static APPEND: LazyLock<TimedScript> =
    LazyLock::new(|| TimedScript::new(include_str!("append.lua")));

pub struct RedisLog {
    slot: Arc<LogSlot>,
    long_reads: Semaphore,
    /// The task that follows streams. The first `follow` starts it, because it needs a connection
    /// of its own.
    followers: OnceLock<flume::Sender<Follower>>,
}

impl RedisLog {
    pub fn new(slot: Arc<LogSlot>) -> Self {
        Self {
            slot,
            long_reads: Semaphore::new(LONG_READS_AT_ONCE),
            followers: OnceLock::new(),
        }
    }

    pub async fn connect(url: &RedisUrl, key_prefix: &str) -> Result<Self, StoreError> {
        Ok(Self::new(LogSlot::connect(url, key_prefix).await?))
    }

    fn stream_key(&self, board: &BoardId) -> String {
        self.slot.key(&format!("frames:{board}"))
    }
}

#[async_trait]
impl FrameLog for RedisLog {
    async fn tail(&self, board: &BoardId, count: usize) -> Result<Tail, StoreError> {
        let _permit = if count > 2 * WHOLE_EVERY {
            self.long_reads.acquire().await.ok()
        } else {
            None
        };
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        let (now_ms, entries): (u64, Vec<RawEntry>) = self
            .slot
            .run_timed(&TAIL, &[&self.stream_key(board)], count)
            .await?;
        Ok(Tail {
            now_ms,
            records: entries.into_iter().rev().map(record).collect(),
        })
    }

    async fn append(&self, board: &BoardId, append: Append) -> Result<bool, StoreError> {
        let Append {
            after,
            during_ms,
            record,
            keep,
        } = append;
        let after = after.map(stream_id).unwrap_or_default();
        let id = stream_id(record.position);
        let arguments = (
            after,
            during_ms.start,
            during_ms.end,
            id,
            &record.bytes[..],
            keep,
            LogSlot::PUBLISHER_TTL_MS,
        );
        self.slot
            .run_timed(&APPEND, &[&self.stream_key(board)], arguments)
            .await
    }

    fn follow(&self, board: &BoardId, after: Option<Position>) -> flume::Receiver<Record> {
        let (records, receiver) = flume::unbounded();
        let followers = self.followers.get_or_init(|| {
            follow::start(Link::open("frame feed", &self.slot.url, Wanted::Primary))
        });
        followers
            .send(Follower {
                key: self.stream_key(board),
                after,
                records,
            })
            .ok();
        receiver
    }
}
