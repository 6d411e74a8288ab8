//! Consecutive rows that have been fetched but not yet decoded.
//!
//! A gateway that follows thousands of rows sees nearly the same ones every tick, and decoding is
//! most of the cost of a read.

use std::{
    borrow::Cow,
    hash::{BuildHasher, Hash},
    sync::{Arc, LazyLock},
};

use crate::{
    frame::{Row, Rows},
    store::StoreError,
};

/// `at` counts from the first of these rows.
pub trait LazyRows: Send {
    fn count(&self) -> usize;

    fn player_id(&self, at: usize) -> Cow<'_, str>;

    /// Within one process, two rows of a ranking that have the same fingerprint are equal.
    fn fingerprint(&self, at: usize) -> u64;

    fn row(&self, at: usize) -> Result<Arc<Row>, StoreError>;
}

/// Returns a hash with a secret key, so that no player can choose a name whose fingerprint is that
/// of another row.
pub fn fingerprint(content: impl Hash) -> u64 {
    static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(content)
}

impl LazyRows for Rows {
    fn count(&self) -> usize {
        self.len()
    }

    fn player_id(&self, at: usize) -> Cow<'_, str> {
        Cow::Borrowed(&self[at].player_id)
    }

    fn fingerprint(&self, at: usize) -> u64 {
        fingerprint(&self[at])
    }

    fn row(&self, at: usize) -> Result<Arc<Row>, StoreError> {
        Ok(self[at].clone())
    }
}

/// The rows of `all` that are at the positions in `chosen`.
pub struct Selection<'a> {
    pub all: Box<dyn LazyRows + 'a>,
    pub chosen: Vec<usize>,
}

impl LazyRows for Selection<'_> {
    fn count(&self) -> usize {
        self.chosen.len()
    }

    fn player_id(&self, at: usize) -> Cow<'_, str> {
        self.all.player_id(self.chosen[at])
    }

    fn fingerprint(&self, at: usize) -> u64 {
        self.all.fingerprint(self.chosen[at])
    }

    fn row(&self, at: usize) -> Result<Arc<Row>, StoreError> {
        self.all.row(self.chosen[at])
    }
}

pub fn decode_all(rows: &dyn LazyRows) -> Result<Rows, StoreError> {
    (0..rows.count()).map(|at| rows.row(at)).collect()
}
