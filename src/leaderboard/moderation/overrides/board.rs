//! An attached or merged board as its overrides make it look. Its own rows are still only read.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::store::OverrideStore;
use crate::{
    board::{Season, SeasonId},
    frame::{PlayerDigest, Redaction, RedactionKind, Redactions, Row, Rows, State},
    leaderboard::rules::{overrides::Overrides, ruling::Action},
    source::{LazyRows, Located, Placed, Ranking, Selection, Source, decode_all},
    store::StoreError,
};

/// Reads that come this close together, as those of followed players do, ask only once where the banned players are.
const GAPS_KEPT_FOR: Duration = Duration::from_millis(50);
/// How old the overrides may be for a tick, and for a read.
pub(super) const AGE_FOR_A_TICK: Duration = Duration::from_millis(15);
pub(super) const AGE_FOR_A_READ: Duration = Duration::from_millis(200);

pub struct OverriddenBoard {
    pub plain: Source,
    pub(super) store: Arc<OverrideStore>,
    last_gaps: Mutex<Option<Gaps>>,
}

/// Where the banned players of these overrides were in a season, and when.
struct Gaps {
    indexes: Vec<usize>,
    overrides: Arc<Overrides>,
    season: SeasonId,
    read_at: Instant,
}

impl OverriddenBoard {
    pub fn new(plain: Source, store: &Arc<OverrideStore>) -> Arc<Self> {
        Arc::new(Self {
            plain,
            store: store.clone(),
            last_gaps: Mutex::default(),
        })
    }

    pub fn source(self: &Arc<Self>) -> Source {
        Source {
            ranking: self.clone(),
            ..self.plain.clone()
        }
    }

    /// Returns the time by which publishers pick the current season. A freeze that went by another could miss that season.
    pub async fn now_ms(&self) -> Result<i64, StoreError> {
        Ok(self.store.now_ms().await?.cast_signed())
    }

    pub(super) async fn overrides(&self, age: Duration) -> Result<Arc<Overrides>, StoreError> {
        self.store.get(&self.plain.id, age).await
    }

    /// Returns the indexes of the banned players in the plain board, in order.
    async fn gaps(&self, season: &Season) -> Result<(Vec<usize>, Arc<Overrides>), StoreError> {
        let overrides = self.overrides(AGE_FOR_A_READ).await?;
        if overrides.frozen_rows(season).is_some() {
            return Err(StoreError::Unreachable("the board is frozen".into()));
        }
        if overrides.banned.is_empty() {
            return Ok((Vec::new(), overrides));
        }
        let asked_at = Instant::now();
        let is_recent = |last: &Gaps| {
            Arc::ptr_eq(&last.overrides, &overrides)
                && last.season == season.id
                && asked_at < last.read_at + GAPS_KEPT_FOR
        };
        if let Some(last) = &*self.last_gaps.lock()
            && is_recent(last)
        {
            return Ok((last.indexes.clone(), overrides));
        }
        let found = try_join_all(
            overrides
                .banned
                .iter()
                .map(|text| self.plain.ranking.locate(season, text)),
        )
        .await?;
        let mut indexes: Vec<usize> = found
            .into_iter()
            .flatten()
            .map(|located| located.index)
            .collect();
        indexes.sort_unstable();
        *self.last_gaps.lock() = Some(Gaps {
            indexes: indexes.clone(),
            overrides: overrides.clone(),
            season: season.id.clone(),
            read_at: asked_at,
        });
        Ok((indexes, overrides))
    }

    /// Returns the ids that the rows of the banned players have.
    fn banned_ids(&self, overrides: &Overrides) -> Vec<Box<str>> {
        overrides
            .banned
            .iter()
            .map(|text| self.shown_id(text))
            .collect()
    }

    pub(super) fn without_banned(
        &self,
        rows: &[Arc<Row>],
        overrides: &Overrides,
        count: usize,
    ) -> Rows {
        let banned = self.banned_ids(overrides);
        rows.iter()
            .filter(|row| !banned.contains(&row.player_id))
            .take(count)
            .cloned()
            .collect()
    }
}

