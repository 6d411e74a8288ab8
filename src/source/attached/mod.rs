//! A sorted set that belongs to the user's game. It is only ever read, with plain commands, and in Redis's own order.

mod fetched;
mod member;
mod shards;

use std::collections::HashSet;

use async_trait::async_trait;
use bytes::Bytes;
use fetched::Fetched;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, cmd};

use shards::{FROM_THE_TOP, Member};

use super::{
    lazy_rows::{LazyRows, decode_all},
    pages::READS_AT_ONCE,
    ranking::{Located, Placed, Ranking},
};
use crate::{
    board::{Attachment, Order, Season},
    frame::{Row, Rows, TOP},
    store::{StoreError, redis::Link},
};

/// A read of more than this goes to the side lane, so that it holds up no other board.
const HEAVY_BYTES: usize = 1 << 20;
/// An id that is a digest does not lead back to its member, so it is looked for only among this many of the best.
const FOUND_BY_DIGEST: usize = 2 * TOP;
const ROWS_PER_WEIGHING: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weight {
    Light,
    /// A read failed, perhaps by being too large to arrive in time.
    Unknown,
    Heavy,
}

pub struct AttachedRanking {
    attachment: Attachment,
    /// Tried in order: a replica, say, and then the primary. Or why this process must not read the set.
    links: Result<Vec<Link>, &'static str>,
    weight: Mutex<Weight>,
}

impl AttachedRanking {
    pub fn new(attachment: Attachment, links: Result<Vec<Link>, &'static str>) -> Self {
        Self {
            attachment,
            links,
            weight: Mutex::new(Weight::Light),
        }
    }

    /// Whether the best member has the highest number in Redis.
    fn is_highest_first(&self) -> bool {
        self.attachment.scoring.stored_order(self.attachment.order) == Order::Desc
    }

    fn keys(&self, season: &Season) -> Vec<String> {
        self.attachment
            .zsets
            .iter()
            .map(|pattern| pattern.key(season))
            .collect()
    }

    async fn range(
        &self,
        keys: &[String],
        set: usize,
        offset: usize,
        count: usize,
    ) -> Result<Vec<Member>, StoreError> {
        let mut range = self.command(["ZREVRANGE", "ZRANGE"], &keys[set]);
        let members: Vec<(Bytes, f64)> = self
            .query_set(
                range.arg(offset).arg(offset + count - 1).arg("WITHSCORES"),
                &keys[set],
            )
            .await?;
        Ok(members
            .into_iter()
            .map(|(member, stored)| (member, stored, set))
            .collect())
    }

    async fn sizes(&self, keys: &[String]) -> Result<Vec<usize>, StoreError> {
        try_join_all(
            keys.iter()
                .map(async |key| self.query_set(cmd("ZCARD").arg(key), key).await),
        )
        .await
    }

    async fn count_better(
        &self,
        key: &str,
        stored: f64,
        or_equal: bool,
    ) -> Result<usize, StoreError> {
        let limit = format!("{}{stored:e}", if or_equal { "" } else { "(" });
        let [least, most] = if self.is_highest_first() {
            [&*limit, "+inf"]
        } else {
            ["-inf", &*limit]
        };
        self.query_set(cmd("ZCOUNT").arg(key).arg(least).arg(most), key)
            .await
    }

    async fn index_in(&self, key: &str, member: &[u8]) -> Result<Option<usize>, StoreError> {
        self.query_set(self.command(["ZREVRANK", "ZRANK"], key).arg(member), key)
            .await
    }

    /// A member in the set where it is best, and how many of all sets are ahead.
    async fn find(
        &self,
        keys: &[String],
        member: Bytes,
    ) -> Result<Option<(Member, usize)>, StoreError> {
        let scores: Vec<Option<f64>> = try_join_all(keys.iter().map(async |key| {
            self.query_set(cmd("ZSCORE").arg(key).arg(&member[..]), key)
                .await
        }))
        .await?;
        let found = scores
            .into_iter()
            .enumerate()
            .filter_map(|(set, stored)| Some((member.clone(), stored?, set)));
        let Some(best) = found.min_by(|a, b| self.compare(a, b)) else {
            return Ok(None);
        };
        let Some(index) = self.index_in(&keys[best.2], &member).await? else {
            return Ok(None);
        };
        let ahead = self.ahead_in_each(keys, &best, index).await?;
        Ok(Some((best, ahead.iter().sum())))
    }

