//! Which seasons need sort keys in the ledger, and where an exact tier's cut belongs.
//!
//! An archive is read in the order of its sort keys. An exact tier is refilled from them: its ranking holds the
//! players before a cut, which moves so that they are `exact_top` and at most a quarter more.

use super::{standings::change_sort_key, update::BoardUpdate};
use crate::board::{
    Cut, Histogram, Resolution, Rules, SeasonId, SeasonState, Sorting, Tally, Tier,
};

/// The next step toward the sort keys that a season should have.
#[derive(Debug, PartialEq, Eq)]
pub enum SortingStep {
    /// Give sort keys to the next standings after this player's.
    AddKeysAfter(String),
    RemoveKeys,
    /// The keys are as they should be, but `exact_top` has been set, changed or removed.
    ChangeTier,
}

/// Returns the step that completes a season's sort keys, unless they are complete.
pub fn step_toward_sorted(season: &SeasonState) -> Option<SortingStep> {
    match &season.sorting {
        Sorting::Unsorted => Some(SortingStep::AddKeysAfter(String::new())),
        Sorting::SortedUpTo(player_id) => Some(SortingStep::AddKeysAfter(player_id.clone())),
        Sorting::Removing => Some(SortingStep::RemoveKeys),
        Sorting::Sorted => None,
    }
}

/// Returns the step that the settings ask for in an open season. One that has closed keeps its keys for its archive.
pub fn step_toward_settings(
    season: &SeasonState,
    rules: &Rules,
    is_closed: bool,
) -> Option<SortingStep> {
    if season.tier.as_ref().map(|tier| tier.top) != rules.exact_top {
        Some(SortingStep::ChangeTier)
    } else if rules.exact_top.is_some() {
        step_toward_sorted(season)
    } else if is_closed || season.sorting == Sorting::Unsorted {
        None
    } else {
        Some(SortingStep::RemoveKeys)
    }
}

fn season_state<'a>(update: &'a mut BoardUpdate, season: &SeasonId) -> &'a mut SeasonState {
    update
        .state
        .seasons
        .by_id
        .get_mut(season)
        .expect("the season is open")
}

pub fn change_tier(update: &mut BoardUpdate, season: &SeasonId) {
    let exact_top = update.rules.exact_top;
    let state = season_state(update, season);
    let cut = state.tier.take().and_then(|tier| tier.cut);
    match exact_top {
        Some(top) => {
            state.tier = Some(Tier { top, cut });
            if state.sorting == Sorting::Sorted {
                // A commit splits buckets and moves the cut of each season that is listed here, even with no changes.
                update.effects.sort_keys.entry(season.clone()).or_default();
            }
        }
        None if cut.is_some() => update.rebuild_ranking(season),
        None => {}
    }
}

/// Gives sort keys to standings that come next in the order of their players. Fewer than a full step are the last.
pub fn add_keys(update: &mut BoardUpdate, season: &SeasonId, standings: Vec<(String, Tally)>) {
    season_state(update, season).sorting =
        match standings.get(update.thresholds.sort_keys_per_step - 1) {
            Some((last, _)) => Sorting::SortedUpTo(last.clone()),
            None => Sorting::Sorted,
        };
    update.effects.sort_keys.entry(season.clone()).or_default();
    for (player_id, tally) in standings {
        let entry = tally.entry(&update.rules, &player_id);
        change_sort_key(update, season, &player_id, entry.sort_key(), true);
    }
}

/// Records that some of a season's sort keys have been deleted, or that all have.
pub fn note_keys_removed(update: &mut BoardUpdate, season: &SeasonId, are_all_gone: bool) {
    season_state(update, season).sorting = if are_all_gone {
        Sorting::Unsorted
    } else {
        Sorting::Removing
    };
}

pub fn resolution(update: &BoardUpdate, season: &SeasonId) -> Resolution {
    match update
        .state
        .seasons
        .by_id
        .get(season)
        .and_then(|state| state.tier.as_ref())
    {
        Some(tier) => Resolution::Estimates {
            exact_top: tier.top,
        },
        None => Resolution::Counting {
            players_per_bucket: update.thresholds.players_per_bucket,
        },
    }
}

/// The players that a cut has passed, from one sort key up to another or to the end of the season.
pub struct PassedByCut {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
    /// They join the ranking. Otherwise they leave it.
    pub are_joining: bool,
}

/// Moves the season's cut if its ranking has too few or too many players. The caller tells the ranking of those passed.
pub fn move_cut(
    update: &mut BoardUpdate,
    season: &SeasonId,
    histogram: &Histogram,
) -> Option<PassedByCut> {
    let state = update
        .state
        .seasons
        .by_id
        .get_mut(season)
        .filter(|state| state.sorting == Sorting::Sorted)?;
    let Tier { top, cut } = state.tier.as_mut()?;
    let players = histogram.players();
    let ranked = |cut: &Option<Cut>| cut.as_ref().map_or(players, |cut| cut.players_above);
    if (players.min(*top)..=*top + *top / 4).contains(&ranked(cut)) {
        return None;
    }
    let bound = histogram.bound_after(*top + *top / 16);
    let new = bound.map(|(sort_key, players_above)| Cut {
        sort_key: sort_key.to_vec(),
        players_above,
    });
    let old = std::mem::replace(cut, new.clone());
    if update.starts_afresh || ranked(&old).abs_diff(ranked(&new)) > update.thresholds.moved_by_cut
    {
        update.rebuild_ranking(season);
        return None;
    }
    let are_joining = ranked(&new) > ranked(&old);
    let (start, end) = if are_joining { (old, new) } else { (new, old) };
    Some(PassedByCut {
        start: start?.sort_key,
        end: end.map(|cut| cut.sort_key),
        are_joining,
    })
}
