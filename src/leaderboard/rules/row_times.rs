//! Gives times to the rows of a replacing sheet that have none. Ties go by time, so this is what keeps the file's order.

use std::{collections::HashMap, hash::Hash, ops::Range};

/// One row, in the order of the file.
pub struct UndatedRow<'a, Tie> {
    pub player_id: &'a str,
    pub match_id: &'a str,
    /// Rows that are equal in this are tied.
    pub tie: Tie,
    /// The time that the row has on the board, unless it is new.
    pub stored_ms: Option<i64>,
    /// Viewers already see it among the rows that it is tied with. Any other row can be put anywhere among those
    /// without changing their order.
    pub is_in_tie: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTime {
    pub time_ms: i64,
    /// The file has it in another place than the board does, among the rows that it is tied with or among its player's.
    /// Any other row's time changes only by the few milliseconds that make room for new ones.
    pub has_moved: bool,
}

/// Tied rows, and each player's rows, get rising times within `season`. Stored times are kept as far as that allows,
/// and new rows are dated from `first_new_ms`.
pub fn row_times<Tie: Eq + Hash>(
    rows: &[UndatedRow<Tie>],
    first_new_ms: i64,
    season: Range<i64>,
) -> Vec<RowTime> {
    let new_time = |at: usize| RowTime {
        time_ms: (first_new_ms + at as i64).max(season.start),
        has_moved: false,
    };
    let mut times: Vec<RowTime> = (0..rows.len()).map(new_time).collect();
    let mut ties: HashMap<&Tie, Vec<usize>> = HashMap::new();
    rows.iter()
        .enumerate()
        .for_each(|(at, row)| ties.entry(&row.tie).or_default().push(at));
    for tie in ties.values() {
        share_out_stored_times(rows, tie, &mut times);
    }

    let (mut last_of_tie, mut last_of_player) = (HashMap::new(), HashMap::new());
    for (row, time) in rows.iter().zip(&mut times) {
        let after_player = last_of_player
            .get(row.player_id)
            .map_or(i64::MIN, |last_ms| last_ms + 1);
        let after_tie = last_of_tie
            .get(&row.tie)
            .map_or(i64::MIN, |last_ms| last_ms + 1);
        time.has_moved |= row.stored_ms.is_some() && after_player > time.time_ms;
        time.time_ms = time.time_ms.max(after_player).max(after_tie);
        last_of_player.insert(row.player_id, time.time_ms);
        last_of_tie.insert(&row.tie, time.time_ms);
    }

    // Rows that were pushed past the end of the season come back, and push those before them.
    let (mut next_of_tie, mut next_of_player) = (HashMap::new(), HashMap::new());
    for (row, time) in rows.iter().zip(&mut times).rev() {
        let later = [next_of_player.get(row.player_id), next_of_tie.get(&row.tie)];
        let limit_ms = later
            .into_iter()
            .flatten()
            .fold(season.end, |limit_ms, next_ms: &i64| limit_ms.min(*next_ms));
        time.time_ms = time.time_ms.min(limit_ms - 1);
        next_of_player.insert(row.player_id, time.time_ms);
        next_of_tie.insert(&row.tie, time.time_ms);
    }
    times
}

/// The rows that are already in a tie trade their times, so that swapping two of them touches no other.
fn share_out_stored_times<Tie>(rows: &[UndatedRow<Tie>], tie: &[usize], times: &mut [RowTime]) {
    let in_file: Vec<usize> = tie
        .iter()
        .copied()
        .filter(|&at| rows[at].is_in_tie)
        .collect();
    let mut on_board = in_file.clone();
    on_board.sort_by_key(|&at| (rows[at].stored_ms, rows[at].match_id, rows[at].player_id));
    for (&at, &owner) in in_file.iter().zip(&on_board) {
        times[at] = RowTime {
            time_ms: rows[owner].stored_ms.unwrap_or_default(),
            has_moved: at != owner,
        };
    }
    // A row that joins the tie above a stored one is no later than that one, and so may push it back.
    let mut next_stored_ms = None;
    for &at in tie.iter().rev() {
        let UndatedRow {
            stored_ms,
            is_in_tie,
            ..
        } = rows[at];
        if !is_in_tie && let Some(time_ms) = stored_ms.into_iter().chain(next_stored_ms).min() {
            times[at].time_ms = time_ms;
        }
        if stored_ms.is_some() {
            next_stored_ms = Some(times[at].time_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const PLAYERS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

    fn times_of(rows: &[(usize, u8, Option<i64>)]) -> Vec<RowTime> {
        let row = |&(player, score, stored_ms): &(usize, u8, _)| UndatedRow {
            player_id: PLAYERS[player],
            match_id: "m",
            tie: score,
            stored_ms,
            is_in_tie: stored_ms.is_some(),
        };
        row_times(&rows.iter().map(row).collect::<Vec<_>>(), 990, 0..1000)
    }

    #[test]
    fn a_swap_moves_two_rows_and_a_new_row_moves_none() {
        let summary = |times: Vec<RowTime>| {
            times
                .iter()
                .map(|time| (time.time_ms, time.has_moved))
                .collect::<Vec<_>>()
        };
        let swapped = times_of(&[(1, 7, Some(101)), (0, 7, Some(100)), (2, 7, Some(102))]);
        assert_eq!(summary(swapped), [(100, true), (101, true), (102, false)]);
        let inserted = times_of(&[
            (0, 7, Some(100)),
            (1, 7, None),
            (2, 7, Some(101)),
            (3, 7, None),
        ]);
        assert_eq!(
            summary(inserted),
            [(100, false), (101, false), (102, false), (993, false)]
        );
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn the_files_order_holds_within_the_season_and_a_second_time_changes_nothing(
            mut rows in prop::collection::vec((0..6usize, 0..3u8, prop::option::of(980..1000i64)), 0..30),
        ) {
            let times = times_of(&rows);
            for (later, (player, score, _)) in rows.iter().enumerate() {
                prop_assert!((0..1000).contains(&times[later].time_ms));
                for earlier in (0..later).filter(|&at| rows[at].0 == *player || rows[at].1 == *score) {
                    prop_assert!(times[earlier].time_ms < times[later].time_ms);
                }
            }
            rows.iter_mut().zip(&times).for_each(|(row, time)| row.2 = Some(time.time_ms));
            let unmoved: Vec<_> = times.iter().map(|&time| RowTime { has_moved: false, ..time }).collect();
            prop_assert_eq!(times_of(&rows), unmoved);
        }
    }
}
