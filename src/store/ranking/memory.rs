//! A ranking of one season, in this process's memory.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::RwLock;

use super::{Located, Ranking};
use crate::{
    board::{Rules, Season, SortKey, Standing},
    frame::{Row, Rows},
    store::StoreError,
};

pub struct MemoryRanking {
    rules: Rules,
    index: RwLock<Index>,
}

/// Both maps always hold the same players.
#[derive(Default)]
struct Index {
    in_order: indexset::BTreeMap<SortKey, Arc<Row>>,
    keys: HashMap<Box<str>, SortKey>,
}

impl MemoryRanking {
    pub fn new(rules: Rules) -> Self {
        Self { rules, index: RwLock::default() }
    }

    /// Replaces these players' standings. Readers see all of the batch or none of it.
    pub fn set(&self, standings: impl IntoIterator<Item = Standing>) {
        let mut index = self.index.write();
        for standing in standings {
            let key = SortKey::new(&self.rules, &standing);
            let row = Row::from_standing(standing, self.rules.decimals);
            if let Some(old_key) = index.keys.insert(row.player_id.clone(), key.clone()) {
                index.in_order.remove(&old_key);
            }
            index.in_order.insert(key, Arc::new(row));
        }
    }

    pub fn remove(&self, player_id: &str) {
        let mut index = self.index.write();
        if let Some(key) = index.keys.remove(player_id) {
            index.in_order.remove(&key);
        }
    }
}

#[async_trait]
impl Ranking for MemoryRanking {
    async fn rows(&self, _: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        let index = self.index.read();
        Ok((offset..offset + count).map_while(|at| Some(index.in_order.get_index(at)?.1.clone())).collect())
    }

    async fn locate(&self, _: &Season, player_id: &str) -> Result<Option<Located>, StoreError> {
        let index = self.index.read();
        Ok(index
            .keys
            .get(player_id)
            .map(|key| Located { index: index.in_order.rank(key), player_id: player_id.into() }))
    }

    async fn total(&self, _: &Season) -> Result<usize, StoreError> {
        Ok(self.index.read().keys.len())
    }

    async fn better_than(&self, _: &Season, row: &Row) -> Result<usize, StoreError> {
        let index = self.index.read();
        let key = index.keys.get(&row.player_id).map(|key| key.start_of_tie(&self.rules));
        Ok(key.map_or(index.keys.len(), |key| index.in_order.rank(&key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_top_agrees_with_a_sorted_list_after_random_operations() {
        let mut random = fastrand::Rng::with_seed(1);
        let ranking = MemoryRanking::new(Rules::default());
        let mut model = HashMap::new();
        for step in 1..=20_000 {
            let player_id = format!("p{}", random.u32(..4000));
            if random.u8(..5) == 0 {
                ranking.remove(&player_id);
                model.remove(&player_id);
            } else {
                let score = random.i64(-20..20);
                model.insert(player_id.clone(), (-score, step));
                ranking.set([Standing { player_id, score, ended_at_ms: step, ..Standing::default() }]);
            }
            if step % 1000 == 0 {
                let mut expected: Vec<&str> = model.keys().map(String::as_str).collect();
                expected.sort_by_key(|id| model[*id]);
                let top = ranking.rows(&Rules::default().calendar.current(0), 0, 4000).await.unwrap();
                assert_eq!(top.iter().map(|row| &*row.player_id).collect::<Vec<_>>(), expected);
            }
        }
    }
}
