//! The freeze and the delay. Both are holds, so what they keep back is in no standing, and nothing public can show it.

use jiff::Timestamp;

use super::{
    fault::Fault,
    ruling::{Action, Ruling, Verdict},
    standings,
    true_standings::MOST_WITHHELD,
    update::BoardUpdate,
};
use crate::board::{Freeze, Hold, MatchResult, ResultId};

const LONGEST_DELAY_S: u32 = 3600;

/// Gives a result that has just come the holds of a freeze and of a delay.
pub(super) fn withhold(update: &BoardUpdate, result: &mut MatchResult) {
    follow_freeze(update, result);
    if update.state.delay_s > 0 {
        result.lift_holds(|hold| hold == Hold::Delay);
        result.holds.push(Hold::Delay);
        result.delayed_until_ms = Some(update.now_ms + i64::from(update.state.delay_s) * 1000);
    }
}

/// Gives a result that the public has not seen the hold of a freeze, or lifts that hold if there is no freeze. One
/// that waits for review is frozen only once it leaves the queue.
pub(super) fn follow_freeze(update: &BoardUpdate, result: &mut MatchResult) {
    result.lift_holds(|hold| hold == Hold::Freeze);
    if update.state.freeze.has_begun() && !result.needs_review() {
        result.holds.push(Hold::Freeze);
    }
}

/// Returns the result neither void nor held for review. What the public has seen stays public.
pub(super) fn approved(update: &BoardUpdate, old: &MatchResult) -> MatchResult {
    let mut new = MatchResult {
        is_void: false,
        ..old.clone()
    };
    new.lift_holds(|hold| hold != Hold::Delay);
    if old.is_void || !old.holds.is_empty() {
        follow_freeze(update, &mut new);
    }
    new
}

pub(super) fn queued_result(update: &BoardUpdate, id: &ResultId) -> MatchResult {
    update
        .rows
        .result(id)
        .expect("it was read from a queue")
        .0
        .clone()
}

/// Stores a held result with fewer holds, and counts it if none is left. One that no longer fits its sum goes to review.
pub(super) fn store_lifted(update: &mut BoardUpdate, id: &ResultId, mut result: MatchResult) {
    if !standings::count(update, id, &result) {
        result.holds.push(Hold::Score);
    }
    update.store_result(id, result);
}

/// Lifts those of a result's holds that had lapsed by `until_ms`.
pub fn release(update: &mut BoardUpdate, id: &ResultId, until_ms: i64) {
    let mut result = queued_result(update, id);
    let has_lapsed = |time_ms: Option<i64>| time_ms.is_some_and(|time_ms| time_ms <= until_ms);
    let is_lead_over = has_lapsed(result.release_at_ms);
    let is_delay_over = has_lapsed(result.delayed_until_ms);
    result.lift_holds(|hold| {
        hold == Hold::Lead && is_lead_over || hold == Hold::Delay && is_delay_over
    });
    follow_freeze(update, &mut result);
    store_lifted(update, id, result);
    if is_lead_over {
        update.log_ruling(Ruling::new(Action::Release).naming(id), Verdict::changed(1));
    }
}

/// Freezes the board now, or schedules that. A freeze that has begun stays as it is.
pub fn freeze(update: &mut BoardUpdate, at: Option<Timestamp>) -> Result<Verdict, Fault> {
    let at_ms = at.map_or(update.now_ms, Timestamp::as_millisecond);
    if at_ms < update.now_ms {
        return Err(Fault::Impossible(
            "that time has passed; leave `at` out to freeze now".into(),
        ));
    }
    match (update.state.freeze.has_begun(), at) {
        (true, None) => Ok(Verdict::default()),
        (true, Some(_)) => Err(Fault::Conflict("the board is frozen already".into())),
        (false, _) => {
            let new = Freeze::Scheduled { at_ms }.as_of(update.now_ms);
            Ok(Verdict::effect_if(
                std::mem::replace(&mut update.state.freeze, new) != new,
            ))
        }
    }
}

/// It is refused once the freeze has begun, since whoever was a moment late must not reveal the board by it.
pub fn unschedule(update: &mut BoardUpdate) -> Result<Verdict, Fault> {
    if update.state.freeze.has_begun() {
        return Err(Fault::Conflict(
            "the freeze has begun; only a reveal ends it".into(),
        ));
    }
    Ok(Verdict::effect_if(
        std::mem::take(&mut update.state.freeze) != Freeze::Off,
    ))
}

/// Lifts the hold of a freeze that has ended. Returns true if the result had it.
pub fn reveal(update: &mut BoardUpdate, id: &ResultId) -> bool {
    let mut result = queued_result(update, id);
    let is_frozen = result.holds.contains(&Hold::Freeze);
    if is_frozen {
        result.lift_holds(|hold| hold == Hold::Freeze);
        store_lifted(update, id, result);
    }
    is_frozen
}

pub fn check_can_reveal_one(update: &BoardUpdate) -> Result<(), Fault> {
    if !update.state.freeze.has_begun() {
        return Err(Fault::Conflict("the board is not frozen".into()));
    }
    if update.state.queues.withheld > MOST_WITHHELD {
        return Err(Fault::Impossible(format!(
            "over {MOST_WITHHELD} results are kept back; reveal them all at once"
        )));
    }
    Ok(())
}

/// Shows one result of a frozen board. The freeze ends with the last.
pub fn reveal_one(update: &mut BoardUpdate, id: &ResultId) -> Result<(), Fault> {
    let mut result = queued_result(update, id);
    if let Some(until_ms) = result.delayed_until_ms
        && until_ms > update.now_ms
    {
        let seconds = (until_ms - update.now_ms) / 1000 + 1;
        return Err(Fault::Conflict(format!(
            "the next result is delayed for {seconds} s more"
        )));
    }
    result.lift_holds(|_| true);
    store_lifted(update, id, result);
    if update.state.queues.withheld == 0 {
        update.state.freeze.end();
    }
    Ok(())
}

/// Returns the delay that the board had.
pub fn set_delay(update: &mut BoardUpdate, seconds: u32) -> Result<u32, Fault> {
    if seconds > LONGEST_DELAY_S {
        return Err(Fault::Impossible(format!(
            "a delay is from 0 to {LONGEST_DELAY_S} seconds"
        )));
    }
    Ok(std::mem::replace(&mut update.state.delay_s, seconds))
}

/// A shorter delay also applies to the results that are waiting, so that a mistake can be undone. Returns true if it
/// shortened this one's.
pub fn shorten_delay(update: &mut BoardUpdate, id: &ResultId) -> bool {
    let mut result = queued_result(update, id);
    let latest_ms = result.received_at_ms + i64::from(update.state.delay_s) * 1000;
    let is_too_long = result
        .delayed_until_ms
        .is_some_and(|until_ms| until_ms > latest_ms);
    if is_too_long {
        result.delayed_until_ms = Some(latest_ms);
        update.store_result(id, result);
    }
    is_too_long
}
