//! Keeps each ban, rename and erasure until publishers have passed it on to the gateways' histories.

use crate::{
    frame::Redactions,
    leaderboard::{board::Leaderboard, transaction::WriteTransaction},
    store::{StoreError, ledger::tables::redactions},
};

const MOST_PER_TICK: usize = 1000;
/// This is far longer than any viewer's delay, and also covers a frame log that was away for a while.
const KEPT_FOR_MS: i64 = 3_600_000;

/// It goes by the state that the last tick read, and so costs nothing while there is no news.
pub async fn after(board: &Leaderboard, number: u64) -> Result<Redactions, StoreError> {
    let newest = board
        .seen_state
        .lock()
        .as_ref()
        .map_or(number, |state| state.last_redaction);
    if newest == number {
        return Ok(Redactions::none_after(number));
    }
    // The frame log is ahead only if the ledger has been restored from a backup.
    let first = if number < newest { number + 1 } else { 0 };
    let (mut ledger, _) = board.snapshot().await?;
    let found = redactions::between(&mut ledger, first, newest, MOST_PER_TICK).await?;
    let up_to = found
        .get(MOST_PER_TICK - 1)
        .map_or(newest, |(number, _)| *number);
    Ok(Redactions {
        up_to,
        new: found.into_iter().map(|(_, redaction)| redaction).collect(),
    })
}

pub async fn forget_old(board: &Leaderboard) -> Result<(), StoreError> {
    let before_ms = board.now_ms() - KEPT_FOR_MS;
    let has_old = redactions::any_before(&mut board.snapshot().await?.0, before_ms).await?;
    if has_old {
        WriteTransaction::tidy(board, |ledger| redactions::delete_before(ledger, before_ms))
            .await?;
    }
    Ok(())
}
