//! Tells the operator how far a long migration has got.

use std::time::{Duration, Instant};

use super::keys::{Kind, OldTables};
use crate::store::{
    StoreError,
    ledger::{
        sql::{Query, Statement},
        transaction::Transaction,
        values::values,
    },
};

const REPORT_EVERY: Duration = Duration::from_secs(2);

/// It counts results and standings, which are nearly all of a ledger.
pub struct Progress {
    done: usize,
    total: usize,
    reported_at: Instant,
}

impl Progress {
    pub async fn start(
        transaction: &mut Transaction,
        tables: OldTables,
    ) -> Result<Self, StoreError> {
        let sql = format!(
            "SELECT count(*) FROM {} WHERE key >= $1 AND key < $2",
            tables.table_of(Kind::Result)
        );
        let parameters = values![vec![Kind::Result as u8], vec![Kind::Standing as u8 + 1]].into();
        let total = transaction
            .run(Statement::Query(Query { sql, parameters }))
            .await?
            .take()?;
        let mut progress = Self {
            done: 0,
            total,
            reported_at: Instant::now(),
        };
        progress.report();
        Ok(progress)
    }

    pub fn advance(&mut self, rows: usize) {
        self.done += rows;
        if self.reported_at.elapsed() >= REPORT_EVERY {
            self.report();
        }
    }

    fn report(&mut self) {
        tracing::info!(
            "migrating the ledger: {} of {} results and standings",
            self.done,
            self.total
        );
        self.reported_at = Instant::now();
    }
}
