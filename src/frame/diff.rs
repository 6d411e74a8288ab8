//! The fewest rows that turn one board into another. A player who climbs is one change, however many are passed.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::row::{RankedRow, Row, Rows};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    /// The changes are in ascending order of rank.
    pub changes: Vec<RankedRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<Box<str>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the change at rank {rank} does not fit the board")]
pub struct InvalidDiff {
    rank: usize,
}

impl Diff {
    /// Returns the diff from `old` to `new`. Neither board may be longer than `limit`.
    pub fn between(old: &[Arc<Row>], new: &[Arc<Row>], limit: usize) -> Self {
        let old_indexes: HashMap<&str, usize> = old
            .iter()
            .enumerate()
            .map(|(at, row)| (&*row.player_id, at))
            .collect();
        let mut is_still_listed = vec![false; old.len()];
        let mut unchanged = Vec::with_capacity(new.len());
        for (new_index, row) in new.iter().enumerate() {
            if let Some(&old_index) = old_indexes.get(&*row.player_id) {
                is_still_listed[old_index] = true;
                if old[old_index] == *row {
                    unchanged.push(Move {
                        old_index,
                        new_index,
                    });
                }
            }
        }

        let kept = longest_run_in_order(&unchanged);
        let mut kept_indexes = kept.iter().map(|kept| kept.new_index).peekable();
        let changes = (0..new.len())
            .filter(|index| kept_indexes.next_if_eq(index).is_none())
            .map(|index| RankedRow {
                rank: index + 1,
                row: new[index].clone(),
            })
            .collect();

        // On a full board, rows that leave from below the last kept row are pushed off the end, and need not be listed.
        let mentioned = if new.len() == limit {
            kept.last().map_or(0, |kept| kept.old_index)
        } else {
            old.len()
        };
        let removed = (0..mentioned)
            .filter(|&at| !is_still_listed[at])
            .map(|at| old[at].player_id.clone())
            .collect();
        Self { changes, removed }
    }

    pub fn apply(&self, old: &[Arc<Row>], limit: usize) -> Result<Rows, InvalidDiff> {
        let changed = self.changes.iter().map(|change| &change.row.player_id);
        let dropped: HashSet<&str> = changed.chain(&self.removed).map(|id| &**id).collect();
        let mut staying = old
            .iter()
            .filter(|row| !dropped.contains(&*row.player_id))
            .cloned();

        let mut rows = Vec::with_capacity(limit.min(old.len() + self.changes.len()));
        for RankedRow { rank, row } in &self.changes {
            rows.extend(staying.by_ref().take(rank.saturating_sub(rows.len() + 1)));
            if *rank != rows.len() + 1 || *rank > limit {
                return Err(InvalidDiff { rank: *rank });
            }
            rows.push(row.clone());
        }
        rows.extend(staying.take(limit - rows.len()));
        Ok(rows)
    }
}

#[derive(Clone, Copy)]
struct Move {
    old_index: usize,
    new_index: usize,
}

/// Returns the longest subsequence whose old indexes rise. Those rows can stay while the others move around them.
fn longest_run_in_order(moves: &[Move]) -> Vec<Move> {
    // `ends[n]` is the move with the lowest old index that ends a run of n + 1.
    let mut ends: Vec<usize> = Vec::with_capacity(moves.len());
    let mut before = Vec::with_capacity(moves.len());
    for (index, next) in moves.iter().enumerate() {
        let length = ends.partition_point(|&end| moves[end].old_index < next.old_index);
        before.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let backwards = std::iter::successors(ends.last().copied(), |&index| before[index]);
    let mut run: Vec<Move> = backwards.map(|index| moves[index]).collect();
    run.reverse();
    run
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_rows, rows, seeded};

    fn summary(diff: &Diff) -> (Vec<(usize, &str)>, Vec<&str>) {
        let changes = diff
            .changes
            .iter()
            .map(|change| (change.rank, &*change.row.player_id))
            .collect();
        (changes, diff.removed.iter().map(|id| &**id).collect())
    }

    #[test]
    fn a_climb_names_only_the_climber() {
        let diff = Diff::between(&rows("a9 b8 c7 d6"), &rows("d10 a9 b8 c7"), 4);
        assert_eq!(summary(&diff), (vec![(1, "d")], vec![]));
    }

    #[test]
    fn a_row_that_sinks_unchanged_is_the_only_change() {
        let diff = Diff::between(&rows("a5 b5 c5 d5"), &rows("b5 c5 d5 a5"), 4);
        assert_eq!(summary(&diff), (vec![(4, "a")], vec![]));
    }

    #[test]
    fn a_row_pushed_off_the_end_is_not_named_but_a_removed_one_is() {
        let old = rows("a9 b8 c7");
        assert_eq!(
            summary(&Diff::between(&old, &rows("x10 a9 b8"), 3)),
            (vec![(1, "x")], vec![])
        );
        assert_eq!(
            summary(&Diff::between(&old, &rows("a9 c7 x1"), 3)),
            (vec![(3, "x")], vec!["b"])
        );
        assert_eq!(
            summary(&Diff::between(&old, &rows("a9 b8"), 3)),
            (vec![], vec!["c"])
        );
    }

    #[test]
    fn ranks_that_cannot_be_right_are_refused() {
        for ranks in [&[0][..], &[5], &[2, 2], &[2, 1], &[3, 4]] {
            let changes = ranks
                .iter()
                .zip(rows("x1 y1"))
                .map(|(&rank, row)| RankedRow { rank, row })
                .collect();
            assert!(
                Diff {
                    changes,
                    removed: vec![]
                }
                .apply(&rows("a9 b8"), 3)
                .is_err(),
                "{ranks:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn applying_the_diff_gives_the_new_board(mut old in any_rows(), mut new in any_rows(), limit in 1..14usize) {
            old.truncate(limit);
            new.truncate(limit);
            let json = serde_json::to_string(&Diff::between(&old, &new, limit)).unwrap();
            prop_assert_eq!(serde_json::from_str::<Diff>(&json).unwrap().apply(&old, limit), Ok(new));
        }
    }
}
