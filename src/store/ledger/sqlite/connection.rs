//! A transaction on SQLite, whose work is done on threads that may block.

use async_trait::async_trait;
use tokio::task::spawn_blocking;

use super::{pool::Lease, statements};
use crate::store::{
    StoreError,
    ledger::{
        sql::{Connection, Query, RowStream, Statement},
        values::Rows,
    },
};

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Refused(format!("SQLite: {error}"))
    }
}

fn interrupted() -> StoreError {
    StoreError::Unreachable("the ledger's transaction was interrupted".into())
}

pub struct SqliteConnection {
    /// It is gone after an error, since SQLite may then have rolled back and the next statement would stand alone.
    lease: Option<Lease>,
    /// The command that begins the transaction waits for the first work, which saves a change of threads.
    begin: Option<&'static str>,
}

impl SqliteConnection {
    pub fn new(lease: Lease, begin: Option<&'static str>) -> Self {
        Self {
            lease: Some(lease),
            begin,
        }
    }

    /// If the caller stops waiting, the lease still lasts until the work is done.
    pub async fn work<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let lease = self.lease.take().ok_or_else(interrupted)?;
        let begin = self.begin.take();
        let outcome = spawn_blocking(move || {
            let connection = lease.connection();
            if let Some(begin) = begin {
                statements::run_command(connection, begin)?;
            }
            work(connection).map(|value| (value, lease))
        });
        let (value, lease) = outcome.await.map_err(|_| interrupted())??;
        self.lease = Some(lease);
        Ok(value)
    }
}

fn run_all(connection: &rusqlite::Connection, all: Vec<Statement>) -> rusqlite::Result<Vec<Rows>> {
    all.into_iter()
        .map(|statement| statements::run(connection, &statement))
        .collect()
}

#[async_trait]
impl Connection for SqliteConnection {
    async fn run(&mut self, all: Vec<Statement>) -> Result<Vec<Rows>, StoreError> {
        self.work(|connection| run_all(connection, all)).await
    }

    async fn commit(mut self: Box<Self>, last: Vec<Statement>) -> Result<(), StoreError> {
        self.work(|connection| {
            run_all(connection, last)?;
            statements::run_command(connection, "COMMIT")
        })
        .await
    }

    fn stream(mut self: Box<Self>, query: Query, rows_per_part: usize) -> RowStream {
        let (sender, parts) = flume::bounded(1);
        let failures = sender.clone();
        tokio::spawn(async move {
            let deliver = move |rows| sender.send(Ok(rows)).is_ok();
            if let Err(error) = self
                .work(move |connection| {
                    statements::stream(connection, &query, rows_per_part, deliver)
                })
                .await
            {
                failures.send_async(Err(error)).await.ok();
            }
        });
        RowStream(parts)
    }
}
