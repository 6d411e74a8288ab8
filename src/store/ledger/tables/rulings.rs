//! The log of rulings.

use crate::store::{
    StoreError,
    ledger::{
        sql::{
            BulkOperation,
            ColumnType::{Integer, Text},
            Table,
        },
        transaction::Transaction,
        values::{Rows, values},
    },
};

static RULINGS: Table = Table {
    name: "grandstand_ledger_rulings",
    columns: &[
        ("board_id", Integer),
        ("number", Integer),
        ("player_id", Text),
        ("entry", Text),
    ],
    key_length: 2,
};

pub struct RulingRow {
    pub number: u64,
    /// The player whom the ruling names, so that an erasure can find it.
    pub player_id: Option<String>,
    /// The ruling with its time and its verdict, as JSON.
    pub entry: String,
}

fn read(row: &mut Rows) -> Result<RulingRow, StoreError> {
    Ok(RulingRow {
        number: row.take()?,
        player_id: row.take()?,
        entry: row.take()?,
    })
}

pub fn save(transaction: &mut Transaction, rulings: impl IntoIterator<Item = RulingRow>) {
    let rows = rulings
        .into_iter()
        .map(|ruling| values![ruling.number, ruling.player_id, ruling.entry]);
    transaction.write_rows(&RULINGS, BulkOperation::Upsert, rows);
}

/// Returns the rulings up to and including this number, the newest first.
pub async fn up_to(
    transaction: &mut Transaction,
    number: u64,
    limit: usize,
) -> Result<Vec<RulingRow>, StoreError> {
    let sql = "SELECT number, player_id, entry FROM grandstand_ledger_rulings
               WHERE board_id = $1 AND number <= $2 ORDER BY number DESC LIMIT $3";
    transaction
        .select(sql, values![number, limit])
        .await?
        .read_all(read)
}

pub async fn with_numbers(
    transaction: &mut Transaction,
    numbers: Vec<u64>,
) -> Result<Vec<RulingRow>, StoreError> {
    let statement = transaction.bulk(
        &RULINGS,
        BulkOperation::Find,
        numbers.into_iter().map(|number| values![number]),
    );
    transaction.run(statement).await?.read_all(read)
}

pub async fn naming(
    transaction: &mut Transaction,
    player_id: &str,
) -> Result<Vec<RulingRow>, StoreError> {
    let sql = "SELECT number, player_id, entry FROM grandstand_ledger_rulings WHERE board_id = $1 AND player_id = $2";
    transaction
        .select(sql, values![player_id])
        .await?
        .read_all(read)
}
