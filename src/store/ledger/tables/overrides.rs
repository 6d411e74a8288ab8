//! A backup of the bans and freezes of attached boards: one JSON document for each fleet, by its `key_prefix`.

use crate::store::{
    StoreError,
    ledger::{
        sql::{Query, Statement},
        transaction::Transaction,
        values::{Rows, values},
    },
};

pub async fn get(
    transaction: &mut Transaction,
    key_prefix: &str,
) -> Result<Option<String>, StoreError> {
    let sql = "SELECT document FROM grandstand_ledger_overrides WHERE key_prefix = $1".to_owned();
    let rows = transaction
        .run(Statement::Query(Query {
            sql,
            parameters: values![key_prefix].into(),
        }))
        .await?;
    Ok(rows.read_all(Rows::take)?.pop())
}

pub fn save(transaction: &mut Transaction, key_prefix: &str, document: String) {
    let sql = "INSERT INTO grandstand_ledger_overrides (key_prefix, document) VALUES ($1, $2)
               ON CONFLICT (key_prefix) DO UPDATE SET document = excluded.document";
    transaction.write(Statement::Query(Query {
        sql: sql.to_owned(),
        parameters: values![key_prefix, document].into(),
    }));
}
