//! A board's players in order.

mod answering;
mod attached;
mod memory;
mod source;

pub use answering::Answering;
use async_trait::async_trait;
pub use attached::{AttachedRanking, Attachment, KeyPattern};
pub use memory::MemoryRanking;
pub use source::{Source, Window};

use super::StoreError;
use crate::{
    board::Season,
    frame::{Row, Rows, State},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Located {
    /// How many players are ahead.
    pub index: usize,
    /// As the player's row gives it, which may differ from how it was asked for.
    pub player_id: Box<str>,
}

/// Each answer is of one instant. [`Source`] builds the reads that need several.
#[async_trait]
pub trait Ranking: Send + Sync {
    /// Makes sure that the reads that follow show all that has been shown anywhere, and says whether more can come.
    async fn prepare(&self, _: &Season) -> Result<State, StoreError> {
        Ok(State::Live)
    }

    /// When a season that has ended last changed, if that is known to be in the last minutes. As of `prepare`.
    fn amended_at_ms(&self, _: &Season) -> Option<i64> {
        None
    }

    /// Up to `count` rows, which is at least 1, after the best `offset`.
    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError>;

    async fn locate(&self, season: &Season, player_id: &str) -> Result<Option<Located>, StoreError>;

    async fn total(&self, season: &Season) -> Result<usize, StoreError>;

    /// How many players have a strictly better score than `row`, whose score is finite.
    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError>;
}
