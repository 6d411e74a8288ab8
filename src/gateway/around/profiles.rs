//! The part of a row that seldom changes: the player's id, name and labels. All of a player's rows share one profile.
//!
//! A profile is kept as finished JSON, compressed with LZ4. Profiles have the same keys and similar labels, such as the
//! address of an avatar, so a dictionary made from the first one saves more than half of their memory.

use foldhash::HashMap;
use hashbrown::HashTable;
use lz4_flex::block;
use serde_json::{Map, Value, json};
use slab::Slab;

use crate::{
    frame::{PlayerDigest, RedactionKind, Row},
    gateway::clock::Millis,
    source::fingerprint,
};

/// The ranking that a gateway reads may learn of a ban this much later than the frame log.
const BAN_REACHES_RANKING_WITHIN: Millis = 2000;
/// Each compression reads the whole dictionary first.
const MAX_DICTIONARY_BYTES: usize = 1024;

/// A hash that stands for a player's id within this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlayerKey(u64);

impl PlayerKey {
    pub fn of(player_id: &str) -> Self {
        Self(fingerprint(player_id))
    }

    pub fn hash(self) -> u64 {
        self.0
    }
}

pub type ProfileId = u32;

struct Profile {
    fingerprint: u64,
    player: PlayerKey,
    digest: PlayerDigest,
    /// The members of a JSON object, without its braces, compressed.
    fields: Box<[u8]>,
}

/// Why a profile's rows are left out, even of readings from before the ruling.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hidden {
    Banned {
        at: Millis,
    },
    /// Unlike a ban, this cannot be undone.
    Erased,
}

#[derive(Default)]
pub struct Profiles {
    profiles: Slab<Profile>,
    by_fingerprint: HashTable<ProfileId>,
    hidden: HashMap<ProfileId, Hidden>,
    /// It is empty until the first profile is stored, and never changes after that.
    dictionary: Vec<u8>,
}

impl Profiles {
    /// Returns the id of the row's profile, which is stored if it is new.
    pub fn find_or_insert(&mut self, row: &Row) -> ProfileId {
        // Every field is named, so that a new field of `Row` must be given either to the profile or to the stored row.
        let Row {
            player_id,
            name,
            meta,
            score: _,
            subscores: _,
            tied: _,
        } = row;
        let fingerprint = fingerprint((player_id, name, meta));
        let is_same = |&id: &ProfileId| self.profiles[id as usize].fingerprint == fingerprint;
        if let Some(&id) = self.by_fingerprint.find(fingerprint, is_same) {
            return id;
        }

        let mut fields = Map::from_iter([("player_id".to_owned(), json!(player_id))]);
        set_name(&mut fields, name.as_deref());
        if !meta.is_empty() {
            fields.insert("meta".to_owned(), json!(meta));
        }
        if self.dictionary.is_empty() {
            self.dictionary = dictionary_from(fields.clone(), player_id);
        }
        let id = self.profiles.insert(Profile {
            fingerprint,
            player: PlayerKey::of(player_id),
            digest: PlayerDigest::of(player_id),
            fields: self.compress(&fields),
        }) as ProfileId;
        self.by_fingerprint.insert_unique(fingerprint, id, |&id| {
            self.profiles[id as usize].fingerprint
        });
        id
    }

    fn compress(&self, fields: &Map<String, Value>) -> Box<[u8]> {
        let text = without_braces(fields);
        let compressed = block::compress_prepend_size_with_dict(text.as_bytes(), &self.dictionary);
        compressed.as_slice().into()
    }

    pub fn player(&self, id: ProfileId) -> PlayerKey {
        self.profiles[id as usize].player
    }

    pub fn has_hidden(&self) -> bool {
        !self.hidden.is_empty()
    }

    pub fn is_hidden(&self, id: ProfileId) -> bool {
        self.hidden.contains_key(&id)
    }

    /// Appends the members of the profile's JSON object.
    pub fn write_fields(&self, id: ProfileId, out: &mut Vec<u8>) {
        let (length, compressed) = block::uncompressed_size(&self.profiles[id as usize].fields)
            .expect("the length was stored");
        let start = out.len();
        out.resize(start + length, 0);
        block::decompress_into_with_dict(compressed, &mut out[start..], &self.dictionary)
            .expect("it was compressed with this dictionary");
    }

