//! Has a closed season counted again, and signs the outcome once it has settled.
//!
//! The counting holds no lock. Its outcome is stored only if the season has not changed meanwhile and nobody else was
//! quicker, so any number of processes make one certificate.

use super::{
    final_count::{LiveTop, count_from_results},
    held::has_held_result,
};
use crate::{
    board::{BoardState, PendingCertificate, Season, timestamp},
    certificate::Terms,
    leaderboard::{
        board::Leaderboard,
        rules::{
            certification::{self, CountedSeason, Earlier},
            closing::FinalCount,
        },
        transaction::WriteTransaction,
    },
    metrics::METRICS,
    store::{
        StoreError,
        ledger::tables::{certificates, seasons},
    },
};

/// Returns true if any season was counted.
pub async fn certify_seasons(board: &Leaderboard, state: &BoardState) -> Result<bool, StoreError> {
    let mut counted = 0;
    // The newest comes first, since somebody is waiting for it.
    for (id, season_state) in state.seasons.by_id.iter().rev() {
        if let Some(pending) = season_state.pending_certificate()
            && counted < board.thresholds.seasons_per_turn
            && let Some(season) = board.rules.find_season(id)
            && needs_counting(board, state, &season).await?
        {
            certify(board, state, &season, pending).await?;
            counted += 1;
        }
    }
    Ok(counted > 0)
}

async fn needs_counting(
    board: &Leaderboard,
    state: &BoardState,
    season: &Season,
) -> Result<bool, StoreError> {
    let at = board.season_at(state, season);
    Ok(match at.final_count(board.certificate_key.is_some()) {
        FinalCount::NotNeeded => false,
        FinalCount::Needed => true,
        FinalCount::NeededUnlessHeld => {
            !has_held_result(&mut board.snapshot().await?.0, at, 1, |_| true).await?
        }
    })
}

async fn certify(
    board: &Leaderboard,
    state: &BoardState,
    season: &Season,
    pending: PendingCertificate,
) -> Result<(), StoreError> {
    let live = LiveTop::read(board, season).await?;
    let terms = Terms::new(
        &board.rules,
        season.start,
        timestamp(state.seasons.span_ms(season).end),
    );
    let entries = count_from_results(board, &terms).await?;
    let differences = live.differences(&entries);
    let difference_count = differences.len();
    let ledger_position = state.last_commit.position;
    let counted = CountedSeason {
        board: board.id.clone(),
        season: season.id.clone(),
        terms,
        ledger_position,
        entries,
        differences,
    };

    let mut transaction = WriteTransaction::begin(board).await?;
    let WriteTransaction { ledger, update, .. } = &mut transaction;
    let state = &update.state;
    let at = board.season_at(state, season);
    let is_unchanged = state
        .seasons
        .by_id
        .get(&season.id)
        .is_some_and(|now| now.pending_certificate() == Some(pending));
    if !is_unchanged || !at.is_closed_and_shown() {
        return Ok(());
    }
    let earlier = Earlier {
        current: certificates::current(ledger, &season.id).await?,
        last_signed: certificates::last_signed(ledger, &season.id).await?,
    };
    let is_due = at.may_be_signed() && !has_held_result(ledger, at, 1, |_| true).await?;
    let key = board.certificate_key.as_deref();
    let stays_unsigned = key.is_none() && at.is_to_stay_unsigned();
    let certificate = certification::certificate(counted, earlier, key, is_due, update.now_ms);
    certification::note_certified(update, &certificate, pending, stays_unsigned);
    certificates::save(ledger, &certificate);
    transaction.commit().await?;

    let summary = &certificate.summary;
    tracing::info!(board = %board.id, season = %season.id, status = ?summary.status, revision = summary.revision, "the standings have been counted again");
    if difference_count > 0 {
        METRICS.ranking_mismatches.inc_by(difference_count as u64);
        tracing::error!(board = %board.id, season = %season.id, differences = difference_count, "the live board differs from the certified standings");
    }
    Ok(())
}

/// Takes up the seasons that stayed provisional for want of a key.
pub async fn resume_certifying(board: &Leaderboard) -> Result<(), StoreError> {
    if board.certificate_key.is_none()
        || seasons::unsigned(&mut board.snapshot().await?.0)
            .await?
            .is_empty()
    {
        return Ok(());
    }
    let mut transaction = WriteTransaction::begin(board).await?;
    let ids = seasons::unsigned(&mut transaction.ledger).await?;
    transaction.load_seasons(&ids).await?;
    for id in &ids {
        certification::resume(&mut transaction.update, id);
    }
    transaction.commit().await.map(drop)
}
