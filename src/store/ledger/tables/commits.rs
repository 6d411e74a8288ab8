//! What each commit of the last minutes did to the rankings, so that one that is behind can catch up.

use crate::{
    board::{Commit, CommitId},
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Bytes, Integer},
                Table,
            },
            transaction::Transaction,
            values::{damaged, values},
        },
    },
};

static COMMITS: Table = Table {
    name: "grandstand_ledger_commits",
    columns: &[
        ("board_id", Integer),
        ("position", Integer),
        ("nonce", Integer),
        ("previous_nonce", Integer),
        ("rankings", Bytes),
    ],
    key_length: 2,
};

pub fn insert(transaction: &mut Transaction, commit: &Commit) {
    let rankings = postcard::to_allocvec(&commit.rankings).expect("a vector takes anything");
    let row = values![
        commit.id.position,
        commit.id.nonce,
        commit.previous.nonce,
        rankings
    ];
    transaction.write_rows(&COMMITS, BulkOperation::Upsert, [row]);
}

pub async fn after(
    transaction: &mut Transaction,
    position: u64,
    limit: usize,
) -> Result<Vec<Commit>, StoreError> {
    let sql = "SELECT position, nonce, previous_nonce, rankings FROM grandstand_ledger_commits
               WHERE board_id = $1 AND position > $2 ORDER BY position LIMIT $3";
    transaction
        .select(sql, values![position, limit])
        .await?
        .read_all(|row| {
            let id = CommitId {
                position: row.take()?,
                nonce: row.take()?,
            };
            let previous = CommitId {
                position: id.position - 1,
                nonce: row.take()?,
            };
            let rankings = postcard::from_bytes(&row.take::<Vec<u8>>()?).map_err(damaged)?;
            Ok(Commit {
                previous,
                id,
                rankings,
            })
        })
}

pub async fn oldest_position(transaction: &mut Transaction) -> Result<Option<u64>, StoreError> {
    transaction
        .select(
            "SELECT min(position) FROM grandstand_ledger_commits WHERE board_id = $1",
            [],
        )
        .await?
        .take()
}

pub fn delete_up_to(transaction: &mut Transaction, position: u64) {
    transaction.execute(
        "DELETE FROM grandstand_ledger_commits WHERE board_id = $1 AND position <= $2",
        values![position],
    );
}