/// Returns how many of the first `count` places are not those of banned players. Each of those is found by a read of
/// its own while the set moves, so two can seem to have the same place.
fn without_gaps(count: usize, gaps: &[usize]) -> usize {
    count.saturating_sub(gaps.partition_point(|&gap| gap < count))
}

#[async_trait]
impl Ranking for OverriddenBoard {
    async fn prepare(&self, season: &Season) -> Result<State, StoreError> {
        let overrides = self.overrides(AGE_FOR_A_TICK).await?;
        if overrides.frozen_rows(season).is_some() {
            Ok(State::Frozen)
        } else {
            self.plain.ranking.prepare(season).await
        }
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
        let (gaps, overrides) = if offset == 0 {
            (Vec::new(), self.overrides(AGE_FOR_A_READ).await?)
        } else {
            self.gaps(season).await?
        };
        if let Some(frozen) = overrides.frozen_rows(season) {
            // Overrides of format 1 may have a whole JSON member as a frozen row's id.
            let public = |row: &Arc<Row>| {
                Arc::new(Row {
                    player_id: self.shown_id(&row.player_id),
                    ..Row::clone(row)
                })
            };
            return Ok(Box::new(self.without_banned(
                &frozen.iter().map(public).collect::<Rows>(),
                &overrides,
                count,
            )));
        }
        let start = gaps
            .iter()
            .fold(offset, |start, &gap| start + usize::from(gap < start));
        let all = self
            .plain
            .ranking
            .lazy_rows(season, start, count + overrides.banned.len())
            .await?;
        let banned = self.banned_ids(&overrides);
        if banned.is_empty() {
            return Ok(all);
        }
        let banned: HashSet<&str> = banned.iter().map(|player_id| &**player_id).collect();
        let chosen = (0..all.count())
            .filter(|&at| !banned.contains(&*all.player_id(at)))
            .take(count)
            .collect();
        Ok(Box::new(Selection { all, chosen }))
    }

    async fn locate(
        &self,
        season: &Season,
        player_id: &str,
    ) -> Result<Option<Located>, StoreError> {
        let ((gaps, overrides), found) = tokio::try_join!(
            self.gaps(season),
            self.plain.ranking.locate(season, player_id)
        )?;
        let found = found.filter(|found| !self.banned_ids(&overrides).contains(&found.player_id));
        Ok(found.map(|found| Located {
            index: without_gaps(found.index, &gaps),
            ..found
        }))
    }

    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError> {
        let overrides = self.overrides(AGE_FOR_A_READ).await?;
        let up_to = overrides.last_ruling();
        // A merged board passes on its regions' rulings. They must not undo a ban here, or change the frozen rows.
        let mut from_regions = self.plain.ranking.redactions(after).await?.new;
        from_regions.retain(|redaction| {
            let is_of = |id: &str| PlayerDigest::of(id) == redaction.player;
            let mut frozen_rows = overrides.frozen.iter().flat_map(|frozen| &frozen.rows);
            !overrides.banned.iter().any(|id| is_of(id))
                && !frozen_rows.any(|row| is_of(&row.player_id))
        });
        if up_to == after {
            return Ok(Redactions {
                up_to,
                new: from_regions,
            });
        }
        let redaction = |text: &String, kind| Redaction {
            player: PlayerDigest::of(&self.shown_id(text)),
            kind,
        };
        let recent = overrides
            .log
            .iter()
            .filter(|logged| logged.number > after)
            .map(|logged| &logged.ruling);
        let unbanned = recent
            .filter(|ruling| ruling.action == Action::Unban)
            .flat_map(|ruling| &ruling.player_id);
        // The log keeps only the last rulings, so every ban that is in force is repeated.
        let bans = overrides
            .banned
            .iter()
            .map(|text| redaction(text, RedactionKind::Ban));
        Ok(Redactions {
            up_to,
            new: unbanned
                .map(|text| redaction(text, RedactionKind::Unban))
                .chain(bans)
                .chain(from_regions)
                .collect(),
        })
    }

