//! Answers reads of an archived season from the ledger, so that it takes no memory.
//!
//! The histogram says how many players are ahead of a bucket, and the sort keys give the order within it.

use super::entries;
use crate::{
    board::{Entry, Histogram, SeasonId},
    leaderboard::board::Leaderboard,
    store::{
        StoreError,
        ledger::{Transaction, tables::sort_keys},
        ranking::{Question, Reply},
    },
};

pub async fn ask(
    board: &Leaderboard,
    ledger: &mut Transaction,
    season: &SeasonId,
    question: Question<'_>,
) -> Result<Reply, StoreError> {
    let histogram = board.bounds.load(ledger, season).await?.histogram;
    let mut reply = Reply {
        count: histogram.players(),
        found: Vec::new(),
    };
    match question {
        Question::Total => {}
        Question::Ahead(bytes) => {
            reply.count = count_ahead(ledger, season, &histogram, &[bytes]).await?[0]
        }
        Question::Players(players) => {
            let entries = entries::of_players(ledger, &board.rules, season, players).await?;
            let keys: Vec<&[u8]> = entries.iter().flatten().map(Entry::sort_key).collect();
            let mut ahead = count_ahead(ledger, season, &histogram, &keys)
                .await?
                .into_iter();
            reply.found = entries
                .into_iter()
                .map(|entry| entry.and_then(|entry| Some((ahead.next()?, entry))))
                .collect();
        }
        Question::Range { offset, count } => {
            let (start, skip) = histogram.locate(offset);
            let players = sort_keys::between(ledger, season, (start, None), skip, count).await?;
            let entries = entries::of_sort_keys(ledger, &board.rules, season, players).await?;
            reply.found = (offset..).zip(entries).map(Some).collect();
        }
    }
    Ok(reply)
}

/// Returns how many players sort before each of these keys.
async fn count_ahead(
    ledger: &mut Transaction,
    season: &SeasonId,
    histogram: &Histogram,
    keys: &[&[u8]],
) -> Result<Vec<usize>, StoreError> {
    let buckets: Vec<usize> = keys.iter().map(|key| histogram.bucket_of(key)).collect();
    let starts = buckets
        .iter()
        .map(|&bucket| histogram.start_of(bucket).unwrap_or_default());
    let spans: Vec<_> = starts.zip(keys.iter().copied()).collect();
    let within = sort_keys::count_between(ledger, season, &spans).await?;
    Ok(buckets
        .into_iter()
        .zip(within)
        .map(|(bucket, within)| histogram.ahead_of(bucket) + within)
        .collect())
}
