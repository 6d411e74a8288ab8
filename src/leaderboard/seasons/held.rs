//! Looks for results that a closed season still waits for.

use crate::{
    board::{MatchResult, ResultState},
    leaderboard::rules::closing::SeasonAt,
    store::{
        StoreError,
        ledger::{Transaction, tables::results::QueueScan},
    },
};

/// Returns true if the season has a result in review, or a withheld one, that passes the test.
pub async fn has_held_result(
    ledger: &mut Transaction,
    at: SeasonAt<'_>,
    rows_per_scan: usize,
    test: fn(&MatchResult) -> bool,
) -> Result<bool, StoreError> {
    for queue in [ResultState::InReview, ResultState::Withheld] {
        let mut scan = QueueScan::during(queue, at.state.seasons.span_ms(at.season), rows_per_scan);
        while let Some(results) = scan.next(ledger).await? {
            if results.iter().any(|stored| test(&stored.result)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
