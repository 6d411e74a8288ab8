//! The ledger in PostgreSQL, for many processes. An advisory lock lets one of them write to a board at a time.
//!
//! A pooler may give each transaction another server session, so nothing here outlives a transaction: statements
//! have no names, settings are `LOCAL`, and locks are the transaction's.

mod cancel;
mod connector;
mod url;

use std::{
    error::Error,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, Runtime};
use tokio::time::timeout;
use tokio_postgres::{
    Row, SimpleQueryMessage,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::url::PostgresUrl;
use self::{cancel::Canceller, connector::Connector};
use super::{Key, Ledger, Pair, Transaction, Writes, pending, server_clock::ServerClock};
use crate::{board::BoardId, store::StoreError};

/// Each table has a primary key, without which one that is published for logical replication takes no updates.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE grandstand_version (version bigint PRIMARY KEY);
    CREATE TABLE grandstand_ledger (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 85);"];
const CONNECTIONS: usize = 8;
/// For each host of the URL.
const CONNECT_WAIT: Duration = Duration::from_secs(2);
/// Long enough to clear a large board. A dead network is noticed sooner, by the socket.
const STATEMENT_WAIT: Duration = Duration::from_mins(5);
/// The first half of each advisory lock's key.
const LOCKS: i32 = 0x4753_4C47;
/// A writer that is paused must not keep its lock, and a server's `synchronous_commit = off` must not lose results.
const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL tcp_user_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

/// A table that has just grown still looks small to the planner, which would read all of it.
const USE_THE_INDEX: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off";

/// The server's time at this very moment, where `now()` would give the start of the transaction.
const CLOCK_MS: &str = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

fn failure(error: &(dyn Error + 'static)) -> StoreError {
    let cause = std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    let hint = if cause.contains("CaUsedAsEndEntity") {
        "; the server's own certificate needs CA:FALSE and a subjectAltName"
    } else if cause.contains("not valid for name") || cause.contains("NotValidForName") {
        "; connect by a name that it has, or use sslmode=verify-ca with sslrootcert=FILE"
    } else if cause.contains("requires a valid client certificate")
        || cause.contains("CertificateRequired")
    {
        "; give one with sslcert=FILE&sslkey=FILE"
    } else if cause.contains("invalid peer certificate") {
        "; name its authority with sslrootcert=FILE, or see sslmode in docs/ledger.md"
    } else {
        ""
    };
    // Its further lines may quote data.
    StoreError::Refused(format!(
        "PostgreSQL: {}{hint}",
        cause.lines().next().unwrap_or_default()
    ))
}

fn slices(keys: &[Key]) -> Vec<&[u8]> {
    keys.iter().map(|key| &key[..]).collect()
}

pub struct PostgresLedger {
    pool: Pool,
    canceller: Arc<Canceller>,
    clock: ServerClock,
}

impl PostgresLedger {
    /// Connects only when it is used.
    pub fn new(url: &PostgresUrl) -> anyhow::Result<Self> {
        let tls = MakeRustlsConnect::new(url.tls_settings()?);
        let connector = Connector::new(tls.clone(), url.falls_back_to_tls());
        let manager =
            Manager::from_connect(url.config.clone(), connector, ManagerConfig::default());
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
        Ok(Self {
            pool,
            canceller,
            clock: ServerClock::default(),
        })
    }

    pub async fn migrate(&self) -> Result<(), StoreError> {
        let session = self
            .begin(&format!(
                "{BEGIN_WRITING}; SELECT pg_advisory_xact_lock({LOCKS}, 0)"
            ))
            .await?;
        let exists: bool = session
            .query("SELECT to_regclass('grandstand_version') IS NOT NULL", &[])
            .await?[0]
            .get(0);
        let version = if exists {
            session
                .query("SELECT max(version) FROM grandstand_version", &[])
                .await?[0]
                .get(0)
        } else {
            0
        };
        for (step, version) in pending(MIGRATIONS, version)?.iter().zip(version + 1..) {
            // In ledgers of the first release this table has no key, and so can take an insert but not an update.
            let statements = format!("{step} INSERT INTO grandstand_version VALUES ({version})");
            session
                .in_time(session.client().batch_execute(&statements))
                .await?;
        }
        Box::new(session).commit(Writes::default()).await
    }

    async fn session(&self) -> Result<Session, StoreError> {
        Ok(Session {
            client: Some(self.pool.get().await.map_err(|error| failure(&error))?),
            canceller: self.canceller.clone(),
            has_failed: false.into(),
        })
    }

    async fn begin(&self, statements: &str) -> Result<Session, StoreError> {
        let session = self.session().await?;
        // The clock is read last, so that a writer gets the time at which it got its lock.
        let statements = format!("{statements}; {USE_THE_INDEX}; SELECT {CLOCK_MS}");
        let messages = session
            .in_time(session.client().simple_query(&statements))
            .await?;
        let last_value = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        });
        self.clock.set(
            last_value
                .ok_or_else(|| StoreError::Refused("PostgreSQL did not give its time".into()))?,
        );
        Ok(session)
    }
}

