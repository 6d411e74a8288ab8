//! A board's players in order.

mod memory;

use async_trait::async_trait;
pub use memory::MemoryRanking;

use super::StoreError;
use crate::frame::Rows;

#[async_trait]
pub trait Ranking: Send + Sync {
    /// The best `count` rows, as they stood at one instant.
    async fn top(&self, count: usize) -> Result<Rows, StoreError>;
}
