//! Moves a closed season out of its ranking. Its standings get sort keys in the ledger, by which it is then read.

use crate::{
    board::{BoardState, Hold, ResultState, Season},
    leaderboard::{
        board::Leaderboard,
        ranking::{catch_up::catch_up_briefly, tiers::take_sorting_step},
        rules::sorting::step_toward_sorted,
        transaction::WriteTransaction,
    },
    store::{
        StoreError,
        ledger::{Transaction, tables::results::QueueScan},
    },
};

/// Returns true if the season is closed, has been counted again since its last change, and waits for no result.
async fn is_ready(
    board: &Leaderboard,
    ledger: &mut Transaction,
    state: &BoardState,
    season: &Season,
) -> Result<bool, StoreError> {
    if !is_closed_and_counted(board, state, season)
        || state.may_withhold(season, &board.rules, board.now_ms())
    {
        return Ok(false);
    }
    for queue in [ResultState::InReview, ResultState::Withheld] {
        let mut scan = QueueScan::during(
            queue,
            state.seasons.span_ms(season),
            board.thresholds.rows_per_scan,
        );
        while let Some(results) = scan.next(ledger).await? {
            // Results that came after the close are no reason to wait, or the season's state would tell of them.
            if results
                .iter()
                .any(|stored| !stored.result.holds.contains(&Hold::Late))
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

pub fn is_closed_and_counted(board: &Leaderboard, state: &BoardState, season: &Season) -> bool {
    let open = state.seasons.if_open(&season.id);
    board.is_closed(state, season)
        && open.is_some_and(|open| {
            open.pending_certificate()
                .is_none_or(|pending| pending.is_counted())
        })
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
