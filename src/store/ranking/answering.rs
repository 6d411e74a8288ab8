//! Every ranking that is made of entries, whether in memory, in Redis or in an archive.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Located, Ranking};
use crate::{
    board::{Rules, Season, SortKey},
    frame::{Row, Rows, State},
    store::{
        StoreError,
        index::{Question, Reply},
    },
};

#[async_trait]
pub trait Answering: Send + Sync {
    fn rules(&self) -> &Rules;

    async fn ask(&self, season: &Season, question: Question<'_>) -> Result<Reply, StoreError>;

    /// As [`Ranking::prepare`].
    async fn settle(&self, _: &Season) -> Result<State, StoreError> {
        Ok(State::Live)
    }

    /// As [`Ranking::amended_at_ms`].
    fn amended_at_ms(&self, _: &Season) -> Option<i64> {
        None
    }
}

#[async_trait]
impl<T: Answering> Ranking for T {
    async fn prepare(&self, season: &Season) -> Result<State, StoreError> {
        self.settle(season).await
    }

    fn amended_at_ms(&self, season: &Season) -> Option<i64> {
        Answering::amended_at_ms(self, season)
    }

    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        let found = self.ask(season, Question::Range { offset, count }).await?.found;
        let rows = found.into_iter().map(|found| Some(Arc::new(Row::from_entry(&found?.1, self.rules())?)));
        rows.collect::<Option<_>>()
            .ok_or_else(|| StoreError::Refused("its ranking has an entry that is not ours".into()))
    }

    async fn locate(&self, season: &Season, player_id: &str) -> Result<Option<Located>, StoreError> {
        let found = self.ask(season, Question::Players(&[player_id])).await?.found.pop().flatten();
        Ok(found.map(|(index, _)| Located { index, player_id: player_id.into() }))
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        Ok(self.ask(season, Question::Total).await?.count)
    }

    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        let tie = SortKey::start_of_tie(self.rules(), row.score.units(self.rules().decimals), &row.subscores);
        Ok(self.ask(season, Question::Ahead(&tie)).await?.count)
    }
}
