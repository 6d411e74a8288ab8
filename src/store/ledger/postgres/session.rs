//! A connection from the pool, which may be in a transaction.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use deadpool_postgres::{Object, Pool};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};
use tokio_postgres::SimpleQueryMessage;

use super::{cancel::Canceller, errors::failure, statements};
use crate::store::{
    StoreError,
    ledger::{
        sql::{Connection, Query, RowStream, Statement},
        values::Rows,
    },
};

/// It is long enough to clear a large board. A dead network is noticed sooner, by the socket.
const STATEMENT_WAIT: Duration = Duration::from_mins(5);
const ROLLBACK_WAIT: Duration = Duration::from_secs(2);

pub struct Session {
    client: Option<Object>,
    canceller: Arc<Canceller>,
    has_failed: AtomicBool,
    /// If so, the connection goes back to the pool only after a rollback.
    may_be_busy: bool,
    pub is_in_transaction: bool,
    /// A turn that ends with the session.
    pub turn: Option<OwnedSemaphorePermit>,
}

impl Session {
    pub async fn open(pool: &Pool, canceller: &Arc<Canceller>) -> Result<Self, StoreError> {
        let client = pool.get().await.map_err(|error| failure(&error))?;
        Ok(Self {
            client: Some(client),
            canceller: canceller.clone(),
            has_failed: false.into(),
            may_be_busy: true,
            is_in_transaction: false,
            turn: None,
        })
    }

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

    /// Runs the commands, and then returns the server's time at that very moment.
    pub async fn read_clock_after(&self, commands: &str) -> Result<i64, StoreError> {
        let sql = format!(
            "{commands}; SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
        );
        let messages = self.in_time(self.client().simple_query(&sql)).await?;
        let last_value = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        });
        last_value.ok_or_else(|| StoreError::Refused("PostgreSQL did not give its time".into()))
    }

    async fn deliver(
        &self,
        query: Query,
        rows_per_part: usize,
        parts: &flume::Sender<Result<Rows, StoreError>>,
    ) -> Result<(), StoreError> {
        let rows = self
            .in_time(
                self.client()
                    .query_typed_raw(&query.sql, statements::typed(&query.parameters)),
            )
            .await?;
        let mut rows = pin!(rows.fuse());
        loop {
            let part: Vec<_> = self
                .in_time(rows.as_mut().take(rows_per_part).try_collect())
                .await?;
            let values = statements::values_of(&part).map_err(|error| failure(&error))?;
            if parts.send_async(Ok(values)).await.is_err() || part.is_empty() {
                return Ok(());
            }
        }
    }
}

#[async_trait]
impl Connection for Session {
    async fn run(&mut self, all: Vec<Statement>) -> Result<Vec<Rows>, StoreError> {
        // The driver sends each statement when its future is first polled, so they travel together and in order.
        let answers = try_join_all(
            all.iter()
                .map(|statement| statements::run(self.client(), statement)),
        );
        let answers = self.in_time(answers).await?;
        self.may_be_busy = self.is_in_transaction;
        Ok(answers)
    }

    async fn commit(mut self: Box<Self>, last: Vec<Statement>) -> Result<(), StoreError> {
        self.run(last).await?;
        // COMMIT alone reports success for a transaction that has failed.
        self.in_time(self.client().batch_execute("SELECT; COMMIT"))
            .await?;
        self.may_be_busy = false;
        Ok(())
    }

    fn stream(self: Box<Self>, query: Query, rows_per_part: usize) -> RowStream {
        let (sender, parts) = flume::bounded(1);
        tokio::spawn(async move {
            if let Err(error) = self.deliver(query, rows_per_part, &sender).await {
                sender.send_async(Err(error)).await.ok();
            }
        });
        RowStream(parts)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.may_be_busy {
            return;
        }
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
                timeout(ROLLBACK_WAIT, client.batch_execute("ROLLBACK")).await,
                Ok(Ok(()))
            ) {
                // A server that waits for a lock does not notice a closed socket.
                timeout(ROLLBACK_WAIT, canceller.cancel(&client.cancel_token()))
                    .await
                    .ok();
                drop(Object::take(client));
            }
        });
    }
}
