//! An admin's sheet of results: added to the board, or put in place of the seasons that it covers.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use super::{
    admit::{admit, after_all_results_ms, in_no_season},
    fault::Fault,
    holds,
    recount::Recount,
    row_times::{UndatedRow, row_times},
    ruling::RulingAnswer,
    season_rulings::begun_season,
    standings,
    submission::{CheckedResult, Submission},
    update::BoardUpdate,
};
use crate::board::{MatchResult, ResultId, ResultState, Season, SeasonId, StoredResult};

const MAX_ROWS: usize = 100_000;

fn in_another_season(id: &ResultId) -> Fault {
    Fault::Conflict(format!(
        "match {:?} of player {:?} is in another season; give the sheet a round or match ids of its own",
        id.match_id, id.player_id
    ))
}

pub fn check_rows(
    update: &BoardUpdate,
    sheet: Vec<Submission>,
) -> Result<Vec<CheckedResult>, Fault> {
    let count = sheet.len();
    if !(1..=MAX_ROWS).contains(&count) {
        return Err(Fault::Malformed(format!(
            "a sheet has 1 to {MAX_ROWS} results; to empty a board, clear it"
        )));
    }
    let check =
        |(row, number): (Submission, usize)| match row.check(&update.rules, update.now_ms, 0) {
            Ok(checked) => Ok(checked.in_a_file(count - number)),
            Err(fault) => Err(Fault::Impossible(format!("result {number}: {fault}"))),
        };
    sheet.into_iter().zip(1..).map(check).collect()
}

/// Adds the rows that the board does not have yet. An admin's own results are not reviewed.
pub fn enter(update: &mut BoardUpdate, sheet: Vec<CheckedResult>) -> Result<RulingAnswer, Fault> {
    let mut answer = RulingAnswer::default();
    for row in sheet {
        let (receipt, _) = admit(update, &row, None)?;
        if !receipt.repeated {
            answer.count_change(
                &row.id.player_id,
                None,
                Some(row.result.outcome.score),
                update.rules.decimals,
            );
        }
    }
    Ok(answer)
}

/// Returns the one season that a replacing sheet is for, or `None` if that is left to the times of its rows.
pub fn season_to_replace(
    update: &BoardUpdate,
    sheet: &[Submission],
    name: Option<&str>,
) -> Result<Option<Season>, Fault> {
    if let Some(name) = name {
        return begun_season(update, name).map(Some);
    }
    if sheet.iter().all(|row| row.ended_at.is_some()) {
        return Ok(None);
    }
    let mut seasons = update
        .rules
        .calendar
        .backwards(update.now_ms.cast_unsigned());
    match (seasons.next(), seasons.next()) {
        (only, None) => Ok(only),
        _ => Err(Fault::Impossible(
            "some rows have no ended_at, so name the season that the sheet replaces".into(),
        )),
    }
}

/// A sheet that takes the place of stored results. Its rows are dated, then stored, and then it is shown the results of
/// its seasons, of which it voids those that it lacks.
pub struct Replacement {
    pub rows: Vec<CheckedResult>,
    /// For each row, whether the file puts it in a new order among its ties.
    have_moved: Vec<bool>,
    /// The span of the season that the sheet is for, if it is for one.
    span_ms: Option<Range<i64>>,
    /// Otherwise it is for the first season of each row.
    covered: BTreeMap<SeasonId, Range<i64>>,
    listed: HashSet<ResultId>,
    pub recount: Recount,
    pub answer: RulingAnswer,
}

impl Replacement {
    /// Gives each undated row its time. The stored result and the player of each row must be loaded.
    pub fn new(
        update: &mut BoardUpdate,
        mut rows: Vec<CheckedResult>,
        season: Option<&Season>,
    ) -> Result<Self, Fault> {
        let span_ms = season.map(|season| update.state.seasons.span_ms(season));
        // A sheet that names no season has no undated rows.
        let have_moved = date_rows(update, &mut rows, &span_ms.clone().unwrap_or_default())?;
        Ok(Self {
            rows,
            have_moved,
            span_ms,
            covered: BTreeMap::new(),
            listed: HashSet::new(),
            recount: Recount::default(),
            answer: RulingAnswer::default(),
        })
    }

