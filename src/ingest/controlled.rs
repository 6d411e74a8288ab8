//! An attached board under its organiser's orders. Its own key is still only read.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Action, Fault, Recorded, Ruling, Verdict,
    controls::{Controls, Held, Orders},
    overview::{Overview, TrueRow},
    record::time,
};
use crate::{
    board::{Season, SeasonId},
    frame::{PlayerDigest, Redaction, RedactionKind, Redactions, Row, Rows, State, TOP},
    source::{LazyRows, Located, Placed, Ranking, Selection, Source, decode_all},
    store::StoreError,
};

/// Each costs the sorted set a command for every read below the top.
const MOST_HIDDEN: usize = 100;
const MAX_MEMBER_BYTES: usize = 1024;
const RULINGS_KEPT: usize = 100;
/// Reads that come this close together, as those of followed players do, ask only once where the hidden players are.
const GAPS_LIFE: Duration = Duration::from_millis(50);
/// How old the orders may be for a tick, and for a read.
const FOR_A_TICK: Duration = Duration::from_millis(15);
const FOR_A_READ: Duration = Duration::from_millis(200);

pub struct Controlled {
    pub plain: Source,
    controls: Arc<Controls>,
    last_gaps: Mutex<Option<Gaps>>,
}

/// Where the hidden players of these orders were in a season, and when.
struct Gaps {
    indexes: Vec<usize>,
    orders: Arc<Orders>,
    season: SeasonId,
    read_at: Instant,
}

impl Controlled {
    pub fn new(plain: Source, controls: &Arc<Controls>) -> Arc<Self> {
        Arc::new(Self {
            plain,
            controls: controls.clone(),
            last_gaps: Mutex::default(),
        })
    }

    pub fn source(self: &Arc<Self>) -> Source {
        Source {
            ranking: self.clone(),
            ..self.plain.clone()
        }
    }

    /// The time by which publishers pick the current season. A hold that went by another could miss that season.
    pub async fn now_ms(&self) -> Result<i64, StoreError> {
        Ok(self.controls.log.now_ms().await?.cast_signed())
    }

    async fn orders(&self, age: Duration) -> Result<Arc<Orders>, StoreError> {
        self.controls.orders(&self.plain.id, age).await
    }

