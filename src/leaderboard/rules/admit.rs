//! Takes in one new result: once, in its seasons, and held if a person should see it first.

use std::{collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    fault::Fault,
    holds,
    standings::{Addition, additions, apply_additions, check_exact},
    submission::CheckedResult,
    update::BoardUpdate,
};
use crate::{
    board::{
        Hold, Keep, MatchResult, Player, ResultState, Season, SeasonId, Tally, WantedRows,
        timestamp,
    },
    frame::Score,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Ranked,
    PendingReview,
    /// It is stored and does not show: the board is frozen or delayed, its player is banned, or it was voided.
    Withheld,
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Self::Ranked => "ranked",
            Self::PendingReview => "pending_review",
            Self::Withheld => "withheld",
        }
    }
}

/// The answer to a result that is stored.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Receipt {
    /// The first season in which it counts. The other fields are of that one.
    pub season: SeasonId,
    /// Whether it was the player's first, or improved their standing.
    pub new_best: bool,
    /// The score of the player's standing, if there is one.
    pub best_score: Option<Score>,
    /// Null without a standing, and while the ranking cannot be read.
    pub rank: Option<usize>,
    pub status: Status,
    /// Only with `repeats=mark`: it had been stored before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

/// The score at the top of each season, where it is known.
pub type Leaders = HashMap<SeasonId, i64>;

/// Asks for the rows that admitting this result needs, unless it turns out to be a repeat.
pub fn want_rows(update: &mut BoardUpdate, checked: &CheckedResult, wanted: &mut WantedRows) {
    update.rows.want_result(&checked.id, wanted);
    let ended_at_ms = if checked.is_undated {
        update.now_ms
    } else {
        checked.result.outcome.ended_at_ms
    };
    update.want_standings(&checked.id.player_id, ended_at_ms, wanted);
}

/// Asks for the rows that the answer to a repeat needs. The stored result may be of an earlier season.
pub fn want_rows_of_repeat(
    update: &mut BoardUpdate,
    checked: &CheckedResult,
    wanted: &mut WantedRows,
) {
    if let Some((stored, _)) = update.rows.result(&checked.id) {
        update.want_standings(&checked.id.player_id, stored.outcome.ended_at_ms, wanted);
    }
}

/// After a fault nothing has been stored. With no `leaders`, as for an admin's own results, nothing goes to review.
pub fn admit(
    update: &mut BoardUpdate,
    checked: &CheckedResult,
    leaders: Option<&mut Leaders>,
) -> Result<(Receipt, Arc<Season>), Fault> {
    let id = &checked.id;
    if let Some((stored, _)) = update.rows.result(id) {
        return repeat(update, checked, stored.clone());
    }
    let mut result = checked.result.clone();
    if checked.is_undated {
        result.outcome.ended_at_ms = time_for_undated(update, checked);
    }
    let additions = additions(update, id, &result);
    let first = additions.first().ok_or_else(|| in_no_season(&result))?;
    for Addition { season, new, .. } in &additions {
        check_exact(&update.rules, &season.id, &id.player_id, new)?;
    }

    if let Some(leaders) = &leaders {
        hold_for_review(update, &mut result, &additions, leaders);
    }
    holds::withhold(update, &mut result);
    let player = update.rows.player(&id.player_id);
    let state = result.state(&player);
    let is_counted = state == ResultState::Counted;
    result.was_best = is_counted
        && first
            .old
            .as_ref()
            .is_none_or(|old| first.new.beats(old, &update.rules));
    let standing = if is_counted {
        Some(&first.new)
    } else {
        first.old.as_ref()
    };
    let answer = (
        receipt(update, &first.season.id, standing, &result, state),
        first.season.clone(),
    );

    // The next undated result must come after this one, even if this one is in no standing by then.
    let may_be_overtaken = !is_counted || result.outcome.ended_at_ms > update.now_ms;
    if checked.is_undated && may_be_overtaken && update.rules.keep == Keep::Latest {
        let last_undated_ms = Some(result.outcome.ended_at_ms);
        update.rows.set_player(
            &id.player_id,
            Player {
                last_undated_ms,
                ..player
            },
        );
    }
    update.store_result(id, result);
    note_leader(update, first, state, leaders);
    if is_counted {
        apply_additions(update, &id.player_id, additions);
    }
    Ok(answer)
}

fn hold_for_review(
    update: &BoardUpdate,
    result: &mut MatchResult,
    additions: &[Addition],
    leaders: &Leaders,
) {
    let review = &update.rules.review;
    result.holds = review.holds(update.rules.order, result.outcome.score, result.duration_s);
    if additions
        .iter()
        .any(|addition| update.is_closed(&addition.season))
    {
        result.holds.push(Hold::Late);
    }
    if leads_by_too_much(update, &additions[0], leaders) {
        result.holds.push(Hold::Lead);
        result.release_at_ms = review
            .release_after
            .map(|wait| update.now_ms + wait.as_millis() as i64);
    }
}

