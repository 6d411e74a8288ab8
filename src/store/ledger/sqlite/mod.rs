//! The ledger in one file. Transactions take turns on one connection, so a task must end one before it begins another.

mod file;
mod tables;

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, Once, Weak},
    time::Duration,
};

use async_trait::async_trait;
use rusqlite::Connection;
use tables::{Tables, get_large, is_large};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::{Key, Ledger, Pair, Transaction, Writes};
use crate::{board::BoardId, store::StoreError};

const SETTLE_EVERY: Duration = Duration::from_millis(10);
/// What waits is settled in about this many steps, so the faster it comes, the more of it shares a page.
const STEPS_PER_PASS: usize = 2000;
const LEAST_PER_STEP: usize = 32;
/// Once nothing has been written for this many steps, they are larger, to give the memory back.
const QUIET_STEPS: usize = 20;
const PER_QUIET_STEP: usize = 4000;
const CHECKPOINT_EVERY: Duration = Duration::from_millis(200);
const IDLE_CHECK_EVERY: Duration = Duration::from_millis(200);

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Refused(format!("SQLite: {error}"))
    }
}

fn interrupted() -> StoreError {
    StoreError::Unreachable("the ledger's transaction was interrupted".into())
}

/// A turn on the connection, with the statement that begins it. That waits for the first work, to save a change of threads.
struct Turn(Option<OwnedMutexGuard<Tables>>, Option<&'static str>);

impl Turn {
    async fn begin(tables: &Arc<Mutex<Tables>>, statement: &'static str) -> Self {
        Self(Some(tables.clone().lock_owned().await), Some(statement))
    }

    /// If the caller stops waiting, the turn still ends when the work is done.
    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Tables) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (mut turn, statement) = (Self(self.0.take(), None), self.1.take());
        let work = move |tables: &mut Tables| {
            statement
                .map_or(Ok(()), |statement| tables.begin(statement))
                .and_then(|()| work(tables))
        };
        let (outcome, turn) = spawn_blocking(move || (turn.0.as_deref_mut().map(work), turn))
            .await
            .map_err(|_| interrupted())?;
        // After some errors SQLite has rolled back by itself, and the next statement would stand alone.
        let value = outcome.ok_or_else(interrupted)??;
        *self = turn;
        Ok(value)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|tables| tables.end());
    }
}

/// A connection for one job that should not wait for a turn.
type Side = Arc<parking_lot::Mutex<Connection>>;

async fn beside<T: Send + 'static>(
    side: &Side,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, StoreError> {
    let side = side.clone();
    Ok(spawn_blocking(move || work(&side.lock()))
        .await
        .map_err(|_| interrupted())??)
}

pub struct SqliteLedger {
    tables: Arc<Mutex<Tables>>,
    /// For reads of single values, and for checkpoints. A ledger in memory has neither.
    sides: Option<[Side; 2]>,
    /// Begun by the first write, so that a process that only reads changes nothing.
    housekeeping: Once,
}

impl SqliteLedger {
    /// Creates the ledger if there is no file. A file that holds no ledger is refused.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        file::create_or_check(path)?;
        let connect = || {
            let connection = Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(5))?;
            // `fullfsync` is for macOS, whose plain fsync leaves data in the drive's cache.
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 PRAGMA journal_size_limit = 134217728; PRAGMA wal_autocheckpoint = 0;",
            )?;
            Ok::<_, StoreError>(connection)
        };
        let main = connect()?;
        main.execute_batch("PRAGMA cache_size = -32768; PRAGMA mmap_size = 1099511627776")?;
        let tables = Arc::new(Tables::new(main)?.into());
        Ok(Self {
            tables,
            sides: Some([connect()?, connect()?].map(|side| Arc::new(side.into()))),
            housekeeping: Once::new(),
        })
    }

    pub fn in_memory() -> Result<Self, StoreError> {
        Ok(Self {
            tables: Arc::new(Tables::new(Connection::open_in_memory()?)?.into()),
            sides: None,
            housekeeping: Once::new(),
        })
    }
}

