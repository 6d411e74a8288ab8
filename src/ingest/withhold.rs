//! A freeze and a delay. Both are holds, so what they keep back is in no standing, and nothing public can show it.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    Action, Book, Fault, Ruling, Verdict,
    draft::Draft,
    keys::Kind,
    record::{Player, Record},
    session::{Session, damaged},
};
use crate::{
    board::{Entry, Hold, Season, Tally},
    store::{StoreError, ledger::Pair},
};

const LONGEST_DELAY_S: u32 = 3600;
/// For the true standings and for a step of a reveal, which look at them all.
pub const MOST_WITHHELD: u64 = 100_000;

/// A result with its ids.
pub struct Stored {
    pub player_id: String,
    pub match_id: String,
    pub record: Record,
}

/// A player with results that are kept back.
pub struct Truth {
    public: Option<Tally>,
    pub tally: Tally,
    pub withheld: usize,
    first: Stored,
}

pub type Truths = HashMap<String, Truth>;

impl Book {
    /// Lifts some of the holds that had lapsed by `until_ms`.
    pub(super) async fn release(&self, until_ms: i64) -> Result<(), StoreError> {
        let mut draft = self.draft().await?;
        let due = draft
            .session
            .scan(
                self.keys.during(Kind::Release, 0..until_ms + 1),
                self.thresholds.releases_per_commit,
            )
            .await?;
        let results = self.results_of(&mut draft.session, &due).await?;
        draft.prepare_for(&results).await?;
        for result @ Stored {
            player_id,
            match_id,
            record,
        } in &results
        {
            let has_lapsed =
                |time_ms: Option<i64>| time_ms.is_some_and(|time_ms| time_ms <= until_ms);
            let (is_lead_over, is_delay_over) = (
                has_lapsed(record.release_at_ms),
                has_lapsed(record.delayed_until_ms),
            );
            let mut new = record.holding(|hold| {
                !(hold == Hold::Lead && is_lead_over || hold == Hold::Delay && is_delay_over)
            });
            draft.follow_freeze(&mut new);
            draft.lift(result, new).await?;
            if is_lead_over {
                let ruling = Ruling {
                    player_id: Some(player_id.clone()),
                    match_id: Some(match_id.clone()),
                    ..Ruling::new(Action::Release)
                };
                draft.record(
                    ruling,
                    Verdict {
                        took_effect: true,
                        changed: 1,
                        ..Verdict::default()
                    },
                );
            }
        }
        let next = draft.session.scan(self.keys.all(Kind::Release), 1).await?;
        draft.head.next_release_ms = next.first().map(|(key, _)| self.keys.number_in(key));
        let (commit, head) = draft.commit().await?;
        self.spread(&commit, &head).await
    }

    /// The results that some timed keys stand for.
    pub(super) async fn results_of(
        &self,
        session: &mut Session,
        rows: &[Pair],
    ) -> Result<Vec<Stored>, StoreError> {
        let ids: Vec<_> = rows.iter().map(|(key, _)| self.keys.ids_of(key)).collect();
        let keys: Vec<_> = ids
            .iter()
            .map(|(player_id, match_id)| self.keys.result(player_id, match_id))
            .collect();
        session.load(keys.clone()).await?;
        let mut results = Vec::with_capacity(rows.len());
        for ((player_id, match_id), key) in ids.into_iter().zip(keys) {
            let record = session
                .get(&key)
                .await?
                .ok_or_else(|| damaged("a hold without its result"))?;
            results.push(Stored {
                player_id,
                match_id,
                record,
            });
        }
        Ok(results)
    }

