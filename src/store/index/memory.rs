//! Rankings in this process's memory.

use std::{collections::HashMap, hash::BuildHasher};

use async_trait::async_trait;
use hashbrown::HashTable;
use parking_lot::RwLock;

use super::{Change, Index, Label, Question, Reply};
use crate::{
    board::{Entry, SeasonId},
    store::StoreError,
};

/// One table for millions would stop every reader for a second when it grows.
const TABLES: usize = 64;

/// The entry's first bytes come before it, so that most comparisons follow no pointer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Slot(u64, u64, Entry);

impl Slot {
    fn new(entry: Entry) -> Self {
        let word =
            |at: usize| u64::from_be_bytes(*entry.as_bytes()[at..].first_chunk().expect("a key has two numbers"));
        Self(word(0), word(8), entry)
    }
}

/// One season. Both collections always hold the same entries.
pub struct Tree {
    in_order: indexset::BTreeSet<Slot>,
    by_player: [HashTable<Entry>; TABLES],
    hasher: foldhash::quality::RandomState,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            in_order: Default::default(),
            by_player: std::array::from_fn(|_| HashTable::new()),
            hasher: Default::default(),
        }
    }
}

impl Tree {
    /// A table uses the lowest and the highest bits of a hash.
    fn place(&self, player_id: &[u8]) -> (usize, u64) {
        let hash = self.hasher.hash_one(player_id);
        ((hash >> 40) as usize % TABLES, hash)
    }

    pub fn apply(&mut self, change: &Change) {
        let player_id = match change {
            Change::Put(entry) => entry.player_id(),
            Change::Remove(player_id) => player_id.as_bytes(),
        };
        let (table, hash) = self.place(player_id);
        if let Ok(old) = self.by_player[table].find_entry(hash, |entry| entry.player_id() == player_id) {
            self.in_order.remove(&Slot::new(old.remove().0));
        }
        if let Change::Put(entry) = change {
            self.by_player[table].insert_unique(hash, entry.clone(), |entry| self.hasher.hash_one(entry.player_id()));
            self.in_order.insert(Slot::new(entry.clone()));
        }
    }

    fn at(&self, index: usize) -> Option<&Entry> {
        Some(&self.in_order.get_index(index)?.2)
    }

    pub fn answer(&self, question: Question) -> Reply {
        let locate = |player_id: &&str| {
            let (table, hash) = self.place(player_id.as_bytes());
            let entry = self.by_player[table].find(hash, |entry| entry.player_id() == player_id.as_bytes())?;
            Some((self.in_order.rank(&Slot::new(entry.clone())), entry.clone()))
        };
        let count = self.in_order.len();
        match question {
            Question::Range { offset, count: wanted } => {
                let found = (offset..count.min(offset + wanted)).map(|index| Some((index, self.at(index)?.clone())));
                Reply { count, found: found.collect() }
            }
            Question::Players(players) => Reply { count, found: players.iter().map(locate).collect() },
            Question::Ahead(bytes) => {
                let (mut low, mut high) = (0, count);
                while low < high {
                    let middle = low.midpoint(high);
                    let is_ahead = self.at(middle).is_some_and(|entry| entry.as_bytes() < bytes);
                    (low, high) = if is_ahead { (middle + 1, high) } else { (low, middle) };
                }
                Reply { count: low, found: Vec::new() }
            }
            Question::Total => Reply { count, found: Vec::new() },
        }
    }
}

#[derive(Default)]
pub struct MemoryIndex(RwLock<HashMap<SeasonId, (Label, Tree)>>);

#[async_trait]
impl Index for MemoryIndex {
    async fn ask(&self, season: &SeasonId, question: Question<'_>) -> Result<(Label, Reply), StoreError> {
        Ok(self.0.read().get(season).map(|(label, tree)| (label.clone(), tree.answer(question))).unwrap_or_default())
    }

    async fn apply(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[Change],
    ) -> Result<Label, StoreError> {
        let mut seasons = self.0.write();
        let label = seasons.get(season).map_or(&[][..], |(label, _)| label);
        if label != expected {
            return Ok(label.to_vec());
        }
        if next.is_empty() {
            let dropped = seasons.remove(season);
            // Freeing millions of entries takes longer than a tick.
            tokio::task::spawn_blocking(|| drop(dropped));
        } else {
            let (label, tree) = seasons.entry(season.clone()).or_default();
            *label = next.to_vec();
            changes.iter().for_each(|change| tree.apply(change));
        }
        Ok(next.to_vec())
    }
}
