//! A board as a source of rows. A read is answered from its ranking while that is whole, from the archive once a
//! season is final, and otherwise not at all.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    archive_reads,
    catch_up::{Reached, catch_up_briefly},
    cursor::RankingCursor,
    deadline::{READ_WAIT, within},
    standing_batches::BelowTier,
};
use crate::{
    board::{Entry, Rules, Season},
    certificate::Certificate,
    frame::{Redactions, State},
    leaderboard::{board::Leaderboard, moderation::redactions},
    source::{EntryRanking, Estimate, LedgerReads, Source},
    store::{
        StoreError,
        ledger::tables::certificates,
        ranking::{Question, Reply},
    },
};

/// A tick does not wait longer than this for the ledger.
const TICK_WAIT: Duration = Duration::from_millis(250);

fn not_whole() -> StoreError {
    StoreError::Unreachable("its ranking is being built from the ledger".into())
}

/// Reads the ledger for a viewer, in turn with the others.
async fn in_turn<T>(
    board: &Leaderboard,
    read: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    within(READ_WAIT, async {
        let _turn = board.viewers_reads.acquire().await;
        read.await
    })
    .await
}

/// Returns the reply with how many of the best it is good for, which is `None` if it is good for everyone.
async fn ask_ranking_or_archive(
    board: &Leaderboard,
    season: &Season,
    question: Question<'_>,
) -> Result<(Reply, Option<usize>), StoreError> {
    // This is read before the question, or a commit that overtakes the reply would make it look rolled back.
    let mut earliest_position = board.seen_cursors.position(&season.id).unwrap_or(0);
    let (cursor, reply) = board.rankings.ask(&season.id, question).await?;
    // A Redis that went back may have a ranking from before the archive.
    if let Some(state) = &*board.seen_state.lock()
        && board.is_archived(state, season)
    {
        earliest_position = state.last_commit.position + 1;
    }
    if let Some(commit) = RankingCursor::commit_if_whole(&cursor)
        && commit.position >= earliest_position
    {
        // A tick goes on without a slow ledger, and must then still notice a ranking that is behind this one.
        board.seen_cursors.advance(&season.id, commit.position);
        return Ok((reply, board.rules.exact_top));
    }
    let from_archive = async {
        let (mut ledger, state) = board.snapshot().await?;
        if !board.is_archived(&state, season) {
            return Err(not_whole());
        }
        archive_reads::ask(board, &mut ledger, &season.id, question).await
    };
    Ok((in_turn(board, from_archive).await?, None))
}

/// While the ledger is away it cannot change, so the last count stands.
async fn count_players(board: &Leaderboard, season: &Season) -> Result<Option<usize>, StoreError> {
    let state = match in_turn(board, board.state()).await {
        Ok(state) => board.seen_state.lock().insert(Arc::new(state)).clone(),
        Err(error) => board.seen_state.lock().clone().ok_or(error)?,
    };
    Ok(state.seasons.if_open(&season.id).map(|open| open.players))
}

impl Leaderboard {
    pub fn source(self: &Arc<Self>) -> Source {
        Source {
            id: self.id.clone(),
            rules: Rules::clone(&self.rules),
            ranking: self.clone(),
        }
    }
}

#[async_trait]
impl LedgerReads for Leaderboard {
    fn amended_ms_ago(&self, season: &Season) -> Option<i64> {
        Some(
            self.now_ms()
                - self
                    .seen_state
                    .lock()
                    .as_ref()?
                    .seasons
                    .by_id
                    .get(&season.id)?
                    .amended_at_ms?,
        )
    }

    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError> {
        within(TICK_WAIT, redactions::after(self, after)).await
    }

    async fn certified(
        &self,
        season: &Season,
        revision: Option<u32>,
    ) -> Result<Option<Arc<Certificate>>, StoreError> {
        in_turn(self, async {
            let (mut ledger, _) = self.ledger.read(&self.id).await?;
            let certificate = match revision {
                Some(revision) => certificates::revision(&mut ledger, &season.id, revision).await?,
                None => certificates::current(&mut ledger, &season.id).await?,
            };
            Ok(certificate.map(Arc::new))
        })
        .await
    }

