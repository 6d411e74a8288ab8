//! A fixed range of ranks, and its readings of the last minutes.
//!
//! A reading reaches past both ends of its page. So a player and all the neighbours always come from one read of the
//! ranking, and agree with each other even while the board moves.

use std::{collections::VecDeque, num::NonZeroU32};

use smallvec::SmallVec;

use super::{
    profiles::PlayerKey,
    row_history::RowHistory,
    row_store::{RowId, RowStore},
};
use crate::{
    frame::{MAX_RADIUS, TOP},
    gateway::clock::Millis,
};

pub const ROWS_PER_PAGE: usize = 200;
/// The most rows that one reading may have, so that an index into it fits in a byte.
pub const MAX_ROWS_PER_READING: usize = 256;
/// This many of the best rows are not neighbours of anyone below the top 100. They change most, so they are not stored.
pub const UNSTORED_TOP_ROWS: usize = TOP - MAX_RADIUS;
/// The id of a row that is not stored, because no followed player is near it.
pub const NOT_STORED: RowId = RowId::MAX;
const ROWS_PER_CHANGE_BIT: usize = MAX_ROWS_PER_READING / u64::BITS as usize;

/// The consecutive rows that one read found.
#[derive(PartialEq, Eq)]
pub struct PageRows {
    /// How many rows of the board are above the first.
    pub offset: usize,
    /// The first row's place, on a board with shared places.
    pub first_place: Option<usize>,
    /// No row of the board comes after these.
    pub ends_the_board: bool,
    pub ids: Vec<RowId>,
}

/// A player's row and those of the neighbours.
#[derive(PartialEq, Eq)]
pub struct Window {
    pub first_rank: usize,
    pub ids: SmallVec<[RowId; 2 * MAX_RADIUS + 1]>,
    /// It is empty unless the board has shared places.
    pub places: SmallVec<[usize; 2 * MAX_RADIUS + 1]>,
}

impl PageRows {
    /// Searches outwards from the index at which the player last was, since most have hardly moved.
    pub fn position(
        &self,
        player: PlayerKey,
        last_index: usize,
        store: &RowStore,
    ) -> Option<usize> {
        let start = last_index.saturating_sub(self.offset).min(self.ids.len());
        let is_there = |at: &usize| {
            self.ids
                .get(*at)
                .is_some_and(|&id| id != NOT_STORED && store.player(id) == player)
        };
        (0..self.ids.len())
            .flat_map(|step| [start + step, start.wrapping_sub(step + 1)])
            .find(is_there)
    }

    /// Returns the indexes within `radius` of `at`, or `None` if this reading lacks some of those rows of the board.
    pub fn span(&self, at: usize, radius: usize) -> Option<std::ops::Range<usize>> {
        let is_whole = (at >= radius || self.offset == 0)
            && (at + radius < self.ids.len() || self.ends_the_board);
        is_whole.then(|| at.saturating_sub(radius)..self.ids.len().min(at + radius + 1))
    }

    /// Returns the rows within `radius` of `at`, or `None` if some of them are not stored.
    ///
    /// The rows of banned and erased players are left out, and those below them move up.
    pub fn window(&self, at: usize, radius: usize, store: &RowStore) -> Option<Window> {
        let span = self.span(at, radius)?;
        let mut ids = SmallVec::from_slice(&self.ids[span.clone()]);
        if ids.contains(&NOT_STORED) {
            return None;
        }
        if store.has_hidden_rows() {
            ids.retain(|id| !store.is_hidden(*id));
        }
        let first_rank = self.offset + span.start + 1;
        let mut places = SmallVec::new();
        if let Some(first_place) = self.first_place {
            let is_tied_above =
                |index: usize| store.are_tied([self.ids[index - 1], self.ids[index]]);
            let start_of_tie = (1..=span.start).rfind(|&index| !is_tied_above(index));
            let mut place = start_of_tie.map_or(first_place, |index| self.offset + index + 1);
            let mut above = self.ids[span.start];
            for (&id, rank) in ids.iter().zip(first_rank..) {
                if id != above && !store.are_tied([above, id]) {
                    place = rank;
                }
                places.push(place);
                above = id;
            }
        }
        Some(Window {
            first_rank,
            ids,
            places,
        })
    }

    /// Returns a bit for each group of rows, which is set if their ids, ranks or places may differ from `before`.
    fn changes_since(&self, before: &Self) -> u64 {
        let bounds = |rows: &Self| (rows.offset, rows.first_place, rows.ends_the_board);
        if bounds(self) != bounds(before) {
            return u64::MAX;
        }
        let mut changes = 0;
        for index in 0..self.ids.len().max(before.ids.len()) {
            if self.ids.get(index) != before.ids.get(index) {
                // A row that joins or leaves a tie can change the place of any row below it.
                let affected = if self.first_place.is_some() {
                    u64::MAX
                } else {
                    1
                };
                changes |= affected << (index / ROWS_PER_CHANGE_BIT);
            }
        }
        changes
    }
}

/// All that is known of one read, except the ids of its rows, which are in the page's `RowHistory`.
pub struct Reading {
    /// When these rows were first read.
    pub since: Millis,
    /// The same time by the store's clock.
    pub as_of: u64,
    /// When a read last found these rows.
    pub confirmed_at: Millis,
    /// Which rows differ from the reading before, as `PageRows::changes_since` gives it.
    changes: u64,
    pub offset: u32,
    first_place: Option<NonZeroU32>,
    ends_the_board: bool,
}

