//! Reads of a board: from its ranking while that is whole, from the archive once a season is final, and else not at all.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::timeout;

use super::{
    Book,
    follow::{Progress, Reached},
    head::Head,
    keys::Kind,
    session::{Session, decode},
};
use crate::{
    board::{Entry, Histogram, Rules, Season},
    certificate::Certificate,
    frame::{Redactions, State},
    source::{Answering, Estimate, Records},
    store::{
        StoreError,
        ranking::{Question, Reply},
    },
};

/// A tick does not wait longer than this for the ledger.
const HEAD_WAIT: Duration = Duration::from_millis(250);
const ARCHIVE_WAIT: Duration = Duration::from_secs(2);

fn not_whole() -> StoreError {
    StoreError::Unreachable("its ranking is being built from the ledger".into())
}

fn too_slow() -> StoreError {
    StoreError::Refused("the ledger does not answer".into())
}

impl Book {
    /// A viewer's turn at the ledger.
    async fn read_ledger<T>(
        &self,
        read: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let in_turn = async {
            let _turn = self.readers.acquire().await;
            read.await
        };
        timeout(ARCHIVE_WAIT, in_turn)
            .await
            .map_err(|_| too_slow())?
    }

    /// Reads the head, a histogram's counts and some standings in one call.
    async fn snapshot_for(
        &self,
        histogram: Kind,
        season: &Season,
        players: &[&str],
    ) -> Result<(Session, Head), StoreError> {
        let (mut session, [counts, _]) = (
            Session::new(self.ledger.read().await?),
            self.keys.histogram(histogram, &season.id),
        );
        let standings = players
            .iter()
            .map(|player_id| self.keys.standing(&season.id, player_id));
        session
            .load(standings.chain([counts, self.keys.head()]).collect())
            .await?;
        self.begin(session).await
    }

    /// With how many of the best the answer is good for: an archive has everyone.
    async fn ask_anywhere(
        &self,
        season: &Season,
        question: Question<'_>,
    ) -> Result<(Reply, Option<usize>), StoreError> {
        // Before the question, or a commit that overtakes the reply would make it look rolled back.
        let mut floor = self
            .followed
            .lock()
            .get(&season.id)
            .map_or(0, |followed| followed.floor);
        let (label, reply) = self.index.ask(&season.id, question).await?;
        // A Redis that went back may have a ranking from before the archive.
        if let Some(head) = self
            .seen
            .lock()
            .as_ref()
            .filter(|head| head.is_archived(season, &self.rules, self.now_ms()))
        {
            floor = head.mark.position + 1;
        }
        if let Ok(Progress {
            mark,
            building: None,
        }) = decode(&label)
            && mark.position >= floor
        {
            // A tick goes on without a slow ledger, and must then still notice a ranking that is behind this one.
            if let Some(followed) = self.followed.lock().get_mut(&season.id) {
                followed.floor = followed.floor.max(mark.position);
            }
            return Ok((reply, self.rules.exact_top));
        }
        let from_archive = async {
            let players = if let Question::Players(players) = question {
                players
            } else {
                &[]
            };
            let (mut session, head) = self.snapshot_for(Kind::Directory, season, players).await?;
            if !head.is_archived(season, &self.rules, self.now_ms()) {
                return Err(not_whole());
            }
            self.ask_archive(&mut session, &season.id, question).await
        };
        Ok((self.read_ledger(from_archive).await?, None))
    }

    /// While the ledger is away it cannot change, so the last count stands.
    async fn count_players(&self, season: &Season) -> Result<Option<usize>, StoreError> {
        let head = match self.read_ledger(self.head()).await {
            Ok(head) => self.seen.lock().insert(Arc::new(head)).clone(),
            Err(error) => self.seen.lock().clone().ok_or(error)?,
        };
        Ok(head.open.get(&season.id).map(|open| open.players))
    }

    /// Each player's standing, with the histogram of the same instant if the season has one.
    async fn below_the_tier(
        &self,
        season: &Season,
        players: &[&str],
    ) -> Result<Option<(Vec<Option<Entry>>, Histogram)>, StoreError> {
        let (mut session, head) = self.snapshot_for(Kind::Histogram, season, players).await?;
        if !head.is_sorted(&season.id) {
            return Ok(None);
        }
        let entries = self.entries_of(&mut session, &season.id, players).await?;
        Ok(Some((
            entries,
            self.histogram(&mut session, Kind::Histogram, &season.id)
                .await?
                .0,
        )))
    }
}

#[async_trait]
impl Records for Book {
    fn amended_ms_ago(&self, season: &Season) -> Option<i64> {
        Some(self.now_ms() - self.seen.lock().as_ref()?.amended.get(&season.id)?)
    }

    async fn redactions(&self, after: u64) -> Result<Redactions, StoreError> {
        timeout(HEAD_WAIT, self.redactions_after(after))
            .await
            .map_err(|_| too_slow())?
    }

    async fn certified(
        &self,
        season: &Season,
        revision: Option<u32>,
    ) -> Result<Option<Arc<Certificate>>, StoreError> {
        self.read_ledger(self.certificate(&season.id, revision))
            .await
    }

    async fn placings(
        &self,
        season: &Season,
        players: &[&str],
    ) -> Result<Vec<(Entry, usize, Option<Estimate>)>, StoreError> {
        let (Reply { found, count }, top) = self
            .ask_anywhere(season, Question::Players(players))
            .await?;
        let is_exact = |index: usize| top.is_none_or(|top| index < top);
        let is_enough = top.is_none()
            || found
                .iter()
                .all(|found| found.as_ref().is_some_and(|(index, _)| is_exact(*index)));
        let below = if is_enough {
            None
        } else {
            self.read_ledger(self.below_the_tier(season, players))
                .await?
        };
        let Some((entries, histogram)) = below else {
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
impl Answering for Book {
    fn rules(&self) -> &Rules {
        &self.rules
    }

    fn records(&self) -> Option<&dyn Records> {
        Some(self)
    }

    async fn ask(&self, season: &Season, question: Question<'_>) -> Result<Reply, StoreError> {
        let (mut reply, top) = self.ask_anywhere(season, question).await?;
        let Some(top) = top else { return Ok(reply) };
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
                reply.count = self.count_players(season).await?.unwrap_or(reply.count)
            }
            Question::Ahead(_) => {}
        }
        Ok(reply)
    }

    async fn settle(&self, season: &Season) -> Result<State, StoreError> {
        let is_known = self.followed.lock().contains_key(&season.id);
        let wait = if is_known { HEAD_WAIT } else { ARCHIVE_WAIT };
        let head = match timeout(wait, self.head())
            .await
            .unwrap_or_else(|_| Err(too_slow()))
        {
            Ok(head) => Arc::new(head),
            Err(error) => {
                // While the ledger is away the board cannot change, and reads still refuse a ranking that went back.
                let is_frozen = self
                    .seen
                    .lock()
                    .as_ref()
                    .filter(|_| is_known)
                    .ok_or(error)?
                    .is_frozen(self.now_ms());
                return Ok(if is_frozen {
                    State::Frozen
                } else {
                    State::Live
                });
            }
        };
        *self.seen.lock() = Some(head.clone());
        if self.may_write && self.nudge(season, &head).await? == Reached::NotYet {
            return Err(not_whole());
        }
        Ok(head.state(season, &self.rules, self.now_ms()))
    }
}
