//! The ledger in one file. One connection writes, and others read beside it.

use std::{ops::Range, path::Path, time::Duration};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use tokio::task::spawn_blocking;

use super::{Key, Ledger, Pair, Transaction, Writes, pending};
use crate::{board::BoardId, store::StoreError};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE small (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE large (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);"];
const READERS: usize = 4;

/// A search in a table without row ids reads every value that it passes, so large ones have a table of their own.
macro_rules! sql {
    ($key:expr, $before:literal, $after:literal) => {
        if $key.first().is_some_and(u8::is_ascii_uppercase) {
            concat!($before, " large ", $after)
        } else {
            concat!($before, " small ", $after)
        }
    };
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Refused(format!("SQLite: {error}"))
    }
}

#[derive(Clone)]
struct Pool(flume::Sender<Connection>, flume::Receiver<Connection>);

impl Pool {
    fn new(connections: Vec<Connection>) -> Self {
        let (back, idle) = flume::unbounded();
        connections.into_iter().for_each(|connection| drop(back.send(connection)));
        Self(back, idle)
    }

    async fn lease(&self) -> Lease {
        Lease { connection: self.1.recv_async().await.ok(), back: self.0.clone() }
    }
}

struct Lease {
    connection: Option<Connection>,
    back: flume::Sender<Connection>,
}

impl Lease {
    /// If the caller stops waiting, the connection still goes back when the work is done.
    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let lease = Self { connection: self.connection.take(), back: self.back.clone() };
        let done = spawn_blocking(move || (lease.connection.as_ref().map(work), lease)).await;
        let interrupted = || StoreError::Unreachable("the ledger's transaction was interrupted".into());
        let (outcome, lease) = done.map_err(|_| interrupted())?;
        *self = lease;
        Ok(outcome.ok_or_else(interrupted)??)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            if !connection.is_autocommit() {
                connection.execute_batch("ROLLBACK").ok();
            }
            self.back.send(connection).ok();
        }
    }
}

pub struct SqliteLedger {
    writer: Pool,
    readers: Pool,
}

impl SqliteLedger {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let connect = || {
            let connection = Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(5))?;
            // `fullfsync` is for macOS, whose plain fsync leaves data in the drive's cache.
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 PRAGMA journal_size_limit = 134217728; PRAGMA wal_autocheckpoint = 16000;",
            )?;
            Ok::<_, StoreError>(connection)
        };
        let writer = migrated(connect()?)?;
        writer.execute_batch("PRAGMA cache_size = -262144")?;
        let readers = std::iter::repeat_with(connect).take(READERS).collect::<Result<_, _>>()?;
        Ok(Self { writer: Pool::new(vec![writer]), readers: Pool::new(readers) })
    }

    /// It has one connection, so a task must end one transaction before it begins another.
    pub fn in_memory() -> Result<Self, StoreError> {
        let pool = Pool::new(vec![migrated(Connection::open_in_memory()?)?]);
        Ok(Self { writer: pool.clone(), readers: pool })
    }
}

fn migrated(mut connection: Connection) -> Result<Connection, StoreError> {
    let version = |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get(0));
    if !pending(MIGRATIONS, version(&connection)?)?.is_empty() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        pending(MIGRATIONS, version(&transaction)?)?.iter().try_for_each(|step| transaction.execute_batch(step))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        transaction.commit()?;
    }
    Ok(connection)
}

fn get(connection: &Connection, key: &Key) -> rusqlite::Result<Option<Vec<u8>>> {
    connection
        .prepare_cached(sql!(key, "SELECT value FROM", "WHERE key = ?"))?
        .query_row([key], |row| row.get(0))
        .optional()
}

fn write(connection: &Connection, Writes { clear, remove, put }: Writes) -> rusqlite::Result<()> {
    for Range { start, end } in clear {
        connection.prepare_cached(sql!(start, "DELETE FROM", "WHERE key >= ? AND key < ?"))?.execute([&start, &end])?;
    }
    for key in remove {
        connection.prepare_cached(sql!(key, "DELETE FROM", "WHERE key = ?"))?.execute([&key])?;
    }
    for (key, value) in put {
        connection.prepare_cached(sql!(key, "REPLACE INTO", "VALUES (?, ?)"))?.execute([&key, &value])?;
    }
    Ok(())
}

async fn begin(pool: &Pool, statement: &'static str) -> Result<Box<dyn Transaction>, StoreError> {
    let mut lease = pool.lease().await;
    lease.run(|connection| connection.execute_batch(statement)).await?;
    Ok(Box::new(lease))
}

#[async_trait]
impl Ledger for SqliteLedger {
    async fn get(&self, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        self.readers.lease().await.run(move |connection| get(connection, &key)).await
    }

    async fn read(&self) -> Result<Box<dyn Transaction>, StoreError> {
        begin(&self.readers, "BEGIN").await
    }

    async fn write(&self, _: &BoardId) -> Result<Box<dyn Transaction>, StoreError> {
        begin(&self.writer, "BEGIN IMMEDIATE").await
    }
}

#[async_trait]
impl Transaction for Lease {
    async fn get(&mut self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.run(move |connection| keys.iter().map(|key| get(connection, key)).collect()).await
    }

    async fn scan(&mut self, Range { start, end }: Range<Key>, limit: usize) -> Result<Vec<Pair>, StoreError> {
        let scan = move |connection: &Connection| {
            let query = sql!(start, "SELECT key, value FROM", "WHERE key >= ? AND key < ? ORDER BY key");
            connection.prepare_cached(query)?.query_map([&start, &end], |row| row.try_into())?.take(limit).collect()
        };
        self.run(scan).await
    }

    async fn write(&mut self, writes: Writes) -> Result<(), StoreError> {
        self.run(|connection| write(connection, writes)).await
    }

    async fn commit(mut self: Box<Self>, last: Writes) -> Result<(), StoreError> {
        self.run(|connection| write(connection, last).and_then(|()| connection.execute_batch("COMMIT"))).await
    }
}
