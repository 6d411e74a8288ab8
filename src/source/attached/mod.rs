//! A board that is attached to a game's own sorted sets. They are only ever read, with plain
//! commands, and in Redis's own order.

mod fetched;
mod member;
mod ranking;
mod sets;
mod shards;

pub use ranking::AttachedRanking;