impl Reading {
    /// Returns false only if the rows within `radius` of index `at` are just as in the reading before.
    pub fn may_have_changed_near(&self, at: usize, radius: usize) -> bool {
        let first_bit = at.saturating_sub(radius) / ROWS_PER_CHANGE_BIT;
        let last_bit = (at + radius) / ROWS_PER_CHANGE_BIT;
        let bits_to_next_change = (self.changes >> first_bit).trailing_zeros() as usize;
        first_bit + bits_to_next_change <= last_bit
    }
}

/// Its readings have consecutive numbers, which wrap around.
pub struct Page {
    /// The oldest comes first. A read that finds nothing changed adds none.
    readings: VecDeque<Reading>,
    ids: RowHistory,
    /// The number of the oldest reading, and its version in `ids`.
    oldest_number: u32,
    oldest_version: u64,
    /// When a read was last tried, whether or not it succeeded.
    pub tried_at: Millis,
}

impl Page {
    pub fn new(first_number: u32, now: Millis) -> Self {
        Self {
            readings: VecDeque::new(),
            ids: RowHistory::default(),
            oldest_number: first_number,
            oldest_version: 0,
            tried_at: now,
        }
    }

    pub fn push(&mut self, rows: &PageRows, as_of: u64, now: Millis) {
        let mut changes = u64::MAX;
        if let Some(newest) = self.readings.len().checked_sub(1) {
            let before = self.rows_at_index(newest);
            if before == *rows {
                self.readings[newest].confirmed_at = now;
                return;
            }
            changes = rows.changes_since(&before);
        }
        self.ids.push(&rows.ids);
        self.readings.push_back(Reading {
            since: now,
            as_of,
            confirmed_at: now,
            changes,
            offset: rows.offset as u32,
            first_place: rows
                .first_place
                .and_then(|place| NonZeroU32::new(place as u32)),
            ends_the_board: rows.ends_the_board,
        });
    }

    /// Returns the reading that was the newest at `time`, with its number.
    pub fn at(&self, time: Millis) -> Option<(u32, &Reading)> {
        let index = self
            .readings
            .partition_point(|reading| reading.since <= time)
            .checked_sub(1)?;
        let number = self.oldest_number.wrapping_add(index as u32);
        Some((number, &self.readings[index]))
    }

    pub fn reading(&self, number: u32) -> Option<&Reading> {
        Some(&self.readings[self.index_of(number)?])
    }

    pub fn rows(&self, number: u32) -> Option<PageRows> {
        Some(self.rows_at_index(self.index_of(number)?))
    }

    fn index_of(&self, number: u32) -> Option<usize> {
        let index = number.wrapping_sub(self.oldest_number) as usize;
        (index < self.readings.len()).then_some(index)
    }

    fn rows_at_index(&self, index: usize) -> PageRows {
        let reading = &self.readings[index];
        PageRows {
            offset: reading.offset as usize,
            first_place: reading.first_place.map(|place| place.get() as usize),
            ends_the_board: reading.ends_the_board,
            ids: self.ids.get(self.oldest_version + index as u64),
        }
    }

    /// Keeps only what is needed to answer for `time` and later.
    pub fn forget_before(&mut self, time: Millis) {
        let too_old = self
            .readings
            .partition_point(|reading| reading.since <= time)
            .saturating_sub(1);
        self.readings.drain(..too_old);
        self.oldest_number = self.oldest_number.wrapping_add(too_old as u32);
        self.oldest_version += too_old as u64;
        self.ids.forget_before(self.oldest_version);
    }

    pub fn stored_rows(&self) -> impl Iterator<Item = RowId> {
        self.ids
            .ids_since(self.oldest_version)
            .filter(|&id| id != NOT_STORED)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        frame::{Row, Score},
        testing::seeded,
    };

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_window_that_is_said_to_be_unchanged_is_unchanged(
            mut scores in prop::collection::vec(0..30i32, 2..=MAX_ROWS_PER_READING),
            changed: prop::sample::Index,
            new_score in prop::option::of(0..30i32),
            has_shared_places: bool,
            radius in 0..=MAX_RADIUS,
        ) {
            let mut store = RowStore::default();
            let mut store_row = |score: i32| {
                let number = store.count();
                (score, store.insert(number as u64, &Row::new(format!("p{number}"), Score::new(score.into()))))
            };
            scores.sort_unstable();
            let before: Vec<_> = scores.into_iter().map(&mut store_row).collect();
            let mut after = before.clone();
            after.remove(changed.index(after.len()));
            after.extend(new_score.map(store_row));
            after.sort_unstable();

            let mut page = Page::new(0, 0);
            let [before, after] = [before, after].map(|rows| PageRows {
                offset: 0,
                first_place: has_shared_places.then_some(1),
                ends_the_board: true,
                ids: rows.into_iter().map(|(_, id)| id).collect(),
            });
            page.push(&before, 0, 0);
            page.push(&after, 1, 1);
            let reading = page.reading(1).unwrap();
            for at in (0..before.ids.len()).filter(|&at| !reading.may_have_changed_near(at, radius)) {
                prop_assert!(before.window(at, radius, &store) == after.window(at, radius, &store), "at {at}");
            }
        }
    }
}
