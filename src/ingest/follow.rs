//! Brings a season's ranking up to the ledger, from wherever it is: one commit behind, rolled back, or gone.
//!
//! Every step is conditional on the ranking's label, so any number of processes may do this at once.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{
    Book,
    draft::Commit,
    head::{Head, Mark},
    keys::{Kind, last_id},
    session::{Session, decode, encode},
};
use crate::{
    board::{Entry, Season, SeasonId, Tally},
    metrics::METRICS,
    store::{
        StoreError,
        ledger::{Key, Pair},
        ranking::{Change, Label, Question},
    },
};

/// For those who have others waiting. Longer work is the keeper's.
const FEW_STEPS: usize = 4;
const RENEW_EVERY: Duration = Duration::from_mins(1);

/// What a ranking's label says.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub mark: Mark,
    /// `None` once the ranking is exactly the standings as of `mark`.
    pub building: Option<Building>,
}

/// Standings are copied a slice at a time while commits go on. Those commits then set right what was copied too early.
#[derive(Serialize, Deserialize)]
pub struct Building {
    /// The first key that has not been copied, if any is left.
    next_key: Option<Key>,
    last_copied_at: u64,
}

pub struct Followed {
    /// Where this process last saw the ranking. One that is behind this has been rolled back.
    pub floor: u64,
    renewed_at: Option<Instant>,
}

#[derive(PartialEq, Eq)]
pub enum Reached {
    Head,
    NotYet,
    Archive,
}

pub fn whole_at(mark: Mark) -> Label {
    encode(&Progress {
        mark,
        building: None,
    })
}

impl Book {
    pub(super) fn open_seasons(&self, head: &Head) -> Vec<Season> {
        head.open
            .keys()
            .filter_map(|id| self.rules.find_season(id))
            .collect()
    }

