//! Rankings in this process's memory.

use std::{
    collections::{BTreeSet, HashMap},
    hash::BuildHasher,
};

use async_trait::async_trait;
use hashbrown::HashTable;
use parking_lot::RwLock;

use super::store::{Cursor, Question, RankingStore, Reply};
use crate::{
    board::{Entry, RankingChange, SeasonId},
    store::StoreError,
};

/// Players are spread over this many hash tables, because one table for millions would
/// stop every reader for a second when it grows.
const TABLES: usize = 64;
/// While a ranking is built, entries are gathered and then inserted in order, which in a ranking of
/// millions is four times as fast. This many take well under a tick.
const MOST_STAGED: usize = 100_000;

/// The entry's first bytes come before it, so that most comparisons follow no pointer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Slot(u64, u64, Entry);

impl Slot {
    fn new(entry: Entry) -> Self {
        let word = |at: usize| {
            u64::from_be_bytes(
                *entry.as_bytes()[at..]
                    .first_chunk()
                    .expect("a key has two numbers"),
            )
        };
        Self(word(0), word(8), entry)
    }
}

/// One season's ranking. Each entry is in `by_player`, and in one of the sets.
pub struct Tree {
    in_order: indexset::BTreeSet<Slot>,
    staged: BTreeSet<Slot>,
    by_player: [HashTable<Entry>; TABLES],
    hasher: foldhash::quality::RandomState,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            in_order: Default::default(),
            staged: BTreeSet::new(),
            by_player: std::array::from_fn(|_| HashTable::new()),
            hasher: Default::default(),
        }
    }
}

impl Tree {
    /// Returns the player's table and hash. The middle bits pick the table, since a table uses the
    /// lowest and the highest itself.
    fn place(&self, player_id: &[u8]) -> (usize, u64) {
        let hash = self.hasher.hash_one(player_id);
        ((hash >> 40) as usize % TABLES, hash)
    }

    pub fn apply(&mut self, changes: &[RankingChange]) {
        changes.iter().for_each(|change| self.stage(change));
        for slot in std::mem::take(&mut self.staged) {
            self.in_order.insert(slot);
        }
    }

    /// Answers lack the change until the next `apply`.
    fn stage(&mut self, change: &RankingChange) {
        let player_id = match change {
            RankingChange::Put(entry) => entry.player_id(),
            RankingChange::Remove(player_id) => player_id.as_bytes(),
        };
        let (table, hash) = self.place(player_id);
        if let Ok(old) =
            self.by_player[table].find_entry(hash, |entry| entry.player_id() == player_id)
        {
            let old = Slot::new(old.remove().0);
            if !self.in_order.remove(&old) {
                self.staged.remove(&old);
            }
        }
        if let RankingChange::Put(entry) = change {
            self.by_player[table].insert_unique(hash, entry.clone(), |entry| {
                self.hasher.hash_one(entry.player_id())
            });
            self.staged.insert(Slot::new(entry.clone()));
        }
    }

    fn at(&self, index: usize) -> Option<&Entry> {
        Some(&self.in_order.get_index(index)?.2)
    }

    pub fn answer(&self, question: Question) -> Reply {
        let locate = |player_id: &&str| {
            let (table, hash) = self.place(player_id.as_bytes());
            let entry = self.by_player[table]
                .find(hash, |entry| entry.player_id() == player_id.as_bytes())?;
            Some((self.in_order.rank(&Slot::new(entry.clone())), entry.clone()))
        };
        let count = self.in_order.len();
        match question {
            Question::Range {
                offset,
                count: wanted,
            } => {
                let found = (offset..count.min(offset + wanted))
                    .map(|index| Some((index, self.at(index)?.clone())));
                Reply {
                    count,
                    found: found.collect(),
                }
            }
            Question::Players(players) => Reply {
                count,
                found: players.iter().map(locate).collect(),
            },
            Question::Ahead(bytes) => {
                let (mut low, mut high) = (0, count);
                while low < high {
                    let middle = low.midpoint(high);
                    let is_ahead = self
                        .at(middle)
                        .is_some_and(|entry| entry.as_bytes() < bytes);
                    (low, high) = if is_ahead {
                        (middle + 1, high)
                    } else {
                        (low, middle)
                    };
                }
                Reply {
                    count: low,
                    found: Vec::new(),
                }
            }
            Question::Total => Reply {
                count,
                found: Vec::new(),
            },
        }
    }
}

#[derive(Default)]
pub struct MemoryRankings(RwLock<HashMap<SeasonId, (Cursor, Tree)>>);

impl MemoryRankings {
    fn update(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        change: impl FnOnce(&mut Tree),
    ) -> Cursor {
        let mut seasons = self.0.write();
        let cursor = seasons.get(season).map_or(&[][..], |(cursor, _)| cursor);
        if cursor != expected {
            return cursor.to_vec();
        }
        if next.is_empty() {
            let dropped = seasons.remove(season);
            // Freeing millions of entries takes longer than a tick.
            tokio::task::spawn_blocking(|| drop(dropped));
        } else {
            let (cursor, tree) = seasons.entry(season.clone()).or_default();
            *cursor = next.to_vec();
            change(tree);
        }
        next.to_vec()
    }
}

#[async_trait]
impl RankingStore for MemoryRankings {
    async fn ask(
        &self,
        season: &SeasonId,
        question: Question<'_>,
    ) -> Result<(Cursor, Reply), StoreError> {
        Ok(self
            .0
            .read()
            .get(season)
            .map(|(cursor, tree)| (cursor.clone(), tree.answer(question)))
            .unwrap_or_default())
    }

    async fn apply(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[RankingChange],
    ) -> Result<Cursor, StoreError> {
        Ok(self.update(season, expected, next, |tree| tree.apply(changes)))
    }

    async fn build(
        &self,
        season: &SeasonId,
        expected: &[u8],
        next: &[u8],
        changes: &[RankingChange],
    ) -> Result<Cursor, StoreError> {
        Ok(self.update(season, expected, next, |tree| {
            match tree.staged.len() < MOST_STAGED {
                true => changes.iter().for_each(|change| tree.stage(change)),
                false => tree.apply(changes),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::board::{Rules, Standing};

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn staged_changes_give_the_same_order_as_applied_ones(
            steps in prop::collection::vec((0..6u8, prop::option::of(0..4i64), any::<bool>()), 0..40),
        ) {
            let (mut tree, mut model) = (Tree::default(), HashMap::new());
            for (player, score, is_staged) in steps {
                let player_id = player.to_string();
                let standing = |score| Standing { player_id: player_id.clone(), score, ..Standing::default() };
                let entry = score.map(|score| Entry::new(&Rules::default(), &standing(score)));
                model.insert(player, entry.clone());
                let change = entry.map_or(RankingChange::Remove(player_id), RankingChange::Put);
                if is_staged { tree.stage(&change) } else { tree.apply(&[change]) }
            }
            tree.apply(&[]);
            let expected: BTreeSet<_> = model.into_values().flatten().collect();
            let found: Vec<_> = expected.into_iter().enumerate().map(Some).collect();
            prop_assert_eq!(tree.answer(Question::Range { offset: 0, count: 9 }), Reply { count: found.len(), found });
        }
    }
}