async fn keep_settling(tables: Weak<Mutex<Tables>>) {
    let (mut quiet_steps, mut last_row) = (0, 0);
    while let Some(tables) = tables.upgrade() {
        let mut turn = Turn::begin(&tables, "BEGIN IMMEDIATE").await;
        drop(tables);
        let Some((waiting, newest_row)) = turn.0.as_ref().and_then(|tables| tables.unsettled())
        else {
            drop(turn);
            sleep(IDLE_CHECK_EVERY).await;
            continue;
        };
        quiet_steps = if std::mem::replace(&mut last_row, newest_row) == newest_row {
            quiet_steps + 1
        } else {
            0
        };
        let least = if quiet_steps > QUIET_STEPS {
            PER_QUIET_STEP
        } else {
            LEAST_PER_STEP
        };
        let settle = move |tables: &mut Tables| {
            tables.settle(least.max(waiting / STEPS_PER_PASS))?;
            tables.commit()
        };
        // Whatever stops this stops commits too, and they say so.
        let pause = if turn.run(settle).await.is_ok() {
            SETTLE_EVERY
        } else {
            25 * IDLE_CHECK_EVERY
        };
        drop(turn);
        sleep(pause).await;
    }
}

/// Most of a checkpoint goes on beside the commits. Only its rest takes a turn, without which the log would never restart.
async fn keep_checkpointing(tables: Weak<Mutex<Tables>>, side: Side) {
    const PAGES_TO_RESTART: i64 = 8000;
    let checkpoint = |connection: &Connection| {
        connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| {
            row.get::<_, i64>(1)
        })
    };
    while let Some(tables) = tables.upgrade() {
        let began = Instant::now();
        if beside(&side, checkpoint)
            .await
            .is_ok_and(|pages| pages > PAGES_TO_RESTART)
        {
            beside(&side, checkpoint).await.ok();
            let _turn = tables.lock().await;
            beside(&side, checkpoint).await.ok();
        }
        drop(tables);
        sleep(CHECKPOINT_EVERY.saturating_sub(began.elapsed())).await;
    }
}

#[async_trait]
impl Ledger for SqliteLedger {
    async fn get(&self, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        match &self.sides {
            Some([side, _]) if is_large(&key) => {
                beside(side, move |connection| get_large(connection, &key)).await
            }
            _ => Ok(self.read().await?.get(vec![key]).await?.pop().flatten()),
        }
    }

    async fn read(&self) -> Result<Box<dyn Transaction>, StoreError> {
        Ok(Box::new(Turn::begin(&self.tables, "BEGIN").await))
    }

    async fn write(&self, _: &BoardId) -> Result<Box<dyn Transaction>, StoreError> {
        self.housekeeping.call_once(|| {
            tokio::spawn(keep_settling(Arc::downgrade(&self.tables)));
            self.sides.iter().for_each(|[_, side]| {
                drop(tokio::spawn(keep_checkpointing(
                    Arc::downgrade(&self.tables),
                    side.clone(),
                )))
            });
        });
        Ok(Box::new(Turn::begin(&self.tables, "BEGIN IMMEDIATE").await))
    }
}

#[async_trait]
impl Transaction for Turn {
    async fn get(&mut self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.run(move |tables| tables.get(&keys)).await
    }

    async fn scan(&mut self, range: Range<Key>, limit: usize) -> Result<Vec<Pair>, StoreError> {
        self.run(move |tables| tables.scan(range, limit)).await
    }

    async fn write(&mut self, writes: Writes) -> Result<(), StoreError> {
        self.run(|tables| tables.write(writes)).await
    }

    async fn commit(mut self: Box<Self>, last: Writes) -> Result<(), StoreError> {
        self.run(|tables| tables.write(last).and_then(|()| tables.commit()))
            .await
    }
}