/// Holds a connection that may be in a transaction.
struct Session {
    client: Option<Object>,
    canceller: Arc<Canceller>,
    has_failed: AtomicBool,
}

impl Session {
    fn client(&self) -> &Object {
        self.client
            .as_ref()
            .expect("it is there until the session ends")
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, StoreError> {
        let outcome = timeout(STATEMENT_WAIT, work)
            .await
            .map_err(|error| failure(&error))?;
        self.has_failed
            .fetch_or(outcome.is_err(), Ordering::Relaxed);
        outcome.map_err(|error| failure(&error))
    }

    async fn query(
        &self,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, StoreError> {
        self.in_time(self.client().query_typed(sql, parameters))
            .await
    }

    /// Gives the connection back, with nothing to undo.
    fn end(mut self) {
        self.client.take();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some((client, runtime)) = self
            .client
            .take()
            .zip(tokio::runtime::Handle::try_current().ok())
        else {
            return;
        };
        // After a failover it may lead to a server that only reads, and would go on failing.
        if *self.has_failed.get_mut() {
            return drop(Object::take(client));
        }
        let canceller = self.canceller.clone();
        runtime.spawn(async move {
            if !matches!(
                timeout(CONNECT_WAIT, client.batch_execute("ROLLBACK")).await,
                Ok(Ok(()))
            ) {
                // A server that waits for a lock does not notice a closed socket.
                timeout(CONNECT_WAIT, canceller.cancel(&client.cancel_token()))
                    .await
                    .ok();
                drop(Object::take(client));
            }
        });
    }
}

#[async_trait]
impl Ledger for PostgresLedger {
    fn now_ms(&self) -> i64 {
        self.clock.now_ms()
    }

    async fn get(&self, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        let session = self.session().await?;
        let sql =
            format!("SELECT (SELECT value FROM grandstand_ledger WHERE key = $1), {CLOCK_MS}");
        let rows = session.query(&sql, &[(&&key[..], Type::BYTEA)]).await?;
        session.end();
        self.clock.set(rows[0].get(1));
        Ok(rows[0].get(0))
    }

    async fn read(&self) -> Result<Box<dyn Transaction>, StoreError> {
        Ok(Box::new(
            self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                .await?,
        ))
    }

    async fn write(&self, board: &BoardId) -> Result<Box<dyn Transaction>, StoreError> {
        let lock = crc32fast::hash(board.to_string().as_bytes()) >> 1;
        Ok(Box::new(
            self.begin(&format!(
                "{BEGIN_WRITING}; SELECT pg_advisory_xact_lock({LOCKS}, {lock})"
            ))
            .await?,
        ))
    }
}

#[async_trait]
impl Transaction for Session {
    async fn get(&mut self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let sql = "SELECT (SELECT value FROM grandstand_ledger WHERE key = wanted)
                   FROM unnest($1::bytea[]) WITH ORDINALITY AS keys (wanted, number) ORDER BY number";
        Ok(self
            .query(sql, &[(&slices(&keys), Type::BYTEA_ARRAY)])
            .await?
            .iter()
            .map(|row| row.get(0))
            .collect())
    }

    async fn scan(&mut self, range: Range<Key>, limit: usize) -> Result<Vec<Pair>, StoreError> {
        let sql = "SELECT key, value FROM grandstand_ledger WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3";
        let (start, end) = (&range.start[..], &range.end[..]);
        let rows = self
            .query(
                sql,
                &[
                    (&start, Type::BYTEA),
                    (&end, Type::BYTEA),
                    (&(limit as i64), Type::INT8),
                ],
            )
            .await?;
        Ok(rows
            .iter()
            .map(|row| (Key::from_slice(row.get(0)), row.get(1)))
            .collect())
    }

    async fn write(&mut self, Writes { clear, remove, put }: Writes) -> Result<(), StoreError> {
        for Range { start, end } in clear {
            let sql = "DELETE FROM grandstand_ledger WHERE key >= $1 AND key < $2";
            self.query(sql, &[(&&start[..], Type::BYTEA), (&&end[..], Type::BYTEA)])
                .await?;
        }
        if !remove.is_empty() {
            let sql = "DELETE FROM grandstand_ledger WHERE key = ANY($1)";
            self.query(sql, &[(&slices(&remove), Type::BYTEA_ARRAY)])
                .await?;
        }
        if !put.is_empty() {
            let (keys, values): (Vec<_>, Vec<_>) = put.into_iter().unzip();
            let sql = "INSERT INTO grandstand_ledger SELECT * FROM unnest($1::bytea[], $2::bytea[])
                       ON CONFLICT (key) DO UPDATE SET value = excluded.value";
            self.query(
                sql,
                &[
                    (&slices(&keys), Type::BYTEA_ARRAY),
                    (&values, Type::BYTEA_ARRAY),
                ],
            )
            .await?;
        }
        Ok(())
    }

    async fn commit(mut self: Box<Self>, last: Writes) -> Result<(), StoreError> {
        self.write(last).await?;
        // COMMIT alone reports success for a transaction that has failed.
        self.in_time(self.client().batch_execute("SELECT; COMMIT"))
            .await?;
        self.end();
        Ok(())
    }
}
