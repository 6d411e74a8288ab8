//! What the ledger needs of a database, which is the same for SQLite and PostgreSQL.

use std::time::Duration;

use async_trait::async_trait;

use super::values::{Rows, Value};
use crate::{board::BoardId, store::StoreError};

#[derive(Clone, Copy)]
pub enum ColumnType {
    Boolean,
    Integer,
    Real,
    Text,
    Bytes,
}

/// The columns of a table, as its migration has them.
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [(&'static str, ColumnType)],
    /// How many of the first columns make up the primary key.
    pub key_length: usize,
}

impl Table {
    pub fn column_names(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().map(|(name, _)| *name)
    }

    /// Returns the first `count` names, with commas between them.
    pub fn first_columns(&self, count: usize) -> String {
        self.column_names()
            .take(count)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Returns the names of all columns but the first, which is the board and is known to whoever reads a row.
    pub fn columns_to_read(&self) -> String {
        self.column_names().skip(1).collect::<Vec<_>>().join(", ")
    }
}

/// Something that is done for each of many rows. SQLite repeats a statement, and PostgreSQL takes them all as arrays.
#[derive(Clone, Copy)]
pub enum BulkOperation {
    /// Finds the row with each primary key.
    Find,
    /// Takes primary keys without their last column, and finds the first rows under each in the order of that column.
    FindFirst {
        limit: usize,
    },
    Insert,
    /// Inserts each row, or replaces the one that has its primary key.
    Upsert,
    Delete,
}

impl BulkOperation {
    /// Returns how many values it takes for each row.
    pub fn width(self, table: &Table) -> usize {
        match self {
            Self::Find | Self::Delete => table.key_length,
            Self::FindFirst { .. } => table.key_length - 1,
            Self::Insert | Self::Upsert => table.columns.len(),
        }
    }

    /// Returns the end of the `SELECT` of an operation that finds rows.
    pub fn order_and_limit(self, table: &Table) -> String {
        match self {
            Self::FindFirst { limit } => format!(
                "ORDER BY {} LIMIT {limit}",
                table.columns[table.key_length - 1].0
            ),
            _ => "LIMIT 1".to_owned(),
        }
    }
}

/// One statement of SQL that both databases understand. Its parameters are `$1`, `$2` and so on, and none is null.
pub struct Query {
    pub sql: String,
    pub parameters: Vec<Value>,
}

pub enum Statement {
    Query(Query),
    /// `values` has the rows one after another.
    Bulk {
        table: &'static Table,
        operation: BulkOperation,
        values: Vec<Value>,
    },
    /// Several statements with no parameters and no answer, such as a migration.
    Script(&'static str),
}

#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// There is no transaction, so only one query may be run.
    OneQuery,
    /// All reads see one instant, and no writer has to wait for them.
    Snapshot,
    /// It waits until nobody else is writing to the board.
    Write(&'a BoardId),
    /// It waits until nobody else is migrating the ledger.
    Migrate,
}

#[async_trait]
pub trait Database: Send + Sync {
    /// Returns the time by the database's own clock, which is the same for every process that uses it.
    fn now_ms(&self) -> i64 {
        jiff::Timestamp::now().as_millisecond()
    }

    /// Returns how long a writer should wait for its turn before it gives up.
    fn longest_write_wait(&self) -> Duration {
        Duration::from_secs(5)
    }

    async fn connect(&self, access: Access<'_>) -> Result<Box<dyn Connection>, StoreError>;
}

/// A long answer in parts. The sender ends it with an empty part, so that one that was cut short is an error.
pub struct RowStream(pub flume::Receiver<Result<Rows, StoreError>>);

impl RowStream {
    pub async fn next(&mut self) -> Result<Option<Rows>, StoreError> {
        let interrupted =
            |_| StoreError::Unreachable("the reading of the ledger was interrupted".into());
        let rows = self.0.recv_async().await.map_err(interrupted)??;
        Ok((!rows.is_empty()).then_some(rows))
    }
}

/// A connection with its transaction, which sees its own writes. Dropping it undoes them.
#[async_trait]
pub trait Connection: Send {
    /// Runs the statements in order and in one exchange, and returns the rows of each.
    async fn run(&mut self, statements: Vec<Statement>) -> Result<Vec<Rows>, StoreError>;

    /// The transaction is durable once this returns. After an error it may or may not have happened.
    async fn commit(self: Box<Self>, last: Vec<Statement>) -> Result<(), StoreError>;

    /// Delivers a long answer in parts of this many rows.
    fn stream(self: Box<Self>, query: Query, rows_per_part: usize) -> RowStream;
}
