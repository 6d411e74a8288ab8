//! The frame log on Redis Streams, one per board. All keys share a hash tag, so one `XREAD` follows them all.

mod clock;
mod follow;

use std::{
    collections::HashMap,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use clock::{ScriptClock, TimedScript};
use follow::Follower;
use redis::cmd;
use tokio::sync::{Mutex, Semaphore};

use super::{Append, FrameLog, Tail};
use crate::{
    board::BoardId,
    frame::{Position, Record, WHOLE_EVERY},
    store::{
        StoreError,
        redis::{Link, RedisUrl, Script, Wanted},
    },
};

/// How long keys outlive their last publisher.
const TTL_MS: u64 = Duration::from_mins(15).as_millis() as u64;
/// Longer than any event, and short enough that a forgotten level does not meet the next.
const ADMIN_LEVEL_TTL_MS: u64 = Duration::from_hours(24).as_millis() as u64;
const REPORT_TTL_MS: u64 = Duration::from_mins(5).as_millis() as u64;
const OUTLIVED_AFTER_S: f64 = 3.0;
/// A gateway that starts with many boards must not queue so much history that its reads time out.
const LONG_READS_AT_ONCE: usize = 2;

static TAIL: LazyLock<TimedScript> = LazyLock::new(|| TimedScript::new(include_str!("tail.lua")));
static APPEND: LazyLock<TimedScript> =
    LazyLock::new(|| TimedScript::new(include_str!("append.lua")));
static ANNOUNCE: LazyLock<TimedScript> =
    LazyLock::new(|| TimedScript::new(include_str!("announce.lua")));
static ORDERS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("orders.lua")));
static REPORT: LazyLock<TimedScript> =
    LazyLock::new(|| TimedScript::new(include_str!("report.lua")));

/// A stream entry as Redis gives it: an id, then fields and values.
type RawEntry = (String, Vec<Bytes>);

pub struct RedisLog {
    url: RedisUrl,
    link: Link,
    clock: ScriptClock,
    prefix: String,
    long_reads: Semaphore,
    /// Started by the first `follow`, because it takes a connection of its own.
    followers: OnceLock<flume::Sender<Follower>>,
    announcements: Mutex<HashMap<String, Bytes>>,
}

impl RedisLog {
    pub async fn connect(url: &RedisUrl, key_prefix: &str) -> Result<Self, StoreError> {
        let link = Link::open("frame log", url, Wanted::Primary);
        let prefix = format!("{key_prefix}{{log}}:");
        let clock = ScriptClock::choose(&link, format!("{prefix}clock")).await?;
        Ok(Self {
            url: url.clone(),
            link,
            clock,
            prefix,
            long_reads: Semaphore::new(LONG_READS_AT_ONCE),
            followers: OnceLock::new(),
            announcements: Mutex::default(),
        })
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn stream_key(&self, board: &BoardId) -> String {
        format!("{}frames:{board}", self.prefix)
    }

    fn announcement_key(&self, name: &str) -> String {
        format!("{}boards:{name}", self.prefix)
    }
}

fn stream_id(position: Position) -> String {
    format!("{}-{}", position.ms, position.checksum)
}

/// An entry that is not ours becomes a record that no reader can decode, which publishers write past.
fn record((id, mut fields): RawEntry) -> Record {
    let (ms, checksum) = id.split_once('-').unwrap_or_default();
    let position = Position {
        ms: ms.parse().unwrap_or(0),
        checksum: checksum.parse().unwrap_or(0),
    };
    Record {
        position,
        bytes: fields.pop().unwrap_or_default(),
    }
}

#[async_trait]
impl FrameLog for RedisLog {
    async fn tail(&self, board: &BoardId, count: usize) -> Result<Tail, StoreError> {
        let _turn = if count > 2 * WHOLE_EVERY {
            self.long_reads.acquire().await.ok()
        } else {
            None
        };
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        let (now_ms, entries): (u64, Vec<RawEntry>) = self
            .clock
            .run(&self.link, &TAIL, &[&self.stream_key(board)], count)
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
        let (after, id) = (
            after.map(stream_id).unwrap_or_default(),
            stream_id(record.position),
        );
        let arguments = (
            after,
            during_ms.start,
            during_ms.end,
            id,
            &record.bytes[..],
            keep,
            TTL_MS,
        );
        self.clock
            .run(&self.link, &APPEND, &[&self.stream_key(board)], arguments)
            .await
    }