    async fn fetch(
        &self,
        season: &Season,
        offset: usize,
        count: usize,
    ) -> Result<Fetched<'_>, StoreError> {
        self.with_profiles(
            season,
            self.members(&self.keys(season), offset, count).await?,
        )
        .await
    }

    async fn with_profiles(
        &self,
        season: &Season,
        members: Vec<Member>,
    ) -> Result<Fetched<'_>, StoreError> {
        let profiles = self.profiles(season, &members).await?;
        Ok(Fetched {
            attachment: &self.attachment,
            members,
            profiles,
        })
    }

    /// Reads the top a little at a time, and stops as soon as it has proved heavy.
    async fn weigh(&self, season: &Season) -> Result<(), StoreError> {
        let mut total = 0;
        for offset in (0..TOP).step_by(ROWS_PER_WEIGHING) {
            let fetched = self.fetch(season, offset, ROWS_PER_WEIGHING).await?;
            total += fetched.bytes();
            if total > HEAVY_BYTES || fetched.count() < ROWS_PER_WEIGHING {
                break;
            }
        }
        self.note_size(season, total);
        Ok(())
    }

    fn note_size(&self, season: &Season, bytes: usize) {
        let weight = if bytes > HEAVY_BYTES {
            Weight::Heavy
        } else {
            Weight::Light
        };
        if std::mem::replace(&mut *self.weight.lock(), weight) != weight && weight == Weight::Heavy
        {
            let key = self.keys(season).join(", ");
            tracing::warn!(
                "the members or names of {key:?} take over 1 MiB to read; it is read apart, and may go stale"
            );
        }
    }

    fn command(&self, [descending, ascending]: [&str; 2], key: &str) -> Cmd {
        cmd(if self.is_highest_first() {
            descending
        } else {
            ascending
        })
        .arg(key)
        .take()
    }

    async fn query<T: FromRedisValue>(
        &self,
        command: &Cmd,
        key: &str,
        kind: &str,
    ) -> Result<T, StoreError> {
        let mut failure = StoreError::Refused("no Redis is set".into());
        let is_heavy = *self.weight.lock() == Weight::Heavy;
        for link in self
            .links
            .as_ref()
            .map_err(|&cause| StoreError::Refused(cause.into()))?
        {
            let lane = if is_heavy { link.side_lane() } else { link };
            match lane.query(key, command).await {
                Ok(answer) => return Ok(answer),
                Err(error) => failure = error,
            }
        }
        Err(match failure {
            StoreError::Refused(text) if text.starts_with("WRONGTYPE") => StoreError::Refused(
                format!("the key {key:?} is of the wrong type: it is not {kind}"),
            ),
            other => other,
        })
    }

    async fn query_set<T: FromRedisValue>(
        &self,
        command: &Cmd,
        key: &str,
    ) -> Result<T, StoreError> {
        self.query(command, key, "a sorted set").await
    }

    async fn profiles(
        &self,
        season: &Season,
        members: &[Member],
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        let Some(names) = self
            .attachment
            .names
            .as_ref()
            .filter(|_| !members.is_empty())
        else {
            return Ok(Vec::new());
        };
        let key = names.key(season);
        let fields: Vec<&[u8]> = members.iter().map(|(member, ..)| &member[..]).collect();
        self.query(cmd("HMGET").arg(&key).arg(fields), &key, "a hash")
            .await
    }
}

fn located(index: usize, member: &[u8]) -> Located {
    let player_id = member::id(member);
    let member = if member::is_hashed(&player_id) {
        str::from_utf8(member).ok().map(Box::from)
    } else {
        None
    };
    Located {
        index,
        player_id,
        member,
    }
}

