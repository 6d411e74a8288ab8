//! A freeze and a delay. Both are holds, so what they keep back is in no standing, and nothing public can show it.

use std::collections::{BTreeMap, HashMap};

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
const MOST_WITHHELD: usize = 100_000;
/// Past this, rankings are built again instead of being handed the changes.
const MOST_CHANGES: u64 = 100_000;
const RELEASES_PER_COMMIT: usize = 4000;

/// A result with its ids.
pub struct Stored {
    pub player_id: String,
    pub match_id: String,
    pub record: Record,
}

impl Book {
    /// Lifts some of the holds that have lapsed.
    pub(super) async fn release(&self) -> Result<(), StoreError> {
        let mut draft = self.draft().await?;
        let due = draft.session.scan(self.keys.during(Kind::Release, 0..draft.now_ms + 1), RELEASES_PER_COMMIT).await?;
        let results = self.results_of(&mut draft.session, &due).await?;
        draft.prepare_for(&results).await?;
        for result @ Stored { player_id, match_id, record } in &results {
            let has_lapsed = |time_ms: Option<i64>| time_ms.is_some_and(|time_ms| time_ms <= draft.now_ms);
            let (is_lead_over, is_delay_over) = (has_lapsed(record.release_at_ms), has_lapsed(record.delayed_until_ms));
            let mut new =
                record.holding(|hold| !(hold == Hold::Lead && is_lead_over || hold == Hold::Delay && is_delay_over));
            draft.follow_freeze(&mut new);
            draft.lift(result, new).await?;
            if is_lead_over {
                let ruling = Ruling {
                    player_id: Some(player_id.clone()),
                    match_id: Some(match_id.clone()),
                    ..Ruling::new(Action::Release)
                };
                draft.record(ruling, Verdict { took_effect: true, changed: 1, ..Verdict::default() });
            }
        }
        let next = draft.session.scan(self.keys.all(Kind::Release), 1).await?;
        draft.head.next_release_ms = next.first().map(|(key, _)| self.keys.number_in(key));
        let (commit, head) = draft.commit().await?;
        self.spread(&commit, &head).await
    }

    /// The results that some timed keys stand for.
    pub(super) async fn results_of(&self, session: &mut Session, rows: &[Pair]) -> Result<Vec<Stored>, StoreError> {
        let ids: Vec<_> = rows.iter().map(|(key, _)| self.keys.ids_of(key)).collect();
        let keys: Vec<_> = ids.iter().map(|(player_id, match_id)| self.keys.result(player_id, match_id)).collect();
        session.load(keys.clone()).await?;
        let mut results = Vec::with_capacity(rows.len());
        for ((player_id, match_id), key) in ids.into_iter().zip(keys) {
            let record = session.get(&key).await?.ok_or_else(|| damaged("a hold without its result"))?;
            results.push(Stored { player_id, match_id, record });
        }
        Ok(results)
    }

    /// By player, and then by the end of the match. `None` if there are too many.
    pub(super) async fn withheld(
        &self,
        session: &mut Session,
        during_ms: std::ops::Range<i64>,
    ) -> Result<Option<BTreeMap<String, Vec<Stored>>>, StoreError> {
        let rows = session.scan(self.keys.during(Kind::Withheld, during_ms), MOST_WITHHELD + 1).await?;
        if rows.len() > MOST_WITHHELD {
            return Ok(None);
        }
        let mut by_player: BTreeMap<String, Vec<Stored>> = BTreeMap::new();
        for result in self.results_of(session, &rows).await? {
            by_player.entry(result.player_id.clone()).or_default().push(result);
        }
        Ok(Some(by_player))
    }

    pub(super) async fn standings<'p>(
        &self,
        session: &mut Session,
        season: &Season,
        players: impl Iterator<Item = &'p String> + Clone,
    ) -> Result<HashMap<String, Tally>, StoreError> {
        session.load(players.clone().map(|player_id| self.keys.standing(&season.id, player_id)).collect()).await?;
        let mut standings = HashMap::new();
        for player_id in players {
            let tally = session.get(&self.keys.standing(&season.id, player_id)).await?;
            standings.extend(tally.map(|tally| (player_id.clone(), tally)));
        }
        Ok(standings)
    }
}

