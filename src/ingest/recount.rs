//! Counts seasons again from the stored results alone, and compares the outcome with what viewers were shown.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{
    Book,
    keys::Kind,
    record::{Player, Record},
    session::decode,
};
use crate::{
    board::{Season, Tally},
    certificate::{CERTIFIED_TOP, Difference, Line, Scored, Shortlist, Terms},
    frame::Row,
    source::Ranking,
    store::StoreError,
};

const DIFFERENCES_LISTED: usize = 100;

/// The top of a live board, as far down as it is exact.
pub struct Shown {
    rows: Vec<Scored>,
    depth: usize,
}

impl Shown {
    pub fn differences(&self, lines: &[Line]) -> Vec<Difference> {
        let certified = |line: &Line| Scored {
            player_id: line.player_id.clone(),
            score: line.score,
            subscores: line.subscores.clone(),
        };
        let pairs = (0..self.depth).map(|at| Difference {
            rank: at + 1,
            certified: lines.get(at).map(certified),
            live: self.rows.get(at).cloned(),
        });
        pairs
            .filter(|pair| pair.certified != pair.live)
            .take(DIFFERENCES_LISTED)
            .collect()
    }
}

impl Book {
    pub(super) async fn shown(&self, season: &Season) -> Result<Shown, StoreError> {
        self.prepare(season).await?;
        let depth = self
            .rules
            .exact_top
            .map_or(CERTIFIED_TOP, |top| top.min(CERTIFIED_TOP));
        let scored = |row: &Arc<Row>| Scored {
            player_id: row.player_id.to_string(),
            score: row.score,
            subscores: row.subscores.to_vec(),
        };
        Ok(Shown {
            rows: self
                .rows(season, 0, depth)
                .await?
                .iter()
                .map(scored)
                .collect(),
            depth,
        })
    }

    /// The best under each of these terms, from one reading. Results are stored by player, so only one sum is open at a time.
    pub(super) async fn recount(&self, seasons: &[&Terms]) -> Result<Vec<Vec<Line>>, StoreError> {
        let mut counts: Vec<(Shortlist, Option<(String, Tally)>)> =
            seasons.iter().map(|_| Default::default()).collect();
        let mut range = self.keys.all(Kind::Result);
        while !seasons.is_empty() && !range.is_empty() {
            let (began, (mut session, _), mut results) =
                (Instant::now(), self.snapshot().await?, Vec::new());
            for (key, value) in session.next_rows(&mut range).await?.unwrap_or_default() {
                let record: Record = decode(&value)?;
                let counts = seasons
                    .iter()
                    .any(|terms| terms.covers(record.outcome.ended_at_ms));
                results.extend(counts.then(|| (self.keys.ids_of(&key), record)));
            }
            session
                .load(
                    results
                        .iter()
                        .map(|((player_id, _), _)| self.keys.player(player_id))
                        .collect(),
                )
                .await?;
            for ((player_id, match_id), record) in results {
                let player: Player = session
                    .get(&self.keys.player(&player_id))
                    .await?
                    .unwrap_or_default();
                let counts_under = |terms: &Terms| {
                    record.is_public(&player) && terms.covers(record.outcome.ended_at_ms)
                };
                for ((shortlist, current), _) in counts
                    .iter_mut()
                    .zip(seasons)
                    .filter(|(_, terms)| counts_under(terms))
                {
                    let mut tally = record.tally(&match_id, &player);
                    match current.take() {
                        Some((same, sum)) if same == player_id => {
                            tally = sum.plus(tally, &self.rules)
                        }
                        Some((other, sum)) => shortlist.offer(&self.rules, sum.standing(&other)),
                        None => {}
                    }
                    *current = Some((player_id.clone(), tally));
                }
            }
            drop(session);
            // Results for other seasons go on meanwhile.
            sleep(began.elapsed() / 2).await;
        }
        let lines = counts.into_iter().map(|(mut shortlist, last)| {
            last.into_iter().for_each(|(player_id, sum)| {
                shortlist.offer(&self.rules, sum.standing(&player_id))
            });
            shortlist.lines(&self.rules)
        });
        Ok(lines.collect())
    }
}
