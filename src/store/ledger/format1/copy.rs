//! Copies a ledger of format 1 from PostgreSQL into a SQLite file of the same format.

use std::path::Path;

use rusqlite::Connection;

use crate::store::{
    StoreError,
    ledger::{sql::Query, transaction::Transaction},
};

const ROWS_PER_PART: usize = 1000;

/// It writes on the caller's thread, which suits only a command that has nothing else to do.
pub async fn copy_to_sqlite(postgres: Transaction, path: &Path) -> Result<(), StoreError> {
    let copy = Connection::open(path)?;
    copy.execute_batch(
        "BEGIN; PRAGMA user_version = 1;
         CREATE TABLE small (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
         CREATE TABLE large (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);
         CREATE TABLE journal (number INTEGER PRIMARY KEY, writes BLOB NOT NULL);",
    )?;
    let query = Query {
        sql: "SELECT key, value FROM grandstand_ledger ORDER BY key".to_owned(),
        parameters: Vec::new(),
    };
    let mut parts = postgres.stream(query, ROWS_PER_PART);
    while let Some(mut rows) = parts.next().await? {
        while !rows.is_empty() {
            let (key, value): (Vec<u8>, Vec<u8>) = (rows.take()?, rows.take()?);
            let table = if key.first().is_some_and(u8::is_ascii_uppercase) {
                "large"
            } else {
                "small"
            };
            copy.prepare_cached(&format!("INSERT INTO {table} VALUES (?, ?)"))?
                .execute((key, value))?;
        }
    }
    Ok(copy.execute_batch("COMMIT")?)
}