    /// Adds results that are kept back to their players' standings. Each player's is read when they are first met.
    pub(super) async fn add_withheld(
        &self,
        session: &mut Session,
        season: &Season,
        rows: &[Pair],
        truths: &mut Truths,
    ) -> Result<(), StoreError> {
        let results = self.results_of(session, rows).await?;
        let both = |result: &Stored| {
            [
                self.keys.standing(&season.id, &result.player_id),
                self.keys.player(&result.player_id),
            ]
        };
        session
            .load(results.iter().flat_map(both).collect())
            .await?;
        for result in results {
            let [standing, player] = both(&result);
            let tally = result.record.tally(
                &result.match_id,
                &session.get(&player).await?.unwrap_or_default(),
            );
            let (player_id, truth) = match truths.remove_entry(&result.player_id) {
                Some((id, truth)) => (
                    id,
                    Truth {
                        tally: truth.tally.plus(tally, &self.rules),
                        withheld: truth.withheld + 1,
                        ..truth
                    },
                ),
                None => {
                    let public: Option<Tally> = session.get(&standing).await?;
                    let tally = public
                        .iter()
                        .cloned()
                        .fold(tally, |sum, public| sum.plus(public, &self.rules));
                    (
                        result.player_id.clone(),
                        Truth {
                            public,
                            tally,
                            withheld: 1,
                            first: result,
                        },
                    )
                }
            };
            truths.insert(player_id, truth);
        }
        Ok(())
    }
}

