//! The trait that every kind of board implements, and the values that it returns.

use std::sync::Arc;

use async_trait::async_trait;

use super::lazy_rows::LazyRows;
use crate::{
    board::{Entry, Season},
    certificate::Certificate,
    frame::{Approximate, Redactions, Row, Rows, Standing, State},
    store::StoreError,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Located {
    /// How many players are ahead.
    pub index: usize,
    /// The id as the player's row shows it, which may differ from the text that was looked up.
    pub player_id: Box<str>,
    /// The member of the sorted set, if the id is only its digest. Unlike the digest, it finds the
    /// player at any rank.
    pub member: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    pub row: Arc<Row>,
    /// How many players are ahead.
    pub index: usize,
    /// The place, if the board has shared places and the index is exact.
    pub place: Option<usize>,
    /// `None` if the index is exact.
    pub estimate: Option<Estimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    pub error_bound: usize,
    /// How many players the whole board had at the same instant.
    pub players: usize,
}

impl Placed {
    pub fn exactly(index: usize, row: Arc<Row>) -> Self {
        Self {
            row,
            index,
            place: None,
            estimate: None,
        }
    }
}

impl From<&Placed> for Standing {
    fn from(
        Placed {
            row,
            index,
            place,
            estimate,
        }: &Placed,
    ) -> Self {
        let approximate = estimate
            .map(|estimate| Approximate::new(index + 1, estimate.error_bound, estimate.players));
        Self {
            rank: estimate.is_none().then_some(index + 1),
            approximate,
            place: *place,
            row: row.clone(),
        }
    }
}

/// What only a board with a ledger can tell.
#[async_trait]
pub trait LedgerReads: Send + Sync {
    /// Returns how long ago a season that has ended last changed, if the last `prepare` found that
    /// to be in the last minutes. It is an age and not a time, because the ledger's clock need not agree with
    /// the caller's.
    fn amended_ms_ago(&self, season: &Season) -> Option<i64>;

    /// Does what [`Ranking::redactions`] does.
    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError>;

    /// Returns one revision, or else the certificate that stands now.
    async fn certified(
        &self,
        season: &Season,
        revision: Option<u32>,
    ) -> Result<Option<Arc<Certificate>>, StoreError>;

    /// Returns those of the players who are on the board, in or below its exact tier, each with how many
    /// are ahead.
    async fn ranks_of(
        &self,
        season: &Season,
        players: &[&str],
    ) -> Result<Vec<(Entry, usize, Option<Estimate>)>, StoreError>;
}

/// The default methods ask for this many rows to get all of them.
const ALL: usize = 1 << 20;

/// A board's players in order. Each method reads the board at one instant, and `Source` builds the
/// reads that need several calls.
///
/// The default methods read every row, which suits only a short board.
#[async_trait]
pub trait Ranking: Send + Sync {
    /// Brings this ranking up to date, so that later reads include everything that any process has
    /// shown. Returns the season's state.
    async fn prepare(&self, _: &Season) -> Result<State, StoreError> {
        Ok(State::Live)
    }

    fn ledger_reads(&self) -> Option<&dyn LedgerReads> {
        None
    }

    /// Returns the bans, renames and erasures after the one with this number, as of the last
    /// `prepare`.
    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError> {
        match self.ledger_reads() {
            Some(ledger) => ledger.redactions(after).await,
            None => Ok(Redactions::none_after(after)),
        }
    }

    /// Returns the id that a player's row has, for any text by which the player can be looked up.
    fn shown_id(&self, text: &str) -> Box<str> {
        text.into()
    }

    /// Returns the regions of a merged board whose rows may be out of date.
    fn stale_regions(&self, _: &Season) -> Vec<String> {
        Vec::new()
    }

    /// Returns up to `count` rows after the best `offset`. `count` is at least 1.
    async fn rows(&self, season: &Season, offset: usize, count: usize) -> Result<Rows, StoreError>;

    /// Returns the same rows as `rows`, but decodes each only when it is needed.
    async fn lazy_rows(
        &self,
        season: &Season,
        offset: usize,
        count: usize,
    ) -> Result<Box<dyn LazyRows + '_>, StoreError> {
        Ok(Box::new(self.rows(season, offset, count).await?))
    }

    /// Returns `None` if the player is not on the board, or is below its exact tier.
    async fn locate(
        &self,
        season: &Season,
        player_id: &str,
    ) -> Result<Option<Located>, StoreError> {
        let found = self.players(season, &[player_id]).await?.pop();
        Ok(found.map(|Placed { index, .. }| Located {
            index,
            player_id: player_id.into(),
            member: None,
        }))
    }

    /// Returns those of the players who are on the board, with the best first. The ids must be
    /// distinct.
    async fn players(
        &self,
        season: &Season,
        player_ids: &[&str],
    ) -> Result<Vec<Placed>, StoreError> {
        let rows = self.rows(season, 0, ALL).await?.into_iter().enumerate();
        Ok(rows
            .filter(|(_, row)| player_ids.contains(&&*row.player_id))
            .map(|(index, row)| Placed::exactly(index, row))
            .collect())
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        Ok(self.rows(season, 0, ALL).await?.len())
    }

    /// Returns how many players have a strictly better score than `row`, whose score must be
    /// finite.
    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        Ok(self
            .rows(season, 0, ALL)
            .await?
            .iter()
            .take_while(|other| !row.ties_with(other))
            .count())
    }
}
