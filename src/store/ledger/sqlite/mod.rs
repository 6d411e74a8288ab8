//! The ledger in one file, for one process. Writers take turns on one connection, and readers have their own.

mod checkpoints;
mod connection;
mod file;
mod pool;
mod statements;

use std::{
    path::Path,
    sync::{Arc, Once},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use self::{checkpoints::keep_checkpointing, connection::SqliteConnection, pool::Pool};
use super::{
    format1::OldTables,
    handle::Ledger,
    migrations::Migrations,
    sql::{Access, Connection, Database, Query, Statement},
    transaction::Transaction,
};
use crate::store::StoreError;

const MIGRATIONS: Migrations = Migrations(&[include_str!("0002_tables.sql")]);
const READERS: usize = 5;
/// How long to wait for another process, such as an import, that is writing.
const BUSY_WAIT: Duration = Duration::from_secs(5);
/// A checkpoint waits this long for readers while writers wait for it.
const CHECKPOINT_BUSY_WAIT: Duration = Duration::from_millis(10);

struct Sqlite {
    writer: Arc<Pool>,
    readers: Arc<Pool>,
    /// The connection for checkpoints, until the first write starts them. A process that only reads changes nothing.
    checkpointer: Mutex<Option<Arc<Pool>>>,
}

fn pool(
    path: &Path,
    size: usize,
    busy_wait: Duration,
    settings: &str,
) -> rusqlite::Result<Arc<Pool>> {
    let connect = |_| {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(busy_wait)?;
        connection.set_prepared_statement_cache_capacity(64);
        // `fullfsync` is for macOS, whose plain fsync leaves data in the drive's cache.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA journal_size_limit = 536870912; PRAGMA wal_autocheckpoint = 0;",
        )?;
        connection.execute_batch(settings)?;
        Ok(connection)
    };
    (0..size)
        .map(connect)
        .collect::<Result<_, _>>()
        .map(Pool::new)
}

/// A large sort needs a temporary file, and in a container the ledger's folder may be the only one that can be written.
fn sort_beside(path: &Path) {
    // The setting is the whole process's. If it fails, SQLite uses the system's temporary folder.
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let folder = path.parent().unwrap_or(Path::new(".")).to_string_lossy();
        let connection = rusqlite::Connection::open_in_memory();
        connection
            .and_then(|connection| connection.pragma_update(None, "temp_store_directory", folder))
            .ok();
    });
}

/// Creates the ledger if there is no file, and migrates it if need be. A file that holds no ledger is refused.
pub async fn open_sqlite(path: &Path) -> Result<Ledger, StoreError> {
    file::create_or_check(path, MIGRATIONS.0)?;
    sort_beside(path);
    migrated(Sqlite {
        // Readers do not map the file, because they would have to map it afresh after every commit.
        writer: pool(
            path,
            1,
            BUSY_WAIT,
            "PRAGMA cache_size = -32768; PRAGMA mmap_size = 1099511627776",
        )?,
        readers: pool(path, READERS, BUSY_WAIT, "PRAGMA query_only = ON")?,
        checkpointer: Mutex::new(Some(pool(path, 1, CHECKPOINT_BUSY_WAIT, "")?)),
    })
    .await
}

/// If the ledger needs a migration, this copies it to a new file and returns true. The ledger stays as it is.
pub fn copy_sqlite_if_outdated(path: &Path, copy: &Path) -> Result<bool, StoreError> {
    file::create_or_check(path, MIGRATIONS.0)?;
    let connection = rusqlite::Connection::open(path)?;
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let is_outdated = !MIGRATIONS.after(version)?.is_empty();
    if is_outdated {
        connection.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
    }
    Ok(is_outdated)
}

/// All transactions take turns on its one connection, so a task must end one before it begins another.
pub async fn open_sqlite_in_memory() -> Result<Ledger, StoreError> {
    let only = Pool::new(vec![rusqlite::Connection::open_in_memory()?]);
    migrated(Sqlite {
        writer: only.clone(),
        readers: only,
        checkpointer: Mutex::default(),
    })
    .await
}

async fn version(transaction: &mut Transaction) -> Result<i64, StoreError> {
    let query = Query {
        sql: "PRAGMA user_version".to_owned(),
        parameters: Vec::new(),
    };
    transaction.run(Statement::Query(query)).await?.take()
}

async fn migrated(database: Sqlite) -> Result<Ledger, StoreError> {
    let ledger = Ledger::new(database);
    // A ledger that is up to date is opened without waiting for whoever is writing to it.
    let seen = version(&mut ledger.begin(Access::OneQuery).await?).await?;
    if !MIGRATIONS.after(seen)?.is_empty() {
        let mut transaction = ledger.begin(Access::Migrate).await?;
        let version = version(&mut transaction).await?;
        MIGRATIONS
            .run(transaction, version, OldTables::Sqlite)
            .await?;
    }
    Ok(ledger)
}

#[async_trait]
impl Database for Sqlite {
    /// All boards share one writer, so a board's results must outwait another's large sheet.
    fn longest_write_wait(&self) -> Duration {
        Duration::from_mins(1)
    }

    async fn connect(&self, access: Access<'_>) -> Result<Box<dyn Connection>, StoreError> {
        let (pool, begin) = match access {
            Access::OneQuery => (&self.readers, None),
            Access::Snapshot => (&self.readers, Some("BEGIN")),
            Access::Write(_) | Access::Migrate => {
                if let Some(own) = self.checkpointer.lock().take() {
                    tokio::spawn(keep_checkpointing(Arc::downgrade(&self.writer), own));
                }
                (&self.writer, Some("BEGIN IMMEDIATE"))
            }
        };
        Ok(Box::new(SqliteConnection::new(pool.lease().await, begin)))
    }
}