    fn follow(&self, board: &BoardId, after: Option<Position>) -> flume::Receiver<Record> {
        let (records, receiver) = flume::unbounded();
        let followers = self
            .followers
            .get_or_init(|| follow::start(Link::open("frame feed", &self.url, Wanted::Primary)));
        followers
            .send(Follower {
                key: self.stream_key(board),
                after,
                records,
            })
            .ok();
        receiver
    }

    async fn announce(&self, text: &Bytes) -> Result<(), StoreError> {
        // Named by its digest, so that the text crosses the network only when Redis or a gateway lacks it.
        let name = data_encoding::HEXLOWER.encode(&digest(&SHA256, text).as_ref()[..16]);
        let keys = [&*self.key("boards"), &*self.announcement_key(&name)];
        if !self
            .clock
            .run(&self.link, &ANNOUNCE, &keys, (&name, TTL_MS))
            .await?
        {
            self.clock
                .run::<bool>(&self.link, &ANNOUNCE, &keys, (&name, TTL_MS, &text[..]))
                .await?;
        }
        Ok(())
    }

    async fn announcements(&self) -> Result<Vec<Bytes>, StoreError> {
        let index = self.key("boards");
        let heard: Vec<(String, f64)> = self
            .link
            .query(
                &index,
                cmd("ZRANGE").arg(&index).arg(0).arg(-1).arg("WITHSCORES"),
            )
            .await?;
        let newest = heard.last().map_or(0.0, |(_, second)| *second);
        let names: Vec<String> = heard
            .into_iter()
            .filter(|(_, second)| newest - second <= OUTLIVED_AFTER_S)
            .map(|(name, _)| name)
            .collect();
        let mut known = self.announcements.lock().await;
        known.retain(|name, _| names.contains(name));
        for name in &names {
            if !known.contains_key(name) {
                let key = self.announcement_key(name);
                let text: Option<Bytes> = self.link.query(&key, cmd("GET").arg(&key)).await?;
                known.extend(text.map(|text| (name.clone(), text)));
            }
        }
        Ok(names
            .iter()
            .filter_map(|name| known.get(name).cloned())
            .collect())
    }

    async fn admin_level(&self) -> Result<Option<u8>, StoreError> {
        let key = self.key("shed");
        let text: Option<String> = self.link.query(&key, cmd("GET").arg(&key)).await?;
        Ok(text.and_then(|text| text.parse().ok()))
    }

    async fn set_admin_level(&self, level: Option<u8>) -> Result<(), StoreError> {
        let (key, text) = (
            self.key("shed"),
            level.map_or_else(|| "automatic".to_owned(), |level| level.to_string()),
        );
        self.link
            .query(
                &key,
                cmd("SET")
                    .arg(&key)
                    .arg(text)
                    .arg("PX")
                    .arg(ADMIN_LEVEL_TTL_MS),
            )
            .await
    }

    async fn orders(&self, known: u64) -> Result<(u64, Option<Bytes>), StoreError> {
        self.link.run(&ORDERS, &[&self.key("orders")], known).await
    }

    async fn set_orders(
        &self,
        expected: u64,
        revision: u64,
        text: Bytes,
    ) -> Result<bool, StoreError> {
        self.link
            .run(
                &ORDERS,
                &[&self.key("orders")],
                (expected, revision, &text[..]),
            )
            .await
    }

    async fn report(&self, name: &str, text: Bytes) -> Result<(), StoreError> {
        self.clock
            .run(
                &self.link,
                &REPORT,
                &[&self.key("fleet")],
                (REPORT_TTL_MS, name, &text[..]),
            )
            .await
    }

    async fn reports(&self) -> Result<Vec<(u64, Bytes)>, StoreError> {
        self.clock
            .run(&self.link, &REPORT, &[&self.key("fleet")], REPORT_TTL_MS)
            .await
    }
}