    /// Hands a commit that has just been made to the rankings, which usually need nothing else.
    pub(super) async fn spread(&self, commit: &Commit, head: &Head) -> Result<(), StoreError> {
        let (from, to) = (whole_at(commit.from), whole_at(commit.to));
        for id in head.open.keys() {
            if commit.rebuilds.contains(id) {
                // This drops the old ranking, so that nothing reads it once the commit has been acknowledged.
                if let Some(season) = self.rules.find_season(id) {
                    self.nudge(&season, head).await?;
                }
                continue;
            }
            let changes = commit.changes.get(id).map_or(&[][..], Vec::as_slice);
            let label = self.index.apply(id, &from, &to, changes).await?;
            if label == to
                && let Some(followed) = self.followed.lock().get_mut(id)
            {
                followed.floor = commit.to.position;
            }
            let is_past = decode(&label).is_ok_and(|now: Progress| {
                now.building.is_some() || now.mark.position >= commit.to.position
            });
            if let Some(season) = (!is_past).then(|| self.rules.find_season(id)).flatten() {
                self.nudge(&season, head).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn nudge(&self, season: &Season, head: &Head) -> Result<Reached, StoreError> {
        self.catch_up(season, head, FEW_STEPS).await
    }

    /// Goes on until the ranking is whole and has all that `head` has.
    pub(super) async fn catch_up(
        &self,
        season: &Season,
        head: &Head,
        most_steps: usize,
    ) -> Result<Reached, StoreError> {
        let (mut label, ranked) = self.index.ask(&season.id, Question::Total).await?;
        let mut is_empty =
            ranked.count == 0 && decode(&label).is_ok_and(|now: Progress| now.building.is_none());
        let is_archived = head.is_archived(season, &self.rules, self.now_ms());
        if is_archived && label.is_empty() {
            return Ok(Reached::Archive);
        }
        if !is_archived && label == whole_at(head.mark) {
            return self.note_reached(season, head.mark).await;
        }
        for _ in 0..most_steps {
            // After the label, so that a ranking that is ahead of this has another ledger's commits.
            let (mut session, newest) = self.snapshot().await?;
            let is_archived = newest.is_archived(season, &self.rules, self.now_ms());
            let step = if is_archived {
                None
            } else if std::mem::take(&mut is_empty) && !newest.open.contains_key(&season.id) {
                // A season without results is handed no commits, and a busy board makes them faster than it could read them.
                Some((whole_at(newest.mark), Vec::new()))
            } else {
                self.next_step(&mut session, &newest, season, &label)
                    .await?
            };
            drop(session);
            let (next, changes) = step.unwrap_or_default();
            let was_lost = label.is_empty();
            label = match decode(&next) {
                Ok(Progress {
                    building: Some(_), ..
                }) => {
                    self.index
                        .build(&season.id, &label, &next, &changes)
                        .await?
                }
                _ => {
                    self.index
                        .apply(&season.id, &label, &next, &changes)
                        .await?
                }
            };
            if is_archived && label.is_empty() {
                self.followed.lock().remove(&season.id);
                return Ok(Reached::Archive);
            }
            if was_lost
                && label == next
                && newest
                    .open
                    .get(&season.id)
                    .is_some_and(|open| open.players > self.thresholds.rows_per_scan)
            {
                tracing::info!(board = %self.id, season = %season.id, "building the ranking from the ledger");
            }
            METRICS
                .ranking_builds
                .inc_by((was_lost && label == next).into());
            if let Ok(Progress {
                mark,
                building: None,
            }) = decode(&label)
                && !next.is_empty()
                && mark.position >= head.mark.position.min(newest.mark.position)
            {
                return self.note_reached(season, mark).await;
            }
            tokio::task::yield_now().await;
        }
        Ok(Reached::NotYet)
    }

    async fn note_reached(&self, season: &Season, mark: Mark) -> Result<Reached, StoreError> {
        let is_due = {
            let mut all = self.followed.lock();
            let followed = all.entry(season.id.clone()).or_insert(Followed {
                floor: 0,
                renewed_at: None,
            });
            followed.floor = mark.position;
            followed
                .renewed_at
                .take_if(|time| time.elapsed() >= RENEW_EVERY);
            let is_due = followed.renewed_at.is_none();
            followed.renewed_at.get_or_insert_with(Instant::now);
            is_due
        };
        if is_due {
            self.index
                .apply(&season.id, &whole_at(mark), &whole_at(mark), &[])
                .await?;
        }
        Ok(Reached::Head)
    }

    /// The next label and the changes that lead to it. `None` if the ranking cannot be mended and must be dropped.
    pub(super) async fn next_step(
        &self,
        session: &mut Session,
        head: &Head,
        season: &Season,
        label: &[u8],
    ) -> Result<Option<(Label, Vec<Change>)>, StoreError> {
        let standings = self.ranked_keys(head, &season.id);
        let fresh = Progress {
            mark: head.mark,
            building: Some(Building {
                next_key: Some(standings.start.clone()),
                last_copied_at: 0,
            }),
        };
        let Ok(Progress {
            mut mark,
            mut building,
        }) = (if label.is_empty() {
            Ok(fresh)
        } else {
            decode(label)
        })
        else {
            return Ok(None);
        };

        let mut changes = Vec::new();
        if mark != head.mark {
            let range = self.keys.commit(mark.position + 1)..self.keys.all(Kind::Commit).end;
            let commits = session
                .scan(range, self.thresholds.commits_per_step)
                .await?;
            if commits.is_empty() {
                return Ok(None);
            }
            for (_, bytes) in commits {
                let mut commit: Commit = decode(&bytes)?;
                if commit.from != mark || commit.rebuilds.contains(&season.id) {
                    return Ok(None);
                }
                mark = commit.to;
                changes.extend(commit.changes.remove(&season.id).unwrap_or_default());
                if changes.len() >= self.thresholds.changes_per_step {
                    break;
                }
            }
        }
        if let Some(Building {
            next_key,
            last_copied_at,
        }) = &mut building
            && let Some(start) = next_key.take()
        {
            // A cut has come or gone, and with it another kind of key.
            if start[0] != standings.end[0] {
                return Ok(None);
            }
            let mut range = start..standings.end;
            changes.extend(
                self.next_entries(session, &season.id, &mut range)
                    .await?
                    .into_iter()
                    .flatten()
                    .map(Change::Put),
            );
            (*next_key, *last_copied_at) = (
                (!range.is_empty()).then_some(range.start),
                head.mark.position,
            );
        }
        let building = building.filter(|building| {
            building.next_key.is_some() || mark.position < building.last_copied_at
        });
        Ok(Some((encode(&Progress { mark, building }), changes)))
    }

    /// `None` for a player who has no standing.
    pub(super) async fn entries_of(
        &self,
        session: &mut Session,
        season: &SeasonId,
        players: &[&str],
    ) -> Result<Vec<Option<Entry>>, StoreError> {
        session
            .load(
                players
                    .iter()
                    .map(|player_id| self.keys.standing(season, player_id))
                    .collect(),
            )
            .await?;
        let mut entries = Vec::with_capacity(players.len());
        for player_id in players {
            let tally: Option<Tally> = session.get(&self.keys.standing(season, player_id)).await?;
            entries.push(tally.map(|tally| Entry::new(&self.rules, &tally.standing(player_id))));
        }
        Ok(entries)
    }

    pub(super) fn entries(&self, standings: Vec<Pair>) -> Result<Vec<Entry>, StoreError> {
        let entry = |(key, value): Pair| {
            Ok(Entry::new(
                &self.rules,
                &decode::<Tally>(&value)?.standing(&last_id(&key)),
            ))
        };
        standings.into_iter().map(entry).collect()
    }
}
