//! Counts a result: adds it to its player's standings, and passes the change on to the ranking and the sort keys.

use std::{collections::btree_map::Entry as MapEntry, sync::Arc};

use super::{effects::SortKeyChange, fault::Fault, update::BoardUpdate};
use crate::board::{
    Entry, MatchResult, Phase, RankingChange, ResultId, ResultState, Rules, Season, SeasonId,
    Tally, units,
};

/// A player's standing in one season, before and after one more result.
pub struct Addition {
    pub season: Arc<Season>,
    pub old: Option<Tally>,
    pub new: Tally,
}

/// Returns what counting the result would do in each of its seasons. It changes nothing.
pub fn additions(update: &mut BoardUpdate, id: &ResultId, result: &MatchResult) -> Vec<Addition> {
    let player = update.rows.player(&id.player_id);
    let seasons = update.seasons_at(result.outcome.ended_at_ms);
    let addition = |season: Arc<Season>| {
        let old = update.rows.standing(&season.id, &id.player_id).cloned();
        let new = result
            .tally(&id.match_id, &player)
            .added_to(old.clone(), &update.rules);
        Addition { season, old, new }
    };
    seasons.into_iter().map(addition).collect()
}

pub fn apply_additions(update: &mut BoardUpdate, player_id: &str, additions: Vec<Addition>) {
    for Addition { season, new, .. } in additions {
        set_standing(update, &season, player_id, Some(new));
    }
}

/// Adds a result to its player's standings if it is public. Returns false, and changes nothing, if a sum would not fit.
pub fn count(update: &mut BoardUpdate, id: &ResultId, result: &MatchResult) -> bool {
    if result.state(&update.rows.player(&id.player_id)) != ResultState::Counted {
        return true;
    }
    let additions = additions(update, id, result);
    let fits = additions
        .iter()
        .all(|addition| addition.new.is_exact(&update.rules));
    if fits {
        apply_additions(update, &id.player_id, additions);
    }
    fits
}

pub fn check_exact(
    rules: &Rules,
    season: &SeasonId,
    player_id: &str,
    tally: &Tally,
) -> Result<(), Fault> {
    if tally.is_exact(rules) {
        return Ok(());
    }
    let inexact = units::Inexact::TooLarge(rules.decimals);
    Err(Fault::Impossible(format!(
        "the sum of player {player_id:?} in season {season} {inexact}"
    )))
}

/// Every change of a standing comes through here.
pub fn set_standing(
    update: &mut BoardUpdate,
    season: &Season,
    player_id: &str,
    new: Option<Tally>,
) {
    let old = update.rows.standing(&season.id, player_id);
    if old == new.as_ref() {
        return;
    }
    if old
        .zip(new.as_ref())
        .is_some_and(|(old, new)| old.looks_like(new))
    {
        update.rows.set_standing(&season.id, player_id, new);
        return;
    }
    let is_rescored = !old
        .zip(new.as_ref())
        .is_some_and(|(old, new)| old.ranks_like(new));
    let new_entry = new
        .clone()
        .map(|tally| tally.entry(&update.rules, player_id));
    let old = update.rows.set_standing(&season.id, player_id, new);

    let position = update.position();
    let now_ms = update.now_ms;
    let is_archived = !update.starts_afresh
        && update
            .state
            .seasons
            .is_archived(season, &update.rules, now_ms);
    let state = if is_archived {
        update.state.seasons.archive(season)
    } else {
        update.open_season(&season.id)
    };
    state.players = (state.players + usize::from(new_entry.is_some()))
        .saturating_sub(usize::from(old.is_some()));
    if is_rescored {
        state.change_pending_certificate(|pending| pending.changed_in_commit = position);
    }
    if season.end.as_millisecond() <= now_ms {
        state.amended_at_ms = Some(now_ms);
    }

    let has_ranking = state.phase == Phase::Open;
    let change = if state.sorting.covers(player_id) {
        let old_entry = old.map(|tally| tally.entry(&update.rules, player_id));
        move_sort_key(update, &season.id, player_id, old_entry, new_entry)
    } else {
        Some(new_entry.map_or_else(
            || RankingChange::Remove(player_id.to_owned()),
            RankingChange::Put,
        ))
    };
    if let Some(change) = change
        && has_ranking
    {
        update.change_ranking(&season.id, change);
    }
}

/// Returns what the ranking has to be told, which is nothing for a player who stays below an exact tier.
fn move_sort_key(
    update: &mut BoardUpdate,
    season: &SeasonId,
    player_id: &str,
    old: Option<Entry>,
    new: Option<Entry>,
) -> Option<RankingChange> {
    let mut change = None;
    if let Some(old) = old
        && change_sort_key(update, season, player_id, old.sort_key(), false)
    {
        change = Some(RankingChange::Remove(player_id.to_owned()));
    }
    if let Some(new) = new
        && change_sort_key(update, season, player_id, new.sort_key(), true)
    {
        change = Some(RankingChange::Put(new));
    }
    change
}

/// Adds or removes a sort key. Returns true if it is in the ranking's part of the season.
pub(super) fn change_sort_key(
    update: &mut BoardUpdate,
    season: &SeasonId,
    player_id: &str,
    sort_key: &[u8],
    is_added: bool,
) -> bool {
    match update
        .effects
        .sort_keys
        .entry(season.clone())
        .or_default()
        .entry(sort_key.to_vec())
    {
        // A key's changes alternate, so this one undoes the last.
        MapEntry::Occupied(opposite) => drop(opposite.remove()),
        MapEntry::Vacant(free) => drop(free.insert(SortKeyChange {
            player_id: player_id.to_owned(),
            is_added,
        })),
    }
    let tier = update
        .state
        .seasons
        .by_id
        .get_mut(season)
        .and_then(|state| state.tier.as_mut());
    let Some(cut) = tier.and_then(|tier| tier.cut.as_mut()) else {
        return true;
    };
    let is_above = cut.is_below(sort_key);
    if is_above {
        cut.players_above = cut
            .players_above
            .saturating_add_signed(if is_added { 1 } else { -1 });
    }
    is_above
}
