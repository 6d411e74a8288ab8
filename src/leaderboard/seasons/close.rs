//! One turn of the work on closed seasons, in the right order.

use std::time::{Duration, Instant};

use super::{archive::archive, certify::certify_seasons};
use crate::{
    board::BoardState,
    leaderboard::{
        board::Leaderboard, ranking::tiers::step_toward_settings, rules::clock::ClockWatch,
    },
    store::StoreError,
};

/// How long a turn spends on tiers that the settings have changed.
const SORT_FOR: Duration = Duration::from_secs(1);

/// Counts, archives and signs the seasons that are due.
pub async fn close_seasons(board: &Leaderboard) -> Result<(), StoreError> {
    close_seasons_from(board, board.state().await?).await
}

/// Archives and signatures last, so they wait while a clock that may be wrong is all that makes one of them due.
pub async fn close_seasons_if_sure(
    board: &Leaderboard,
    watch: &mut ClockWatch,
) -> Result<(), StoreError> {
    let state = board.state().await?;
    watch.observe(Instant::now(), board.now_ms());
    let mut seasons = state
        .seasons
        .by_id
        .keys()
        .filter_map(|id| board.rules.find_season(id));
    if seasons.any(|season| {
        board
            .season_at(&state, &season)
            .is_due_by_a_doubtful_clock(watch)
    }) {
        return Ok(());
    }
    close_seasons_from(board, state).await
}

async fn close_seasons_from(board: &Leaderboard, mut state: BoardState) -> Result<(), StoreError> {
    let began = Instant::now();
    while began.elapsed() < SORT_FOR
        && let Some(after) = step_toward_settings(board, &state).await?
    {
        state = after;
    }
    if certify_seasons(board, &state).await? {
        state = board.state().await?;
    }
    let mut has_archived = false;
    for season in board.open_seasons(&state) {
        if board.season_at(&state, &season).may_be_archived() {
            has_archived |= archive(board, &season).await?;
        }
    }
    if has_archived {
        certify_seasons(board, &board.state().await?).await?;
    }
    Ok(())
}
