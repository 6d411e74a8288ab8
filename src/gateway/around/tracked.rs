//! What a gateway knows of the followed players of one board, now and as far back as their viewers' delays. No I/O and
//! no clock.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use foldhash::HashMap;
use slab::Slab;

use super::{
    page::{NOT_STORED, ONLY_FROM_THE_BOARD, Page, ROWS_PER_PAGE, Reading, Rows},
    rows::{PlayerKey, RowStore},
};
use crate::{
    board::SeasonId,
    frame::{Absence, MAX_DELAY, MAX_RADIUS, PlayerDigest, Redaction, RedactionKind, Standing},
    gateway::clock::{Millis, millis},
    source::LazyRows,
    store::StoreError,
};

/// A player who has moved no further than this since the last read is found again without being looked up.
const DRIFT: usize = 10;
/// Most pins are here. These pages are read and stored whole, so that a newcomer with a delay finds their past.
const POPULAR_ROWS: usize = 1000;
/// A player is followed for this long after the last viewer has gone, since a viewer who changes a pin reconnects.
const LINGER: Millis = 30_000;
/// Past this many players none lingers, so that connections that come and go cannot pile them up.
const MOST_PLAYERS_TO_LINGER: usize = 100_000;
/// History is kept this much longer than any delay, so that the reading which a viewer holds is still there.
const HISTORY_MARGIN: Millis = 4000;

#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    Page(u32),
    /// The player is below an exact tier. The time is by the store's clock.
    Estimated(Arc<(Standing, u64)>),
    Absent(Absence),
}

pub struct Player {
    pub key: PlayerKey,
    /// As the player's row has it.
    pub id: Box<str>,
    /// The text that the player was asked for by, where that differs.
    asked: Option<Box<str>>,
    viewers: u32,
    /// How many of those have a token that spares this player from shedding.
    spared_viewers: u32,
    radius: u8,
    left_at: Millis,
    /// How many rows are thought to be above. `None` until the player has been looked up, and again once lost.
    index: Option<usize>,
    /// When the player's place was last confirmed, and when the player was last looked up.
    confirmed_at: Millis,
    looked_up_at: Option<Millis>,
    /// Each with the time from which it holds, the oldest first.
    places: VecDeque<(Millis, Place)>,
}

impl Player {
    fn set_place(&mut self, place: Place, now: Millis) {
        let is_same = match (self.places.back(), &place) {
            (Some((_, Place::Estimated(old))), Place::Estimated(new)) => old.0 == new.0,
            (last, _) => last.is_some_and(|(_, old)| *old == place),
        };
        if !is_same {
            // Most players never have a second place.
            self.places
                .reserve_exact(usize::from(self.places.is_empty()));
            self.places.push_back((now, place));
        }
    }

    fn is_among(&self, scope: ReadScope) -> bool {
        scope != ReadScope::TokenHolders || self.spared_viewers > 0
    }
}

/// Whose players a round of reads is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadScope {
    Everyone,
    /// Token holders, and whoever is on their pages. A reading replaces the one before, so it must have those too.
    TokenHoldersPages,
    TokenHolders,
}

/// A player whose rank has to be asked for.
pub struct Lookup {
    pub player: usize,
    pub key: PlayerKey,
    pub text: Box<str>,
    pub has_priority: bool,
}

pub enum LookedUp {
    At(usize),
    Estimated(Standing),
    NotFound,
}

/// A read that some players need.
pub struct PageRead {
    page: u32,
    pub indexes: Range<usize>,
    pub has_priority: bool,
    players: Vec<usize>,
    viewers: u32,
    /// A player of it has been looked up since its last read, and is still waiting or may soon move on.
    is_urgent: bool,
}

#[derive(Default)]
pub struct Tracked {
    pub players: Slab<Player>,
    by_key: HashMap<PlayerKey, usize>,
    pub pages: BTreeMap<u32, Page>,
    pub store: RowStore,
    /// The season that is followed, and those before it, each with the time from which it was.
    seasons: VecDeque<(Millis, SeasonId)>,
    longest_delay: Millis,
    readings: u32,
    /// Counts the rulings that have changed stored rows. A viewer's rows from before one cannot be built on.
    pub redactions: u32,
}

impl Tracked {
    /// `id` is the one that the player's row has. Returns the player's number, which is good until `unfollow`.
    pub fn follow(
        &mut self,
        id: &str,
        asked: &str,
        radius: usize,
        delay: Millis,
        has_priority: bool,
    ) -> usize {
        let key = PlayerKey::of(id);
        let number = *self.by_key.entry(key).or_insert_with(|| {
            self.players.insert(Player {
                key,
                id: id.into(),
                asked: None,
                viewers: 0,
                spared_viewers: 0,
                radius: 0,
                left_at: 0,
                index: None,
                confirmed_at: Millis::MIN,
                looked_up_at: None,
                places: VecDeque::new(),
            })
        });
        let player = &mut self.players[number];
        if asked != id {
            player.asked = Some(asked.into());
        }
        player.viewers += 1;
        player.spared_viewers += u32::from(has_priority);
        player.radius = player.radius.max(radius.min(MAX_RADIUS) as u8);
        self.longest_delay = self.longest_delay.max(delay);
        number
    }

