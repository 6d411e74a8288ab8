//! A sorted set that belongs to the user's game. It is only ever read, with plain commands, and in Redis's own order.

mod key_pattern;
mod member;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
pub use key_pattern::KeyPattern;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, cmd};

use super::{Located, Ranking};
use crate::{
    board::{Order, Season},
    frame::{Row, Rows, Score, TOP},
    store::{StoreError, redis::Link},
};

#[derive(Clone, Debug)]
pub struct Attachment {
    pub zset: KeyPattern,
    pub order: Order,
    /// A hash from member to name, or to a JSON object with `name` and labels.
    pub names: Option<KeyPattern>,
    /// The labels that may be shown. The rest of such an object may be private.
    pub meta: Vec<String>,
    /// The stored score is the shown one times this, plus a tie-breaker.
    pub score_divisor: Option<u64>,
}

/// A read of more than this goes to the side lane, so that it holds up no other board.
const HEAVY_BYTES: usize = 1 << 20;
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
        Self { attachment, links, weight: Mutex::new(Weight::Light) }
    }

    /// The rows, and how many bytes they took to read.
    async fn fetch(&self, season: &Season, offset: usize, count: usize) -> Result<(Rows, usize), StoreError> {
        let key = self.attachment.zset.key(season);
        let mut range = self.command(["ZREVRANGE", "ZRANGE"], &key);
        let members: Vec<(Bytes, f64)> =
            self.query_set(range.arg(offset).arg(offset + count - 1).arg("WITHSCORES"), &key).await?;
        let profiles = self.profiles(season, &members).await?;
        let bytes = members.iter().map(|(member, _)| member).chain(profiles.iter().flatten()).map(Bytes::len).sum();
        let mut profiles = profiles.into_iter();
        let rows = members.iter().map(|(member, stored)| {
            let score = unpacked(*stored, self.attachment.score_divisor);
            Arc::new(member::row(member, score, profiles.next().flatten().as_deref(), &self.attachment.meta))
        });
        Ok((rows.collect(), bytes))
    }

    /// Reads the top a little at a time, and stops as soon as it has proved heavy.
    async fn weigh(&self, season: &Season) -> Result<(), StoreError> {
        let mut total = 0;
        for offset in (0..TOP).step_by(ROWS_PER_WEIGHING) {
            let (rows, bytes) = self.fetch(season, offset, ROWS_PER_WEIGHING).await?;
            total += bytes;
            if total > HEAVY_BYTES || rows.len() < ROWS_PER_WEIGHING {
                break;
            }
        }
        self.note_size(season, total);
        Ok(())
    }

    fn note_size(&self, season: &Season, bytes: usize) {
        let weight = if bytes > HEAVY_BYTES { Weight::Heavy } else { Weight::Light };
        if std::mem::replace(&mut *self.weight.lock(), weight) != weight && weight == Weight::Heavy {
            let key = self.attachment.zset.key(season);
            tracing::warn!(
                "the members or names of {key:?} take over 1 MiB to read; it is read apart, and may go stale"
            );
        }
    }

    fn command(&self, [descending, ascending]: [&str; 2], key: &str) -> Cmd {
        cmd(if self.attachment.order == Order::Desc { descending } else { ascending }).arg(key).take()
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd, key: &str, kind: &str) -> Result<T, StoreError> {
        let mut failure = StoreError::Refused("no Redis is set".into());
        let is_heavy = *self.weight.lock() == Weight::Heavy;
        for link in self.links.as_ref().map_err(|&cause| StoreError::Refused(cause.into()))? {
            let lane = if is_heavy { link.side_lane() } else { link };
            match lane.query(key, command).await {
                Ok(answer) => return Ok(answer),
                Err(error) => failure = error,
            }
        }
        Err(match failure {
            StoreError::Refused(text) if text.starts_with("WRONGTYPE") => {
                StoreError::Refused(format!("the key {key:?} is of the wrong type: it is not {kind}"))
            }
            other => other,
        })
    }

    async fn query_set<T: FromRedisValue>(&self, command: &Cmd, key: &str) -> Result<T, StoreError> {
        self.query(command, key, "a sorted set").await
    }

    async fn profiles(&self, season: &Season, members: &[(Bytes, f64)]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let Some(names) = self.attachment.names.as_ref().filter(|_| !members.is_empty()) else { return Ok(Vec::new()) };
        let key = names.key(season);
        let fields: Vec<&[u8]> = members.iter().map(|(member, _)| &member[..]).collect();
        self.query(cmd("HMGET").arg(&key).arg(fields), &key, "a hash").await
    }
}

/// Rounds down exactly. Dividing first would carry a tie-breaker of all nines into the score.
fn unpacked(stored: f64, divisor: Option<u64>) -> Score {
    Score::new(divisor.map_or(stored, |divisor| {
        let divisor = divisor as f64;
        ((stored - stored.rem_euclid(divisor)) / divisor).round()
    }))
}

#[async_trait]
impl Ranking for AttachedRanking {
    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        let is_top = offset == 0 && count >= TOP;
        if is_top && *self.weight.lock() == Weight::Unknown {
            self.weigh(season).await?;
        }
        let fetched = self.fetch(season, offset, count).await;
        match &fetched {
            Ok((_, bytes)) if is_top => self.note_size(season, *bytes),
            Err(StoreError::Unreachable(_)) if *self.weight.lock() == Weight::Light => {
                *self.weight.lock() = Weight::Unknown
            }
            _ => {}
        }
        fetched.map(|(rows, _)| rows)
    }

    async fn locate(&self, season: &Season, player_id: &str) -> Result<Option<Located>, StoreError> {
        let (key, member) = (self.attachment.zset.key(season), member::from_id(player_id));
        let index: Option<usize> = self.query_set(self.command(["ZREVRANK", "ZRANK"], &key).arg(&member), &key).await?;
        Ok(index.map(|index| Located { index, player_id: member::id(&member) }))
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        let key = self.attachment.zset.key(season);
        self.query_set(cmd("ZCARD").arg(&key), &key).await
    }

    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        let (key, score) = (self.attachment.zset.key(season), row.score.finite().unwrap_or_default());
        let [least, most] = match (self.attachment.order, self.attachment.score_divisor) {
            (Order::Desc, None) => [format!("({score:e}"), "+inf".into()],
            (Order::Desc, Some(divisor)) => [format!("{:e}", (score + 1.0) * divisor as f64), "+inf".into()],
            (Order::Asc, divisor) => ["-inf".into(), format!("({:e}", score * divisor.unwrap_or(1) as f64)],
        };
        self.query_set(cmd("ZCOUNT").arg(&key).arg(least).arg(most), &key).await
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn an_infinite_packed_score_stays_infinite() {
        assert_eq!(unpacked(f64::NEG_INFINITY, Some(10)).finite(), None);
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_packed_score_shows_its_score_part(
            score in prop_oneof![-9..9i64, -900_000_000..900_000_000i64],
            tie_breaker in prop_oneof![Just(0), Just(9_999_999), 0..10_000_000i64],
        ) {
            prop_assert_eq!(unpacked((score * 10_000_000 + tie_breaker) as f64, Some(10_000_000)), Score::new(score as f64));
        }
    }
}
