//! Goes through the queues of held results for the rules of the freeze and the delay.

use std::ops::Range;

use crate::{
    board::{BoardState, ResultId, ResultState, Rules, SeasonId},
    leaderboard::{
        board::Leaderboard,
        rules::{fault::Fault, holds, ruling::Verdict, true_standings::TrueStandings},
        transaction::WriteTransaction,
    },
    store::{
        StoreError,
        ledger::{
            Transaction,
            tables::{
                lookup,
                results::{self, QueueScan},
            },
        },
    },
};

/// Lifts some of the holds that had lapsed by `until_ms`, and returns the state after that.
pub async fn release_lapsed_holds(
    board: &Leaderboard,
    until_ms: i64,
) -> Result<BoardState, StoreError> {
    let mut transaction = WriteTransaction::begin(board).await?;
    let due = results::due_for_release(
        &mut transaction.ledger,
        until_ms,
        board.thresholds.releases_per_commit,
    )
    .await?;
    for id in transaction.load_to_count(due).await? {
        holds::release(&mut transaction.update, &id, until_ms);
    }
    transaction.store_effects().await?;
    let next = results::due_for_release(&mut transaction.ledger, i64::MAX, 1)
        .await?
        .pop();
    transaction.update.state.queues.next_release_ms =
        next.and_then(|stored| stored.result.next_release_ms());
    transaction.commit().await
}

pub async fn set_delay(
    transaction: &mut WriteTransaction<'_>,
    seconds: u32,
) -> Result<Verdict, Fault> {
    let before = holds::set_delay(&mut transaction.update, seconds)?;
    if seconds < before {
        for queue in [ResultState::Withheld, ResultState::InReview] {
            transaction
                .apply_to_queue(
                    QueueScan::all(queue, transaction.rows_per_scan()),
                    holds::shorten_delay,
                )
                .await?;
        }
    }
    Ok(Verdict::effect_if(seconds != before))
}

pub async fn reveal_all(transaction: &mut WriteTransaction<'_>) -> Result<Verdict, Fault> {
    let was_frozen = transaction.update.state.freeze.end();
    let scan = QueueScan::all(ResultState::Withheld, transaction.rows_per_scan());
    let changed = transaction.apply_to_queue(scan, holds::reveal).await?;
    Ok(Verdict {
        changed,
        ..Verdict::effect_if(was_frozen || changed > 0)
    })
}

/// Shows the next result of the oldest season that has any withheld, and returns its id.
pub async fn reveal_next(transaction: &mut WriteTransaction<'_>) -> Result<ResultId, Fault> {
    let WriteTransaction { ledger, update, .. } = transaction;
    holds::check_can_reveal_one(update)?;
    let none_left =
        || Fault::Conflict("no result is kept back; to end the freeze, reveal all".into());
    let oldest = QueueScan::all(ResultState::Withheld, 1)
        .next(ledger)
        .await?
        .ok_or_else(none_left)?
        .remove(0);
    let season = update
        .seasons_at(oldest.result.outcome.ended_at_ms)
        .into_iter()
        .next()
        .ok_or_else(none_left)?;
    let span_ms = update.state.seasons.span_ms(&season);
    let standings = true_standings(
        ledger,
        &update.rules,
        &season.id,
        span_ms,
        update.thresholds.rows_per_scan,
    )
    .await?;
    let id = standings
        .next_to_reveal(&update.rules)
        .ok_or_else(none_left)?;

    transaction
        .load(|update, wanted| update.rows.want_result(&id, wanted))
        .await?;
    let (result, _) = transaction.update.rows.result(&id).ok_or_else(none_left)?;
    let ended_at_ms = result.outcome.ended_at_ms;
    transaction
        .load(|update, wanted| update.want_standings(&id.player_id, ended_at_ms, wanted))
        .await?;
    holds::reveal_one(&mut transaction.update, &id)?;
    Ok(id)
}

/// Adds a season's withheld results to their players' public standings.
pub async fn true_standings(
    ledger: &mut Transaction,
    rules: &Rules,
    season: &SeasonId,
    span_ms: Range<i64>,
    rows_per_scan: usize,
) -> Result<TrueStandings, StoreError> {
    let mut standings = TrueStandings::default();
    let mut scan = QueueScan::during(ResultState::Withheld, span_ms, rows_per_scan);
    while let Some(withheld) = scan.next(ledger).await? {
        let found = lookup::find(ledger, TrueStandings::wanted_rows(season, &withheld)).await?;
        standings.add(rules, withheld, found);
    }
    Ok(standings)
}
