//! One order over several sorted sets: by score, then by the order of the sets, and then by each
//! set's own order.

use std::collections::HashSet;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::sets::{Member, SortedSets};
use crate::store::StoreError;

/// A page that starts within this many rows is merged from the very top. Only there does a member
/// that is in two sets count once.
const MERGED_FROM_TOP: usize = 256;
/// The search for a deeper page stops once it is within this many rows of it.
const NEAR: usize = 48;
const MAX_PROBES: usize = 200;

/// Returns a member from the set in which its score is best, with how many members of all sets are
/// ahead of it.
pub async fn find(
    sets: &SortedSets,
    keys: &[String],
    bytes: Bytes,
) -> Result<Option<(Member, usize)>, StoreError> {
    let scores = try_join_all(keys.iter().map(|key| sets.score(key, &bytes))).await?;
    let found = scores.into_iter().enumerate().filter_map(|(set, score)| {
        Some(Member {
            bytes: bytes.clone(),
            score: score?,
            set,
        })
    });
    let Some(best) = found.min_by(|a, b| sets.compare(a, b)) else {
        return Ok(None);
    };
    let Some(index) = sets.index(&keys[best.set], &bytes).await? else {
        return Ok(None);
    };
    let ahead = ahead_in_each(sets, keys, &best, index).await?;
    Ok(Some((best, ahead.iter().sum())))
}

/// Corrects the indexes that `find` gave near the top, where a page lists a member that is in two
/// sets only once.
pub async fn count_duplicates_once(
    sets: &SortedSets,
    keys: &[String],
    found: &mut [(Member, usize)],
) -> Result<(), StoreError> {
    let may_be_near_top = |(_, index): &(Member, usize)| *index < keys.len() * MERGED_FROM_TOP;
    if keys.len() == 1 || !found.iter().any(may_be_near_top) {
        return Ok(());
    }
    let top = range(sets, keys, 0, MERGED_FROM_TOP).await?;
    for (member, index) in found {
        if let Some(position) = top.iter().position(|other| other.bytes == member.bytes) {
            *index = position;
        }
    }
    Ok(())
}

/// Returns how many members of each set are ahead of `member`, which is at `index` in its own set.
async fn ahead_in_each(
    sets: &SortedSets,
    keys: &[String],
    member: &Member,
    index: usize,
) -> Result<Vec<usize>, StoreError> {
    let count = async |(set, key): (usize, &String)| {
        if set == member.set {
            Ok(index)
        } else {
            sets.count_better(key, member.score, set < member.set).await
        }
    };
    try_join_all(keys.iter().enumerate().map(count)).await
}

/// Returns up to `count` members of all the sets together, after the best `offset`.
pub async fn range(
    sets: &SortedSets,
    keys: &[String],
    offset: usize,
    count: usize,
) -> Result<Vec<Member>, StoreError> {
    if keys.len() == 1 {
        return sets.range(keys, 0, offset, count).await;
    }
    let starts = if offset <= MERGED_FROM_TOP {
        vec![0; keys.len()]
    } else {
        search_starts(sets, keys, offset).await?
    };
    // The starts fall far short of the offset only if the sets end before it.
    let Some(skipped @ 0..=MERGED_FROM_TOP) = offset.checked_sub(starts.iter().sum()) else {
        return Ok(Vec::new());
    };
    let ranges = starts
        .iter()
        .enumerate()
        .map(|(set, &start)| sets.range(keys, set, start, skipped + count));
    let mut members = try_join_all(ranges).await?.concat();
    members.sort_by(|a, b| sets.compare(a, b));
    let mut seen = HashSet::new();
    members.retain(|member| seen.insert(member.bytes.clone()));
    Ok(members.into_iter().skip(skipped).take(count).collect())
}

/// Returns how many members of each set to skip, to arrive just before `offset` or at the end.
/// It narrows a range in each set by probing the widest one.
async fn search_starts(
    sets: &SortedSets,
    keys: &[String],
    offset: usize,
) -> Result<Vec<usize>, StoreError> {
    let mut low = vec![0; keys.len()];
    let mut high = sets.sizes(keys).await?;
    for probe in 0..MAX_PROBES {
        let passed: usize = low.iter().sum();
        let reach: usize = high.iter().sum();
        if reach <= offset || offset - passed <= NEAR {
            return Ok(if reach <= offset { high } else { low });
        }
        let width = |set: &usize| high[*set].saturating_sub(low[*set]);
        let set = (0..keys.len()).max_by_key(width).expect("there are sets");
        // Interpolation finds the place in a few probes if the sets have similar scores.
        // Bisecting every third time makes sure that it is found in any case.
        let share = if probe % 3 == 2 {
            0.5
        } else {
            (offset - NEAR / 2 - passed) as f64 / (reach - passed) as f64
        };
        let index = low[set] + (width(&set) as f64 * share) as usize;
        let Some(pivot) = sets.range(keys, set, index, 1).await?.pop() else {
            high[set] = index;
            continue;
        };
        let mut ahead = ahead_in_each(sets, keys, &pivot, index).await?;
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
