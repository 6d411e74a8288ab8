//! Finds rows of several tables in one exchange with the database.

use super::{players, results, seasons, standings};
use crate::{
    board::{FoundRows, WantedRows},
    store::{StoreError, ledger::transaction::Transaction},
};

pub async fn find(
    transaction: &mut Transaction,
    mut wanted: WantedRows,
) -> Result<FoundRows, StoreError> {
    if wanted == WantedRows::default() {
        return Ok(FoundRows::default());
    }
    // In the order of an index, neighbours share its pages.
    wanted.results.sort_unstable();
    wanted.standings.sort_unstable();
    let statements = [
        seasons::finding(transaction, &wanted.seasons),
        players::finding(transaction, wanted.players),
        results::finding(transaction, wanted.results),
        standings::finding(transaction, wanted.standings),
    ];
    let mut answers = transaction.run_all(statements).await?.into_iter();
    let mut next = || answers.next().unwrap_or_default();
    Ok(FoundRows {
        seasons: next().read_all(seasons::read)?,
        players: next().read_all(players::read)?,
        results: next().read_all(results::read)?,
        standings: next().read_all(standings::read)?,
    })
}
