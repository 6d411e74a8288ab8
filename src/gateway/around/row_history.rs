//! Successive versions of a list of rows, stored in little more memory than one of them.
//!
//! From one tick to the next, only a few rows of a page change. So the versions are merged into one list, in which each
//! row is marked with the versions that have it. Reading a version is a single pass over that list.

use std::collections::VecDeque;

use super::row_store::RowId;

/// The `until` of a row that the newest version has.
const STILL_THERE: u16 = u16::MAX;
/// A merged list may grow to twice a version's length plus this many rows. That bounds the time to read a version.
const EXTRA_ROWS: usize = 16;

/// A row, and the versions of its segment that have it: `from..until`.
#[derive(Clone, Copy)]
struct Entry {
    id: RowId,
    from: u16,
    until: u16,
}

/// Consecutive versions that share one merged list.
struct Segment {
    first_version: u64,
    entries: Box<[Entry]>,
}

/// Versions are numbered from 0, in the order in which they were pushed.
#[derive(Default)]
pub struct RowHistory {
    segments: VecDeque<Segment>,
    next_version: u64,
}

impl RowHistory {
    pub fn push(&mut self, ids: &[RowId]) {
        let version = self.next_version;
        self.next_version += 1;
        if let Some(segment) = self.segments.back_mut()
            && segment.entries.len() <= 2 * ids.len() + EXTRA_ROWS
            && version - segment.first_version < u64::from(STILL_THERE)
        {
            let version_in_segment = (version - segment.first_version) as u16;
            segment.entries = merge(&segment.entries, ids, version_in_segment);
        } else {
            self.segments.push_back(Segment {
                first_version: version,
                entries: merge(&[], ids, 0),
            });
        }
    }

    /// Returns the rows of a version that has been pushed and not forgotten.
    pub fn get(&self, version: u64) -> Vec<RowId> {
        let segment = &self.segments[self.segment_index(version)];
        let version = (version - segment.first_version) as u16;
        // Every entry is written and only some are kept, because a branch here would often be mispredicted.
        let mut ids = vec![0; segment.entries.len()];
        let mut count = 0;
        for entry in &segment.entries {
            ids[count] = entry.id;
            count += usize::from((entry.from <= version) & (version < entry.until));
        }
        ids.truncate(count);
        ids
    }

    pub fn forget_before(&mut self, version: u64) {
        self.segments.drain(..self.segment_index(version));
    }

    /// Returns every row of `version` and of the later ones. A row may come more than once.
    pub fn ids_since(&self, version: u64) -> impl Iterator<Item = RowId> {
        let segments = self.segments.range(self.segment_index(version)..);
        segments.flat_map(move |segment| {
            let first_wanted = version.saturating_sub(segment.first_version);
            let entries = segment.entries.iter();
            entries
                .filter(move |entry| first_wanted < u64::from(entry.until))
                .map(|entry| entry.id)
        })
    }

    fn segment_index(&self, version: u64) -> usize {
        self.segments
            .partition_point(|segment| segment.first_version <= version)
            .saturating_sub(1)
    }
}

/// Adds `version`, whose rows are `ids`, to a merged list.
fn merge(entries: &[Entry], mut ids: &[RowId], version: u16) -> Box<[Entry]> {
    let added = |&id: &RowId| Entry {
        id,
        from: version,
        until: STILL_THERE,
    };
    let mut merged = Vec::with_capacity(entries.len() + ids.len());
    for (index, &(mut entry)) in entries.iter().enumerate() {
        if entry.until == STILL_THERE {
            match rows_added_before(&entries[index..], ids) {
                Some(count) => {
                    merged.extend(ids[..count].iter().map(added));
                    ids = &ids[count + 1..];
                }
                None => entry.until = version,
            }
        }
        merged.push(entry);
    }
    merged.extend(ids.iter().map(added));
    // A copy has the exact size. Shrinking in place may keep the larger allocation.
    merged.as_slice().into()
}

/// Returns how many of `ids` come before the first of `entries`, or `None` if that entry should count as removed.
///
/// Either answer gives the right rows. This one tries to keep the merged list short.
fn rows_added_before(entries: &[Entry], ids: &[RowId]) -> Option<usize> {
    let added = ids.iter().position(|&id| id == entries[0].id)?;
    let current = entries.iter().filter(|entry| entry.until == STILL_THERE);
    let is_removing_shorter = current.take(added).any(|entry| entry.id == ids[0]);
    if is_removing_shorter {
        None
    } else {
        Some(added)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_version_in_which_two_rows_change_takes_under_a_tenth_of_its_own_size() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut history = RowHistory::default();
        let mut ids: Vec<RowId> = (0..240).collect();
        for new_id in 240..840 {
            let index = random.usize(..ids.len());
            ids.remove(index);
            ids.insert(index.saturating_sub(5), new_id);
            if new_id % 2 == 1 {
                history.push(&ids);
            }
        }
        let segments = history.segments.iter();
        let bytes: usize = segments.map(|segment| size_of_val(&*segment.entries)).sum();
        assert!(bytes / 300 < size_of_val(&ids[..]) / 10, "{bytes} bytes");
    }

    #[test]
    fn there_can_be_more_versions_than_one_segment_can_number() {
        let mut history = RowHistory::default();
        (0..70_000).for_each(|_| history.push(&[7]));
        assert!((0..70_000).all(|version| history.get(version) == [7]));
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn every_version_that_is_kept_comes_back_as_it_was_pushed(
            versions in prop::collection::vec(prop::collection::vec(0..12u32, 0..10), 1..40),
            oldest_kept: prop::sample::Index,
        ) {
            let mut history = RowHistory::default();
            versions.iter().for_each(|ids| history.push(ids));
            let oldest_kept = oldest_kept.index(versions.len());
            history.forget_before(oldest_kept as u64);
            for (version, ids) in versions.iter().enumerate().skip(oldest_kept) {
                prop_assert_eq!(&history.get(version as u64), ids);
            }
            let in_use: BTreeSet<RowId> = history.ids_since(oldest_kept as u64).collect();
            prop_assert_eq!(in_use, versions[oldest_kept..].concat().into_iter().collect());
        }
    }
}
