//! What a gateway knows of the followed players of one board, now and as far back as their viewers' delays. No I/O and
//! no clock.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use foldhash::HashSet;

use super::{
    page::{NOT_STORED, Page, PageRows, ROWS_PER_PAGE, UNSTORED_TOP_ROWS},
    players::{Estimate, Location, Player, PlayerNumber, Players, ReadScope},
    profiles::PlayerKey,
    read_plan::{Lookup, POPULAR_ROWS, PageRead},
    row_store::RowStore,
};
use crate::{
    board::SeasonId,
    frame::{Absence, MAX_DELAY, PlayerDigest, Redaction, RedactionKind, Standing},
    gateway::clock::{Millis, millis},
    source::LazyRows,
    store::StoreError,
};

/// History is kept this much longer than any delay, so that the reading which a viewer was last sent is still there.
const HISTORY_MARGIN: Millis = 4000;

pub enum LookupResult {
    /// This many rows are above the player's.
    Index(usize),
    Estimated(Standing),
    NotFound,
}

/// What the ranking answered to a `PageRead`.
pub struct ReadResult<'a> {
    pub rows: &'a dyn LazyRows,
    /// The first row's place, on a board with shared places.
    pub first_place: Option<usize>,
    /// When it was read, by the store's clock.
    pub as_of: u64,
}

/// A followed player whom a read has found.
struct Found {
    player: PlayerNumber,
    /// The index of the player's row in the reading.
    at: usize,
}

#[derive(Default)]
pub struct TrackerState {
    pub players: Players,
    pub pages: BTreeMap<u32, Page>,
    pub store: RowStore,
    /// The season that is followed and those before it, each with the time from which it was followed.
    seasons: VecDeque<(Millis, SeasonId)>,
    pub longest_delay: Millis,
    /// A new page numbers its readings from this count, so that no number of a forgotten page is used again.
    read_count: u32,
    /// Counts the rulings that have changed stored rows. No frame may build on rows that were sent before one.
    pub redaction_count: u32,
}

impl TrackerState {
    pub fn season_at(&self, time: Millis) -> Option<&SeasonId> {
        self.seasons
            .iter()
            .rfind(|(since, _)| *since <= time)
            .map(|(_, season)| season)
    }

