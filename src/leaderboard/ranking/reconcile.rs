//! Compares each ranking with the ledger, to find damage that its cursor does not show, such as an edit in Redis.

use tokio::time::{Instant, sleep};

use super::{
    catch_up::{Reached, Step, catch_up_briefly, next_step, take_step},
    cursor::RankingCursor,
    entries,
};
use crate::{
    board::{Entry, Season},
    leaderboard::{board::Leaderboard, transaction::WriteTransaction},
    metrics::METRICS,
    store::{StoreError, ranking::Question},
};

/// The comparison rests this many times as long as it works.
const REST: u32 = 9;

/// Drops each ranking that differs, so that it is built again. Returns how many differences it found.
pub async fn reconcile(board: &Leaderboard) -> Result<usize, StoreError> {
    let mut found = 0;
    let state = board.state().await?;
    for season in board.open_seasons(&state) {
        let mut next = Some(entries::start_of_ranking(&state, &season.id));
        let mut suspects = Vec::new();
        while let Some(position) = next {
            let began = Instant::now();
            let (mut ledger, state) = board.snapshot().await?;
            let limit = board.thresholds.rows_per_scan;
            let part = entries::next_part(
                &mut ledger,
                &state,
                &board.rules,
                &season.id,
                position,
                limit,
            )
            .await?;
            drop(ledger);
            let Some(part) = part else { break };
            next = part.next;
            suspects.extend(differing_players(board, &season, &part.entries).await?);
            if suspects.len() >= board.thresholds.suspects_per_check {
                found += check_under_lock(board, &season, &std::mem::take(&mut suspects)).await?;
            }
            sleep(began.elapsed() * REST).await;
        }
        found += check_under_lock(board, &season, &suspects).await?;
    }
    Ok(found)
}

async fn differing_players(
    board: &Leaderboard,
    season: &Season,
    entries: &[Entry],
) -> Result<Vec<String>, StoreError> {
    let ids: Vec<&str> = entries
        .iter()
        .filter_map(|entry| str::from_utf8(entry.player_id()).ok())
        .collect();
    let (_, reply) = board
        .rankings
        .ask(&season.id, Question::Players(&ids))
        .await?;
    let compared = ids.into_iter().zip(entries).zip(reply.found);
    let differing = compared
        .filter(|((_, entry), found)| found.as_ref().is_none_or(|(_, ranked)| ranked != *entry));
    Ok(differing.map(|((id, _), _)| id.to_owned()).collect())
}

/// Most suspects have only scored meanwhile, so this looks at them again while nobody can write to the board.
async fn check_under_lock(
    board: &Leaderboard,
    season: &Season,
    suspects: &[String],
) -> Result<usize, StoreError> {
    if catch_up_briefly(board, season, &board.state().await?).await? != Reached::Ledger {
        return Ok(0);
    }
    let mut transaction = WriteTransaction::begin(board).await?;
    let ledger = &mut transaction.ledger;
    let state = &transaction.update.state;
    let Some(open) = state.seasons.if_open(&season.id) else {
        return Ok(0);
    };
    let (cursor, _) = board.rankings.ask(&season.id, Question::Total).await?;
    if let step @ Step::Apply(..) = next_step(board, ledger, state, &season.id, &cursor).await? {
        take_step(board, &season.id, &cursor, step).await?;
    }
    let ids: Vec<&str> = suspects.iter().map(String::as_str).collect();
    let (cursor, reply) = board
        .rankings
        .ask(&season.id, Question::Players(&ids))
        .await?;
    if RankingCursor::commit_if_whole(&cursor) != Some(state.last_commit) {
        return Ok(0);
    }

    let is_ranked = |entry: &Entry| open.cut().is_none_or(|cut| cut.is_below(entry.sort_key()));
    let expected = entries::of_players(ledger, &board.rules, &season.id, &ids)
        .await?
        .into_iter();
    let compared = expected
        .map(|entry| entry.filter(is_ranked))
        .zip(reply.found);
    let wrong = compared
        .filter(|(entry, found)| entry.as_ref() != found.as_ref().map(|(_, entry)| entry))
        .count();
    let differences = wrong.max(reply.count.abs_diff(open.ranked_players()));
    if differences > 0 {
        METRICS.ranking_mismatches.inc_by(differences as u64);
        tracing::error!(board = %board.id, season = %season.id, differences, "the ranking differs from the ledger, and is built again");
        take_step(board, &season.id, &cursor, Step::Drop).await?;
    }
    Ok(differences)
}
