//! The rankings of a board's open seasons: entries in order, with a cursor that says how far they have got.
//!
//! A store of rankings knows nothing of the ledger. It only refuses a change unless the cursor is the expected one.

mod memory;
mod redis;
mod store;

pub use memory::{MemoryRankings, Tree};
pub use redis::RedisRankings;
pub use store::{Cursor, Question, RankingStore, Reply};
