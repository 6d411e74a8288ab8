//! The rows that followed players have around them, each stored once however many readings have it.
//!
//! A row is split in two, because scores change all the time and names and labels seldom do. The second part is kept
//! as finished JSON, so that a frame is mostly copied together.

use std::io::Write;

use hashbrown::HashTable;
use serde_json::{Map, Value, json};
use slab::Slab;

use crate::{
    frame::{PlayerDigest, RedactionKind, Row, Score},
    gateway::clock::Millis,
    source::fingerprint,
};

/// A ranking that a gateway reads may learn of a ban this much later than the frame log.
const BAN_SETTLES_IN: Millis = 2000;

/// Stands for a player's id within this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlayerKey(u64);

impl PlayerKey {
    pub fn of(player_id: &str) -> Self {
        Self(fingerprint(player_id))
    }
}

pub type RowId = u32;

struct StoredRow {
    fingerprint: u64,
    player: PlayerKey,
    profile: u32,
    score: Score,
    subscores: Box<[i64]>,
}

struct Profile {
    fingerprint: u64,
    digest: PlayerDigest,
    /// The members of a JSON object, without its braces.
    fields: Box<str>,
    /// When a ban took the player off the board, and so out of its past too.
    banned_at: Option<Millis>,
}

#[derive(Default)]
pub struct RowStore {
    rows: Slab<StoredRow>,
    rows_by_fingerprint: HashTable<RowId>,
    profiles: Slab<Profile>,
    profiles_by_fingerprint: HashTable<u32>,
}

fn without_braces(object: &Map<String, Value>) -> Box<str> {
    let text = serde_json::to_string(object).expect("it has only string keys");
    text[1..text.len() - 1].into()
}

impl RowStore {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn find(&self, fingerprint: u64) -> Option<RowId> {
        self.rows_by_fingerprint
            .find(fingerprint, |&id| {
                self.rows[id as usize].fingerprint == fingerprint
            })
            .copied()
    }

    pub fn insert(&mut self, fingerprint: u64, row: &Row) -> RowId {
        let Row {
            player_id,
            score,
            subscores,
            ..
        } = row;
        let (player, profile) = (PlayerKey::of(player_id), self.profile_of(row));
        let id = self.rows.insert(StoredRow {
            fingerprint,
            player,
            profile,
            score: *score,
            subscores: subscores.clone(),
        });
        self.rows_by_fingerprint
            .insert_unique(fingerprint, id as RowId, |&id| {
                self.rows[id as usize].fingerprint
            });
        id as RowId
    }

    fn profile_of(&mut self, row: &Row) -> u32 {
        // Every field is named, so that one that rows gain must be given to one of the two parts.
        let Row {
            player_id,
            name,
            meta,
            score: _,
            subscores: _,
            tied: _,
        } = row;
        let fingerprint = fingerprint((player_id, name, meta));
        let stored_fingerprint = |&id: &u32| self.profiles[id as usize].fingerprint;
        if let Some(&id) = self
            .profiles_by_fingerprint
            .find(fingerprint, |id| stored_fingerprint(id) == fingerprint)
        {
            return id;
        }
        let mut fields = Map::from_iter([("player_id".to_owned(), json!(player_id))]);
        fields.extend(name.iter().map(|name| ("name".to_owned(), json!(name))));
        if !meta.is_empty() {
            fields.insert("meta".to_owned(), json!(meta));
        }
        let digest = PlayerDigest::of(player_id);
        let id = self.profiles.insert(Profile {
            fingerprint,
            digest,
            fields: without_braces(&fields),
            banned_at: None,
        });
        self.profiles_by_fingerprint
            .insert_unique(fingerprint, id as u32, |&id| {
                self.profiles[id as usize].fingerprint
            });
        id as u32
    }

    pub fn player(&self, id: RowId) -> PlayerKey {
        self.rows[id as usize].player
    }

    pub fn is_hidden(&self, id: RowId) -> bool {
        self.profiles[self.rows[id as usize].profile as usize]
            .banned_at
            .is_some()
    }

