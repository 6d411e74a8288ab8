//! Rulings on seasons and on the whole board: finish, reopen, certify, clear, and the start of an import.

use std::{collections::BTreeMap, ops::Range};

use super::{fault::Fault, holds, ruling::Verdict, update::BoardUpdate};
use crate::board::{
    BoardState, Certification, Freeze, Hold, Phase, ResultId, Season, SeasonId, SeasonState,
};

/// Finds a season that has begun by its id, or by the word `current`.
pub fn begun_season(update: &BoardUpdate, name: &str) -> Result<Season, Fault> {
    let season = match name {
        "current" => Some(update.rules.calendar.current(update.now_ms.cast_unsigned())),
        _ => name
            .parse()
            .ok()
            .and_then(|id| update.rules.find_season(&id)),
    };
    match season {
        Some(season) if season.start.as_millisecond() <= update.now_ms => Ok(season),
        _ => Err(Fault::Unknown(format!(
            "no season {name:?} of this board has begun"
        ))),
    }
}

fn set_finished(update: &mut BoardUpdate, id: SeasonId, at_ms: i64) {
    let season = update
        .state
        .seasons
        .by_id
        .entry(id)
        .or_insert_with(|| SeasonState::empty(Phase::Archived));
    season.finished_at_ms = Some(at_ms);
}

pub fn finish(update: &mut BoardUpdate, season: &Season) -> Verdict {
    if update.is_closed(season) {
        return Verdict::default();
    }
    // The end comes after every stored result, so that none of them leaves the season.
    let at_ms = update
        .now_ms
        .max(update.state.newest_result_ms.unwrap_or(0) + 1);
    set_finished(update, season.id.clone(), at_ms);
    Verdict::effect_if(true)
}

/// Returns the seasons that open if this one is reopened. One time closes the seasons of every calendar, so all those
/// that a wrong clock closed too early open together.
pub fn seasons_to_reopen(update: &BoardUpdate, season: &Season) -> Result<Vec<SeasonId>, Fault> {
    let seasons = &update.state.seasons;
    if !seasons.closed_early(season, &update.rules, update.now_ms) {
        return Err(Fault::Conflict(format!(
            "the season {} has ended and its grace period is over; to count a late result in it, approve that",
            season.id
        )));
    }
    let due_up_to_ms = update.now_ms - update.rules.grace_ms();
    let mut ids = vec![season.id.clone()];
    for calendar in update.rules.calendars() {
        let closed = calendar.backwards(seasons.closed_up_to_ms.cast_unsigned());
        let early = closed.take_while(|other| other.end.as_millisecond() > due_up_to_ms);
        let by_the_clock = early
            .filter(|other| update.is_closed(other) && seasons.finished_at_ms(&other.id).is_none());
        ids.extend(by_the_clock.map(|other| other.id));
    }
    Ok(ids)
}

/// Opens the seasons, which must be loaded. Returns the span whose matches did not count in `season` while it was
/// finished. Signed revisions stay, since others may hold copies, and the next one names the last.
pub fn reopen(update: &mut BoardUpdate, season: &Season, ids: &[SeasonId]) -> Option<Range<i64>> {
    let position = update.position();
    let due_up_to_ms = update.now_ms - update.rules.grace_ms();
    let finished_at_ms = update.state.seasons.finished_at_ms(&season.id);
    update.state.seasons.closed_up_to_ms = update.state.seasons.closed_up_to_ms.min(due_up_to_ms);
    for id in ids {
        let Some(state) = update.state.seasons.by_id.get_mut(id) else {
            continue;
        };
        state.finished_at_ms = None;
        state.certificate_revision = None;
        state.certification = Certification::UpToDate;
        if state.phase == Phase::Open || state.players > 0 {
            state.change_pending_certificate(|pending| pending.changed_in_commit = position);
            if std::mem::replace(&mut state.phase, Phase::Open) == Phase::Archived {
                update.rebuild_ranking(id);
            }
        }
        update.effects.withdrawn_certificates.push(id.clone());
    }
    finished_at_ms.map(|at_ms| at_ms..season.end.as_millisecond())
}

/// Lifts a result's hold for being late if its seasons are all open again. Returns true if it did.
pub fn lift_late_hold(update: &mut BoardUpdate, id: &ResultId) -> bool {
    let mut result = holds::queued_result(update, id);
    let seasons = update.seasons_at(result.outcome.ended_at_ms);
    if !result.holds.contains(&Hold::Late) || seasons.iter().any(|season| update.is_closed(season))
    {
        return false;
    }
    result.lift_holds(|hold| hold == Hold::Late);
    holds::follow_freeze(update, &mut result);
    holds::store_lifted(update, id, result);
    true
}

/// Ends a closed season's settling period now. The season must be loaded.
pub fn end_settling(update: &mut BoardUpdate, season: &Season) -> Result<Verdict, Fault> {
    if !update.is_closed(season) {
        return Err(Fault::Conflict(format!(
            "the season {} has not closed; finish it first",
            season.id
        )));
    }
    let mut took_effect = false;
    if let Some(state) = update.state.seasons.by_id.get_mut(&season.id)
        && state.certification != Certification::UpToDate
    {
        state.change_pending_certificate(|pending| {
            took_effect = !std::mem::replace(&mut pending.is_settled, true)
        });
    }
    Ok(Verdict::effect_if(took_effect))
}

/// Empties the board. Its log, its signed standings, its delay and a freeze that is still to come stay.
pub fn clear(update: &mut BoardUpdate) -> Verdict {
    let mut old = std::mem::take(&mut update.state);
    old.freeze.end();
    update.state = BoardState {
        last_commit: old.last_commit,
        counting_rules: old.counting_rules,
        freeze: old.freeze,
        delay_s: old.delay_s,
        last_ruling: old.last_ruling,
        last_redaction: old.last_redaction,
        ..BoardState::default()
    };
    update.starts_afresh = true;
    update.effects.clears_board = true;
    Verdict::effect_if(true)
}

/// Gives a board that has no results the state of an export.
pub fn begin_import(
    update: &mut BoardUpdate,
    finished_at_ms: BTreeMap<SeasonId, i64>,
    frozen_at_ms: Option<i64>,
    delay_s: u32,
) {
    for season in update.state.seasons.by_id.values_mut() {
        season.finished_at_ms = None;
    }
    for (id, at_ms) in finished_at_ms {
        set_finished(update, id, at_ms);
    }
    update.state.freeze = frozen_at_ms.map_or(Freeze::Off, |at_ms| {
        Freeze::Scheduled { at_ms }.as_of(update.now_ms)
    });
    update.state.delay_s = delay_s;
    update.state.imported_at_ms = Some(update.now_ms);
    update.starts_afresh = true;
}
