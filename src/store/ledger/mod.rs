//! The durable truth of boards of results, as tables in SQLite or PostgreSQL. The rules live in `leaderboard`.

mod format1;
mod handle;
mod migrations;
mod postgres;
mod sql;
mod sqlite;
pub mod tables;
mod transaction;
mod values;

pub use handle::Ledger;
pub use postgres::{PostgresUrl, connect_postgres, copy_postgres_if_outdated, open_postgres};
pub use sqlite::{copy_sqlite_if_outdated, open_sqlite, open_sqlite_in_memory};
pub use transaction::Transaction;
pub use values::damaged;
