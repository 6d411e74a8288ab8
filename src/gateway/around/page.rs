//! A fixed range of ranks, and what it has held over the last minutes.
//!
//! A reading reaches past both ends of its page. So a player and all the neighbours always come from one read of the
//! ranking, and belong together even while the board moves.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::rows::{PlayerKey, RowId, RowStore};
use crate::{
    frame::{MAX_RADIUS, TOP},
    gateway::clock::Millis,
};

pub const ROWS_PER_PAGE: usize = 200;
/// This many of the best rows are nobody's neighbours below the top. They change most, and need not be stored.
pub const ONLY_FROM_THE_BOARD: usize = TOP - MAX_RADIUS;
/// Stands for a row that no followed player is near, and that is therefore not stored.
pub const NOT_STORED: RowId = RowId::MAX;

/// Consecutive rows at one instant.
#[derive(PartialEq, Eq)]
pub struct Rows {
    /// How many rows of the board are above the first.
    pub offset: usize,
    /// The first row's place, on a board with shared places.
    pub first_place: Option<usize>,
    /// No row of the board comes after these.
    pub ends_the_board: bool,
    pub ids: Box<[RowId]>,
}

pub struct Reading {
    /// It rises from each reading of a board to the next, and wraps around.
    pub number: u32,
    pub since: Millis,
    /// The same time by the store's clock.
    pub as_of: u64,
    /// When a read last found these rows.
    pub confirmed_at: Millis,
    pub rows: Rows,
}

/// A player's row and those of the neighbours.
#[derive(PartialEq, Eq)]
pub struct Window {
    pub first_rank: usize,
    pub ids: SmallVec<[RowId; 2 * MAX_RADIUS + 1]>,
    /// Empty unless the board has shared places.
    pub places: SmallVec<[usize; 2 * MAX_RADIUS + 1]>,
}

impl Rows {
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

    /// The indexes within `radius` of `at`. `None` if the board has rows within it that are not among these.
    pub fn span(&self, at: usize, radius: usize) -> Option<std::ops::Range<usize>> {
        let is_whole = (at >= radius || self.offset == 0)
            && (at + radius < self.ids.len() || self.ends_the_board);
        is_whole.then(|| at.saturating_sub(radius)..self.ids.len().min(at + radius + 1))
    }

    /// With `has_hidden`, it leaves out the rows that a ruling has hidden since, and those below them move up.
    pub fn window(
        &self,
        at: usize,
        radius: usize,
        store: &RowStore,
        has_hidden: bool,
    ) -> Option<Window> {
        let span = self.span(at, radius)?;
        let mut ids = SmallVec::from_slice(&self.ids[span.clone()]);
        if ids.contains(&NOT_STORED) {
            return None;
        }
        if has_hidden {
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
}

#[derive(Default)]
pub struct Page {
    /// The oldest first. A read that finds nothing changed adds none.
    readings: VecDeque<Reading>,
    pub tried_at: Option<Millis>,
}

impl Page {
    pub fn push(&mut self, reading: Reading) {
        match self.readings.back_mut() {
            Some(last) if last.rows == reading.rows => last.confirmed_at = reading.confirmed_at,
            _ => self.readings.push_back(reading),
        }
    }

    pub fn at(&self, time: Millis) -> Option<&Reading> {
        self.readings.get(
            self.readings
                .partition_point(|reading| reading.since <= time)
                .checked_sub(1)?,
        )
    }

    pub fn numbered(&self, number: u32) -> Option<&Reading> {
        let oldest = self.readings.front()?.number;
        let found = self
            .readings
            .binary_search_by_key(&number.wrapping_sub(oldest), |at| {
                at.number.wrapping_sub(oldest)
            });
        found.ok().map(|index| &self.readings[index])
    }

    /// Keeps what is needed to answer for `time` and later.
    pub fn forget_before(&mut self, time: Millis) {
        while self
            .readings
            .get(1)
            .is_some_and(|second| second.since <= time)
        {
            self.readings.pop_front();
        }
    }

    pub fn stored_rows(&self) -> impl Iterator<Item = RowId> {
        self.readings
            .iter()
            .flat_map(|reading| &reading.rows.ids)
            .copied()
            .filter(|&id| id != NOT_STORED)
    }
}
