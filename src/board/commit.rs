//! What one transaction on a board did to its rankings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{entry::Entry, id::SeasonId};

/// The random part tells a commit from another at the same position, as in a ledger that was restored from a backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitId {
    pub position: u64,
    pub nonce: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RankingChange {
    /// The entry takes the place of the same player's.
    Put(Entry),
    Remove(String),
}

#[derive(Serialize, Deserialize)]
pub enum RankingEffect {
    Apply(Vec<RankingChange>),
    /// The changes are too many to list, so the ranking must be built again from the standings.
    Rebuild,
}

pub struct Commit {
    pub previous: CommitId,
    pub id: CommitId,
    /// A season that is not listed has not changed.
    pub rankings: BTreeMap<SeasonId, RankingEffect>,
}
