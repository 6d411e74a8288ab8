//! Loads what the rules need for an admin's sheet, which is stored in one commit.

use crate::{
    board::Season,
    leaderboard::{
        rules::{
            fault::Fault,
            ruling::RulingAnswer,
            sheets::{self, Replacement},
            submission::Submission,
        },
        transaction::WriteTransaction,
    },
    store::ledger::tables::results::TimeScan,
};

pub async fn enter(
    transaction: &mut WriteTransaction<'_>,
    sheet: Vec<Submission>,
) -> Result<RulingAnswer, Fault> {
    let rows = transaction
        .run_long(|update| sheets::check_rows(update, sheet))
        .await??;
    transaction.load_to_admit(&rows).await?;
    transaction
        .run_long(|update| sheets::enter(update, rows))
        .await?
}

/// With a `round`, only results of that round are voided.
pub async fn replace(
    transaction: &mut WriteTransaction<'_>,
    sheet: Vec<Submission>,
    season: Option<Season>,
    round: Option<&str>,
) -> Result<RulingAnswer, Fault> {
    let rows = transaction
        .run_long(|update| sheets::check_rows(update, sheet))
        .await??;
    transaction
        .load_for_each(&rows, |update, row, wanted| {
            update.rows.want_result(&row.id, wanted);
            update.rows.want_player(&row.id.player_id, wanted);
        })
        .await?;
    let mut replacement = transaction
        .run_long(move |update| Replacement::new(update, rows, season.as_ref()))
        .await??;
    transaction
        .load_for_each(&replacement.rows, |update, row, wanted| {
            update.want_standings(&row.id.player_id, row.result.outcome.ended_at_ms, wanted);
        })
        .await?;
    let mut replacement = transaction
        .run_long(|update| replacement.store_rows(update).map(|()| replacement))
        .await??;

    for span_ms in replacement.spans_ms() {
        let mut scan = TimeScan::new(span_ms.clone(), round, transaction.rows_per_scan());
        while let Some(mut lacking) = scan.next(&mut transaction.ledger).await? {
            lacking.retain(|stored| replacement.lacks(&mut transaction.update, stored, &span_ms));
            if lacking.is_empty() {
                continue;
            }
            transaction.flush_if_large().await?;
            transaction
                .load_for_each(&lacking, |update, stored, wanted| {
                    update.rows.want_player(&stored.id.player_id, wanted)
                })
                .await?;
            for stored in lacking {
                replacement.void(&mut transaction.update, stored)?;
            }
        }
    }
    transaction.recount(replacement.recount).await?;
    Ok(replacement.answer)
}
