//! The bans, renames and erasures of the last hour, which publishers pass on to the gateways' histories.

use crate::{
    frame::Redaction,
    store::{
        StoreError,
        ledger::{
            sql::{
                BulkOperation,
                ColumnType::{Integer, Text},
                Table,
            },
            transaction::Transaction,
            values::{damaged, to_json, values},
        },
    },
};

static REDACTIONS: Table = Table {
    name: "grandstand_ledger_redactions",
    columns: &[
        ("board_id", Integer),
        ("number", Integer),
        ("made_at_ms", Integer),
        ("redaction", Text),
    ],
    key_length: 2,
};

pub fn insert(transaction: &mut Transaction, made_at_ms: i64, redactions: &[(u64, Redaction)]) {
    let rows = redactions
        .iter()
        .map(|(number, redaction)| values![*number, made_at_ms, to_json(redaction)]);
    transaction.write_rows(&REDACTIONS, BulkOperation::Insert, rows);
}

/// Returns those from `first` to `last` in order, each with its number.
pub async fn between(
    transaction: &mut Transaction,
    first: u64,
    last: u64,
    limit: usize,
) -> Result<Vec<(u64, Redaction)>, StoreError> {
    let sql = "SELECT number, redaction FROM grandstand_ledger_redactions
               WHERE board_id = $1 AND number BETWEEN $2 AND $3 ORDER BY number LIMIT $4";
    let rows = transaction.select(sql, values![first, last, limit]).await?;
    rows.read_all(|row| {
        Ok((
            row.take()?,
            serde_json::from_str(&row.take::<String>()?).map_err(damaged)?,
        ))
    })
}

pub async fn any_before(transaction: &mut Transaction, time_ms: i64) -> Result<bool, StoreError> {
    let sql = "SELECT number FROM grandstand_ledger_redactions WHERE board_id = $1 AND made_at_ms < $2 LIMIT 1";
    Ok(!transaction.select(sql, values![time_ms]).await?.is_empty())
}

pub fn delete_before(transaction: &mut Transaction, time_ms: i64) {
    transaction.execute(
        "DELETE FROM grandstand_ledger_redactions WHERE board_id = $1 AND made_at_ms < $2",
        values![time_ms],
    );
}
