//! The durable truth, as ordered keys and values with transactions. `ingest` says what they mean.

mod postgres;
mod server_clock;
mod sqlite;

use std::ops::Range;

use async_trait::async_trait;
pub use postgres::{PostgresLedger, PostgresUrl};
pub use sqlite::SqliteLedger;

use super::StoreError;
use crate::board::BoardId;

/// One that starts with a capital letter has a large value, which a store may keep apart. A range keeps to one kind.
///
/// Most fit without a pointer, which in a large map would cost a cache miss for each comparison.
pub type Key = smallvec::SmallVec<[u8; 56]>;
pub type Pair = (Key, Vec<u8>);

/// Carried out in the order of its fields. No key is in it twice.
#[derive(Default)]
pub struct Writes {
    pub clear: Vec<Range<Key>>,
    pub remove: Vec<Key>,
    pub put: Vec<Pair>,
}

#[async_trait]
pub trait Ledger: Send + Sync {
    /// The time by the ledger's own clock, which is the same for every process that uses it.
    fn now_ms(&self) -> i64 {
        jiff::Timestamp::now().as_millisecond()
    }

    /// The newest committed value.
    async fn get(&self, key: Key) -> Result<Option<Vec<u8>>, StoreError>;

    /// Sees one instant for as long as it lives. It may hold up the other transactions of this process.
    async fn read(&self) -> Result<Box<dyn Transaction>, StoreError>;

    /// Waits until no other process is writing to the board.
    async fn write(&self, board: &BoardId) -> Result<Box<dyn Transaction>, StoreError>;
}

/// It sees its own writes. Dropping it undoes them.
#[async_trait]
pub trait Transaction: Send {
    async fn get(&mut self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// The first `limit` in order.
    async fn scan(&mut self, range: Range<Key>, limit: usize) -> Result<Vec<Pair>, StoreError>;

    async fn write(&mut self, writes: Writes) -> Result<(), StoreError>;

    /// Durable once it returns. After an error it may or may not have happened.
    async fn commit(self: Box<Self>, last: Writes) -> Result<(), StoreError>;
}

/// For a gateway that was given none.
pub struct NoLedger;

impl NoLedger {
    fn refusal<T>() -> Result<T, StoreError> {
        Err(StoreError::Refused(
            "the season is closed or its ranking is lost; to read closed seasons, set postgres"
                .into(),
        ))
    }
}

#[async_trait]
impl Ledger for NoLedger {
    async fn get(&self, _: Key) -> Result<Option<Vec<u8>>, StoreError> {
        Self::refusal()
    }

    async fn read(&self) -> Result<Box<dyn Transaction>, StoreError> {
        Self::refusal()
    }

    async fn write(&self, _: &BoardId) -> Result<Box<dyn Transaction>, StoreError> {
        Self::refusal()
    }
}

/// The migrations that a ledger still needs. Its version is the number of those that it has had.
fn pending<'a>(migrations: &'a [&'a str], version: i64) -> Result<&'a [&'a str], StoreError> {
    usize::try_from(version).ok().and_then(|version| migrations.get(version..)).ok_or_else(|| {
        StoreError::Refused(format!(
            "the ledger has version {version}, and this release knows up to {}; run a newer release",
            migrations.len()
        ))
    })
}