    /// What stands in for a season while the board is held. One that began since then shows nothing.
    fn held_rows<'o>(orders: &'o Orders, season: &Season) -> Option<&'o [Arc<Row>]> {
        let held = orders.held.as_ref()?;
        if held.season == season.id {
            Some(&held.rows)
        } else {
            (season.end.as_millisecond() > held.since_ms).then_some(&[])
        }
    }

    /// Where the hidden players are, in order.
    async fn gaps(&self, season: &Season) -> Result<(Vec<usize>, Arc<Orders>), StoreError> {
        let orders = self.orders(FOR_A_READ).await?;
        if Self::held_rows(&orders, season).is_some() {
            return Err(StoreError::Unreachable("the board is held".into()));
        }
        if orders.hidden.is_empty() {
            return Ok((Vec::new(), orders));
        }
        let asked_at = Instant::now();
        let is_recent = |last: &&Gaps| {
            Arc::ptr_eq(&last.orders, &orders)
                && last.season == season.id
                && asked_at < last.read_at + GAPS_LIFE
        };
        if let Some(last) = self.last_gaps.lock().as_ref().filter(is_recent) {
            return Ok((last.indexes.clone(), orders));
        }
        let found = try_join_all(
            orders
                .hidden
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
            orders: orders.clone(),
            season: season.id.clone(),
            read_at: asked_at,
        });
        Ok((indexes, orders))
    }

    /// The ids that the rows of the hidden players have.
    fn hidden_ids(&self, orders: &Orders) -> Vec<Box<str>> {
        orders
            .hidden
            .iter()
            .map(|text| self.shown_id(text))
            .collect()
    }

    fn shown(&self, rows: &[Arc<Row>], orders: &Orders, count: usize) -> Rows {
        let hidden = self.hidden_ids(orders);
        rows.iter()
            .filter(|row| !hidden.contains(&row.player_id))
            .take(count)
            .cloned()
            .collect()
    }

    pub async fn rulings(&self) -> Result<Vec<Recorded>, Fault> {
        Ok(self.orders(FOR_A_TICK).await?.log.clone())
    }

    pub async fn overview(&self, season: &Season) -> Result<Overview, Fault> {
        let (state, orders) = (self.prepare(season).await?, self.orders(FOR_A_READ).await?);
        let rows = self.shown(
            &self
                .plain
                .ranking
                .rows(season, 0, TOP + orders.hidden.len())
                .await?,
            &orders,
            TOP,
        );
        let public = Self::held_rows(&orders, season)
            .map_or_else(|| rows.clone(), |held| self.shown(held, &orders, TOP));
        let true_row = |row: Arc<Row>| TrueRow {
            public_rank: public
                .iter()
                .position(|other| other.player_id == row.player_id)
                .map(|at| at + 1),
            row,
            withheld: 0,
        };
        Ok(Overview {
            frozen_at: orders.held.as_ref().map(|held| time(held.since_ms)),
            is_frozen: orders.held.is_some(),
            banned: orders.hidden.clone(),
            entries: Some(rows.into_iter().map(true_row).collect()),
            ..Overview::new(&self.plain.rules, season, state, self.now_ms().await?)
        })
    }

    pub async fn rule(&self, ruling: Ruling) -> Result<Verdict, Fault> {
        ruling.check()?;
        if !matches!(
            ruling.action,
            Action::Ban | Action::Unban | Action::Freeze | Action::Reveal
        ) || ruling.at.is_some()
        {
            return Err(Fault::Conflict(
                "an attached board has no ledger, and takes only ban, unban, freeze (at once) and reveal".into(),
            ));
        }
        if ruling
            .player_id
            .as_ref()
            .is_some_and(|id| id.len() > MAX_MEMBER_BYTES)
        {
            return Err(Fault::Malformed(format!(
                "player_id is limited to {MAX_MEMBER_BYTES} bytes; give the id that the board shows"
            )));
        }
        let now_ms = self.now_ms().await?;
        let (season, ranking) = (
            self.plain.rules.calendar.current(now_ms.cast_unsigned()),
            &self.plain.ranking,
        );
        // With enough to close the ranks if players are hidden meanwhile.
        let rows = if ruling.action == Action::Freeze {
            ranking.rows(&season, 0, TOP + MOST_HIDDEN).await?
        } else {
            Vec::new()
        };
        let found = match &ruling.player_id {
            Some(player_id) => ranking.locate(&season, player_id).await?,
            None => None,
        };
        let mut verdict = Verdict {
            took_effect: true,
            changed: found.is_some().into(),
            ..Verdict::default()
        };
        let findable = found.map(|found| match found.member {
            Some(member) if member.len() <= MAX_MEMBER_BYTES => member.into(),
            _ => found.player_id.into(),
        });
        let findable: String = findable.or(ruling.player_id.clone()).unwrap_or_default();
        let is_the_player = |hidden: &String| self.shown_id(hidden) == self.shown_id(&findable);
        let change = |orders: &mut Orders| {
            let before = (orders.hidden.len(), orders.held.is_some());
            match ruling.action {
                Action::Ban if !orders.hidden.iter().any(is_the_player) => {
                    orders.hidden.push(findable.clone())
                }
                Action::Unban => orders.hidden.retain(|hidden| !is_the_player(hidden)),
                Action::Freeze if orders.held.is_none() => {
                    orders.held = Some(Held {
                        since_ms: now_ms,
                        season: season.id.clone(),
                        rows: rows.clone(),
                    })
                }
                Action::Reveal => orders.held = None,
                _ => {}
            }
            if orders.hidden.len() > MOST_HIDDEN {
                return Err(Fault::Impossible(format!(
                    "at most {MOST_HIDDEN} players can be hidden; remove some from the sorted set, and unban them"
                )));
            }
            verdict.took_effect = before != (orders.hidden.len(), orders.held.is_some());
            let number = orders.log.first().map_or(1, |last| last.number + 1);
            orders.log.insert(
                0,
                Recorded {
                    number,
                    at: time(now_ms),
                    ruling: ruling.clone(),
                    verdict,
                },
            );
            orders.log.truncate(RULINGS_KEPT);
            Ok(verdict.took_effect && !ruling.dry_run)
        };
        if self.controls.change(&self.plain.id, now_ms, change).await? {
            // By then every process has it.
            tokio::time::sleep(FOR_A_READ).await;
        }
        Ok(verdict)
    }
}

