//! Moves a closed season out of its ranking. Its standings get sort keys in the ledger, by which it is then read.

use super::held::has_held_result;
use crate::{
    board::{BoardState, Season},
    leaderboard::{
        board::Leaderboard,
        ranking::{catch_up::catch_up_briefly, tiers::take_sorting_step},
        rules::{closing::delays_archive, sorting::step_toward_sorted},
        transaction::WriteTransaction,
    },
    store::{StoreError, ledger::Transaction},
};

async fn is_ready(
    board: &Leaderboard,
    ledger: &mut Transaction,
    state: &BoardState,
    season: &Season,
) -> Result<bool, StoreError> {
    let at = board.season_at(state, season);
    Ok(at.may_be_archived()
        && !has_held_result(ledger, at, board.thresholds.rows_per_scan, delays_archive).await?)
}

/// Archives the season if it is ready, and returns true if it did. Processes that do this at once share the steps.
pub async fn archive(board: &Leaderboard, season: &Season) -> Result<bool, StoreError> {
    let (mut ledger, state) = board.snapshot().await?;
    if !is_ready(board, &mut ledger, &state, season).await? {
        return Ok(false);
    }
    drop(ledger);
    loop {
        let mut transaction = WriteTransaction::begin(board).await?;
        if !is_ready(
            board,
            &mut transaction.ledger,
            &transaction.update.state,
            season,
        )
        .await?
        {
            return Ok(false);
        }
        let next_step = |state: &BoardState| step_toward_sorted(&state.seasons.by_id[&season.id]);
        if let Some(step) = next_step(&transaction.update.state) {
            take_sorting_step(&mut transaction, &season.id, step).await?;
        }
        if next_step(&transaction.update.state).is_some() {
            transaction.commit().await?;
            continue;
        }
        let players = transaction.update.state.seasons.archive(season).players;
        let state = transaction.commit().await?;
        tracing::info!(board = %board.id, season = %season.id, players, "the season is final");
        catch_up_briefly(board, season, &state).await?;
        return Ok(true);
    }
}
