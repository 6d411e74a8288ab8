//! How far a ranking has followed the ledger. The cursor is stored with the ranking, and guards every change to it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::board::{CommitId, SeasonId};

/// The first byte of a cursor. A ranking whose cursor has another is built again.
const FORMAT: u8 = 1;
/// A ranking in Redis expires unless it is written to now and then.
const RENEW_EVERY: Duration = Duration::from_mins(1);

#[derive(Serialize, Deserialize)]
pub struct RankingCursor {
    pub commit: CommitId,
    /// This is `None` once the ranking is exactly the standings as of that commit.
    pub building: Option<Building>,
}

/// Standings are copied a part at a time while commits go on. Those commits then correct what was copied too early.
#[derive(Serialize, Deserialize)]
pub struct Building {
    /// This is `None` once all have been copied.
    pub next: Option<CopyPosition>,
    /// The position of the ledger when the last part was copied.
    pub last_copied_at: u64,
}

/// A season whose exact tier has a cut is read in the order of its sort keys, and any other in that of its players.
#[derive(Serialize, Deserialize)]
pub enum CopyPosition {
    AfterPlayer(String),
    FromSortKey(Vec<u8>),
}

impl RankingCursor {
    pub fn whole_at(commit: CommitId) -> Self {
        Self {
            commit,
            building: None,
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![FORMAT]).expect("a vector takes anything")
    }

    /// Returns `None` for the empty cursor of a ranking that is not there, and for one that is not ours.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
    }

    /// Returns the commit that a ranking has reached, if it is whole.
    pub fn commit_if_whole(bytes: &[u8]) -> Option<CommitId> {
        let cursor = Self::from_bytes(bytes)?;
        cursor.building.is_none().then_some(cursor.commit)
    }
}

struct Seen {
    position: u64,
    renewed_at: Option<Instant>,
}

/// Where this process last saw each ranking. One that is behind that has been rolled back, and must not be read.
#[derive(Default)]
pub struct SeenCursors(Mutex<HashMap<SeasonId, Seen>>);

impl SeenCursors {
    pub fn position(&self, season: &SeasonId) -> Option<u64> {
        self.0.lock().get(season).map(|seen| seen.position)
    }

    /// It does nothing for a ranking that this process has not followed yet.
    pub fn advance(&self, season: &SeasonId, position: u64) {
        if let Some(seen) = self.0.lock().get_mut(season) {
            seen.position = seen.position.max(position);
        }
    }

    /// This is for a ledger that has been restored from a backup, whose rankings rightly go back with it.
    pub fn rewind(&self, season: &SeasonId, position: u64) {
        if let Some(seen) = self.0.lock().get_mut(season) {
            seen.position = position;
        }
    }

    /// Records that a ranking has caught up with the ledger. Returns true if the ranking is due to be renewed.
    pub fn confirm(&self, season: &SeasonId, position: u64) -> bool {
        let mut all = self.0.lock();
        let seen = all.entry(season.clone()).or_insert(Seen {
            position,
            renewed_at: None,
        });
        seen.position = seen.position.max(position);
        let is_due = seen
            .renewed_at
            .is_none_or(|time| time.elapsed() >= RENEW_EVERY);
        if is_due {
            seen.renewed_at = Some(Instant::now());
        }
        is_due
    }

    pub fn forget(&self, season: &SeasonId) {
        self.0.lock().remove(season);
    }
}
