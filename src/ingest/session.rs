//! A transaction that remembers what it has read, and sends its writes together.

use std::{fmt::Display, ops::Range};

use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};

use super::{Thresholds, keys::after};
use crate::store::{
    StoreError,
    ledger::{Key, Pair, Transaction, Writes},
};

/// It begins each value and is in each head, so that a later release can tell what to migrate.
pub const FORMAT: u8 = 1;

pub fn damaged(error: impl Display) -> StoreError {
    StoreError::Refused(format!(
        "the ledger has a record that cannot be read: {error}"
    ))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(
        bytes
            .strip_prefix(&[FORMAT])
            .ok_or_else(|| damaged("it has another format"))?,
    )
    .map_err(damaged)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(&(FORMAT, value), Vec::with_capacity(128)).expect("a vector takes anything")
}

pub struct Session {
    transaction: Box<dyn Transaction>,
    /// Each value, and whether the store has yet to be told of it.
    known: HashMap<Key, (Option<Vec<u8>>, bool)>,
    pub rows_per_scan: usize,
}

impl Session {
    pub fn new(transaction: Box<dyn Transaction>) -> Self {
        Self {
            transaction,
            known: HashMap::default(),
            rows_per_scan: Thresholds::default().rows_per_scan,
        }
    }

    /// Reads ahead, in one call and in the store's order.
    pub async fn load(&mut self, mut keys: Vec<Key>) -> Result<(), StoreError> {
        keys.retain(|key| !self.known.contains_key(key));
        if keys.is_empty() {
            return Ok(());
        }
        keys.sort_unstable();
        keys.dedup();
        let values = self.transaction.get(keys.clone()).await?;
        self.known.extend(
            keys.into_iter()
                .zip(values)
                .map(|(key, value)| (key, (value, false))),
        );
        Ok(())
    }

    pub async fn bytes(&mut self, key: &Key) -> Result<Option<&[u8]>, StoreError> {
        if !self.known.contains_key(key) {
            self.load(vec![key.clone()]).await?;
        }
        Ok(self.known[key].0.as_deref())
    }

    pub async fn get<T: DeserializeOwned>(&mut self, key: &Key) -> Result<Option<T>, StoreError> {
        self.bytes(key).await?.map(decode).transpose()
    }

    /// `None` removes it.
    pub fn set(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.known.insert(key, (value, true));
    }

    pub async fn scan(&mut self, range: Range<Key>, limit: usize) -> Result<Vec<Pair>, StoreError> {
        self.flush(Vec::new()).await?;
        self.transaction.scan(range, limit).await
    }

    /// Takes some rows off the front of `range`. `None` when there are no more.
    pub async fn next_rows(
        &mut self,
        range: &mut Range<Key>,
    ) -> Result<Option<Vec<Pair>>, StoreError> {
        if range.is_empty() {
            return Ok(None);
        }
        let rows = self.scan(range.clone(), self.rows_per_scan).await?;
        match rows.get(self.rows_per_scan - 1) {
            Some((last, _)) => *range = after(last, range),
            None => range.start = range.end.clone(),
        }
        Ok(Some(rows))
    }

    /// Sends what has been set, forgets what has been read, and then empties `ranges`.
    pub async fn flush(&mut self, ranges: Vec<Range<Key>>) -> Result<(), StoreError> {
        let writes = self.take_writes();
        if !(writes.put.is_empty() && writes.remove.is_empty()) {
            self.transaction.write(writes).await?;
        }
        if ranges.is_empty() {
            Ok(())
        } else {
            self.transaction
                .write(Writes {
                    clear: ranges,
                    ..Writes::default()
                })
                .await
        }
    }

    pub async fn commit(mut self) -> Result<(), StoreError> {
        let writes = self.take_writes();
        self.transaction.commit(writes).await
    }

    pub fn has_writes(&self) -> bool {
        self.known.values().any(|(_, is_new)| *is_new)
    }

    fn take_writes(&mut self) -> Writes {
        let mut writes = Writes::default();
        for (key, (value, _)) in self.known.drain().filter(|(_, (_, is_new))| *is_new) {
            match value {
                Some(value) => writes.put.push((key, value)),
                None => writes.remove.push(key),
            }
        }
        writes.put.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        writes
    }
}
