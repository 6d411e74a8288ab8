//! A transaction on the rows of one board.

use super::{
    sql::{BulkOperation, Connection, Query, RowStream, Statement, Table},
    values::{Rows, Value},
};
use crate::store::StoreError;

/// Writes are sent together with the next read or with the commit, which saves an exchange for each.
pub struct Transaction {
    connection: Box<dyn Connection>,
    /// The first column of every table. It is 0, which finds nothing, for a board that has never been written to.
    pub(super) board_id: i64,
    unsent: Vec<Statement>,
}

impl Transaction {
    pub(super) fn new(connection: Box<dyn Connection>) -> Self {
        Self {
            connection,
            board_id: 0,
            unsent: Vec::new(),
        }
    }

    /// The board is `$1`, and `parameters` are those from `$2` on.
    pub(super) fn query(
        &self,
        sql: impl Into<String>,
        parameters: impl IntoIterator<Item = Value>,
    ) -> Query {
        Query {
            sql: sql.into(),
            parameters: [self.board_id.into()]
                .into_iter()
                .chain(parameters)
                .collect(),
        }
    }

    /// Each row is given without its first column, the board.
    pub(super) fn bulk<const N: usize>(
        &self,
        table: &'static Table,
        operation: BulkOperation,
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Statement {
        debug_assert_eq!(N + 1, operation.width(table), "{}", table.name);
        let rows = rows.into_iter();
        let mut values = Vec::with_capacity(rows.size_hint().0 * (N + 1));
        for row in rows {
            values.push(self.board_id.into());
            values.extend(row);
        }
        Statement::Bulk {
            table,
            operation,
            values,
        }
    }

    pub(super) async fn run_all(
        &mut self,
        statements: impl IntoIterator<Item = Statement>,
    ) -> Result<Vec<Rows>, StoreError> {
        let writes = self.unsent.len();
        self.unsent.extend(statements);
        let mut answers = self
            .connection
            .run(std::mem::take(&mut self.unsent))
            .await?;
        Ok(answers.split_off(writes))
    }

    pub(super) async fn run(&mut self, statement: Statement) -> Result<Rows, StoreError> {
        Ok(self.run_all([statement]).await?.pop().unwrap_or_default())
    }

    /// Runs a query as [`Self::query`] makes it.
    pub(super) async fn select(
        &mut self,
        sql: impl Into<String>,
        parameters: impl IntoIterator<Item = Value>,
    ) -> Result<Rows, StoreError> {
        self.run(Statement::Query(self.query(sql, parameters)))
            .await
    }

    pub(super) fn write(&mut self, statement: Statement) {
        self.unsent.push(statement);
    }

    pub(super) fn execute(
        &mut self,
        sql: impl Into<String>,
        parameters: impl IntoIterator<Item = Value>,
    ) {
        self.write(Statement::Query(self.query(sql, parameters)));
    }

    pub(super) fn write_rows<const N: usize>(
        &mut self,
        table: &'static Table,
        operation: BulkOperation,
        rows: impl IntoIterator<Item = [Value; N]>,
    ) {
        self.write(self.bulk(table, operation, rows));
    }

    pub(super) fn stream(self, query: Query, rows_per_part: usize) -> RowStream {
        self.connection.stream(query, rows_per_part)
    }

    /// Sends the writes now, so that a long transaction does not keep them all in memory.
    pub async fn send_writes(&mut self) -> Result<(), StoreError> {
        self.run_all([]).await.map(drop)
    }

    /// The transaction is durable once this returns. After an error it may or may not have happened.
    pub async fn commit(self) -> Result<(), StoreError> {
        self.connection.commit(self.unsent).await
    }
}
