//! The Redis commands that read a board's sorted sets and its hash of names.

use std::{
    cmp::Ordering,
    sync::atomic::{self, AtomicBool},
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use redis::{Cmd, FromRedisValue, cmd};

use crate::{
    board::Order,
    store::{StoreError, redis::Link},
};

/// A member of one of a board's sorted sets.
#[derive(Clone)]
pub struct Member {
    pub bytes: Bytes,
    /// The score as it is stored.
    pub score: f64,
    /// The position of its set among the board's keys.
    pub set: usize,
}

pub struct SortedSets {
    /// The links to try in order, such as a replica and then the primary, or why this process must
    /// not read the sets.
    links: Result<Vec<Link>, &'static str>,
    /// If true, the best member has the highest stored score.
    is_highest_first: bool,
    has_large_answers: AtomicBool,
}

impl SortedSets {
    pub fn new(links: Result<Vec<Link>, &'static str>, stored_order: Order) -> Self {
        Self {
            links,
            is_highest_first: stored_order == Order::Desc,
            has_large_answers: AtomicBool::new(false),
        }
    }

    /// Large answers are read over a second connection, so that they delay no other board. Returns
    /// the old value.
    pub fn set_has_large_answers(&self, has_large_answers: bool) -> bool {
        self.has_large_answers
            .swap(has_large_answers, atomic::Ordering::Relaxed)
    }

    pub fn has_large_answers(&self) -> bool {
        self.has_large_answers.load(atomic::Ordering::Relaxed)
    }

    /// Orders the better score first, and then the earlier set. A stable sort keeps each set's own
    /// order.
    pub fn compare(&self, a: &Member, b: &Member) -> Ordering {
        // Adding zero turns -0 into 0, which Redis treats as equal.
        let ascending = (a.score + 0.0).total_cmp(&(b.score + 0.0));
        let by_score = if self.is_highest_first {
            ascending.reverse()
        } else {
            ascending
        };
        by_score.then(a.set.cmp(&b.set))
    }

    /// Returns up to `count` members of the set `keys[set]`, after its best `offset`.
    pub async fn range(
        &self,
        keys: &[String],
        set: usize,
        offset: usize,
        count: usize,
    ) -> Result<Vec<Member>, StoreError> {
        let key = &keys[set];
        let mut range = cmd(if self.is_highest_first {
            "ZREVRANGE"
        } else {
            "ZRANGE"
        });
        range
            .arg(key)
            .arg(offset)
            .arg(offset + count - 1)
            .arg("WITHSCORES");
        let members: Vec<(Bytes, f64)> = self.query_set(&range, key).await?;
        Ok(members
            .into_iter()
            .map(|(bytes, score)| Member { bytes, score, set })
            .collect())
    }

    pub async fn sizes(&self, keys: &[String]) -> Result<Vec<usize>, StoreError> {
        let size = async |key: &String| self.query_set(cmd("ZCARD").arg(key), key).await;
        try_join_all(keys.iter().map(size)).await
    }

    pub async fn score(&self, key: &str, member: &[u8]) -> Result<Option<f64>, StoreError> {
        self.query_set(cmd("ZSCORE").arg(key).arg(member), key)
            .await
    }

    /// Returns how many members of the set are ahead of this one.
    pub async fn index(&self, key: &str, member: &[u8]) -> Result<Option<usize>, StoreError> {
        let mut rank = cmd(if self.is_highest_first {
            "ZREVRANK"
        } else {
            "ZRANK"
        });
        self.query_set(rank.arg(key).arg(member), key).await
    }

    /// Returns how many members of the set have a better stored score than `score`.
    pub async fn count_better(
        &self,
        key: &str,
        score: f64,
        or_equal: bool,
    ) -> Result<usize, StoreError> {
        let limit = format!("{}{score:e}", if or_equal { "" } else { "(" });
        let [min, max] = if self.is_highest_first {
            [&*limit, "+inf"]
        } else {
            ["-inf", &*limit]
        };
        self.query_set(cmd("ZCOUNT").arg(key).arg(min).arg(max), key)
            .await
    }

    /// Returns each member's value in the hash `key`. There must be at least one member.
    pub async fn profiles(
        &self,
        key: &str,
        members: &[Member],
    ) -> Result<Vec<Option<Bytes>>, StoreError> {
        let fields: Vec<&[u8]> = members.iter().map(|member| &member.bytes[..]).collect();
        self.query(cmd("HMGET").arg(key).arg(fields), key, "a hash")
            .await
    }

    async fn query_set<T: FromRedisValue>(
        &self,
        command: &Cmd,
        key: &str,
    ) -> Result<T, StoreError> {
        self.query(command, key, "a sorted set").await
    }

    /// `expected_type` is what an error says that the key should be.
    async fn query<T: FromRedisValue>(
        &self,
        command: &Cmd,
        key: &str,
        expected_type: &str,
    ) -> Result<T, StoreError> {
        let links = self.links.as_ref();
        let links = links.map_err(|&cause| StoreError::Refused(cause.into()))?;
        let mut failure = StoreError::Refused("no Redis is set".into());
        for link in links {
            let link = if self.has_large_answers() {
                link.for_large_reads()
            } else {
                link
            };
            match link.query(key, command).await {
                Ok(answer) => return Ok(answer),
                Err(error) => failure = error,
            }
        }
        Err(match failure {
            StoreError::Refused(text) if text.starts_with("WRONGTYPE") => StoreError::Refused(
                format!("the key {key:?} is of the wrong type: it is not {expected_type}"),
            ),
            other => other,
        })
    }
}
