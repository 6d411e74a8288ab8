//! Pages and "around me", which work the same way for every kind of ranking.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::ranking::{Placed, Ranking};
use crate::{
    board::{BoardId, Definition, Rules, Season, Ties},
    frame::{Row, Rows, mark_ties},
    store::StoreError,
};

/// A player may be overtaken between two reads, so each attempt reads this many extra rows on both
/// sides.
const MARGINS: [usize; 3] = [2, 32, 512];
pub(super) const READS_AT_ONCE: usize = 32;

/// A board and where its rows come from.
#[derive(Clone)]
pub struct Source {
    pub id: BoardId,
    pub rules: Rules,
    pub ranking: Arc<dyn Ranking>,
}

/// Consecutive rows of a board.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// How many rows are above the first.
    pub offset: usize,
    pub rows: Rows,
    /// The first row's place, which is less than its rank if it is tied with the row above.
    pub first_place: usize,
}

impl Window {
    /// Cuts a window from rows that begin at rank 1.
    pub fn of_top(top: &Rows, offset: usize, count: usize) -> Self {
        let first_place = top
            .iter()
            .take(offset + 1)
            .rposition(|row| !row.tied)
            .unwrap_or(0)
            + 1;
        Self {
            offset,
            rows: top.iter().skip(offset).take(count).cloned().collect(),
            first_place,
        }
    }
}

/// Ranks some players among themselves. `players` must be in order, with the best first.
pub fn positions_among(players: &[Placed], ties: Ties) -> Vec<usize> {
    let mut positions = Vec::with_capacity(players.len());
    for (at, player) in players.iter().enumerate() {
        let shares_place =
            ties == Ties::Shared && at > 0 && player.row.ties_with(&players[at - 1].row);
        positions.push(if shares_place {
            positions[at - 1]
        } else {
            at + 1
        });
    }
    positions
}

impl Source {
    pub fn new(board: &Definition, ranking: impl Ranking + 'static) -> Self {
        Self {
            id: board.id.clone(),
            rules: board.rules(),
            ranking: Arc::new(ranking),
        }
    }

    pub async fn page(
        &self,
        season: &Season,
        offset: usize,
        count: usize,
    ) -> Result<Window, StoreError> {
        let rows = self.ranking.rows(season, offset, count).await?;
        self.window(season, offset, rows).await
    }

    /// Returns the player's row with up to `radius` rows on each side, and the player's index among
    /// them.
    pub async fn around(
        &self,
        season: &Season,
        player_id: &str,
        radius: usize,
    ) -> Result<Option<(Window, usize)>, StoreError> {
        for margin in MARGINS {
            let Some(player) = self.ranking.locate(season, player_id).await? else {
                return Ok(None);
            };
            // The board may move between the two reads, so ranks are taken from the second alone.
            let offset = player.index.saturating_sub(radius + margin);
            let count = player.index - offset + 1 + radius + margin;
            let rows = self.ranking.rows(season, offset, count).await?;
            let Some(at) = rows
                .iter()
                .position(|row| row.player_id == player.player_id)
            else {
                continue;
            };
            if (at >= radius || offset == 0) && (at + radius < count || rows.len() < count) {
                let start = at.saturating_sub(radius);
                let rows = rows[start..rows.len().min(at + radius + 1)].to_vec();
                return Ok(Some((
                    self.window(season, offset + start, rows).await?,
                    at - start,
                )));
            }
        }
        Err(StoreError::Refused(
            "the player's rank changes faster than it can be read".to_owned(),
        ))
    }

    /// Returns those of the players who are on the board, with the best first. The ids must be
    /// distinct.
    pub async fn players(
        &self,
        season: &Season,
        player_ids: &[&str],
    ) -> Result<Vec<Placed>, StoreError> {
        let mut found = if player_ids.is_empty() {
            Vec::new()
        } else {
            self.ranking.players(season, player_ids).await?
        };
        if self.rules.ties == Ties::Shared {
            let places = found
                .iter_mut()
                .filter(|placed| placed.estimate.is_none())
                .map(async |placed| {
                    placed.place = Some(self.place_of(season, placed.index, &placed.row).await?);
                    Ok::<_, StoreError>(())
                });
            stream::iter(places.collect::<Vec<_>>())
                .buffer_unordered(READS_AT_ONCE)
                .try_collect::<()>()
                .await?;
        }
        Ok(found)
    }

    /// Returns the shared place of a row that has `index` rows above it.
    pub async fn place_of(
        &self,
        season: &Season,
        index: usize,
        row: &Row,
    ) -> Result<usize, StoreError> {
        if index == 0 || row.score.finite().is_none() {
            return Ok(index + 1);
        }
        Ok(self.ranking.better_than(season, row).await?.min(index) + 1)
    }

    async fn window(
        &self,
        season: &Season,
        offset: usize,
        mut rows: Rows,
    ) -> Result<Window, StoreError> {
        let mut first_place = offset + 1;
        if self.rules.ties == Ties::Shared {
            mark_ties(&mut rows);
            if let Some(first) = rows.first_mut() {
                first_place = self.place_of(season, offset, first).await?;
                Arc::make_mut(first).tied = first_place <= offset;
            }
        }
        Ok(Window {
            offset,
            rows,
            first_place,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI64, Ordering};

    use async_trait::async_trait;

    use super::*;
    use crate::{
        board::Standing,
        frame::Row,
        source::{memory::MemoryRanking, ranking::Located},
    };

    /// Lets `rush` newcomers overtake everyone after each lookup.
    struct Busy {
        board: MemoryRanking,
        rush: i64,
        arrived: AtomicI64,
    }

    fn player(score: i64) -> Standing {
        Standing {
            player_id: format!("p{score}"),
            score,
            ..Standing::default()
        }
    }

    #[async_trait]
    impl Ranking for Busy {
        async fn rows(
            &self,
            season: &Season,
            offset: usize,
            count: usize,
        ) -> Result<Rows, StoreError> {
            self.board.rows(season, offset, count).await
        }

        async fn locate(
            &self,
            season: &Season,
            player_id: &str,
        ) -> Result<Option<Located>, StoreError> {
            let located = self.board.locate(season, player_id).await;
            let first = self.arrived.fetch_add(self.rush, Ordering::Relaxed);
            self.board.set((first..first + self.rush).map(player));
            located
        }

        async fn total(&self, season: &Season) -> Result<usize, StoreError> {
            self.board.total(season).await
        }

        async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
            self.board.better_than(season, row).await
        }
    }

    #[tokio::test]
    async fn around_is_whole_and_centred_while_the_player_is_overtaken() {
        for rush in [0, 1, 3, 7, 100, 2000] {
            let ranking = Arc::new(Busy {
                board: MemoryRanking::new(Rules::default()),
                rush,
                arrived: 100.into(),
            });
            ranking.board.set((0..100).map(player));
            let source = Source {
                id: "g/m".parse().unwrap(),
                rules: Rules::default(),
                ranking: ranking.clone(),
            };
            let Ok(found) = source
                .around(&source.rules.calendar.current(0), "p50", 5)
                .await
            else {
                assert_eq!(rush, 2000);
                continue;
            };
            let (window, at) = found.unwrap();
            let ahead = ranking.arrived.load(Ordering::Relaxed) as usize - 51;
            assert_eq!(
                (
                    window.offset + at,
                    at,
                    window.rows.len(),
                    &*window.rows[at].player_id
                ),
                (ahead, 5, 11, "p50")
            );
        }
    }
}