    /// Returns where the player was at `time`.
    ///
    /// That may be before anyone followed the player. The player's first page then stands in, if it had been read for
    /// others at most `max_age` before.
    pub fn location_at<'a>(
        &self,
        player: &'a Player,
        time: Millis,
        max_age: Millis,
    ) -> Option<&'a Location> {
        if let Some((_, location)) = player.locations.iter().rfind(|(since, _)| *since <= time) {
            return Some(location);
        }
        let (_, first @ Location::Page(page)) = player.locations.first()? else {
            return None;
        };
        let (_, reading) = self.pages.get(page)?.at(time)?;
        let read_at = reading.confirmed_at.min(time);
        let is_usable =
            time - read_at <= max_age && self.season_at(read_at) == self.season_at(time);
        is_usable.then_some(first)
    }

    pub fn set_season(&mut self, season: &SeasonId, now: Millis) {
        if self.seasons.back().is_some_and(|(_, last)| last == season) {
            return;
        }
        for player in self.players.iter_mut() {
            if !player.locations.is_empty() {
                player.forget_index();
                player.set_location(Location::Absent(Absence::Waiting), now);
            }
        }
        self.seasons.push_back((now, season.clone()));
    }

    /// Records why players are no longer read, so that no viewer takes an old rank for a current one. Shedding leaves
    /// the players with priority alone.
    pub fn stop_reading(&mut self, reason: Absence, now: Millis) {
        for player in self.players.iter_mut() {
            if reason != Absence::Shed || !player.has_priority() {
                player.set_location(Location::Absent(reason), now);
            }
        }
    }

    /// Sheds the players without priority who were last read before `time`, so that their rows can be forgotten.
    pub fn shed_players_unread_since(&mut self, time: Millis, now: Millis) {
        for player in self.players.iter_mut() {
            if !player.has_priority() && player.confirmed_at < time {
                player.set_location(Location::Absent(Absence::Shed), now);
            }
        }
    }

    pub fn record_lookup(
        &mut self,
        lookup: &Lookup,
        result: LookupResult,
        as_of: u64,
        now: Millis,
    ) {
        let Some(number) = self.players.find(lookup.key) else {
            return;
        };
        let player = &mut self.players[number];
        player.looked_up_at = now;
        let location = match result {
            LookupResult::Index(index) => return player.set_index(index),
            LookupResult::Estimated(standing) => {
                Location::Estimated(Arc::new(Estimate { standing, as_of }))
            }
            LookupResult::NotFound => Location::Absent(Absence::NotFound),
        };
        player.confirmed_at = now;
        player.set_location(location, now);
    }

    pub fn record_failed_lookup(&mut self, lookup: &Lookup, max_age: Millis, now: Millis) {
        if let Some(number) = self.players.find(lookup.key) {
            // Otherwise an id that always fails would stay first in the queue.
            self.players[number].looked_up_at = now;
            self.record_failure(&[number], max_age, now);
        }
    }

    pub fn record_failed_read(&mut self, read: &PageRead, max_age: Millis, now: Millis) {
        self.record_attempt(read.page, now);
        self.record_failure(&read.players, max_age, now);
    }

    /// A player keeps a location that is at most `max_age` old, so that a single failure does not make a pin flicker.
    fn record_failure(&mut self, players: &[PlayerNumber], max_age: Millis, now: Millis) {
        for &number in players {
            if let Some(player) = self.players.get_mut(number)
                && player.confirmed_at < now - max_age
            {
                player.set_location(Location::Absent(Absence::Unavailable), now);
            }
        }
    }

    fn record_attempt(&mut self, page: u32, now: Millis) -> &mut Page {
        self.read_count = self.read_count.wrapping_add(1);
        let page = self
            .pages
            .entry(page)
            .or_insert_with(|| Page::new(self.read_count, now));
        page.tried_at = now;
        page
    }

    pub fn record_read(
        &mut self,
        read: &PageRead,
        scope: ReadScope,
        result: &ReadResult,
        now: Millis,
    ) -> Result<(), StoreError> {
        let fetched = result.rows;
        let stored_id = |at| {
            self.store
                .find(fetched.fingerprint(at))
                .unwrap_or(NOT_STORED)
        };
        let mut rows = PageRows {
            offset: read.indexes.start,
            first_place: result.first_place,
            ends_the_board: fetched.count() < read.indexes.len(),
            ids: (0..fetched.count()).map(stored_id).collect(),
        };
        let found = self.find_players(&rows, fetched, scope);
        let is_needed = self.needed_rows(&rows, &found);
        for (at, id) in rows.ids.iter_mut().enumerate() {
            if *id == NOT_STORED && is_needed[at] {
                *id = self
                    .store
                    .insert(fetched.fingerprint(at), &*fetched.row(at)?);
            }
        }
        self.record_attempt(read.page, now)
            .push(&rows, result.as_of, now);
        self.relocate_players(read, &rows, &found, now);
        Ok(())
    }

    fn find_players(
        &self,
        rows: &PageRows,
        fetched: &dyn LazyRows,
        scope: ReadScope,
    ) -> Vec<Found> {
        let mut found = Vec::new();
        for (at, &id) in rows.ids.iter().enumerate() {
            let key = if id == NOT_STORED {
                PlayerKey::of(&fetched.player_id(at))
            } else {
                self.store.player(id)
            };
            if let Some(player) = self.players.find(key)
                && self.players[player].is_in(scope)
            {
                found.push(Found { player, at });
            }
        }
        found
    }

    /// Returns, for each row of a reading, whether it must be stored.
    fn needed_rows(&self, rows: &PageRows, found: &[Found]) -> Vec<bool> {
        let count = rows.ids.len();
        // A shared place is counted through all the rows above it.
        if rows.first_place.is_some() {
            return vec![true; count];
        }
        let mut is_needed = vec![rows.offset < POPULAR_ROWS; count];
        for &Found { player, at } in found {
            if let Some(span) = rows.span(at, self.players[player].radius.into()) {
                is_needed[span].fill(true);
            }
        }
        is_needed[..UNSTORED_TOP_ROWS.saturating_sub(rows.offset).min(count)].fill(false);
        is_needed
    }

    /// Updates the players whom a read has found, and makes those that it has missed due for a lookup.
    fn relocate_players(&mut self, read: &PageRead, rows: &PageRows, found: &[Found], now: Millis) {
        let is_on_the_page = |index: usize| index / ROWS_PER_PAGE == read.page as usize;
        for &number in &read.players {
            // A player who has been seen on another page meanwhile needs no lookup.
            if let Some(player) = self.players.get_mut(number)
                && player.index().is_some_and(is_on_the_page)
            {
                player.forget_index();
            }
        }
        for &Found { player: number, at } in found {
            let player = &mut self.players[number];
            let index = rows.offset + at;
            player.set_index(index);
            // Two pages have the rows near their border. A player uses the other page only until their own is read.
            let may_use_page = is_on_the_page(index) || read.players.binary_search(&number).is_ok();
            if may_use_page && rows.span(at, player.radius.into()).is_some() {
                player.confirmed_at = now;
                player.set_location(Location::Page(read.page), now);
            }
        }
    }

    /// Applies a ruling to the stored rows and to the estimates of the past.
    pub fn redact(&mut self, Redaction { player, kind }: &Redaction, now: Millis) {
        let mut has_changed = self.store.redact(*player, kind, now);
        let is_estimate = |location: &Location| matches!(location, Location::Estimated(_));
        for followed in self.players.iter_mut() {
            let has_estimates = followed
                .locations
                .iter()
                .any(|(_, location)| is_estimate(location));
            if has_estimates
                && *kind != RedactionKind::Unban
                && PlayerDigest::of(&followed.id) == *player
            {
                has_changed = true;
                for (_, location) in &mut followed.locations {
                    if is_estimate(location) {
                        *location = Location::Absent(Absence::Waiting);
                    }
                }
            }
        }
        self.redaction_count = self.redaction_count.wrapping_add(has_changed.into());
    }

    /// Drops old history, and the players whom nobody follows any more.
    ///
    /// With `has_room` it keeps enough history for any delay, since viewers raise theirs to match a video. Otherwise it
    /// keeps only enough for the longest delay so far.
    pub fn forget_old(&mut self, now: Millis, has_room: bool) {
        let longest_delay = if has_room {
            millis(MAX_DELAY)
        } else {
            self.longest_delay
        };
        let oldest_needed = now - HISTORY_MARGIN - longest_delay;
        self.players.forget_unfollowed(now);
        let mut pages_in_use = HashSet::default();
        for player in self.players.iter_mut() {
            player.forget_locations_before(oldest_needed);
            for (_, location) in &player.locations {
                if let Location::Page(page) = location {
                    pages_in_use.insert(*page);
                }
            }
        }
        while self
            .seasons
            .get(1)
            .is_some_and(|(since, _)| *since <= oldest_needed)
        {
            self.seasons.pop_front();
        }
        self.pages.retain(|number, _| pages_in_use.contains(number));
        for page in self.pages.values_mut() {
            page.forget_before(oldest_needed);
        }
        self.store
            .keep_only(self.pages.values().flat_map(Page::stored_rows));
        self.store.stop_reusing_banned(now);
    }
}
