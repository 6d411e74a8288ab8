//! Converts a ledger of format 1, which was one table of encoded keys and values. Nothing else reads that format.

mod board;
mod copy;
mod journal;
mod keys;
mod progress;
mod records;

pub use copy::copy_to_sqlite;
pub use keys::OldTables;

use self::{
    keys::{Kind, OldRows},
    progress::Progress,
    records::decode,
};
use super::{
    sql::{Query, Statement},
    transaction::Transaction,
    values::{damaged, values},
};
use crate::store::StoreError;

/// Copies every board into the new tables and drops the old ones. Nothing lasts unless the transaction commits.
pub async fn convert(transaction: &mut Transaction, tables: OldTables) -> Result<(), StoreError> {
    tracing::info!(
        "migrating the ledger to tables; if this is stopped, the ledger stays as it was"
    );
    match tables {
        OldTables::Sqlite => journal::replay(transaction).await?,
        // A process of the earlier release must not store a result that the copy has already passed.
        OldTables::Postgres => transaction.write(Statement::Script(
            "LOCK TABLE grandstand_ledger IN EXCLUSIVE MODE",
        )),
    }
    let mut progress = Progress::start(transaction, tables).await?;

    if let Some(identity) = OldRows::new(tables, Kind::Identity, &[])
        .all(transaction)
        .await?
        .pop()
    {
        let sql = "UPDATE grandstand_ledger_identity SET number = $1".to_owned();
        transaction.write(Statement::Query(Query {
            sql,
            parameters: values![decode::<u64>(&identity.value)?].into(),
        }));
    }
    for head in OldRows::new(tables, Kind::Head, &[])
        .all(transaction)
        .await?
    {
        let id = head.ids()?[0].parse().map_err(damaged)?;
        let head = serde_json::from_slice(&head.value).map_err(damaged)?;
        board::convert(transaction, tables, &id, head, &mut progress).await?;
    }

    transaction.write(Statement::Script(match tables {
        OldTables::Sqlite => "DROP TABLE small; DROP TABLE large; DROP TABLE journal",
        OldTables::Postgres => "DROP TABLE grandstand_ledger",
    }));
    Ok(())
}