impl Draft<'_> {
    /// Gives a result that has just come the holds of a freeze and of a delay.
    pub fn withhold(&self, record: &mut Record) {
        self.follow_freeze(record);
        if self.head.delay_s > 0 {
            record.holds.push(Hold::Delay);
            record.delayed_until_ms = Some(self.now_ms + i64::from(self.head.delay_s) * 1000);
        }
    }

    /// For a result that the public has not seen. One that waits for review is frozen only once it leaves the queue.
    pub fn follow_freeze(&self, record: &mut Record) {
        record.holds.retain(|&hold| hold != Hold::Freeze);
        if self.head.is_frozen(self.now_ms) && !record.holds.iter().any(|hold| hold.needs_review()) {
            record.holds.push(Hold::Freeze);
        }
    }

    /// Neither void nor held for review. What the public has seen stays public.
    pub fn approved(&self, old: &Record) -> Record {
        let mut new = Record { is_void: false, ..old.holding(|hold| hold == Hold::Delay) };
        if old.is_void || !old.holds.is_empty() {
            self.follow_freeze(&mut new);
        }
        new
    }

    /// Stores a held result with fewer holds, and counts it if none is left. One that no longer fits its sum goes to review.
    async fn lift(
        &mut self,
        Stored { player_id, match_id, record: old }: &Stored,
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
            .map(|result| (&*result.player_id, &*result.match_id, result.record.outcome.ended_at_ms))
            .collect();
        self.prepare(identities.into_iter()).await
    }

    /// From now, or from a time to come. A freeze that has begun stays as it is.
    pub fn freeze(&mut self, at: Option<Timestamp>) -> Result<Verdict, Fault> {
        let at_ms = at.map_or(self.now_ms, Timestamp::as_millisecond);
        if at_ms < self.now_ms {
            return Err(Fault::Impossible("that time has passed; leave `at` out to freeze now".into()));
        }
        if self.head.is_frozen(self.now_ms) {
            return at.map_or(Ok(Verdict::default()), |_| Err(Fault::Conflict("the board is frozen already".into())));
        }
        Ok(Verdict { took_effect: self.head.frozen_at_ms.replace(at_ms) != Some(at_ms), ..Verdict::default() })
    }

    pub fn set_delay(&mut self, seconds: u32) -> Result<Verdict, Fault> {
        if seconds > LONGEST_DELAY_S {
            return Err(Fault::Impossible(format!("a delay is from 0 to {LONGEST_DELAY_S} seconds")));
        }
        Ok(Verdict { took_effect: std::mem::replace(&mut self.head.delay_s, seconds) != seconds, ..Verdict::default() })
    }

    /// Refused once the freeze has begun, since whoever was a moment late must not reveal it.
    pub fn unschedule(&mut self) -> Result<Verdict, Fault> {
        if self.head.is_frozen(self.now_ms) {
            return Err(Fault::Conflict("the freeze has begun; only a reveal ends it".into()));
        }
        Ok(Verdict { took_effect: self.head.frozen_at_ms.take().is_some(), ..Verdict::default() })
    }

    pub async fn reveal(&mut self) -> Result<Verdict, Fault> {
        let mut verdict = Verdict {
            took_effect: self.head.frozen_at_ms.take_if(|at_ms| *at_ms <= self.now_ms).is_some(),
            ..Verdict::default()
        };
        self.is_upheaval = self.head.withheld > MOST_CHANGES;
        let mut range = self.book.keys.all(Kind::Withheld);
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            let mut results = self.book.results_of(&mut self.session, &rows).await?;
            results.retain(|result| result.record.holds.contains(&Hold::Freeze));
            self.prepare_for(&results).await?;
            for result in &results {
                self.lift(result, result.record.holding(|hold| hold != Hold::Freeze)).await?;
            }
            verdict.changed += results.len();
        }
        Ok(verdict)
    }

    /// Shows one result: the first of the lowest player who has any, in the season of the last match that was kept
    /// back. The ruling gets its ids. The freeze ends with the last.
    pub async fn step(&mut self, ruling: &mut Ruling) -> Result<Verdict, Fault> {
        if !self.head.is_frozen(self.now_ms) {
            return Err(Fault::Conflict("the board is not frozen".into()));
        }
        let (book, too_many) = (self.book, || {
            Fault::Impossible(format!("over {MOST_WITHHELD} results are kept back; reveal them all at once"))
        });
        let by_player = book.withheld(&mut self.session, 0..i64::MAX).await?.ok_or_else(too_many)?;
        let (left, times) = (
            by_player.values().map(Vec::len).sum::<usize>(),
            by_player.values().flatten().map(|result| result.record.outcome.ended_at_ms),
        );
        let Some(season) = times.max().and_then(|time_ms| self.seasons_at(time_ms).first().cloned()) else {
            return self.reveal().await;
        };
        let standings =
            book.standings(&mut self.session, &season, by_player.keys().collect::<Vec<_>>().into_iter()).await?;
        // Those who are not on the board yet are below it.
        let height = |player_id: &String| {
            standings
                .get(player_id)
                .map(|tally| std::cmp::Reverse(Entry::new(&book.rules, &tally.clone().standing(player_id))))
        };
        let next = &by_player.iter().min_by_key(|(player_id, _)| height(player_id)).expect("there is a result").1[0];
        if let Some(until_ms) = next.record.delayed_until_ms.filter(|&until_ms| until_ms > self.now_ms) {
            return Err(Fault::Conflict(format!(
                "the next result is delayed for {} s more",
                (until_ms - self.now_ms) / 1000 + 1
            )));
        }
        self.lift(next, next.record.holding(|_| false)).await?;
        if left == 1 {
            self.head.frozen_at_ms = None;
        }
        (ruling.player_id, ruling.match_id) = (Some(next.player_id.clone()), Some(next.match_id.clone()));
        Ok(Verdict { took_effect: true, changed: 1, ..Verdict::default() })
    }
}
