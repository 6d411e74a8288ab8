//! Rankings in Redis. A double cannot hold a sort key, so every score is 0 and the members' bytes give the order.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

use super::store::{Cursor, Question, RankingStore, Reply};
use crate::{
    board::{BoardId, Entry, RankingChange, SeasonId},
    store::{
        StoreError,
        redis::{Link, Script},
    },
};

/// How long a ranking outlives its last publisher.
const TTL_MS: u64 = Duration::from_mins(15).as_millis() as u64;

static ASK: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("list.lua"),
        include_str!("cursor.lua"),
        include_str!("ask.lua")
    ))
});
static APPLY: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("list.lua"),
        include_str!("cursor.lua"),
        include_str!("apply.lua")
    ))
});

pub struct RedisRankings {
    link: Link,
    prefix: String,
}

impl RedisRankings {
    pub fn new(link: Link, key_prefix: &str, board: &BoardId) -> Self {
        Self {
            link,
            prefix: format!("{key_prefix}{{{board}}}"),
        }
    }

    fn keys(&self, season: &SeasonId) -> [String; 2] {
        ["order", "players"].map(|part| format!("{}:{part}:{season}", self.prefix))
    }
}

/// Joins a list into one argument, which `list.lua` reads, because some services take only 3,999 in a command.
fn packed<'a>(items: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut list = Vec::new();
    for item in items {
        list.extend((item.len() as u32).to_be_bytes());
        list.extend(item);
    }
    list
}

#[async_trait]
impl RankingStore for RedisRankings {
    async fn ask(
        &self,
        season: &SeasonId,
        question: Question<'_>,
    ) -> Result<(Cursor, Reply), StoreError> {
        let [order, players] = self.keys(season);
        let keys = [&*order, &*players];
        let (cursor, count, entries, mut ranks): (Bytes, usize, Vec<Bytes>, Vec<usize>) =
            match question {
                Question::Range { offset, count } => {
                    self.link
                        .run(&ASK, &keys, ("range", offset, offset + count - 1))
                        .await
                }
                Question::Players(players) => {
                    let ids = packed(players.iter().map(|id| id.as_bytes()));
                    self.link.run(&ASK, &keys, ("players", ids)).await
                }
                Question::Ahead(bytes) => self.link.run(&ASK, &keys, ("ahead", bytes)).await,
                Question::Total => self.link.run(&ASK, &keys, "total").await,
            }?;
        if let Question::Range { offset, .. } = question {
            ranks.extend(offset..offset + entries.len());
        }
        let found = entries
            .iter()
            .zip(ranks)
            .map(|(bytes, rank)| Some((rank, Entry::from_bytes(bytes)?)));
        Ok((
            cursor.into(),
            Reply {
                count,
                found: found.collect(),
            },
        ))
    }

    async fn apply(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[RankingChange],
    ) -> Result<Cursor, StoreError> {
        let [order, players] = self.keys(season);
        let pairs = changes.iter().map(|change| match change {
            RankingChange::Put(entry) => (entry.player_id(), entry.as_bytes()),
            RankingChange::Remove(player_id) => (player_id.as_bytes(), &[][..]),
        });
        let last_of_each: HashMap<_, _> = pairs.collect();
        let list = packed(
            last_of_each
                .into_iter()
                .flat_map(|(player_id, entry)| [player_id, entry]),
        );
        let cursor: Bytes = self
            .link
            .run(&APPLY, &[&order, &players], (expected, next, TTL_MS, list))
            .await?;
        Ok(cursor.into())
    }
}
