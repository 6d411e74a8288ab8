//! Lets equal reads within a tick share one call to the ranking.

use std::sync::{Arc, atomic::AtomicBool};

use dashmap::{DashMap, Entry};
use tokio::sync::OnceCell;

use super::{
    clock::{self, Millis},
    refusal::Busy,
};
use crate::{
    board::{BoardId, SeasonId},
    certificate::Certificate,
    source::{Placed, Window},
};

/// Past either of these two limits, a read is served without being cached.
const MAX_READS: usize = 100_000;
const MAX_ID_BYTES: usize = 512;
const FRIENDS_PER_READ: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    Page { offset: usize, count: usize },
    Around { player_id: String, radius: usize },
    Friends(Vec<String>),
    Total,
    Certificate(Option<u32>),
}

impl Query {
    /// Returns how many reads of the budget this query counts as.
    pub fn weight(&self) -> u32 {
        if let Self::Friends(ids) = self {
            ids.len().div_ceil(FRIENDS_PER_READ).max(1) as u32
        } else {
            1
        }
    }

    fn id_bytes(&self) -> usize {
        match self {
            Self::Around { player_id, .. } => player_id.len(),
            Self::Friends(ids) => ids.iter().map(|id| id.len() + size_of::<String>()).sum(),
            _ => 0,
        }
    }
}

#[derive(Clone, Default)]
pub struct Answer {
    /// It is `None` unless rows were asked for and found.
    pub window: Option<Window>,
    /// The player's index in the window.
    pub player_index: usize,
    pub total_players: usize,
    /// Friends, or a player below the exact tier.
    pub placed: Vec<Placed>,
    pub certificate: Option<Arc<Certificate>>,
    pub as_of: u64,
}

#[derive(Default)]
pub struct SharedRead {
    /// It is false while everyone who asked has been refused. The entry then only keeps the query from being counted
    /// twice.
    pub is_started: AtomicBool,
    pub answer: OnceCell<Result<Answer, Busy>>,
}

/// The `u64` is when the board was last published, so that no answer is older than the stream.
pub type Key = (BoardId, SeasonId, u64, Query);

#[derive(Default)]
pub struct ReadCache(DashMap<Key, (Millis, Arc<SharedRead>)>);

impl ReadCache {
    /// Returns the read to wait for, and true if nobody had asked for it yet.
    pub fn join(&self, key: Key, tick_ms: u64, has_priority: bool) -> (Arc<SharedRead>, bool) {
        let is_too_long = key.3.id_bytes() > MAX_ID_BYTES;
        // Reads with priority are bounded by their own rates, and a flood must not keep them out of the cache.
        let may_keep = !is_too_long && (has_priority || self.0.len() < MAX_READS);
        let now = clock::now();
        match self.0.entry(key) {
            Entry::Occupied(cached) if now < cached.get().0 => (cached.get().1.clone(), false),
            entry if may_keep => (
                entry
                    .insert((now.saturating_add_unsigned(tick_ms), Arc::default()))
                    .1
                    .clone(),
                true,
            ),
            _ => (Arc::default(), true),
        }
    }

    pub fn forget_old(&self) {
        let now = clock::now();
        self.0.retain(|_, (expires_at, _)| now < *expires_at);
    }
}