impl Draft<'_> {
    /// Gives a result that has just come the holds of a freeze and of a delay.
    pub fn withhold(&self, record: &mut Record) {
        self.follow_freeze(record);
        if self.head.delay_s > 0 {
            record.holds.retain(|&hold| hold != Hold::Delay);
            record.holds.push(Hold::Delay);
            record.delayed_until_ms = Some(self.now_ms + i64::from(self.head.delay_s) * 1000);
        }
    }

    /// For a result that the public has not seen. One that waits for review is frozen only once it leaves the queue.
    pub fn follow_freeze(&self, record: &mut Record) {
        record.holds.retain(|&hold| hold != Hold::Freeze);
        if self.head.is_frozen(self.now_ms) && !record.holds.iter().any(|hold| hold.needs_review())
        {
            record.holds.push(Hold::Freeze);
        }
    }

    /// Neither void nor held for review. What the public has seen stays public.
    pub fn approved(&self, old: &Record) -> Record {
        let mut new = Record {
            is_void: false,
            ..old.holding(|hold| hold == Hold::Delay)
        };
        if old.is_void || !old.holds.is_empty() {
            self.follow_freeze(&mut new);
        }
        new
    }

    /// Stores a held result with fewer holds, and counts it if none is left. One that no longer fits its sum goes to review.
    pub async fn lift(
        &mut self,
        Stored {
            player_id,
            match_id,
            record: old,
        }: &Stored,
        mut new: Record,
    ) -> Result<(), StoreError> {
        let player: Player = self.player(player_id).await?;
        if !self.count(player_id, match_id, &new, &player).await? {
            new.holds.push(Hold::Score);
        }
        self.take_out(player_id, match_id, old, &player);
        self.put_in(player_id, match_id, &new, &player);
        Ok(())
    }

    pub async fn prepare_for(&mut self, results: &[Stored]) -> Result<(), StoreError> {
        let identities: Vec<_> = results
            .iter()
            .map(|result| {
                (
                    &*result.player_id,
                    &*result.match_id,
                    result.record.outcome.ended_at_ms,
                )
            })
            .collect();
        self.prepare(identities.into_iter()).await
    }

    /// From now, or from a time to come. A freeze that has begun stays as it is.
    pub fn freeze(&mut self, at: Option<Timestamp>) -> Result<Verdict, Fault> {
        let at_ms = at.map_or(self.now_ms, Timestamp::as_millisecond);
        if at_ms < self.now_ms {
            return Err(Fault::Impossible(
                "that time has passed; leave `at` out to freeze now".into(),
            ));
        }
        if self.head.is_frozen(self.now_ms) {
            return at.map_or(Ok(Verdict::default()), |_| {
                Err(Fault::Conflict("the board is frozen already".into()))
            });
        }
        self.head.freeze_has_begun = at_ms == self.now_ms;
        Ok(Verdict {
            took_effect: self.head.frozen_at_ms.replace(at_ms) != Some(at_ms),
            ..Verdict::default()
        })
    }

    /// A shorter one also applies to the results that are waiting, so that a mistake can be undone.
    pub async fn set_delay(&mut self, seconds: u32) -> Result<Verdict, Fault> {
        if seconds > LONGEST_DELAY_S {
            return Err(Fault::Impossible(format!(
                "a delay is from 0 to {LONGEST_DELAY_S} seconds"
            )));
        }
        let (before, mut range) = (
            std::mem::replace(&mut self.head.delay_s, seconds),
            self.book.keys.all(Kind::Release),
        );
        while seconds < before
            && let Some(rows) = self.session.next_rows(&mut range).await?
        {
            let results = self.book.results_of(&mut self.session, &rows).await?;
            self.prepare_for(&results).await?;
            for result @ Stored { record, .. } in &results {
                let shortened =
                    |until_ms: i64| until_ms.min(record.received_at_ms + i64::from(seconds) * 1000);
                self.lift(
                    result,
                    Record {
                        delayed_until_ms: record.delayed_until_ms.map(shortened),
                        ..record.clone()
                    },
                )
                .await?;
            }
        }
        Ok(Verdict {
            took_effect: before != seconds,
            ..Verdict::default()
        })
    }

    /// Refused once the freeze has begun, since whoever was a moment late must not reveal it.
    pub fn unschedule(&mut self) -> Result<Verdict, Fault> {
        if self.head.is_frozen(self.now_ms) {
            return Err(Fault::Conflict(
                "the freeze has begun; only a reveal ends it".into(),
            ));
        }
        Ok(Verdict {
            took_effect: self.head.frozen_at_ms.take().is_some(),
            ..Verdict::default()
        })
    }

    pub async fn reveal(&mut self) -> Result<Verdict, Fault> {
        let mut verdict = Verdict {
            took_effect: self.head.end_freeze(),
            ..Verdict::default()
        };
        let mut range = self.book.keys.all(Kind::Withheld);
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            let mut results = self.book.results_of(&mut self.session, &rows).await?;
            results.retain(|result| result.record.holds.contains(&Hold::Freeze));
            self.prepare_for(&results).await?;
            for result in &results {
                self.lift(result, result.record.holding(|hold| hold != Hold::Freeze))
                    .await?;
            }
            verdict.changed += results.len();
            verdict.took_effect |= !results.is_empty();
        }
        Ok(verdict)
    }

    /// Shows one result: the first of the lowest player who has any, in the oldest season that has
    /// any. The ruling gets its ids. The freeze ends with the last.
    pub async fn step(&mut self, ruling: &mut Ruling) -> Result<Verdict, Fault> {
        if !self.head.is_frozen(self.now_ms) {
            return Err(Fault::Conflict("the board is not frozen".into()));
        }
        if self.head.withheld > MOST_WITHHELD {
            return Err(Fault::Impossible(format!(
                "over {MOST_WITHHELD} results are kept back; reveal them all at once"
            )));
        }
        let (book, mut truths) = (self.book, Truths::new());
        let oldest = self
            .session
            .scan(book.keys.all(Kind::Withheld), 1)
            .await?
            .pop();
        let Some(season) =
            oldest.and_then(|(key, _)| self.seasons_at(book.keys.number_in(&key)).first().cloned())
        else {
            return Err(Fault::Conflict(
                "no result is kept back; to end the freeze, reveal all".into(),
            ));
        };
        let mut range = book
            .keys
            .during(Kind::Withheld, 0..self.head.end_ms(&season));
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            book.add_withheld(&mut self.session, &season, &rows, &mut truths)
                .await?;
        }
        // Those who are not on the board yet are below it, in the order that they will have.
        let depth = |(player_id, Truth { public, tally, .. }): &(String, Truth)| {
            (
                public.is_none(),
                Entry::new(
                    &book.rules,
                    &public.as_ref().unwrap_or(tally).clone().standing(player_id),
                ),
            )
        };
        let next = &truths
            .into_iter()
            .max_by_key(depth)
            .expect("there is a result")
            .1
            .first;
        if let Some(until_ms) = next
            .record
            .delayed_until_ms
            .filter(|&until_ms| until_ms > self.now_ms)
        {
            return Err(Fault::Conflict(format!(
                "the next result is delayed for {} s more",
                (until_ms - self.now_ms) / 1000 + 1
            )));
        }
        self.lift(next, next.record.holding(|_| false)).await?;
        if self.head.withheld == 0 {
            self.head.end_freeze();
        }
        (ruling.player_id, ruling.match_id) =
            (Some(next.player_id.clone()), Some(next.match_id.clone()));
        Ok(Verdict {
            took_effect: true,
            changed: 1,
            ..Verdict::default()
        })
    }
}
