//! A ranking of one season that is given its standings directly, for the demo, benchmarks and
//! tests.

use async_trait::async_trait;
use parking_lot::RwLock;

use super::entry_ranking::EntryRanking;
use crate::{
    board::{Entry, RankingChange, Rules, Season, Standing},
    store::{
        StoreError,
        ranking::{Question, Reply, Tree},
    },
};

pub struct MemoryRanking {
    rules: Rules,
    tree: RwLock<Tree>,
}

impl MemoryRanking {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            tree: RwLock::default(),
        }
    }

    /// Replaces these players' standings. Readers see all of the batch or none of it.
    pub fn set(&self, standings: impl IntoIterator<Item = Standing>) {
        let put = |standing| RankingChange::Put(Entry::new(&self.rules, &standing));
        self.tree
            .write()
            .apply(&standings.into_iter().map(put).collect::<Vec<_>>());
    }

    pub fn remove(&self, player_id: &str) {
        self.tree
            .write()
            .apply(&[RankingChange::Remove(player_id.to_owned())]);
    }
}

#[async_trait]
impl EntryRanking for MemoryRanking {
    fn rules(&self) -> &Rules {
        &self.rules
    }

    async fn ask(&self, _: &Season, question: Question<'_>) -> Result<Reply, StoreError> {
        Ok(self.tree.read().answer(question))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::source::ranking::Ranking;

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
                ranking.set([Standing {
                    player_id,
                    score,
                    ended_at_ms: step,
                    ..Standing::default()
                }]);
            }
            if step % 1000 == 0 {
                let mut expected: Vec<&str> = model.keys().map(String::as_str).collect();
                expected.sort_by_key(|id| model[*id]);
                let top = ranking
                    .rows(&Rules::default().calendar.current(0), 0, 4000)
                    .await
                    .unwrap();
                assert_eq!(
                    top.iter().map(|row| &*row.player_id).collect::<Vec<_>>(),
                    expected
                );
            }
        }
    }
}
