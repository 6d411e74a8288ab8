//! One turn of the work on closed seasons, in the right order.

use std::time::{Duration, Instant};

use super::{
    archive::{archive, is_closed_and_counted},
    certify::certify_seasons,
};
use crate::{
    board::BoardState,
    leaderboard::{
        board::Leaderboard,
        ranking::tiers::step_toward_settings,
        rules::{certification::settles_at_ms, clock::ClockWatch},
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
    // A result that ended after a deadline shows that its sender's clock has passed it too. Whoever imports old seasons
    // is waiting to see them final.
    let confirmed_ms = state.newest_result_ms.max(state.imported_at_ms);
    let is_doubtful =
        |deadline_ms: i64| watch.doubts(deadline_ms) && confirmed_ms < Some(deadline_ms);
    for (id, season_state) in &state.seasons.by_id {
        let Some(season) = board.rules.find_season(id) else {
            continue;
        };
        let closes_by_the_clock =
            state.seasons.if_open(id).is_some() && season_state.finished_at_ms.is_none();
        if closes_by_the_clock && is_doubtful(state.seasons.closes_at_ms(&season, &board.rules))
            || season_state.pending_certificate().is_some()
                && is_doubtful(settles_at_ms(&state, &board.rules, &season))
        {
            return Ok(());
        }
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
    // The count comes before the archive, so that it is compared with the ranking that viewers saw.
    if certify_seasons(board, &state).await? {
        state = board.state().await?;
    }
    let mut has_archived = false;
    for season in board.open_seasons(&state) {
        if is_closed_and_counted(board, &state, &season) {
            has_archived |= archive(board, &season).await?;
        }
    }
    if has_archived {
        certify_seasons(board, &board.state().await?).await?;
    }
    Ok(())
}