#[async_trait]
impl Ranking for AttachedRanking {
    fn shown_id(&self, text: &str) -> Box<str> {
        if member::is_hashed(text) {
            text.into()
        } else {
            member::id(&member::from_id(text))
        }
    }

    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        decode_all(&*self.lazy_rows(season, offset, count).await?)
    }

    async fn lazy_rows(
        &self,
        season: &Season,
        offset: usize,
        count: usize,
    ) -> Result<Box<dyn LazyRows + '_>, StoreError> {
        let is_top = offset == 0 && count >= TOP;
        if is_top && *self.weight.lock() == Weight::Unknown {
            self.weigh(season).await?;
        }
        let fetched = self.fetch(season, offset, count).await;
        match &fetched {
            Ok(fetched) if is_top => self.note_size(season, fetched.bytes()),
            Err(StoreError::Unreachable(_)) if *self.weight.lock() == Weight::Light => {
                *self.weight.lock() = Weight::Unknown
            }
            _ => {}
        }
        Ok(Box::new(fetched?))
    }

    async fn locate(
        &self,
        season: &Season,
        player_id: &str,
    ) -> Result<Option<Located>, StoreError> {
        let (keys, member) = (self.keys(season), member::from_id(player_id));
        if member::is_hashed(player_id) {
            let top = self.members(&keys, 0, FOUND_BY_DIGEST).await?;
            let index = top
                .iter()
                .position(|(member, ..)| *member::id(member) == *player_id);
            return Ok(index.map(|index| located(index, &top[index].0)));
        }
        let index = match &keys[..] {
            [only] => self.index_in(only, &member).await?,
            _ => self
                .find(&keys, member.clone().into())
                .await?
                .map(|(_, index)| index),
        };
        Ok(index.map(|index| located(index, &member)))
    }

    async fn players(
        &self,
        season: &Season,
        player_ids: &[&str],
    ) -> Result<Vec<Placed>, StoreError> {
        let keys = self.keys(season);
        let (digests, plain): (HashSet<&str>, HashSet<&str>) =
            player_ids.iter().partition(|id| member::is_hashed(id));
        let mut members: HashSet<Bytes> = plain
            .into_iter()
            .map(|id| member::from_id(id).into())
            .collect();
        if !digests.is_empty() {
            let top = self
                .members(&keys, 0, FOUND_BY_DIGEST)
                .await?
                .into_iter()
                .map(|(member, ..)| member);
            members.extend(top.filter(|member| digests.contains(&*member::id(member))));
        }
        let reads: Vec<_> = members
            .into_iter()
            .map(|member| self.find(&keys, member))
            .collect();
        let found: Vec<_> = stream::iter(reads)
            .buffer_unordered(READS_AT_ONCE)
            .try_collect()
            .await?;
        let mut found: Vec<_> = found.into_iter().flatten().collect();
        // By the scores that are shown, even if the set moved while it was read.
        found.sort_by(|(a, a_index), (b, b_index)| self.compare(a, b).then(a_index.cmp(b_index)));
        // Near the top, a member that is in two sets counts once.
        if keys.len() > 1
            && found
                .first()
                .is_some_and(|(_, index)| *index < keys.len() * FROM_THE_TOP)
        {
            let top = self.members(&keys, 0, FROM_THE_TOP).await?;
            for ((member, ..), index) in &mut found {
                *index = top
                    .iter()
                    .position(|(other, ..)| other == member)
                    .unwrap_or(*index);
            }
        }
        let (members, indexes): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let rows = decode_all(&self.with_profiles(season, members).await?)?;
        Ok(indexes
            .into_iter()
            .zip(rows)
            .map(|(index, row)| Placed::exactly(index, row))
            .collect())
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        Ok(self.sizes(&self.keys(season)).await?.iter().sum())
    }

    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        let (keys, score) = (self.keys(season), row.score.finite().unwrap_or_default());
        let limit = self
            .attachment
            .scoring
            .worst_that_beats(score, self.attachment.order);
        Ok(
            try_join_all(keys.iter().map(|key| self.count_better(key, limit, true)))
                .await?
                .iter()
                .sum(),
        )
    }
}
