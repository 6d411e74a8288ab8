//! Where transactions on the ledger begin.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    sql::{Access, Connection, Database, Query, Statement},
    tables::boards,
    transaction::Transaction,
};
use crate::{
    board::{BoardId, BoardState},
    store::StoreError,
};

/// How many dry runs and final counts may read at once. Each ties up a connection for as long as it takes.
const LONG_READS: usize = 2;

#[derive(Clone)]
pub struct Ledger {
    database: Arc<dyn Database>,
    long_reads: Arc<Semaphore>,
}

impl Ledger {
    pub(super) fn new(database: impl Database + 'static) -> Self {
        Self {
            database: Arc::new(database),
            long_reads: Arc::new(Semaphore::new(LONG_READS)),
        }
    }

    /// This is for a gateway that was given no ledger. It refuses everything.
    pub fn none() -> Self {
        Self::new(NoDatabase)
    }

    /// Returns the time by the ledger's own clock, which is the same for every process that uses it.
    pub fn now_ms(&self) -> i64 {
        self.database.now_ms()
    }

    /// Returns how long a writer should wait for its turn before it gives up.
    pub fn longest_write_wait(&self) -> Duration {
        self.database.longest_write_wait()
    }

    pub(super) async fn begin(&self, access: Access<'_>) -> Result<Transaction, StoreError> {
        Ok(Transaction::new(self.database.connect(access).await?))
    }

    /// Returns a random number that tells this ledger from all others.
    pub async fn identity(&self) -> Result<u64, StoreError> {
        let query = Query {
            sql: "SELECT number FROM grandstand_ledger_identity".to_owned(),
            parameters: Vec::new(),
        };
        self.begin(Access::OneQuery)
            .await?
            .run(Statement::Query(query))
            .await?
            .take()
    }

    pub async fn board_state(&self, board: &BoardId) -> Result<BoardState, StoreError> {
        boards::switch_to(&mut self.begin(Access::OneQuery).await?, board).await
    }

    /// Begins a transaction that sees the whole ledger at one instant, and that no writer has to wait for.
    pub async fn read_all_boards(&self) -> Result<Transaction, StoreError> {
        self.begin(Access::Snapshot).await
    }

    /// Whoever may read for seconds waits here first, and keeps the turn until the reading ends.
    pub async fn long_read_turn(&self) -> SemaphorePermit<'_> {
        self.long_reads
            .acquire()
            .await
            .expect("the semaphore is never closed")
    }

    /// Begins a transaction like that of [`Self::read_all_boards`], on one board.
    pub async fn read(&self, board: &BoardId) -> Result<(Transaction, BoardState), StoreError> {
        let mut transaction = self.read_all_boards().await?;
        let state = boards::switch_to(&mut transaction, board).await?;
        Ok((transaction, state))
    }

    /// Waits until nobody else is writing to the board.
    pub async fn write(&self, board: &BoardId) -> Result<(Transaction, BoardState), StoreError> {
        let mut transaction = self.begin(Access::Write(board)).await?;
        let state = boards::open(&mut transaction, board).await?;
        if state.is_none() {
            boards::create(&mut transaction, board).await?;
        }
        Ok((transaction, state.unwrap_or_default()))
    }

    /// Waits until nobody else is writing the backup of overrides.
    pub async fn write_overrides(&self) -> Result<Transaction, StoreError> {
        self.begin(Access::Write(
            &"grandstand/overrides".parse().expect("the id is plain"),
        ))
        .await
    }
}

struct NoDatabase;

#[async_trait]
impl Database for NoDatabase {
    async fn connect(&self, _: Access<'_>) -> Result<Box<dyn Connection>, StoreError> {
        Err(StoreError::Refused(
            "the season is closed or its ranking is lost; to read closed seasons, set postgres"
                .into(),
        ))
    }
}
