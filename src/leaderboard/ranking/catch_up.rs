//! Brings a season's ranking up to the ledger, from wherever it is: one commit behind, rolled back, or gone.
//!
//! Every step is conditional on the ranking's cursor, so any number of processes may do this at once.

use super::{
    cursor::{Building, RankingCursor},
    entries,
};
use crate::{
    board::{BoardState, Commit, CommitId, RankingChange, RankingEffect, Season, SeasonId},
    leaderboard::board::Leaderboard,
    metrics::METRICS,
    store::{
        StoreError,
        ledger::{Transaction, tables::commits},
        ranking::Question,
    },
};

/// A caller who has others waiting takes this many steps. Longer work is left to the background jobs.
const FEW_STEPS: usize = 4;

#[derive(PartialEq, Eq)]
pub enum Reached {
    /// The ranking is whole, and has all that the given state has.
    Ledger,
    NotYet,
    /// The season is archived, and its ranking has been dropped.
    Archive,
}

pub enum Step {
    Apply(RankingCursor, Vec<RankingChange>),
    /// The ranking cannot be mended, or is no longer needed.
    Drop,
}

/// Hands a commit that has just been made to the rankings, which usually need nothing else.
pub async fn apply_to_rankings(
    board: &Leaderboard,
    commit: &Commit,
    state: &BoardState,
) -> Result<(), StoreError> {
    let before = RankingCursor::whole_at(commit.previous).to_bytes();
    let after = RankingCursor::whole_at(commit.id).to_bytes();
    for (id, _) in state.seasons.open() {
        let is_in_step = match commit.rankings.get(id) {
            // Catching up drops the old ranking, so that nothing reads it once the commit has been acknowledged.
            Some(RankingEffect::Rebuild) => false,
            effect => {
                let changes = if let Some(RankingEffect::Apply(changes)) = effect {
                    &changes[..]
                } else {
                    &[]
                };
                let cursor = board.rankings.apply(id, &before, &after, changes).await?;
                if cursor == after {
                    board.seen_cursors.advance(id, commit.id.position);
                }
                RankingCursor::from_bytes(&cursor).is_some_and(|now| {
                    now.building.is_some() || now.commit.position >= commit.id.position
                })
            }
        };
        if !is_in_step && let Some(season) = board.rules.find_season(id) {
            catch_up_briefly(board, &season, state).await?;
        }
    }
    Ok(())
}

pub async fn catch_up_briefly(
    board: &Leaderboard,
    season: &Season,
    state: &BoardState,
) -> Result<Reached, StoreError> {
    catch_up(board, season, state, FEW_STEPS).await
}

/// Goes on until the ranking is whole and has all that `state` has, or until it has taken so many steps.
pub async fn catch_up(
    board: &Leaderboard,
    season: &Season,
    state: &BoardState,
    most_steps: usize,
) -> Result<Reached, StoreError> {
    let id = &season.id;
    // The caller's state may be older than what this process has shown, and the ranking must reach both.
    let seen_position = board.seen_cursors.position(id).unwrap_or(0);
    let wanted_position = state.last_commit.position.max(seen_position);
    let (mut cursor, ranked) = board.rankings.ask(id, Question::Total).await?;
    let whole_at = RankingCursor::commit_if_whole(&cursor);
    if board.is_archived(state, season) {
        if cursor.is_empty() {
            return Ok(Reached::Archive);
        }
    } else if whole_at == Some(state.last_commit) && state.last_commit.position == wanted_position {
        return confirm(board, id, state.last_commit).await;
    }

    let mut is_whole_and_empty = whole_at.is_some() && ranked.count == 0;
    for _ in 0..most_steps {
        // The ledger is read after the cursor, so a ranking that is ahead of it must have another ledger's commits.
        let (mut ledger, newest) = board.snapshot().await?;
        if newest.last_commit.position < seen_position {
            board.seen_cursors.rewind(id, newest.last_commit.position);
        }
        let is_archived = board.is_archived(&newest, season);
        let step = if is_archived {
            Step::Drop
        } else if std::mem::take(&mut is_whole_and_empty) && newest.seasons.if_open(id).is_none() {
            // A season without results is handed no commits, and a busy board makes them faster than they can be read.
            Step::Apply(RankingCursor::whole_at(newest.last_commit), Vec::new())
        } else {
            next_step(board, &mut ledger, &newest, id, &cursor).await?
        };
        drop(ledger);

        let was_lost = cursor.is_empty();
        let is_drop = matches!(step, Step::Drop);
        let (new_cursor, was_taken) = take_step(board, id, &cursor, step).await?;
        cursor = new_cursor;
        if is_archived && cursor.is_empty() {
            board.seen_cursors.forget(id);
            return Ok(Reached::Archive);
        }
        if was_lost && was_taken {
            note_build(board, id, &newest);
        }
        if let Some(commit) = RankingCursor::commit_if_whole(&cursor)
            && !is_drop
            && commit.position >= wanted_position.min(newest.last_commit.position)
        {
            return confirm(board, id, commit).await;
        }
        tokio::task::yield_now().await;
    }
    Ok(Reached::NotYet)
}

