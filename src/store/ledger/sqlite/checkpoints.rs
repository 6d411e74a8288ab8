//! Copies SQLite's write-ahead log into the database, beside the commits rather than within them.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{connection::SqliteConnection, pool::Pool};
use crate::store::StoreError;

const CHECKPOINT_EVERY: Duration = Duration::from_millis(200);
/// Under steady writes no checkpoint ever reaches the end of the log, so past this length writers have to pause once.
const PAGES_TO_RESTART: i64 = 32_000;

/// Returns how many pages the log has.
async fn checkpoint(pool: &Arc<Pool>, pragma: &'static str) -> Result<i64, StoreError> {
    let mut connection = SqliteConnection::new(pool.lease().await, None);
    connection
        .work(move |connection| connection.query_row(pragma, [], |row| row.get(1)))
        .await
}

/// It ends when the ledger is dropped. Whatever makes a checkpoint fail makes commits fail too, and they report it.
pub async fn keep_checkpointing(writer: Weak<Pool>, own: Arc<Pool>) {
    const PASSIVE: &str = "PRAGMA wal_checkpoint(PASSIVE)";
    while let Some(writer) = writer.upgrade() {
        let began = Instant::now();
        if checkpoint(&own, PASSIVE)
            .await
            .is_ok_and(|pages| pages > PAGES_TO_RESTART)
        {
            // A second pass leaves less for the one during which writers wait.
            checkpoint(&own, PASSIVE).await.ok();
            let _turn = writer.lease().await;
            checkpoint(&own, "PRAGMA wal_checkpoint(RESTART)")
                .await
                .ok();
        }
        drop(writer);
        sleep(CHECKPOINT_EVERY.saturating_sub(began.elapsed())).await;
    }
}