    /// The standings at each row's time must be loaded.
    pub fn store_rows(&mut self, update: &mut BoardUpdate) -> Result<(), Fault> {
        for (row, has_moved) in std::mem::take(&mut self.rows)
            .into_iter()
            .zip(std::mem::take(&mut self.have_moved))
        {
            let ended_at_ms = row.result.outcome.ended_at_ms;
            if !self.listed.insert(row.id.clone()) {
                let ResultId {
                    player_id,
                    match_id,
                } = row.id;
                return Err(Fault::Conflict(format!(
                    "the sheet has match {match_id:?} of player {player_id:?} twice"
                )));
            }
            if self
                .span_ms
                .as_ref()
                .is_some_and(|span| !span.contains(&ended_at_ms))
            {
                return Err(in_another_season(&row.id));
            }
            let season = update
                .seasons_at(ended_at_ms)
                .into_iter()
                .next()
                .ok_or_else(|| in_no_season(&row.result))?;
            self.covered
                .insert(season.id.clone(), update.state.seasons.span_ms(&season));
            match update.rows.result(&row.id) {
                Some((old, state)) => self.correct(update, old.clone(), state, row, has_moved)?,
                None => self.add(update, row),
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        update: &mut BoardUpdate,
        CheckedResult { id, mut result, .. }: CheckedResult,
    ) {
        self.answer.count_change(
            &id.player_id,
            None,
            Some(result.outcome.score),
            update.rules.decimals,
        );
        holds::withhold(update, &mut result);
        // A sum that does not fit now may do so once the sheet's other changes are in it.
        if !standings::count(update, &id, &result) {
            self.recount
                .include(update, &id.player_id, result.outcome.ended_at_ms);
        }
        update.store_result(&id, result);
    }

    fn correct(
        &mut self,
        update: &mut BoardUpdate,
        stored: MatchResult,
        state: ResultState,
        row: CheckedResult,
        has_moved: bool,
    ) -> Result<(), Fault> {
        let CheckedResult {
            id,
            result: given,
            is_undated,
            ..
        } = row;
        let mut old = stored.clone();
        // If this row's time differs, it has only shifted by a few milliseconds to fit a new row into a tie. That is no
        // correction, and a freeze need not withhold it.
        if is_undated && !has_moved {
            old.outcome.ended_at_ms = given.outcome.ended_at_ms;
        }
        let mut new = MatchResult {
            name: given.name,
            meta: given.meta,
            ..holds::approved(update, &old)
        };
        new.correct(given.outcome);
        if new != old {
            check_unseen(update, state)?;
            self.answer.count_change(
                &id.player_id,
                Some(old.outcome.score),
                Some(new.outcome.score),
                update.rules.decimals,
            );
        }
        if new.outcome != old.outcome {
            holds::withhold(update, &mut new);
        }
        if new != stored {
            self.recount
                .include(update, &id.player_id, stored.outcome.ended_at_ms);
            self.recount
                .include(update, &id.player_id, new.outcome.ended_at_ms);
            update.store_result(&id, new);
        }
        Ok(())
    }

    /// Returns the spans in which the sheet may lack results.
    pub fn spans_ms(&self) -> Vec<Range<i64>> {
        match &self.span_ms {
            Some(span) => vec![span.clone()],
            None => self.covered.values().cloned().collect(),
        }
    }

    /// Returns true if the sheet lacks a result that was found in this one of its spans.
    pub fn lacks(
        &self,
        update: &mut BoardUpdate,
        stored: &StoredResult,
        span_ms: &Range<i64>,
    ) -> bool {
        if self.listed.contains(&stored.id) {
            return false;
        }
        // Seasons of different calendars may overlap, and a result goes with the first that it counts in.
        let first_season = update
            .seasons_at(stored.result.outcome.ended_at_ms)
            .into_iter()
            .next();
        self.span_ms.is_some()
            || first_season.is_some_and(|season| self.covered.get(&season.id) == Some(span_ms))
    }

    /// The result's player must be loaded.
    pub fn void(&mut self, update: &mut BoardUpdate, stored: StoredResult) -> Result<(), Fault> {
        check_unseen(update, stored.state)?;
        let id = stored.id.clone();
        let voided = MatchResult {
            is_void: true,
            ..stored.result.clone()
        };
        self.answer.count_change(
            &id.player_id,
            Some(voided.outcome.score),
            None,
            update.rules.decimals,
        );
        self.recount
            .include(update, &id.player_id, voided.outcome.ended_at_ms);
        update.rows.provide_scanned(stored);
        update.store_result(&id, voided);
        Ok(())
    }
}

/// Taking a result away and keeping its successor back would show a board that never was.
fn check_unseen(update: &BoardUpdate, state: ResultState) -> Result<(), Fault> {
    if update.withholds_new_results() && state == ResultState::Counted {
        return Err(Fault::Conflict(
            "the sheet changes results that viewers have seen; first end the freeze or the delay, or correct them one \
             by one"
                .into(),
        ));
    }
    Ok(())
}

/// Gives each undated row its time in the season. Returns for each row whether the file puts it in a new order.
fn date_rows(
    update: &mut BoardUpdate,
    sheet: &mut [CheckedResult],
    season_ms: &Range<i64>,
) -> Result<Vec<bool>, Fault> {
    // New rows also have to stay in the current seasons of the board's other calendars.
    let count = sheet.iter().filter(|row| row.is_undated).count() as i64;
    let latest_first_ms = season_ms.end.min(update.present_ms.end) - count;
    let earliest_first_ms = update.present_ms.start.max(after_all_results_ms(update));
    let first_new_ms = (update.now_ms + 1 - count)
        .max(earliest_first_ms)
        .min(latest_first_ms);

    let mut undated = Vec::new();
    for CheckedResult { id, result, .. } in sheet.iter().filter(|row| row.is_undated) {
        let stored = update.rows.result(id);
        let stored_ms = stored.map(|(stored, _)| stored.outcome.ended_at_ms);
        if stored_ms.is_some_and(|stored_ms| !season_ms.contains(&stored_ms)) {
            return Err(in_another_season(id));
        }
        let score = (result.outcome.score, &result.outcome.subscores);
        let is_in_tie = stored.is_some_and(|(stored, state)| {
            let is_hidden = update.withholds_new_results() && state != ResultState::Counted;
            !is_hidden && (stored.outcome.score, &stored.outcome.subscores) == score
        });
        // Tied rows trade times, which must not take a row to another day or week of the board.
        let seasons = update.seasons_at(stored_ms.unwrap_or(first_new_ms.max(season_ms.start)));
        let season_ids: Vec<_> = seasons.iter().map(|season| season.id.clone()).collect();
        undated.push(UndatedRow {
            player_id: &id.player_id,
            match_id: &id.match_id,
            tie: (score, season_ids),
            stored_ms,
            is_in_tie,
        });
    }

    let mut times = row_times(&undated, first_new_ms, season_ms.clone()).into_iter();
    let date = |row: &mut CheckedResult| {
        if !row.is_undated {
            return false;
        }
        let time = times.next().expect("each undated row has a time");
        row.result.outcome.ended_at_ms = time.time_ms;
        time.has_moved
    };
    Ok(sheet.iter_mut().map(date).collect())
}
