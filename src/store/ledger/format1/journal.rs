//! In SQLite, format 1 wrote small values to a journal first, and moved them into their table later.

use serde_bytes::ByteBuf;

use crate::store::{
    StoreError,
    ledger::{
        sql::{BulkOperation, ColumnType::Bytes, Query, Statement, Table},
        transaction::Transaction,
        values::{Value, damaged, values},
    },
};

static SMALL: Table = Table {
    name: "small",
    columns: &[("key", Bytes), ("value", Bytes)],
    key_length: 1,
};

/// The ranges of keys that a commit emptied, and then the keys that it set, or removed if they have no value.
type Entry = (Vec<(ByteBuf, ByteBuf)>, Vec<(ByteBuf, Option<ByteBuf>)>);

/// Applies the whole journal to the table. An entry that was already applied does no harm, as all later ones follow.
pub async fn replay(transaction: &mut Transaction) -> Result<(), StoreError> {
    let mut number = 0_i64;
    loop {
        let sql = "SELECT number, writes FROM journal WHERE number > $1 ORDER BY number LIMIT 1"
            .to_owned();
        let mut row = transaction
            .run(Statement::Query(Query {
                sql,
                parameters: values![number].into(),
            }))
            .await?;
        if row.is_empty() {
            return Ok(());
        }
        number = row.take()?;
        let (emptied, changed): Entry =
            postcard::from_bytes(&row.take::<Vec<u8>>()?).map_err(damaged)?;
        for (start, end) in emptied {
            let sql = "DELETE FROM small WHERE key >= $1 AND key < $2".to_owned();
            transaction.write(Statement::Query(Query {
                sql,
                parameters: values![start.into_vec(), end.into_vec()].into(),
            }));
        }
        let mut removed: Vec<Value> = Vec::new();
        let mut set: Vec<Value> = Vec::new();
        for (key, value) in changed {
            match value {
                Some(value) => set.extend(values![key.into_vec(), value.into_vec()]),
                None => removed.push(key.into_vec().into()),
            }
        }
        transaction.write(Statement::Bulk {
            table: &SMALL,
            operation: BulkOperation::Delete,
            values: removed,
        });
        transaction.write(Statement::Bulk {
            table: &SMALL,
            operation: BulkOperation::Upsert,
            values: set,
        });
    }
}
