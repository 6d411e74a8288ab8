//! Adds and removes a season's sort keys in the background, a step at a time, so that results do not wait long.

use crate::{
    board::{BoardState, SeasonId},
    leaderboard::{
        board::Leaderboard,
        rules::sorting::{self, SortingStep},
        transaction::WriteTransaction,
    },
    store::{
        StoreError,
        ledger::tables::{histograms, sort_keys, standings},
    },
};

pub async fn take_sorting_step(
    transaction: &mut WriteTransaction<'_>,
    season: &SeasonId,
    step: SortingStep,
) -> Result<(), StoreError> {
    let WriteTransaction { ledger, update, .. } = transaction;
    let limit = update.thresholds.sort_keys_per_step;
    match step {
        SortingStep::ChangeTier => sorting::change_tier(update, season),
        SortingStep::AddKeysAfter(player_id) => {
            let standings = standings::after(ledger, season, &player_id, limit).await?;
            sorting::add_keys(update, season, standings);
        }
        SortingStep::RemoveKeys => {
            let players = sort_keys::between(ledger, season, (&[], None), 0, limit).await?;
            let are_all_gone = players.len() < limit;
            sort_keys::delete(ledger, season, players);
            if are_all_gone {
                histograms::delete(ledger, season);
            }
            sorting::note_keys_removed(update, season, are_all_gone);
        }
    }
    Ok(())
}

fn next_step(board: &Leaderboard, state: &BoardState) -> Option<(SeasonId, SortingStep)> {
    board.open_seasons(state).into_iter().find_map(|season| {
        let open = state.seasons.if_open(&season.id)?;
        let step =
            sorting::step_toward_settings(open, &board.rules, board.is_closed(state, &season))?;
        Some((season.id, step))
    })
}

/// Takes one step toward the tiers that the settings ask for. Returns the state after it, or `None` if none is needed.
pub async fn step_toward_settings(
    board: &Leaderboard,
    state: &BoardState,
) -> Result<Option<BoardState>, StoreError> {
    if next_step(board, state).is_none() {
        return Ok(None);
    }
    let mut transaction = WriteTransaction::begin(board).await?;
    // Another process may have taken that step meanwhile.
    let Some((season, step)) = next_step(board, &transaction.update.state) else {
        return Ok(None);
    };
    take_sorting_step(&mut transaction, &season, step).await?;
    transaction.commit().await.map(Some)
}

/// A publisher without `exact_top` calls this before it announces the board, since its reads would take a ranking
/// with a cut for one that has everyone.
pub async fn lift_cuts(board: &Leaderboard) -> Result<(), StoreError> {
    let with_cuts = |state: &BoardState| -> Vec<SeasonId> {
        state
            .seasons
            .open()
            .filter(|(_, open)| open.cut().is_some())
            .map(|(id, _)| id.clone())
            .collect()
    };
    if board.rules.exact_top.is_some() || with_cuts(&board.state().await?).is_empty() {
        return Ok(());
    }
    let mut transaction = WriteTransaction::begin(board).await?;
    for season in with_cuts(&transaction.update.state) {
        sorting::change_tier(&mut transaction.update, &season);
    }
    transaction.commit().await.map(drop)
}