    /// Applies a ruling to all of a player's profiles, and returns their ids.
    pub fn redact(
        &mut self,
        player: PlayerDigest,
        kind: &RedactionKind,
        now: Millis,
    ) -> Vec<ProfileId> {
        let ids: Vec<ProfileId> = self
            .profiles
            .iter()
            .filter(|(_, profile)| profile.digest == player)
            .map(|(id, _)| id as ProfileId)
            .collect();
        for &id in &ids {
            if self.hidden.get(&id) == Some(&Hidden::Erased) {
                continue;
            }
            match kind {
                RedactionKind::Ban => drop(self.hidden.insert(id, Hidden::Banned { at: now })),
                RedactionKind::Erase => drop(self.hidden.insert(id, Hidden::Erased)),
                RedactionKind::Unban => drop(self.hidden.remove(&id)),
                RedactionKind::Rename(name) => self.rename(id, name.as_deref()),
            }
        }
        ids
    }

    fn rename(&mut self, id: ProfileId, name: Option<&str>) {
        let mut json = vec![b'{'];
        self.write_fields(id, &mut json);
        json.push(b'}');
        let mut fields = serde_json::from_slice(&json).expect("it was written as JSON");
        set_name(&mut fields, name);
        self.profiles[id as usize].fields = self.compress(&fields);
    }

    /// Returns the profiles that were banned so long ago that the ranking must know of it.
    pub fn banned_long_ago(&self, now: Millis) -> Vec<ProfileId> {
        let is_old_ban = |hidden: Hidden| matches!(hidden, Hidden::Banned { at } if now - at >= BAN_REACHES_RANKING_WITHIN);
        let hidden = self.hidden.iter();
        hidden
            .filter(|(_, hidden)| is_old_ban(**hidden))
            .map(|(&id, _)| id)
            .collect()
    }

    /// Keeps the profile for the rows that have it, but makes `find_or_insert` store a new one.
    pub fn stop_reusing(&mut self, id: ProfileId) {
        let fingerprint = self.profiles[id as usize].fingerprint;
        if let Ok(entry) = self
            .by_fingerprint
            .find_entry(fingerprint, |&other| other == id)
        {
            entry.remove();
        }
    }

    /// Forgets every profile that is not among `used`.
    pub fn keep_only(&mut self, used: impl Iterator<Item = ProfileId>) {
        let mut is_used = vec![false; self.profiles.capacity()];
        used.for_each(|id| is_used[id as usize] = true);
        self.profiles.retain(|id, _| is_used[id]);
        self.by_fingerprint.retain(|id| is_used[*id as usize]);
        self.hidden.retain(|id, _| is_used[*id as usize]);
    }
}

fn set_name(fields: &mut Map<String, Value>, name: Option<&str>) {
    match name {
        Some(name) => fields.insert("name".to_owned(), json!(name)),
        None => fields.remove("name"),
    };
}

fn without_braces(object: &Map<String, Value>) -> String {
    let text = serde_json::to_string(object).expect("it has only string keys");
    text[1..text.len() - 1].to_owned()
}

/// The id and the name are left out. No other profile has them, and the dictionary outlasts an erasure.
fn dictionary_from(mut fields: Map<String, Value>, player_id: &str) -> Vec<u8> {
    set_name(&mut fields, Some(""));
    let mut dictionary = without_braces(&fields).replace(player_id, "").into_bytes();
    dictionary.truncate(MAX_DICTIONARY_BYTES);
    dictionary
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::frame::Score;

    #[test]
    fn profiles_with_a_team_and_an_avatar_take_under_half_the_size_of_their_json() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut profiles = Profiles::default();
        let mut json = Vec::new();
        for number in 0..100 {
            let player_id = format!("{:032x}", random.u128(..));
            let avatar = format!("https://cdn.example.com/avatars/{player_id}.png");
            let team = format!("Team {}", number % 20);
            let labels = [("avatar".to_owned(), avatar), ("team".to_owned(), team)];
            let id = profiles.find_or_insert(&Row {
                name: Some(format!("{:x}", random.u32(..)).into()),
                meta: Arc::new(labels.into_iter().collect()),
                ..Row::new(player_id, Score::new(0.0))
            });
            profiles.write_fields(id, &mut json);
        }
        let stored = profiles.profiles.iter();
        let bytes: usize = stored.map(|(_, profile)| profile.fields.len()).sum();
        assert!(bytes < json.len() / 2, "{bytes} of {} bytes", json.len());
    }
}