    async fn ranks_of(
        &self,
        season: &Season,
        players: &[&str],
    ) -> Result<Vec<(Entry, usize, Option<Estimate>)>, StoreError> {
        let (Reply { found, count }, exact_top) =
            ask_ranking_or_archive(self, season, Question::Players(players)).await?;
        let is_exact = |index: usize| exact_top.is_none_or(|top| index < top);
        let has_all = exact_top.is_none()
            || found
                .iter()
                .all(|found| found.as_ref().is_some_and(|(index, _)| is_exact(*index)));
        let below = if has_all {
            None
        } else {
            self.standing_batches
                .ask(&self.rules, &season.id, players)
                .await?
        };
        let Some(BelowTier { entries, histogram }) = below else {
            // Until its tier is complete, a season's ranking has everyone.
            let estimate = |index| {
                (!is_exact(index)).then_some(Estimate {
                    error_bound: 0,
                    players: count,
                })
            };
            return Ok(found
                .into_iter()
                .flatten()
                .map(|(index, entry)| (entry, index, estimate(index)))
                .collect());
        };
        let players = histogram.players();
        let place =
            |(entry, ranked): (Option<Entry>, Option<(usize, Entry)>)| match (entry?, ranked) {
                (entry, Some((index, ranked))) if ranked == entry && is_exact(index) => {
                    Some((entry, index, None))
                }
                (entry, _) => {
                    let (index, error_bound) = histogram.estimate(entry.sort_key());
                    Some((
                        entry,
                        index,
                        Some(Estimate {
                            error_bound,
                            players,
                        }),
                    ))
                }
            };
        Ok(entries.into_iter().zip(found).filter_map(place).collect())
    }
}

#[async_trait]
impl EntryRanking for Leaderboard {
    fn rules(&self) -> &Rules {
        &self.rules
    }

    fn ledger_reads(&self) -> Option<&dyn LedgerReads> {
        Some(self)
    }

    async fn ask(&self, season: &Season, question: Question<'_>) -> Result<Reply, StoreError> {
        let (mut reply, exact_top) = ask_ranking_or_archive(self, season, question).await?;
        let Some(top) = exact_top else {
            return Ok(reply);
        };
        let is_exact = |(index, _): &(usize, Entry)| *index < top;
        match question {
            Question::Range { .. } => reply
                .found
                .retain(|found| found.as_ref().is_none_or(is_exact)),
            Question::Players(_) => reply
                .found
                .iter_mut()
                .for_each(|found| *found = found.take().filter(is_exact)),
            Question::Total => {
                reply.count = count_players(self, season).await?.unwrap_or(reply.count)
            }
            Question::Ahead(_) => {}
        }
        Ok(reply)
    }

    async fn prepare_entries(&self, season: &Season) -> Result<State, StoreError> {
        let is_followed = self.seen_cursors.position(&season.id).is_some();
        let state = match within(
            if is_followed { TICK_WAIT } else { READ_WAIT },
            self.state(),
        )
        .await
        {
            Ok(state) => Arc::new(state),
            Err(error) => {
                // While the ledger is away the board cannot change, and reads still refuse a ranking that went back.
                return match &*self.seen_state.lock() {
                    Some(seen) if is_followed && seen.is_frozen(self.now_ms()) => Ok(State::Frozen),
                    Some(_) if is_followed => Ok(State::Live),
                    _ => Err(error),
                };
            }
        };
        *self.seen_state.lock() = Some(state.clone());
        if self.writes_rankings && catch_up_briefly(self, season, &state).await? == Reached::NotYet
        {
            return Err(not_whole());
        }
        Ok(self.season_at(&state, season).public_state())
    }
}
