//! Follows any number of streams on one connection, with one `XREAD` at a time.

use std::{collections::HashMap, time::Duration};

use redis::cmd;
use tokio::time::sleep;

use super::entry::{RawEntry, record, stream_id};
use crate::{
    frame::{Position, Record},
    store::{StoreError, redis::Link},
};

/// A new follower waits at most this long to be included.
const BLOCK: Duration = Duration::from_millis(200);
const ENTRIES_PER_READ: usize = 64;
/// Each stream takes two arguments, and some services take only 3,999 in a command.
const STREAMS_PER_READ: usize = 1900;
/// A read takes time for each stream, so with many streams it is cheaper to pause and read more
/// entries at once.
const PAUSE_PER_STREAM: Duration = Duration::from_micros(20);

pub struct Follower {
    pub key: String,
    pub after: Option<Position>,
    pub records: flume::Sender<Record>,
}

/// Runs until the returned sender is dropped.
pub fn start(link: Link) -> flume::Sender<Follower> {
    let (sender, new_followers) = flume::unbounded::<Follower>();
    tokio::spawn(async move {
        let mut followers: HashMap<String, Vec<Follower>> = HashMap::new();
        let mut refusal = None;
        while !new_followers.is_disconnected() {
            let first = if followers.is_empty() {
                new_followers.recv_async().await.ok()
            } else {
                None
            };
            for follower in first.into_iter().chain(new_followers.try_iter()) {
                followers
                    .entry(follower.key.clone())
                    .or_default()
                    .push(follower);
            }
            followers.retain(|_, group| {
                group.retain(|follower| !follower.records.is_disconnected());
                !group.is_empty()
            });
            if followers.is_empty() {
                continue;
            }
            match read_all(&link, &mut followers).await {
                Ok(()) if followers.len() >= 50 => {
                    sleep(PAUSE_PER_STREAM * followers.len() as u32).await
                }
                Ok(()) => {}
                Err(error) => {
                    if matches!(error, StoreError::Refused(_))
                        && refusal.replace(error.clone()).as_ref() != Some(&error)
                    {
                        tracing::warn!("cannot follow the frame log, so boards will lag: {error}");
                    }
                    sleep(BLOCK).await;
                }
            }
        }
    });
    sender
}

async fn read_all(
    link: &Link,
    followers: &mut HashMap<String, Vec<Follower>>,
) -> Result<(), StoreError> {
    let keys: Vec<String> = followers.keys().cloned().collect();
    // With several reads in a round, one that blocked would delay the streams of the others. The
    // pause between rounds then sets the pace.
    let may_block = keys.len() <= STREAMS_PER_READ;
    for keys in keys.chunks(STREAMS_PER_READ) {
        read(link, keys, may_block, followers).await?;
    }
    Ok(())
}

async fn read(
    link: &Link,
    keys: &[String],
    may_block: bool,
    followers: &mut HashMap<String, Vec<Follower>>,
) -> Result<(), StoreError> {
    let mut command = cmd("XREAD");
    command.arg("COUNT").arg(ENTRIES_PER_READ);
    if may_block {
        command.arg("BLOCK").arg(BLOCK.as_millis() as u64);
    }
    command.arg("STREAMS").arg(keys);
    for key in keys {
        let earliest = followers[key]
            .iter()
            .map(|follower| follower.after)
            .min()
            .flatten();
        command.arg(earliest.map_or_else(|| "0-0".to_owned(), stream_id));
    }
    let streams: Option<Vec<(String, Vec<RawEntry>)>> = link.query(&keys[0], &command).await?;
    for (key, entries) in streams.into_iter().flatten() {
        for record in entries.into_iter().map(record) {
            for follower in followers.get_mut(&key).into_iter().flatten() {
                if Some(record.position) > follower.after {
                    follower.after = Some(record.position);
                    follower.records.send(record.clone()).ok();
                }
            }
        }
    }
    Ok(())
}
