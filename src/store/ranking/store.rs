//! What a store of rankings does.

use async_trait::async_trait;

use crate::{
    board::{Entry, RankingChange, SeasonId},
    store::StoreError,
};

/// Bytes that say how far a ranking has followed the ledger. They are empty for a ranking that is not there, or that
/// has lost a part.
pub type Cursor = Vec<u8>;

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

/// A reply is of one instant.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reply {
    /// How many are ahead, if that was asked, and else how many there are.
    pub count: usize,
    /// Each with the number of entries before it. `None` for a player who is not there.
    pub found: Vec<Option<(usize, Entry)>>,
}

#[async_trait]
pub trait RankingStore: Send + Sync {
    async fn ask(
        &self,
        season: &SeasonId,
        question: Question<'_>,
    ) -> Result<(Cursor, Reply), StoreError>;

    /// Applies the changes in one step if the cursor is `expected`, and returns the cursor afterwards. An empty `next`
    /// drops the ranking.
    async fn apply(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[RankingChange],
    ) -> Result<Cursor, StoreError>;

    /// Does the same for a ranking that is not whole yet. Answers may lack these changes until the next `apply`.
    async fn build(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[RankingChange],
    ) -> Result<Cursor, StoreError> {
        self.apply(season, expected, next, changes).await
    }
}