    fn shown_id(&self, text: &str) -> Box<str> {
        self.plain.ranking.shown_id(text)
    }

    fn stale_regions(&self, season: &Season) -> Vec<String> {
        self.plain.ranking.stale_regions(season)
    }

    async fn players(
        &self,
        season: &Season,
        player_ids: &[&str],
    ) -> Result<Vec<Placed>, StoreError> {
        let ((gaps, overrides), mut found) = tokio::try_join!(
            self.gaps(season),
            self.plain.ranking.players(season, player_ids)
        )?;
        let banned = self.banned_ids(&overrides);
        found.retain(|placed| !banned.contains(&placed.row.player_id));
        found
            .iter_mut()
            .for_each(|placed| placed.index = without_gaps(placed.index, &gaps));
        Ok(found)
    }

    async fn total(&self, season: &Season) -> Result<usize, StoreError> {
        let ((gaps, _), total) =
            tokio::try_join!(self.gaps(season), self.plain.ranking.total(season))?;
        Ok(total.saturating_sub(gaps.len()))
    }

    async fn better_than(&self, season: &Season, row: &Row) -> Result<usize, StoreError> {
        let ((gaps, _), ahead) = tokio::try_join!(
            self.gaps(season),
            self.plain.ranking.better_than(season, row)
        )?;
        Ok(without_gaps(ahead, &gaps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        board::{Rules, Standing, Ties},
        leaderboard::Ruling,
        source::MemoryRanking,
        store::{control::MemoryControl, frame_log::MemoryLog},
    };

    #[tokio::test(start_paused = true)]
    async fn every_read_is_that_of_a_board_without_the_hidden_players() {
        let (rules, mut random) = (
            Rules {
                ties: Ties::Shared,
                ..Rules::default()
            },
            fastrand::Rng::with_seed(3),
        );
        let [whole, without] = [(); 2].map(|()| Arc::new(MemoryRanking::new(rules.clone())));
        let players: Vec<_> = (0..30)
            .map(|number| Standing {
                player_id: format!("p{number}"),
                score: random.i64(0..8),
                ..Standing::default()
            })
            .collect();
        [&whole, &without]
            .iter()
            .for_each(|ranking| ranking.set(players.clone()));
        let [whole, expected] = [whole, without.clone()].map(|ranking| Source {
            id: "g/m".parse().unwrap(),
            rules: rules.clone(),
            ranking,
        });
        let (board, season) = (
            OverriddenBoard::new(
                whole,
                &OverrideStore::without_backup(
                    Arc::new(MemoryLog::default()),
                    Arc::new(MemoryControl::default()),
                ),
            ),
            rules.calendar.current(0),
        );
        for _ in 0..25 {
            let banned = format!("p{}", random.usize(..32));
            without.remove(&banned);
            board
                .rule(Ruling {
                    player_id: Some(banned),
                    ..Ruling::new(Action::Ban)
                })
                .await
                .unwrap();
            for (at, player) in players.iter().enumerate() {
                assert_eq!(
                    board.source().page(&season, at, 3).await,
                    expected.page(&season, at, 3).await
                );
                assert_eq!(
                    board.source().around(&season, &player.player_id, 2).await,
                    expected.around(&season, &player.player_id, 2).await
                );
            }
            let ids: Vec<&str> = players.iter().map(|player| &*player.player_id).collect();
            assert_eq!(
                board.source().players(&season, &ids).await,
                expected.players(&season, &ids).await
            );
            assert_eq!(
                board.total(&season).await,
                expected.ranking.total(&season).await
            );
        }
    }

    #[test]
    fn hidden_players_who_were_each_read_as_the_leader_leave_the_next_one_first() {
        assert_eq!(
            [1, 2, 5].map(|count| without_gaps(count, &[0, 0, 3])),
            [0, 0, 2]
        );
    }
}