    /// As [`Row::ties_with`].
    pub fn are_tied(&self, ids: [RowId; 2]) -> bool {
        let [a, b] = ids.map(|id| &self.rows[id as usize]);
        a.score.finite().is_some() && a.score == b.score && a.subscores == b.subscores
    }

    /// Writes the members of the row's JSON object, except `tied`.
    pub fn write_fields(&self, id: RowId, out: &mut Vec<u8>) {
        let StoredRow {
            profile,
            score,
            subscores,
            ..
        } = &self.rows[id as usize];
        out.extend_from_slice(self.profiles[*profile as usize].fields.as_bytes());
        out.extend_from_slice(br#","score":"#);
        serde_json::to_writer(&mut *out, score).expect("a vector takes anything");
        if !subscores.is_empty() {
            write!(out, r#","subscores":{}"#, json!(subscores)).expect("a vector takes anything");
        }
    }

    pub fn row(&self, id: RowId) -> Row {
        let mut json = vec![b'{'];
        self.write_fields(id, &mut json);
        json.push(b'}');
        serde_json::from_slice(&json).expect("it was written as JSON")
    }

    /// Returns true if any stored row is the player's.
    pub fn redact(&mut self, player: PlayerDigest, kind: &RedactionKind, now: Millis) -> bool {
        let mut was_found = false;
        for (_, profile) in self
            .profiles
            .iter_mut()
            .filter(|(_, profile)| profile.digest == player)
        {
            was_found = true;
            match kind {
                RedactionKind::Ban | RedactionKind::Erase => profile.banned_at = Some(now),
                RedactionKind::Unban => profile.banned_at = None,
                RedactionKind::Rename(name) => {
                    let mut fields: Map<_, _> =
                        serde_json::from_str(&format!("{{{}}}", profile.fields))
                            .expect("it was written as JSON");
                    fields.remove("name");
                    fields.extend(name.iter().map(|name| ("name".to_owned(), json!(name))));
                    profile.fields = without_braces(&fields);
                }
            }
        }
        if was_found && !matches!(kind, RedactionKind::Ban | RedactionKind::Unban) {
            // These rows no longer are what their fingerprints say. An erased player may come back, or a name return.
            self.retire(|profile| profile.digest == player);
        }
        was_found
    }

    /// A ban can end with no word of it, as when a board is cleared. A player whom the ranking has again then shows again.
    pub fn retire_banned(&mut self, now: Millis) {
        let is_settled = |profile: &Profile| {
            profile
                .banned_at
                .is_some_and(|at| now - at >= BAN_SETTLES_IN)
        };
        if self.profiles.iter().any(|(_, profile)| is_settled(profile)) {
            self.retire(is_settled);
        }
    }

    /// Under other settings the same bytes make another row, with other labels or another score.
    pub fn retire_all(&mut self) {
        self.rows_by_fingerprint.clear();
    }

    /// The rows with these profiles stay in the readings that have them, and later reads store their own.
    fn retire(&mut self, is_retired: impl Fn(&Profile) -> bool) {
        let (rows, profiles) = (&self.rows, &self.profiles);
        self.rows_by_fingerprint
            .retain(|id| !is_retired(&profiles[rows[*id as usize].profile as usize]));
        self.profiles_by_fingerprint
            .retain(|id| !is_retired(&profiles[*id as usize]));
    }

    /// Forgets every row that is not among `used`.
    pub fn keep_only(&mut self, used: impl Iterator<Item = RowId>) {
        let mut is_row_used = vec![false; self.rows.capacity()];
        used.for_each(|id| is_row_used[id as usize] = true);
        self.rows.retain(|id, _| is_row_used[id]);
        self.rows_by_fingerprint
            .retain(|id| is_row_used[*id as usize]);

        let mut is_profile_used = vec![false; self.profiles.capacity()];
        self.rows
            .iter()
            .for_each(|(_, row)| is_profile_used[row.profile as usize] = true);
        self.profiles.retain(|id, _| is_profile_used[id]);
        self.profiles_by_fingerprint
            .retain(|id| is_profile_used[*id as usize]);
    }
}
