//! One order over several sorted sets: by score, then by the order of the sets, and then as each set has them.

use std::collections::HashSet;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::AttachedRanking;
use crate::store::StoreError;

/// Up to here a window is merged from the very top, which also drops a member that is in two sets.
pub const FROM_THE_TOP: usize = 256;
/// How close to a deeper window the search comes.
const NEAR: usize = 48;
const MOST_PROBES: usize = 200;

/// A member, its score as stored, and the number of its set.
pub type Member = (Bytes, f64, usize);

impl AttachedRanking {
    /// The better first. A stable sort then keeps each set's own order.
    pub(super) fn compare(
        &self,
        (_, a, a_set): &Member,
        (_, b, b_set): &Member,
    ) -> std::cmp::Ordering {
        let by_score = (a + 0.0).total_cmp(&(b + 0.0));
        if self.is_highest_first() {
            by_score.reverse()
        } else {
            by_score
        }
        .then(a_set.cmp(b_set))
    }

    /// How many of each set are ahead of the member at `index` of its own.
    pub(super) async fn ahead_in_each(
        &self,
        keys: &[String],
        &(_, score, set): &Member,
        index: usize,
    ) -> Result<Vec<usize>, StoreError> {
        let count = async |(other, key): (usize, &String)| match other == set {
            true => Ok(index),
            false => self.count_better(key, score, other < set).await,
        };
        try_join_all(keys.iter().enumerate().map(count)).await
    }

    pub(super) async fn members(
        &self,
        keys: &[String],
        offset: usize,
        count: usize,
    ) -> Result<Vec<Member>, StoreError> {
        if keys.len() == 1 {
            return self.range(keys, 0, offset, count).await;
        }
        let starts = if offset <= FROM_THE_TOP {
            vec![0; keys.len()]
        } else {
            self.approach(keys, offset).await?
        };
        let Some(skipped) = offset
            .checked_sub(starts.iter().sum())
            .filter(|skipped| *skipped <= FROM_THE_TOP)
        else {
            return Ok(Vec::new());
        };
        let ranges = starts
            .iter()
            .enumerate()
            .map(|(set, &start)| self.range(keys, set, start, skipped + count));
        let (mut members, mut seen) = (try_join_all(ranges).await?.concat(), HashSet::new());
        members.sort_by(|a, b| self.compare(a, b));
        Ok(members
            .into_iter()
            .filter(|(member, ..)| seen.insert(member.clone()))
            .skip(skipped)
            .take(count)
            .collect())
    }

    /// How many of each set to pass over, to be just before `offset` or at the end.
    async fn approach(&self, keys: &[String], offset: usize) -> Result<Vec<usize>, StoreError> {
        let (mut low, mut high) = (vec![0; keys.len()], self.sizes(keys).await?);
        for probe in 0..MOST_PROBES {
            let (passed, reach) = (low.iter().sum::<usize>(), high.iter().sum::<usize>());
            if reach <= offset || offset - passed <= NEAR {
                return Ok(if reach <= offset { high } else { low });
            }
            let width = |set: &usize| high[*set].saturating_sub(low[*set]);
            let set = (0..keys.len()).max_by_key(width).expect("there are sets");
            // Sets that are alike are found in a few guesses. Halving every third time finds any others.
            let share = if probe % 3 == 2 {
                0.5
            } else {
                (offset - NEAR / 2 - passed) as f64 / (reach - passed) as f64
            };
            let index = low[set] + (width(&set) as f64 * share) as usize;
            let Some(pivot) = self.range(keys, set, index, 1).await?.pop() else {
                high[set] = index;
                continue;
            };
            let mut ahead = self.ahead_in_each(keys, &pivot, index).await?;
            if ahead.iter().sum::<usize>() < offset {
                ahead[set] += 1;
                low = ahead;
            } else {
                high = ahead;
            }
        }
        Err(StoreError::Refused(
            "the sorted sets change faster than they can be read".into(),
        ))
    }
}
