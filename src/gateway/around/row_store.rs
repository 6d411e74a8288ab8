//! The rows near followed players. Each is stored once, however many readings have it.
//!
//! Scores change all the time, while names and labels seldom do. So a stored row is only a score and a profile's id.

use std::io::Write;

use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;
use serde_json::json;
use slab::Slab;

use super::profiles::{PlayerKey, ProfileId, Profiles};
use crate::{
    frame::{PlayerDigest, RedactionKind, Row, Score},
    gateway::clock::Millis,
};

pub type RowId = u32;

struct StoredRow {
    /// The hash by which the ranking names this row, so that a row which is stored need not be decoded again.
    fingerprint: u64,
    score: Score,
    profile: ProfileId,
    has_subscores: bool,
}

#[derive(Default)]
pub struct RowStore {
    rows: Slab<StoredRow>,
    by_fingerprint: HashTable<RowId>,
    /// These are kept apart, so that the rows of boards without subscores do not pay for them.
    subscores: HashMap<RowId, Box<[i64]>>,
    profiles: Profiles,
}

impl RowStore {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn find(&self, fingerprint: u64) -> Option<RowId> {
        let is_same = |&id: &RowId| self.rows[id as usize].fingerprint == fingerprint;
        self.by_fingerprint.find(fingerprint, is_same).copied()
    }

    pub fn insert(&mut self, fingerprint: u64, row: &Row) -> RowId {
        let has_subscores = !row.subscores.is_empty();
        let id = self.rows.insert(StoredRow {
            fingerprint,
            score: row.score,
            profile: self.profiles.find_or_insert(row),
            has_subscores,
        }) as RowId;
        if has_subscores {
            self.subscores.insert(id, row.subscores.clone());
        }
        self.by_fingerprint
            .insert_unique(fingerprint, id, |&id| self.rows[id as usize].fingerprint);
        id
    }

    pub fn player(&self, id: RowId) -> PlayerKey {
        self.profiles.player(self.rows[id as usize].profile)
    }

    pub fn has_hidden_rows(&self) -> bool {
        self.profiles.has_hidden()
    }

    /// Returns true if the row's player has been banned or erased.
    pub fn is_hidden(&self, id: RowId) -> bool {
        self.profiles.is_hidden(self.rows[id as usize].profile)
    }

    /// Compares two stored rows as [`Row::ties_with`] does.
    pub fn are_tied(&self, ids: [RowId; 2]) -> bool {
        let [a, b] = ids.map(|id| self.rows[id as usize].score);
        a.finite().is_some() && a == b && self.subscores.get(&ids[0]) == self.subscores.get(&ids[1])
    }

    /// Appends the members of the row's JSON object, except `tied`.
    pub fn write_fields(&self, id: RowId, out: &mut Vec<u8>) {
        let row = &self.rows[id as usize];
        self.profiles.write_fields(row.profile, out);
        out.extend_from_slice(br#","score":"#);
        serde_json::to_writer(&mut *out, &row.score).expect("writing to a vector cannot fail");
        if row.has_subscores {
            write!(out, r#","subscores":{}"#, json!(self.subscores[&id]))
                .expect("writing to a vector cannot fail");
        }
    }

    pub fn row(&self, id: RowId) -> Row {
        let mut json = vec![b'{'];
        self.write_fields(id, &mut json);
        json.push(b'}');
        serde_json::from_slice(&json).expect("it was written as JSON")
    }

    /// Applies a ruling to the player's stored rows. Returns true if there are any.
    pub fn redact(&mut self, player: PlayerDigest, kind: &RedactionKind, now: Millis) -> bool {
        let profiles = self.profiles.redact(player, kind, now);
        if matches!(kind, RedactionKind::Erase | RedactionKind::Rename(_)) {
            // These rows no longer match their fingerprints, and an erased player or an old name may come back.
            self.stop_reusing(&profiles);
        }
        !profiles.is_empty()
    }

    /// A ban can end without an unban, as when a board is cleared. A player whom the ranking has again must then show.
    pub fn stop_reusing_banned(&mut self, now: Millis) {
        self.stop_reusing(&self.profiles.banned_long_ago(now));
    }

    /// Call this when a board's settings change, since the same fingerprint may then mean other labels or another
    /// score.
    pub fn stop_reusing_all(&mut self) {
        self.by_fingerprint.clear();
    }

    /// The rows with these profiles stay in the readings that have them, and later reads store new ones.
    fn stop_reusing(&mut self, profiles: &[ProfileId]) {
        if profiles.is_empty() {
            return;
        }
        let profiles: HashSet<ProfileId> = profiles.iter().copied().collect();
        self.by_fingerprint
            .retain(|id| !profiles.contains(&self.rows[*id as usize].profile));
        for id in profiles {
            self.profiles.stop_reusing(id);
        }
    }

    /// Forgets every row that is not among `used`.
    pub fn keep_only(&mut self, used: impl Iterator<Item = RowId>) {
        let mut is_used = vec![false; self.rows.capacity()];
        used.for_each(|id| is_used[id as usize] = true);
        self.rows.retain(|id, _| is_used[id]);
        self.by_fingerprint.retain(|id| is_used[*id as usize]);
        self.subscores.retain(|id, _| is_used[*id as usize]);
        self.profiles
            .keep_only(self.rows.iter().map(|(_, row)| row.profile));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_detailed_rows, seeded};

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn rows_come_back_as_they_were_stored(rows in any_detailed_rows()) {
            let mut store = RowStore::default();
            let ids: Vec<RowId> = rows.iter().zip(0..).map(|(row, number)| store.insert(number, row)).collect();
            for (row, id) in rows.iter().zip(ids) {
                prop_assert_eq!(store.row(id), Row { tied: false, ..Row::clone(row) });
            }
        }
    }
}