    pub fn unfollow(&mut self, number: usize, has_priority: bool, now: Millis) {
        let player = &mut self.players[number];
        player.viewers -= 1;
        player.spared_viewers -= u32::from(has_priority);
        player.left_at = now;
        if player.viewers == 0 && self.players.len() > MOST_PLAYERS_TO_LINGER {
            self.by_key.remove(&self.players.remove(number).key);
        }
    }

    pub fn season_at(&self, time: Millis) -> Option<&SeasonId> {
        self.seasons
            .iter()
            .rfind(|(since, _)| *since <= time)
            .map(|(_, season)| season)
    }

    /// Before a player was followed, others may have had the same page read. That counts if it was within `timeouts`.
    pub fn place_at<'a>(
        &self,
        player: &'a Player,
        time: Millis,
        timeouts: Millis,
    ) -> Option<&'a Place> {
        if let Some((_, place)) = player.places.iter().rfind(|(since, _)| *since <= time) {
            return Some(place);
        }
        let (_, first @ Place::Page(page)) = player.places.front()? else {
            return None;
        };
        let read_at = self.pages.get(page)?.at(time)?.confirmed_at.min(time);
        (time - read_at <= timeouts && self.season_at(read_at) == self.season_at(time))
            .then_some(first)
    }

    pub fn set_season(&mut self, season: &SeasonId, now: Millis) {
        if self.seasons.back().is_some_and(|(_, last)| last == season) {
            return;
        }
        for (_, player) in self
            .players
            .iter_mut()
            .filter(|(_, player)| !player.places.is_empty())
        {
            (player.index, player.looked_up_at) = (None, None);
            player.set_place(Place::Absent(Absence::Waiting), now);
        }
        self.seasons.push_back((now, season.clone()));
    }

    /// Says why players are no longer read (shedding spares those of token holders), so that no viewer takes an old place for a current one.
    pub fn stop_reading(&mut self, reason: Absence, now: Millis) {
        for (_, player) in &mut self.players {
            if reason != Absence::Shed || !player.is_among(ReadScope::TokenHolders) {
                player.set_place(Place::Absent(reason), now);
            }
        }
    }

    /// Sheds viewers' players who were last read before that time. Their rows would otherwise never lapse.
    pub fn give_up_places(&mut self, read_before: Millis, now: Millis) {
        for (_, player) in &mut self.players {
            if player.spared_viewers == 0 && player.confirmed_at < read_before {
                player.set_place(Place::Absent(Absence::Shed), now);
            }
        }
    }

    /// Those who have waited longest come first. One that was not found is due again after `again_after`.
    /// Token holders and viewers have `most` each, as they have a budget each.
    pub fn due_lookups(
        &self,
        scope: ReadScope,
        again_after: Millis,
        most: usize,
        now: Millis,
    ) -> Vec<Lookup> {
        let is_due = |player: &Player| {
            player.index.is_none()
                && (scope == ReadScope::Everyone || player.spared_viewers > 0)
                && player.looked_up_at.is_none_or(|at| now - at >= again_after)
        };
        let mut due: Vec<_> = self
            .players
            .iter()
            .filter(|(_, player)| is_due(player))
            .collect();
        due.sort_by_key(|(_, player)| {
            (
                player.spared_viewers == 0,
                player.looked_up_at,
                std::cmp::Reverse(player.viewers),
            )
        });
        let lookup = |(number, player): (usize, &Player)| Lookup {
            player: number,
            key: player.key,
            text: player.asked.clone().unwrap_or_else(|| player.id.clone()),
            has_priority: player.spared_viewers > 0,
        };
        let (of_holders, of_viewers) =
            due.split_at(due.partition_point(|(_, player)| player.spared_viewers > 0));
        of_holders
            .iter()
            .take(most)
            .chain(of_viewers.iter().take(most))
            .copied()
            .map(lookup)
            .collect()
    }

    pub fn record_lookup(&mut self, lookup: &Lookup, found: LookedUp, as_of: u64, now: Millis) {
        let Some(player) = self
            .players
            .get_mut(lookup.player)
            .filter(|player| player.key == lookup.key)
        else {
            return;
        };
        player.looked_up_at = Some(now);
        let place = match found {
            LookedUp::At(index) => return player.index = Some(index),
            LookedUp::Estimated(standing) => Place::Estimated(Arc::new((standing, as_of))),
            LookedUp::NotFound => Place::Absent(Absence::NotFound),
        };
        player.confirmed_at = now;
        player.set_place(place, now);
    }

    pub fn record_failed_lookup(&mut self, lookup: &Lookup, timeouts: Millis, now: Millis) {
        if let Some(player) = self
            .players
            .get_mut(lookup.player)
            .filter(|player| player.key == lookup.key)
        {
            // Otherwise an id that always fails would stay first in the queue.
            player.looked_up_at = Some(now);
            self.record_failure(&[lookup.player], timeouts, now);
        }
    }

    /// After a read has failed. A place stands for `timeouts`, so that one failure makes nothing flicker.
    fn record_failure(&mut self, players: &[usize], timeouts: Millis, now: Millis) {
        for &number in players {
            if let Some(player) = self
                .players
                .get_mut(number)
                .filter(|player| player.confirmed_at < now - timeouts)
            {
                player.set_place(Place::Absent(Absence::Unavailable), now);
            }
        }
    }

    /// The most pressing first: the more viewers a page has and the longer it has waited, the sooner it is read.
    pub fn due_reads(&self, scope: ReadScope, now: Millis) -> Vec<PageRead> {
        let mut reads = BTreeMap::<u32, PageRead>::new();
        for (number, player) in self
            .players
            .iter()
            .filter(|(_, player)| player.is_among(scope))
        {
            let Some(index) = player.index else { continue };
            let (page, reach) = (index / ROWS_PER_PAGE, usize::from(player.radius) + DRIFT);
            let indexes = if index < POPULAR_ROWS {
                (page * ROWS_PER_PAGE).saturating_sub(MAX_RADIUS + DRIFT)
                    ..(page + 1) * ROWS_PER_PAGE + MAX_RADIUS + DRIFT
            } else {
                index - reach..index + reach + 1
            };
            let read = reads.entry(page as u32).or_insert_with(|| PageRead {
                page: page as u32,
                indexes: indexes.clone(),
                has_priority: false,
                players: Vec::new(),
                viewers: 0,
                is_urgent: false,
            });
            read.indexes = read.indexes.start.min(indexes.start)..read.indexes.end.max(indexes.end);
            read.has_priority |= player.spared_viewers > 0;
            read.is_urgent |= player.looked_up_at > Some(player.confirmed_at);
            read.viewers += player.viewers;
            read.players.push(number);
        }
        let need = |read: &PageRead| {
            let tried_at = self.pages.get(&read.page).and_then(|page| page.tried_at);
            tried_at.map_or(Millis::MAX, |at| {
                (now - at) * Millis::from(read.viewers.max(1))
            })
        };
        let mut reads: Vec<PageRead> = reads
            .into_values()
            .filter(|read| scope == ReadScope::Everyone || read.has_priority)
            .collect();
        reads.sort_by_cached_key(|read| {
            std::cmp::Reverse((read.has_priority, read.is_urgent, need(read)))
        });
        reads
    }

    pub fn record_failed_read(&mut self, read: &PageRead, timeouts: Millis, now: Millis) {
        self.pages.entry(read.page).or_default().tried_at = Some(now);
        self.record_failure(&read.players, timeouts, now);
    }

    /// `first_place` is given on a board with shared places.
    pub fn record_read(
        &mut self,
        (read, scope): (&PageRead, ReadScope),
        stretch: &dyn LazyRows,
        first_place: Option<usize>,
        as_of: u64,
        now: Millis,
    ) -> Result<(), StoreError> {
        let fingerprints: Vec<u64> = (0..stretch.count())
            .map(|at| stretch.fingerprint(at))
            .collect();
        let ids = fingerprints
            .iter()
            .map(|&fingerprint| self.store.find(fingerprint).unwrap_or(NOT_STORED))
            .collect();
        let ends_the_board = stretch.count() < read.indexes.len();
        let mut rows = Rows {
            offset: read.indexes.start,
            first_place,
            ends_the_board,
            ids,
        };

        // A place can only be counted through rows that are all there.
        let stores_all = first_place.is_some() || read.indexes.start < POPULAR_ROWS;
        let mut is_needed = vec![stores_all; stretch.count()];
        let mut found = Vec::new();
        for (at, &id) in rows.ids.iter().enumerate() {
            let key = if id == NOT_STORED {
                PlayerKey::of(&stretch.player_id(at))
            } else {
                self.store.player(id)
            };
            let Some(&number) = self.by_key.get(&key) else {
                continue;
            };
            let player = &self.players[number];
            if player.is_among(scope) {
                let span = rows.span(at, player.radius.into());
                span.iter()
                    .for_each(|span| is_needed[span.clone()].fill(true));
                found.push((number, rows.offset + at, span.is_some()));
            }
        }
        if first_place.is_none() {
            is_needed
                .iter_mut()
                .take(ONLY_FROM_THE_BOARD.saturating_sub(rows.offset))
                .for_each(|is_needed| *is_needed = false);
        }
        for (at, id) in rows
            .ids
            .iter_mut()
            .enumerate()
            .filter(|(at, id)| **id == NOT_STORED && is_needed[*at])
        {
            *id = self.store.insert(fingerprints[at], &*stretch.row(at)?);
        }

        let page = self.pages.entry(read.page).or_default();
        self.readings = self.readings.wrapping_add(1);
        page.push(Reading {
            number: self.readings,
            since: now,
            as_of,
            confirmed_at: now,
            rows,
        });
        page.tried_at = Some(now);
        for &number in &read.players {
            // One who has been seen on another page meanwhile is not lost.
            let is_expected = |index: usize| index / ROWS_PER_PAGE == read.page as usize;
            if let Some(player) = self
                .players
                .get_mut(number)
                .filter(|player| player.index.is_some_and(is_expected))
            {
                (player.index, player.looked_up_at) = (None, None);
            }
        }
        for (number, index, has_all_neighbours) in found {
            let player = &mut self.players[number];
            player.index = Some(index);
            // Two readings have the rows near the edge of a page. The other one is used only until the player's own is read.
            let is_own = index / ROWS_PER_PAGE == read.page as usize
                || read.players.binary_search(&number).is_ok();
            if has_all_neighbours && is_own {
                player.confirmed_at = now;
                player.set_place(Place::Page(read.page), now);
            }
        }
        Ok(())
    }

    pub fn redact(&mut self, Redaction { player, kind }: &Redaction, now: Millis) {
        let mut has_changed = self.store.redact(*player, kind, now);
        for (_, followed) in &mut self.players {
            let has_estimates = followed
                .places
                .iter()
                .any(|(_, place)| matches!(place, Place::Estimated(_)));
            if has_estimates
                && *kind != RedactionKind::Unban
                && PlayerDigest::of(&followed.id) == *player
            {
                has_changed = true;
                for (_, place) in followed
                    .places
                    .iter_mut()
                    .filter(|(_, place)| matches!(place, Place::Estimated(_)))
                {
                    *place = Place::Absent(Absence::Waiting);
                }
            }
        }
        self.redactions = self.redactions.wrapping_add(has_changed.into());
    }

    /// Drops the players that nobody follows any more, and old history. While there is room it keeps enough for any delay,
    /// since viewers raise theirs to match a video. Otherwise it keeps what the delays so far have needed.
    pub fn forget_old(&mut self, now: Millis, has_room: bool) {
        let horizon = now
            - HISTORY_MARGIN
            - if has_room {
                millis(MAX_DELAY)
            } else {
                self.longest_delay
            };
        self.players
            .retain(|_, player| player.viewers > 0 || now - player.left_at < LINGER);
        self.by_key
            .retain(|_, number| self.players.contains(*number));
        let mut pages_in_use = foldhash::HashSet::default();
        for (_, player) in &mut self.players {
            while player
                .places
                .get(1)
                .is_some_and(|(since, _)| *since <= horizon)
            {
                player.places.pop_front();
            }
            let pages = player.places.iter().filter_map(|(_, place)| {
                if let Place::Page(page) = place {
                    Some(*page)
                } else {
                    None
                }
            });
            pages_in_use.extend(pages);
        }
        while self
            .seasons
            .get(1)
            .is_some_and(|(since, _)| *since <= horizon)
        {
            self.seasons.pop_front();
        }
        self.pages.retain(|number, _| pages_in_use.contains(number));
        self.pages
            .values_mut()
            .for_each(|page| page.forget_before(horizon));
        self.store
            .keep_only(self.pages.values().flat_map(Page::stored_rows));
        self.store.retire_banned(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn players_whom_nobody_follows_do_not_pile_up() {
        let mut tracked = Tracked::default();
        let kept = tracked.follow("kept", "kept", 5, 0, false);
        for number in 0..2 * MOST_PLAYERS_TO_LINGER {
            let id = number.to_string();
            let player = tracked.follow(&id, &id, 5, 0, false);
            tracked.unfollow(player, false, 0);
        }
        assert_eq!(
            [tracked.players.len(), tracked.by_key.len()],
            [MOST_PLAYERS_TO_LINGER; 2]
        );
        tracked.forget_old(LINGER, true);
        assert_eq!(
            (tracked.players.len(), &*tracked.players[kept].id),
            (1, "kept")
        );
    }
}
