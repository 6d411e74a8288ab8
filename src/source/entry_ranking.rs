//! Turns a ranking of entries, whether in memory, in Redis or in an archive, into a source of rows.

use std::{borrow::Cow, sync::Arc};

use async_trait::async_trait;

use super::{
    lazy_rows::{LazyRows, decode_all, fingerprint},
    ranking::{LedgerReads, Located, Placed, Ranking},
};
use crate::{
    board::{Entry, Rules, Season, SortKey},
    frame::{Row, Rows, State},
    store::{
        StoreError,
        ranking::{Question, Reply},
    },
};

#[async_trait]
pub trait EntryRanking: Send + Sync {
    fn rules(&self) -> &Rules;

    async fn ask(&self, season: &Season, question: Question<'_>) -> Result<Reply, StoreError>;

    /// Does what [`Ranking::prepare`] does.
    async fn prepare_entries(&self, _: &Season) -> Result<State, StoreError> {
        Ok(State::Live)
    }

    fn ledger_reads(&self) -> Option<&dyn LedgerReads> {
        None
    }
}

fn foreign_entry() -> StoreError {
    StoreError::Refused("its ranking has an entry that is not ours".into())
}

fn row(entry: &Entry, rules: &Rules) -> Result<Arc<Row>, StoreError> {
    Row::from_entry(entry, rules)
        .map(Arc::new)
        .ok_or_else(foreign_entry)
}

struct Entries<'a> {
    rules: &'a Rules,
    entries: Vec<Entry>,
}

impl LazyRows for Entries<'_> {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn player_id(&self, at: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.entries[at].player_id())
    }

    fn fingerprint(&self, at: usize) -> u64 {
        fingerprint(self.entries[at].as_bytes())
    }

    fn row(&self, at: usize) -> Result<Arc<Row>, StoreError> {
        row(&self.entries[at], self.rules)
    }
}

#[async_trait]
impl<T: EntryRanking> Ranking for T {
    async fn prepare(&self, season: &Season) -> Result<State, StoreError> {
        self.prepare_entries(season).await
    }

    fn ledger_reads(&self) -> Option<&dyn LedgerReads> {
        EntryRanking::ledger_reads(self)
    }

    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError> {
        decode_all(&*self.lazy_rows(season, offset, count).await?)
    }

    async fn lazy_rows(
        &self,
        season: &Season,
        offset: usize,
        count: usize,
    ) -> Result<Box<dyn LazyRows + '_>, StoreError> {
        let found = self
            .ask(season, Question::Range { offset, count })
            .await?
            .found;
        let entries = found
            .into_iter()
            .map(|found| found.map(|(_, entry)| entry).ok_or_else(foreign_entry));
        Ok(Box::new(Entries {
            rules: self.rules(),
            entries: entries.collect::<Result<_, _>>()?,
        }))
    }

    async fn players(
        &self,
        season: &Season,
        player_ids: &[&str],
    ) -> Result<Vec<Placed>, StoreError> {
        let mut found = match EntryRanking::ledger_reads(self) {
            Some(ledger) => ledger.ranks_of(season, player_ids).await?,
            None => self
                .ask(season, Question::Players(player_ids))
                .await?
                .found
                .into_iter()
                .flatten()
                .map(|(index, entry)| (entry, index, None))
                .collect(),
        };
        found.sort_unstable_by(|(a, ..), (b, ..)| a.cmp(b));
        found
            .into_iter()
            .map(|(entry, index, estimate)| {
                Ok(Placed {
                    estimate,
                    ..Placed::exactly(index, row(&entry, self.rules())?)
                })
            })
            .collect()
    }

    async fn locate(
        &self,
        season: &Season,
        player_id: &str,
    ) -> Result<Option<Located>, StoreError> {
        let found = self
            .ask(season, Question::Players(&[player_id]))
            .await?
            .found
            .pop()
            .flatten();
        Ok(found.map(|(index, _)| Located {
            index,
            player_id: player_id.into(),
            member: None,
        }))
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        Ok(self.ask(season, Question::Total).await?.count)
    }

    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        let tie = SortKey::start_of_tie(
            self.rules(),
            row.score.units(self.rules().decimals),
            &row.subscores,
        );
        Ok(self.ask(season, Question::Ahead(&tie)).await?.count)
    }
}
