//! The rows that a transaction has loaded for the rules, and which of them the rules have changed.
//!
//! Asking for a row that has not been loaded is a mistake in the caller, and panics. Taking it for absent instead would
//! count a result twice or overwrite a standing.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::effects::{Effects, RowChanges};
use crate::board::{
    FoundRows, MatchResult, Player, ResultId, ResultState, SeasonId, StandingId, StoredResult,
    Tally, WantedRows,
};

const NOT_LOADED: &str = "the caller loads every row that a rule needs";

struct Slot<T> {
    value: Option<T>,
    is_in_ledger: bool,
    is_changed: bool,
}

impl<T> Slot<T> {
    fn holding(value: Option<T>) -> Self {
        Self {
            is_in_ledger: value.is_some(),
            value,
            is_changed: false,
        }
    }

    fn replace(&mut self, value: Option<T>) -> Option<T> {
        self.is_changed = true;
        std::mem::replace(&mut self.value, value)
    }
}

/// Sorts the changed rows by their ids, since neighbours in an index share its pages.
fn row_changes<Id: Ord, T, Row>(
    slots: impl Iterator<Item = (Id, Slot<T>)>,
    row: impl Fn(Id, T) -> Row,
) -> RowChanges<Id, Row> {
    let mut changed: Vec<_> = slots
        .filter(|(_, slot)| slot.is_changed)
        .map(Box::new)
        .collect();
    changed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut changes = RowChanges::default();
    for (id, slot) in changed.into_iter().map(|boxed| *boxed) {
        match (slot.value, slot.is_in_ledger) {
            (Some(value), false) => changes.inserted.push(row(id, value)),
            (Some(value), true) => changes.updated.push(row(id, value)),
            (None, true) => changes.deleted.push(id),
            (None, false) => {}
        }
    }
    changes
}

/// It is boxed so that the many slots for results that do not exist yet stay small.
type ResultWithState = Box<(MatchResult, ResultState)>;

#[derive(Default)]
pub struct LoadedRows {
    players: HashMap<String, Slot<Player>>,
    results: HashMap<ResultId, Slot<ResultWithState>>,
    standings: BTreeMap<SeasonId, HashMap<String, Slot<Tally>>>,
    has_changes: bool,
}

impl LoadedRows {
    // Each `want_` adds a row to `wanted` unless it is known. It then counts as absent until `provide` brings it.

    pub fn want_player(&mut self, player_id: &str, wanted: &mut WantedRows) {
        if !self.players.contains_key(player_id) {
            self.players
                .insert(player_id.to_owned(), Slot::holding(None));
            wanted.players.push(player_id.to_owned());
        }
    }

    pub fn want_result(&mut self, id: &ResultId, wanted: &mut WantedRows) {
        if !self.results.contains_key(id) {
            self.results.insert(id.clone(), Slot::holding(None));
            wanted.results.push(id.clone());
        }
    }

    pub fn want_standing(&mut self, season: &SeasonId, player_id: &str, wanted: &mut WantedRows) {
        let standings = self.standings.entry(season.clone()).or_default();
        if !standings.contains_key(player_id) {
            standings.insert(player_id.to_owned(), Slot::holding(None));
            wanted.standings.push(StandingId {
                season: season.clone(),
                player_id: player_id.to_owned(),
            });
        }
    }

    pub fn provide(&mut self, found: FoundRows) {
        self.players.extend(
            found
                .players
                .into_iter()
                .map(|(id, player)| (id, Slot::holding(Some(player)))),
        );
        for StoredResult { id, result, state } in found.results {
            self.results
                .insert(id, Slot::holding(Some(Box::new((result, state)))));
        }
        for (id, tally) in found.standings {
            self.standings
                .entry(id.season)
                .or_default()
                .insert(id.player_id, Slot::holding(Some(tally)));
        }
    }

    /// Takes a result that a scan has come across, unless it is loaded already and so may have been changed.
    pub fn provide_scanned(&mut self, StoredResult { id, result, state }: StoredResult) {
        self.results
            .entry(id)
            .or_insert_with(|| Slot::holding(Some(Box::new((result, state)))));
    }

    pub fn player(&self, player_id: &str) -> Player {
        self.players
            .get(player_id)
            .expect(NOT_LOADED)
            .value
            .clone()
            .unwrap_or_default()
    }

    pub fn result(&self, id: &ResultId) -> Option<(&MatchResult, ResultState)> {
        let (result, state) = self.results.get(id).expect(NOT_LOADED).value.as_deref()?;
        Some((result, *state))
    }

    pub fn standing(&self, season: &SeasonId, player_id: &str) -> Option<&Tally> {
        self.standings
            .get(season)
            .and_then(|standings| standings.get(player_id))
            .expect(NOT_LOADED)
            .value
            .as_ref()
    }

    pub fn is_changed(&self, id: &ResultId) -> bool {
        self.results.get(id).is_some_and(|slot| slot.is_changed)
    }

    /// Returns the changed results that count.
    pub fn changed_counted_results(&self) -> impl Iterator<Item = (&ResultId, &MatchResult)> {
        self.results
            .iter()
            .filter_map(|(id, slot)| match slot.value.as_deref() {
                Some((result, ResultState::Counted)) if slot.is_changed => Some((id, result)),
                _ => None,
            })
    }

    pub fn set_player(&mut self, player_id: &str, player: Player) {
        self.has_changes = true;
        self.players
            .get_mut(player_id)
            .expect(NOT_LOADED)
            .replace(Some(player));
    }

    /// Returns the state that the result had.
    pub(super) fn set_result(
        &mut self,
        id: &ResultId,
        new: Option<(MatchResult, ResultState)>,
    ) -> Option<ResultState> {
        self.has_changes = true;
        self.results
            .get_mut(id)
            .expect(NOT_LOADED)
            .replace(new.map(Box::new))
            .map(|old| old.1)
    }

    /// Returns the standing that it replaces.
    pub(super) fn set_standing(
        &mut self,
        season: &SeasonId,
        player_id: &str,
        new: Option<Tally>,
    ) -> Option<Tally> {
        self.has_changes = true;
        self.standings
            .get_mut(season)
            .and_then(|standings| standings.get_mut(player_id))
            .expect(NOT_LOADED)
            .replace(new)
    }

    pub fn has_changes(&self) -> bool {
        self.has_changes
    }

    pub fn count(&self) -> usize {
        self.results.len() + self.standings.values().map(HashMap::len).sum::<usize>()
    }

    pub(super) fn move_changes_into(self, effects: &mut Effects) {
        let players = self.players.into_iter().filter(|(_, slot)| slot.is_changed);
        effects.players = players
            .map(|(id, slot)| (id, slot.value.unwrap_or_default()))
            .collect();
        effects.results = row_changes(self.results.into_iter(), |id, value| StoredResult {
            id,
            result: value.0,
            state: value.1,
        });
        let standings = self.standings.into_iter().flat_map(|(season, standings)| {
            standings.into_iter().map(move |(player_id, slot)| {
                (
                    StandingId {
                        season: season.clone(),
                        player_id,
                    },
                    slot,
                )
            })
        });
        effects.standings = row_changes(standings, |id, tally| (id, tally));
    }
}
