//! Answers the reads of an attached board.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{
    fetched::Fetched,
    member,
    sets::{Member, SortedSets},
    shards,
};
use crate::{
    board::{Attachment, Season},
    frame::{Row, Rows, TOP},
    source::{
        lazy_rows::{LazyRows, decode_all},
        pages::READS_AT_ONCE,
        ranking::{Located, Placed, Ranking},
    },
    store::{StoreError, redis::Link},
};

/// A board whose top takes more bytes than this to read is read over a second connection.
const LARGE_TOP_BYTES: usize = 1 << 20;
/// An id that is a digest cannot be turned back into its member, so it is looked for only among
/// this many of the best.
const SEARCHED_FOR_DIGEST: usize = 2 * TOP;
const ROWS_PER_MEASUREMENT: usize = 10;

pub struct AttachedRanking {
    attachment: Attachment,
    sets: SortedSets,
    /// This is set when a read fails, since its answer may have been too large to arrive in time.
    must_measure_top: AtomicBool,
}

impl AttachedRanking {
    /// Reads go to the first of `links` that answers. If `links` is an error, every read fails with
    /// that cause.
    pub fn new(attachment: Attachment, links: Result<Vec<Link>, &'static str>) -> Self {
        let stored_order = attachment.scoring.stored_order(attachment.order);
        Self {
            attachment,
            sets: SortedSets::new(links, stored_order),
            must_measure_top: AtomicBool::new(false),
        }
    }

    fn keys(&self, season: &Season) -> Vec<String> {
        self.attachment
            .zsets
            .iter()
            .map(|pattern| pattern.key(season))
            .collect()
    }

    async fn top(&self, keys: &[String], count: usize) -> Result<Vec<Member>, StoreError> {
        shards::range(&self.sets, keys, 0, count).await
    }

    async fn fetch(
        &self,
        season: &Season,
        offset: usize,
        count: usize,
    ) -> Result<Fetched<'_>, StoreError> {
        let members = shards::range(&self.sets, &self.keys(season), offset, count).await?;
        self.with_profiles(season, members).await
    }

    async fn with_profiles(
        &self,
        season: &Season,
        members: Vec<Member>,
    ) -> Result<Fetched<'_>, StoreError> {
        let profiles = match &self.attachment.names {
            Some(names) if !members.is_empty() => {
                self.sets.profiles(&names.key(season), &members).await?
            }
            _ => Vec::new(),
        };
        Ok(Fetched {
            attachment: &self.attachment,
            members,
            profiles,
        })
    }

    /// Reads the top a few rows at a time, and stops as soon as it is known to be large.
    async fn measure_top(&self, season: &Season) -> Result<(), StoreError> {
        let mut total = 0;
        for offset in (0..TOP).step_by(ROWS_PER_MEASUREMENT) {
            let fetched = self.fetch(season, offset, ROWS_PER_MEASUREMENT).await?;
            total += fetched.bytes_of_first(ROWS_PER_MEASUREMENT);
            if total > LARGE_TOP_BYTES || fetched.count() < ROWS_PER_MEASUREMENT {
                break;
            }
        }
        self.record_top_size(season, total);
        Ok(())
    }

    fn record_top_size(&self, season: &Season, bytes: usize) {
        self.must_measure_top.store(false, Ordering::Relaxed);
        let is_large = bytes > LARGE_TOP_BYTES;
        let was_large = self.sets.set_has_large_answers(is_large);
        if is_large && !was_large {
            let key = self.keys(season).join(", ");
            tracing::warn!(
                "the members or names of {key:?} take over 1 MiB to read; it is read apart, and may go stale"
            );
        }
    }

    /// Returns the member that each id stands for. A digest that is not near the top is left out.
    async fn members_of(
        &self,
        keys: &[String],
        player_ids: &[&str],
    ) -> Result<HashSet<Bytes>, StoreError> {
        let (digests, plain): (HashSet<&str>, HashSet<&str>) =
            player_ids.iter().partition(|id| member::is_hashed(id));
        let mut members: HashSet<Bytes> = plain
            .into_iter()
            .map(|id| member::from_id(id).into())
            .collect();
        if !digests.is_empty() {
            for candidate in self.top(keys, SEARCHED_FOR_DIGEST).await? {
                if digests.contains(&*member::id(&candidate.bytes)) {
                    members.insert(candidate.bytes);
                }
            }
        }
        Ok(members)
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
        if is_top && self.must_measure_top.load(Ordering::Relaxed) {
            self.measure_top(season).await?;
        }
        let fetched = self.fetch(season, offset, count).await;
        match &fetched {
            // Only the top 100 counts, or longer and shorter reads would turn the verdict back and
            // forth.
            Ok(fetched) if is_top => self.record_top_size(season, fetched.bytes_of_first(TOP)),
            Err(StoreError::Unreachable(_)) if !self.sets.has_large_answers() => {
                self.must_measure_top.store(true, Ordering::Relaxed);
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
        let keys = self.keys(season);
        if member::is_hashed(player_id) {
            let top = self.top(&keys, SEARCHED_FOR_DIGEST).await?;
            let index = top
                .iter()
                .position(|candidate| *member::id(&candidate.bytes) == *player_id);
            return Ok(index.map(|index| located(index, &top[index].bytes)));
        }
        let member = Bytes::from(member::from_id(player_id));
        let index = if let [only] = &keys[..] {
            self.sets.index(only, &member).await?
        } else {
            let mut found = shards::find(&self.sets, &keys, member.clone()).await?;
            shards::count_duplicates_once(&self.sets, &keys, found.as_mut_slice()).await?;
            found.map(|(_, index)| index)
        };
        Ok(index.map(|index| located(index, &member)))
    }

    async fn players(
        &self,
        season: &Season,
        player_ids: &[&str],
    ) -> Result<Vec<Placed>, StoreError> {
        let keys = self.keys(season);
        let members = self.members_of(&keys, player_ids).await?;
        let reads: Vec<_> = members
            .into_iter()
            .map(|member| shards::find(&self.sets, &keys, member))
            .collect();
        let found: Vec<_> = stream::iter(reads)
            .buffer_unordered(READS_AT_ONCE)
            .try_collect()
            .await?;
        let mut found: Vec<_> = found.into_iter().flatten().collect();
        // Sorting by score keeps the answer in order even if the set changed between the reads.
        found.sort_by(|(a, a_index), (b, b_index)| {
            self.sets.compare(a, b).then(a_index.cmp(b_index))
        });
        shards::count_duplicates_once(&self.sets, &keys, &mut found).await?;
        let (members, indexes): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let rows = decode_all(&self.with_profiles(season, members).await?)?;
        Ok(indexes
            .into_iter()
            .zip(rows)
            .map(|(index, row)| Placed::exactly(index, row))
            .collect())
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        Ok(self.sets.sizes(&self.keys(season)).await?.iter().sum())
    }

    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        let keys = self.keys(season);
        let score = row.score.finite().unwrap_or_default();
        let Attachment { scoring, order, .. } = &self.attachment;
        let limit = scoring.worst_that_beats(score, *order);
        let counts = keys
            .iter()
            .map(|key| self.sets.count_better(key, limit, true));
        Ok(try_join_all(counts).await?.iter().sum())
    }
}