/// Returns the ranking's cursor afterwards, and whether that is the step's. If not, another process was quicker.
pub async fn take_step(
    board: &Leaderboard,
    season: &SeasonId,
    expected: &[u8],
    step: Step,
) -> Result<(Vec<u8>, bool), StoreError> {
    let (next, changes, is_building) = match step {
        Step::Apply(cursor, changes) => (cursor.to_bytes(), changes, cursor.building.is_some()),
        Step::Drop => Default::default(),
    };
    let cursor = if is_building {
        board
            .rankings
            .build(season, expected, &next, &changes)
            .await?
    } else {
        board
            .rankings
            .apply(season, expected, &next, &changes)
            .await?
    };
    let was_taken = cursor == next;
    Ok((cursor, was_taken))
}

fn note_build(board: &Leaderboard, season: &SeasonId, state: &BoardState) {
    METRICS.ranking_builds.inc();
    if state
        .seasons
        .if_open(season)
        .is_some_and(|open| open.players > board.thresholds.rows_per_scan)
    {
        tracing::info!(board = %board.id, %season, "building the ranking from the ledger");
    }
}

async fn confirm(
    board: &Leaderboard,
    season: &SeasonId,
    commit: CommitId,
) -> Result<Reached, StoreError> {
    if board.seen_cursors.confirm(season, commit.position) {
        let cursor = RankingCursor::whole_at(commit).to_bytes();
        board.rankings.apply(season, &cursor, &cursor, &[]).await?;
    }
    Ok(Reached::Ledger)
}

/// Works out what a ranking with this cursor needs next: the commits that it lacks, and the next standings to copy.
pub async fn next_step(
    board: &Leaderboard,
    ledger: &mut Transaction,
    state: &BoardState,
    season: &SeasonId,
    cursor: &[u8],
) -> Result<Step, StoreError> {
    let mut cursor = match RankingCursor::from_bytes(cursor) {
        Some(cursor) => cursor,
        None if cursor.is_empty() => {
            let building = Building {
                next: Some(entries::start_of_ranking(state, season)),
                last_copied_at: 0,
            };
            RankingCursor {
                commit: state.last_commit,
                building: Some(building),
            }
        }
        None => return Ok(Step::Drop),
    };

    let mut changes = Vec::new();
    if cursor.commit != state.last_commit {
        let commits = commits::after(
            ledger,
            cursor.commit.position,
            board.thresholds.commits_per_step,
        )
        .await?;
        if commits.is_empty() {
            return Ok(Step::Drop);
        }
        for mut commit in commits {
            if commit.previous != cursor.commit {
                return Ok(Step::Drop);
            }
            match commit.rankings.remove(season) {
                Some(RankingEffect::Rebuild) => return Ok(Step::Drop),
                Some(RankingEffect::Apply(own)) => changes.extend(own),
                None => {}
            }
            cursor.commit = commit.id;
            if changes.len() >= board.thresholds.changes_per_step {
                break;
            }
        }
    }

    if let Some(building) = &mut cursor.building
        && let Some(position) = building.next.take()
    {
        let limit = board.thresholds.rows_per_scan;
        let Some(part) =
            entries::next_part(ledger, state, &board.rules, season, position, limit).await?
        else {
            return Ok(Step::Drop);
        };
        changes.extend(part.entries.into_iter().map(RankingChange::Put));
        *building = Building {
            next: part.next,
            last_copied_at: state.last_commit.position,
        };
    }
    let position = cursor.commit.position;
    cursor
        .building
        .take_if(|building| building.next.is_none() && position >= building.last_copied_at);
    Ok(Step::Apply(cursor, changes))
}
