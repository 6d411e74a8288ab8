//! The ledger in PostgreSQL, for many processes. An advisory lock lets one of them write to a board at a time.
//!
//! A pooler may give each transaction another server session, so nothing here outlives a transaction: statements
//! have no names, settings are `LOCAL`, and locks are the transaction's.

mod cancel;
mod connector;
mod errors;
mod server_clock;
mod session;
mod statements;
mod url;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::ensure;
use async_trait::async_trait;
use deadpool_postgres::{Manager, ManagerConfig, Pool, Runtime};
use tokio::sync::Semaphore;
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::url::PostgresUrl;
use self::{
    cancel::Canceller, connector::Connector, server_clock::ServerClock, session::Session,
    url::CONNECT_WAIT,
};
use super::{
    format1::{self, OldTables},
    handle::Ledger,
    migrations::Migrations,
    sql::{Access, Connection, Database, Query, Statement},
    transaction::Transaction,
    values::FromValue,
};
use crate::{board::BoardId, store::StoreError};

const MIGRATIONS: Migrations = Migrations(&[include_str!("0002_tables.sql")]);
const CONNECTIONS: usize = 8;
/// How many of those may read snapshots at once, so that viewers and admins leave connections for results.
const READING_CONNECTIONS: usize = 4;
/// How many may wait for a board's lock at once, so that locked boards leave connections for the others.
const WAITING_CONNECTIONS: usize = 3;
/// A writer that may not wait on a connection tries the lock this often.
const RETRY_LOCK_EVERY: Duration = Duration::from_millis(50);
/// The first half of each advisory lock's key.
const LOCKS: i32 = 0x4753_4C47;
/// A writer that is paused must not keep its lock, and a server's `synchronous_commit = off` must not lose results.
const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL tcp_user_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// A table that has just grown still looks small to the planner, which would read or sort all of it.
const PLANNER_SETTINGS: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_sort = off; SET LOCAL jit = off";

struct Postgres {
    pool: Pool,
    snapshots: Arc<Semaphore>,
    lock_waits: Semaphore,
    canceller: Arc<Canceller>,
    clock: ServerClock,
}

/// It connects only when it is used, and leaves migrating to others.
pub fn connect_postgres(url: &PostgresUrl) -> anyhow::Result<Ledger> {
    let tls = MakeRustlsConnect::new(url.tls_settings()?);
    let connector = Connector::new(tls.clone(), url.falls_back_to_tls());
    let manager = Manager::from_connect(url.config.clone(), connector, ManagerConfig::default());
    // A database that was asleep may need all of a longer `connect_timeout` for the login.
    let wait_per_host = url
        .config
        .get_connect_timeout()
        .copied()
        .unwrap_or(CONNECT_WAIT);
    let wait = wait_per_host
        .saturating_mul(url.config.get_hosts().len() as u32)
        .saturating_add(CONNECT_WAIT);
    let pool = Pool::builder(manager).max_size(CONNECTIONS);
    let pool = pool
        .runtime(Runtime::Tokio1)
        .create_timeout(Some(wait))
        .build()?;
    let canceller = Arc::new(Canceller {
        config: url.config.clone(),
        tls,
    });
    Ok(Ledger::new(Postgres {
        pool,
        snapshots: Arc::new(Semaphore::new(READING_CONNECTIONS)),
        lock_waits: Semaphore::new(WAITING_CONNECTIONS),
        canceller,
        clock: ServerClock::default(),
    }))
}

/// Creates the tables if there are none, and migrates them if need be.
pub async fn open_postgres(url: &PostgresUrl) -> anyhow::Result<Ledger> {
    let ledger = connect_postgres(url)?;
    let mut transaction = ledger.begin(Access::Migrate).await?;
    let encoding: String = one_value(
        &mut transaction,
        "SELECT current_setting('server_encoding')",
    )
    .await?;
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&encoding.as_str()),
        "the database has the encoding {encoding}, which cannot hold every name; create one with ENCODING 'UTF8', \
         and move any tables into it with pg_dump"
    );
    let version = version(&mut transaction).await?;
    MIGRATIONS
        .run(transaction, version, OldTables::Postgres)
        .await?;
    Ok(ledger)
}

/// If the ledger is of format 1, this copies it to a new SQLite file and returns true. The ledger stays as it is.
pub async fn copy_postgres_if_outdated(url: &PostgresUrl, copy: &Path) -> anyhow::Result<bool> {
    let mut transaction = connect_postgres(url)?.read_all_boards().await?;
    let is_outdated = version(&mut transaction).await? == 1;
    if is_outdated {
        format1::copy_to_sqlite(transaction, copy).await?;
    }
    Ok(is_outdated)
}

async fn version(transaction: &mut Transaction) -> Result<i64, StoreError> {
    if !one_value(
        transaction,
        "SELECT to_regclass('grandstand_version') IS NOT NULL",
    )
    .await?
    {
        return Ok(0);
    }
    one_value(transaction, "SELECT max(version) FROM grandstand_version").await
}

async fn one_value<T: FromValue>(
    transaction: &mut Transaction,
    sql: &str,
) -> Result<T, StoreError> {
    transaction
        .run(Statement::Query(Query {
            sql: sql.to_owned(),
            parameters: Vec::new(),
        }))
        .await?
        .take()
}

impl Postgres {
    /// The clock is read last, so that a writer gets the time at which it got its lock.
    async fn begin(&self, commands: &str) -> Result<Session, StoreError> {
        let mut session = Session::open(&self.pool, &self.canceller).await?;
        session.is_in_transaction = true;
        self.clock.set(
            session
                .read_clock_after(&format!("{commands}; {PLANNER_SETTINGS}"))
                .await?,
        );
        Ok(session)
    }

    async fn begin_writing(&self, board: &BoardId) -> Result<Session, StoreError> {
        let lock = format!(
            "{LOCKS}, {}",
            crc32fast::hash(board.to_string().as_bytes()) >> 1
        );
        loop {
            if let Ok(_waiting) = self.lock_waits.try_acquire() {
                return self
                    .begin(&format!(
                        "{BEGIN_WRITING}; SELECT pg_advisory_xact_lock({lock})"
                    ))
                    .await;
            }
            let mut session = self.begin(BEGIN_WRITING).await?;
            let query = Query {
                sql: format!("SELECT pg_try_advisory_xact_lock({lock})"),
                parameters: Vec::new(),
            };
            if session
                .run(vec![Statement::Query(query)])
                .await?
                .remove(0)
                .take()?
            {
                return Ok(session);
            }
            drop(session);
            tokio::time::sleep(RETRY_LOCK_EVERY).await;
        }
    }
}

#[async_trait]
impl Database for Postgres {
    fn now_ms(&self) -> i64 {
        self.clock.now_ms()
    }

    async fn connect(&self, access: Access<'_>) -> Result<Box<dyn Connection>, StoreError> {
        Ok(Box::new(match access {
            Access::OneQuery => {
                let session = Session::open(&self.pool, &self.canceller).await?;
                if !self.clock.is_fresh() {
                    self.clock.set(session.read_clock_after("").await?);
                }
                session
            }
            Access::Snapshot => {
                let turn = self.snapshots.clone().acquire_owned().await.ok();
                let mut session = self.begin(BEGIN_READING).await?;
                session.turn = turn;
                session
            }
            Access::Write(board) => self.begin_writing(board).await?,
            Access::Migrate => {
                self.begin(&format!(
                    "{BEGIN_WRITING}; SELECT pg_advisory_xact_lock({LOCKS}, 0)"
                ))
                .await?
            }
        }))
    }
}