fn leads_by_too_much(
    update: &BoardUpdate,
    Addition { season, old, new }: &Addition,
    leaders: &Leaders,
) -> bool {
    let rules = &update.rules;
    let score = new.outcome.score;
    if rules.review.lead_limit_percent.is_none()
        || old.as_ref().is_some_and(|old| old.outcome.score == score)
    {
        return false;
    }
    let open = update.state.seasons.if_open(&season.id);
    let public_lead = leaders.get(&season.id).copied();
    // A lost ranking must not be a way past the review.
    if public_lead.is_none() && open.is_some_and(|open| open.players > 0) {
        return true;
    }
    let leads = public_lead
        .into_iter()
        .chain(open.and_then(|open| open.withheld_lead));
    let lead = leads.reduce(|a, b| rules.order.better(a, b));
    lead.is_some_and(|lead| rules.review.leads_by_too_much(rules.order, score, lead))
}

/// The results after this one are held against its score too, also while a freeze or a delay keeps it back.
fn note_leader(
    update: &mut BoardUpdate,
    addition: &Addition,
    state: ResultState,
    leaders: Option<&mut Leaders>,
) {
    let order = update.rules.order;
    let score = addition.new.outcome.score;
    let with_this = |lead: Option<i64>| lead.map_or(score, |lead| order.better(lead, score));
    let id = &addition.season.id;
    match (state, leaders) {
        (ResultState::Counted, Some(leaders))
            if update.rules.review.lead_limit_percent.is_some() =>
        {
            leaders.insert(id.clone(), with_this(leaders.get(id).copied()));
        }
        (ResultState::Withheld, _) if update.state.seasons.if_open(id).is_some() => {
            let season = update.open_season(id);
            season.withheld_lead = Some(with_this(season.withheld_lead));
        }
        _ => {}
    }
}

/// Returns the first time that loses a tie to every stored result of the current seasons.
pub(super) fn after_all_results_ms(update: &BoardUpdate) -> i64 {
    match update.state.newest_result_ms {
        Some(newest_ms) if newest_ms < update.present_ms.end => newest_ms + 1,
        _ => 0,
    }
}

/// An undated result stays in the current seasons, and becomes its player's latest, as its sender means it to be.
fn time_for_undated(update: &mut BoardUpdate, checked: &CheckedResult) -> i64 {
    let mut time_ms = checked.result.outcome.ended_at_ms;
    if checked.is_from_a_file {
        time_ms = time_ms.max(after_all_results_ms(update));
    }
    if time_ms <= update.present_ms.start {
        // Each takes a millisecond of its own, so that a list keeps its order just after a rollover too.
        time_ms = update.present_ms.start;
        update.present_ms.start += 1;
    }
    if update.rules.keep == Keep::Latest
        && let Some(season) = update.seasons_at(update.now_ms).first()
    {
        let player_id = &checked.id.player_id;
        let counted_ms = update
            .rows
            .standing(&season.id, player_id)
            .map(|standing| standing.outcome.ended_at_ms);
        if let Some(last_ms) = counted_ms.max(update.rows.player(player_id).last_undated_ms) {
            time_ms = time_ms.max(last_ms + 1);
        }
    }
    time_ms.min(update.present_ms.end - 1)
}

fn repeat(
    update: &mut BoardUpdate,
    checked: &CheckedResult,
    stored: MatchResult,
) -> Result<(Receipt, Arc<Season>), Fault> {
    let id = &checked.id;
    if !(checked.matches(&stored.outcome)
        || stored
            .original
            .as_ref()
            .is_some_and(|original| checked.matches(original)))
    {
        return Err(Fault::Conflict(format!(
            "match {:?} already has a result for player {:?}, with another score, subscore or ended_at; an admin can \
             correct it",
            id.match_id, id.player_id
        )));
    }
    let season = update
        .seasons_at(stored.outcome.ended_at_ms)
        .into_iter()
        .next()
        .ok_or_else(|| in_no_season(&stored))?;
    let state = stored.state(&update.rows.player(&id.player_id));
    let receipt = receipt(
        update,
        &season.id,
        update.rows.standing(&season.id, &id.player_id),
        &stored,
        state,
    );
    Ok((
        Receipt {
            repeated: true,
            ..receipt
        },
        season,
    ))
}

pub(super) fn in_no_season(result: &MatchResult) -> Fault {
    let ended_at = timestamp(result.outcome.ended_at_ms);
    Fault::Impossible(format!(
        "ended_at {ended_at} is in no season of this board, or in one that had been finished"
    ))
}

fn receipt(
    update: &BoardUpdate,
    season: &SeasonId,
    standing: Option<&Tally>,
    result: &MatchResult,
    state: ResultState,
) -> Receipt {
    // Whether a score is far ahead depends on the results that are withheld, so the answer must not tell.
    let review_holds = result.holds.iter().filter(|hold| hold.needs_review());
    let would_leak_freeze = update.withholds_new_results() && review_holds.eq([&Hold::Lead]);
    let status = match state {
        ResultState::Counted => Status::Ranked,
        ResultState::InReview if !would_leak_freeze => Status::PendingReview,
        _ => Status::Withheld,
    };
    Receipt {
        season: season.clone(),
        new_best: result.was_best && status == Status::Ranked,
        best_score: standing
            .map(|tally| Score::from_units(tally.outcome.score, update.rules.decimals)),
        rank: None,
        status,
        repeated: false,
    }
}
