//! The rankings of a board's open seasons: entries in order, under a label that says how far they have got.
//!
//! An index knows nothing of the ledger. It only refuses a change unless the label is the one that was expected.

mod memory;
mod redis;

use async_trait::async_trait;
pub use memory::{MemoryIndex, Tree};
pub use redis::RedisIndex;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::board::{Entry, SeasonId};

/// Empty for a ranking that is not there, or not whole.
pub type Label = Vec<u8>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// In place of the same player's.
    Put(Entry),
    Remove(String),
}

#[derive(Clone, Copy)]
pub enum Question<'a> {
    Range {
        offset: usize,
        count: usize,
    },
    Players(&'a [&'a str]),
    /// How many entries sort before these bytes.
    Ahead(&'a [u8]),
    Total,
}

/// Of one instant.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reply {
    /// How many are ahead, if that was asked, and else how many there are.
    pub count: usize,
    /// Each with the number of entries before it. `None` for a player who is not there.
    pub found: Vec<Option<(usize, Entry)>>,
}

#[async_trait]
pub trait Index: Send + Sync {
    async fn ask(
        &self,
        season: &SeasonId,
        question: Question<'_>,
    ) -> Result<(Label, Reply), StoreError>;

    /// In one step, if the label is `expected`. An empty `next` drops the ranking. Returns the label afterwards.
    async fn apply(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[Change],
    ) -> Result<Label, StoreError>;

    /// The same for a ranking that is not whole yet. Answers may lack these changes until the next `apply`.
    async fn build(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[Change],
    ) -> Result<Label, StoreError> {
        self.apply(season, expected, next, changes).await
    }
}