/// Returns how many of the first `count` places are not those of hidden players. Each of those is found by a read of
/// its own while the set moves, so two can seem to have the same place.
fn without_gaps(count: usize, gaps: &[usize]) -> usize {
    count.saturating_sub(gaps.partition_point(|&gap| gap < count))
}

#[async_trait]
impl Ranking for Controlled {
    async fn prepare(&self, season: &Season) -> Result<State, StoreError> {
        let orders = self.orders(FOR_A_TICK).await?;
        if Self::held_rows(&orders, season).is_some() {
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
        let (gaps, orders) = if offset == 0 {
            (Vec::new(), self.orders(FOR_A_READ).await?)
        } else {
            self.gaps(season).await?
        };
        if let Some(held) = Self::held_rows(&orders, season) {
            // Orders of format 1 may have a whole JSON member as a held row's id.
            let public = |row: &Arc<Row>| {
                Arc::new(Row {
                    player_id: self.shown_id(&row.player_id),
                    ..Row::clone(row)
                })
            };
            return Ok(Box::new(self.shown(
                &held.iter().map(public).collect::<Rows>(),
                &orders,
                count,
            )));
        }
        let start = gaps
            .iter()
            .fold(offset, |start, &gap| start + usize::from(gap < start));
        let all = self
            .plain
            .ranking
            .lazy_rows(season, start, count + orders.hidden.len())
            .await?;
        let hidden = self.hidden_ids(&orders);
        if hidden.is_empty() {
            return Ok(all);
        }
        let hidden: HashSet<&str> = hidden.iter().map(|player_id| &**player_id).collect();
        let chosen = (0..all.count())
            .filter(|&at| !hidden.contains(&*all.player_id(at)))
            .take(count)
            .collect();
        Ok(Box::new(Selection { all, chosen }))
    }

    async fn locate(
        &self,
        season: &Season,
        player_id: &str,
    ) -> Result<Option<Located>, StoreError> {
        let ((gaps, orders), found) = tokio::try_join!(
            self.gaps(season),
            self.plain.ranking.locate(season, player_id)
        )?;
        let found = found.filter(|found| !self.hidden_ids(&orders).contains(&found.player_id));
        Ok(found.map(|found| Located {
            index: without_gaps(found.index, &gaps),
            ..found
        }))
    }

    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError> {
        let orders = self.orders(FOR_A_READ).await?;
        let up_to = orders.log.first().map_or(0, |newest| newest.number);
        // A merged board passes on its regions' rulings. They must not undo a ban here, or change the held rows.
        let mut from_regions = self.plain.ranking.redactions(after).await?.new;
        from_regions.retain(|redaction| {
            let is_of = |id: &str| PlayerDigest::of(id) == redaction.player;
            let mut held_rows = orders.held.iter().flat_map(|held| &held.rows);
            !orders.hidden.iter().any(|id| is_of(id)) && !held_rows.any(|row| is_of(&row.player_id))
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
        let recent = orders
            .log
            .iter()
            .filter(|recorded| recorded.number > after)
            .map(|recorded| &recorded.ruling);
        let unbanned = recent
            .filter(|ruling| ruling.action == Action::Unban)
            .flat_map(|ruling| &ruling.player_id);
        // The log keeps only the last rulings, so every ban that is in force is repeated.
        let bans = orders
            .hidden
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
        let ((gaps, orders), mut found) = tokio::try_join!(
            self.gaps(season),
            self.plain.ranking.players(season, player_ids)
        )?;
        let hidden = self.hidden_ids(&orders);
        found.retain(|placed| !hidden.contains(&placed.row.player_id));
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
            Controlled::new(
                whole,
                &Controls::without_backup(
                    Arc::new(MemoryLog::default()),
                    Arc::new(MemoryControl::default()),
                ),
            ),
            rules.calendar.current(0),
        );
        for _ in 0..25 {
            let hidden = format!("p{}", random.usize(..32));
            without.remove(&hidden);
            board
                .rule(Ruling {
                    player_id: Some(hidden),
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
