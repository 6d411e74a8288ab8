//! One commit in the making. All that changes results goes through it, so standings and the queue always match them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    Book, Fault,
    archive::Amendment,
    clock::board_time,
    head::{Head, Mark},
    keys::Kind,
    record::{Player, Record},
    session::{FORMAT, Session, decode, encode},
    tier::{Moves, Stage, Tier},
};
use crate::{
    board::{Entry, Hold, Keep, Season, SeasonId, Tally, units},
    frame::MAX_DELAY,
    store::{StoreError, ledger::Key, ranking::Change},
};

/// Players whose standings must be derived again, each with the times that their changed results had.
pub type Touched = BTreeMap<String, Vec<i64>>;

/// The standings that a commit changed, as they are after it.
#[derive(Default, Serialize, Deserialize)]
pub struct Commit {
    pub from: Mark,
    pub to: Mark,
    pub changes: BTreeMap<SeasonId, Vec<Change>>,
    /// The seasons whose changes are not listed, so that their rankings must be built again.
    pub rebuilds: Vec<SeasonId>,
}

pub struct Draft<'a> {
    pub book: &'a Book,
    pub session: Session,
    pub head: Head,
    pub now_ms: i64,
    /// The board's results are all cleared or imported, so no season has an archive and every ranking is rebuilt.
    pub starts_afresh: bool,
    /// The times that count in just the same seasons as now does.
    pub present_ms: Range<i64>,
    rebuilds: Vec<SeasonId>,
    changes: BTreeMap<SeasonId, Vec<Change>>,
    pub moves: Moves,
    /// Seasons in which more than a name has changed.
    rescored: Vec<SeasonId>,
    amendments: BTreeMap<SeasonId, (Arc<Season>, Vec<Amendment>)>,
    /// The season that each series last gave, since working one out is slow.
    recent_seasons: Vec<Arc<Season>>,
}

/// A season's standing before and after one more result.
pub struct Step {
    pub season: Arc<Season>,
    pub old: Option<Tally>,
    pub new: Tally,
}

impl Book {
    pub(super) async fn draft(&self) -> Result<Draft<'_>, StoreError> {
        let (session, mut head) = self
            .begin(Session::new(self.ledger.write(&self.id).await?))
            .await?;
        let now_ms = board_time((self.clock)(), head.committed_at_ms);
        head.freeze_has_begun = head.is_frozen(now_ms);
        let recent_seasons: Vec<Arc<Season>> = self
            .rules
            .calendars()
            .map(|calendar| Arc::new(calendar.current(now_ms.cast_unsigned())))
            .collect();
        let edges_ms = || {
            recent_seasons
                .iter()
                .flat_map(|season| [season.start.as_millisecond(), head.end_ms(season)])
        };
        let began_ms = edges_ms()
            .filter(|&edge_ms| edge_ms <= now_ms)
            .fold(0, i64::max);
        let present_ms = began_ms
            ..edges_ms()
                .filter(|&edge_ms| edge_ms > now_ms)
                .fold(i64::MAX, i64::min);
        let (rebuilds, changes, moves, rescored, amendments) = Default::default();
        Ok(Draft {
            book: self,
            session,
            head,
            now_ms,
            starts_afresh: false,
            present_ms,
            rebuilds,
            changes,
            moves,
            rescored,
            amendments,
            recent_seasons,
        })
    }
}

impl Draft<'_> {
    /// The seasons in which a match counts, in the order of the settings.
    pub fn seasons_at(&mut self, ended_at_ms: i64) -> Vec<Arc<Season>> {
        for (calendar, season) in self.book.rules.calendars().zip(&mut self.recent_seasons) {
            if !(season.start.as_millisecond()..season.end.as_millisecond()).contains(&ended_at_ms)
            {
                *season = Arc::new(calendar.current(ended_at_ms.cast_unsigned()));
            }
        }
        let counts = |season: &&Arc<Season>| {
            (season.start.as_millisecond()..self.head.end_ms(season)).contains(&ended_at_ms)
        };
        self.recent_seasons.iter().filter(counts).cloned().collect()
    }

    pub fn is_closed(&self, season: &Season) -> bool {
        self.head.is_closed(season, &self.book.rules, self.now_ms)
    }

    /// Reads ahead all that these results will need. Each is a player, a match and its end.
    pub async fn prepare<'r>(
        &mut self,
        results: impl Iterator<Item = (&'r str, &'r str, i64)>,
    ) -> Result<(), StoreError> {
        let (keys, mut wanted) = (&self.book.keys, Vec::<Key>::new());
        for (player_id, match_id, ended_at_ms) in results {
            wanted.extend([keys.result(player_id, match_id), keys.player(player_id)]);
            wanted.extend((self.book.rules.keep == Keep::Latest).then(|| keys.stamp(player_id)));
            wanted.extend(
                self.seasons_at(ended_at_ms)
                    .iter()
                    .map(|season| keys.standing(&season.id, player_id)),
            );
        }
        self.session.load(wanted).await
    }

    pub async fn player(&mut self, player_id: &str) -> Result<Player, StoreError> {
        Ok(self
            .session
            .get(&self.book.keys.player(player_id))
            .await?
            .unwrap_or_default())
    }

    pub async fn standing(
        &mut self,
        season: &SeasonId,
        player_id: &str,
    ) -> Result<Option<Tally>, StoreError> {
        self.session
            .get(&self.book.keys.standing(season, player_id))
            .await
    }

    /// Stores a result that is new, or has been taken out.
    pub fn put_in(&mut self, player_id: &str, match_id: &str, record: &Record, player: &Player) {
        let ended_at_ms = record.outcome.ended_at_ms;
        self.head.newest_ms = self.head.newest_ms.max(Some(ended_at_ms));
        self.session.set(
            self.book.keys.result(player_id, match_id),
            Some(encode(record)),
        );
        if record.is_held(player) {
            *self.set_queued(player_id, match_id, record, Some(encode(&record.holds))) += 1;
            self.head.next_release_ms = self
                .head
                .next_release_ms
                .into_iter()
                .chain(record.due_ms())
                .min();
            // So that a season with nothing but held results does not pass for an empty, final one.
            for season in self.seasons_at(ended_at_ms) {
                if !self.is_closed(&season)
                    || self.starts_afresh && !record.holds.contains(&Hold::Late)
                {
                    self.head.open.entry(season.id.clone()).or_default();
                }
            }
        }
    }

    /// Its standings stay as they are until they are derived again.
    pub fn take_out(&mut self, player_id: &str, match_id: &str, record: &Record, player: &Player) {
        self.session
            .set(self.book.keys.result(player_id, match_id), None);
        if record.is_held(player) {
            *self.set_queued(player_id, match_id, record, None) -= 1;
        }
    }

    /// Returns the length of its queue.
    fn set_queued(
        &mut self,
        player_id: &str,
        match_id: &str,
        record: &Record,
        value: Option<Vec<u8>>,
    ) -> &mut u64 {
        let needs_review = record.holds.iter().any(|hold| hold.needs_review());
        let (queue, length) = if needs_review {
            (Kind::Held, &mut self.head.held)
        } else {
            (Kind::Withheld, &mut self.head.withheld)
        };
        let times = [
            (queue, Some(record.outcome.ended_at_ms)),
            (Kind::Release, record.due_ms()),
        ];
        for (kind, time_ms) in times
            .into_iter()
            .filter_map(|(kind, time_ms)| Some((kind, time_ms?)))
        {
            self.session.set(
                self.book.keys.timed(kind, time_ms, player_id, match_id),
                value.clone(),
            );
        }
        length
    }

    /// What counting a result would do. It changes nothing.
    pub async fn steps(
        &mut self,
        player_id: &str,
        match_id: &str,
        record: &Record,
        player: &Player,
    ) -> Result<Vec<Step>, StoreError> {
        let mut steps = Vec::with_capacity(1);
        for season in self.seasons_at(record.outcome.ended_at_ms) {
            let (old, tally) = (
                self.standing(&season.id, player_id).await?,
                record.tally(match_id, player),
            );
            let new = match old.clone() {
                Some(old) => old.plus(tally, &self.book.rules),
                None => tally,
            };
            steps.push(Step { season, old, new });
        }
        Ok(steps)
    }

    /// Adds a result to its player's standings if it is public. Says false, and changes nothing, if a sum would not fit.
    pub async fn count(
        &mut self,
        player_id: &str,
        match_id: &str,
        record: &Record,
        player: &Player,
    ) -> Result<bool, StoreError> {
        let steps = if record.is_public(player) {
            self.steps(player_id, match_id, record, player).await?
        } else {
            Vec::new()
        };
        let fits = steps.iter().all(|step| step.new.is_exact(&self.book.rules));
        if fits {
            steps.into_iter().for_each(|Step { season, old, new }| {
                self.set_standing(&season, player_id, old, Some(new))
            });
        }
        Ok(fits)
    }

    pub fn check_exact(
        &self,
        season: &SeasonId,
        player_id: &str,
        tally: &Tally,
    ) -> Result<(), Fault> {
        let rules = &self.book.rules;
        if tally.is_exact(rules) {
            return Ok(());
        }
        let inexact = units::Inexact::TooLarge(rules.decimals);
        Err(Fault::Impossible(format!(
            "the sum of player {player_id:?} in season {season} {inexact}"
        )))
    }

    pub fn set_standing(
        &mut self,
        season: &Arc<Season>,
        player_id: &str,
        old: Option<Tally>,
        new: Option<Tally>,
    ) {
        if old == new {
            return;
        }
        let rules = &self.book.rules;
        self.session.set(
            self.book.keys.standing(&season.id, player_id),
            new.as_ref().map(encode),
        );
        if old
            .as_ref()
            .zip(new.as_ref())
            .is_some_and(|(old, new)| old.looks_like(new))
        {
            return;
        }
        let counted = |tally: &Option<Tally>| {
            tally
                .as_ref()
                .map(|tally| (tally.outcome.clone(), tally.match_id.clone()))
        };
        if !self.rescored.contains(&season.id) && counted(&old) != counted(&new) {
            self.rescored.push(season.id.clone());
        }
        if season.end.as_millisecond() <= self.now_ms {
            self.head.amended.insert(season.id.clone(), self.now_ms);
        }
        let entry = |tally: Tally| Entry::new(rules, &tally.standing(player_id));
        if !self.starts_afresh && self.head.is_archived(season, rules, self.now_ms) {
            let (_, amendments) = self
                .amendments
                .entry(season.id.clone())
                .or_insert_with(|| (season.clone(), Vec::new()));
            return amendments.push(Amendment {
                old: old.map(entry),
                new: new.map(entry),
            });
        }
        let open = self.head.open.entry(season.id.clone()).or_default();
        if let Some(top) = rules.exact_top.filter(|_| open.players == 0) {
            self.head.tiers.entry(season.id.clone()).or_insert(Tier {
                top,
                stage: Stage::Sorted,
                cut: None,
            });
        }
        open.players = open.players + usize::from(new.is_some()) - usize::from(old.is_some());
        (open.changed_at, open.archived) = (self.head.mark.position + 1, 0);
        if let Some(change) = self.shift(&season.id, player_id, || old.map(entry), new.map(entry)) {
            self.change_ranking(&season.id, change);
        }
    }

    /// Every change of a ranking comes through here, so that it is either listed in the commit or brings a rebuild.
    pub fn change_ranking(&mut self, season: &SeasonId, change: Change) {
        if self.rebuilds.contains(season) {
            return;
        }
        let changes = self.changes.entry(season.clone()).or_default();
        changes.push(change);
        if self.starts_afresh || changes.len() > self.book.thresholds.changes_per_commit {
            self.rebuild_ranking(season);
        }
    }

    pub fn rebuild_ranking(&mut self, season: &SeasonId) {
        self.changes.remove(season);
        if !self.rebuilds.contains(season) {
            self.rebuilds.push(season.clone());
        }
    }

    /// Works standings out again from all of each player's results: in each season that has one, or one of the times.
    pub async fn derive(&mut self, touched: &Touched) -> Result<(), Fault> {
        let (book, keys) = (self.book, &self.book.keys);
        self.session
            .load(
                touched
                    .keys()
                    .map(|player_id| keys.player(player_id))
                    .collect(),
            )
            .await?;
        let mut players = BTreeMap::new();
        for player_id in touched.keys() {
            players.insert(player_id, self.player(player_id).await?);
        }
        let mut tallies = BTreeMap::<(&str, SeasonId), (_, Option<Tally>)>::new();
        let mut add = |draft: &mut Self, player_id, time_ms, tally: Option<Tally>| {
            for season in draft.seasons_at(time_ms) {
                let (_, sum) = tallies
                    .entry((player_id, season.id.clone()))
                    .or_insert((season, None));
                *sum = sum
                    .take()
                    .into_iter()
                    .chain(tally.clone())
                    .reduce(|sum, tally| sum.plus(tally, &book.rules));
            }
        };
        for (player_id, times_ms) in touched {
            times_ms
                .iter()
                .for_each(|&time_ms| add(self, player_id, time_ms, None));
        }
        let ranges = match touched.len() > book.thresholds.players_read_singly {
            true => vec![keys.all(Kind::Result)],
            false => touched
                .keys()
                .map(|player_id| keys.all_of(Kind::Result, player_id))
                .collect(),
        };
        for mut range in ranges {
            while let Some(rows) = self.session.next_rows(&mut range).await? {
                for (key, value) in rows {
                    let (player_id, match_id) = keys.ids_of(&key);
                    if let Some((&player_id, player)) = players.get_key_value(&player_id) {
                        let record: Record = decode(&value)?;
                        let tally = record
                            .is_public(player)
                            .then(|| record.tally(&match_id, player));
                        add(self, player_id, record.outcome.ended_at_ms, tally);
                    }
                }
            }
        }
        self.session
            .load(
                tallies
                    .keys()
                    .map(|(player_id, season)| keys.standing(season, player_id))
                    .collect(),
            )
            .await?;
        for ((player_id, _), (season, new)) in tallies {
            new.iter()
                .try_for_each(|new| self.check_exact(&season.id, player_id, new))?;
            let old = self.standing(&season.id, player_id).await?;
            self.set_standing(&season, player_id, old, new);
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<(Commit, Head), StoreError> {
        for (season, amendments) in std::mem::take(&mut self.amendments).into_values() {
            self.amend_archive(&season, amendments).await?;
        }
        for id in self.rescored.drain(..) {
            self.head.uncertified.entry(id).or_default().changed_at = self.head.mark.position + 1;
        }
        self.tend_tiers().await?;
        let Self {
            book,
            mut session,
            mut head,
            changes,
            rebuilds,
            starts_afresh,
            now_ms,
            ..
        } = self;
        head.amended
            .retain(|_, at_ms| now_ms - *at_ms <= MAX_DELAY.as_millis() as i64);
        if head.withheld == 0 {
            head.open
                .values_mut()
                .for_each(|open| open.withheld_lead = None);
        }
        let commit = Commit {
            from: head.mark,
            to: head.mark.next(),
            changes,
            rebuilds,
        };
        (head.mark, head.committed_at_ms, head.format) = (commit.to, now_ms, FORMAT);
        // A ranking that finds no commit to follow starts again.
        if !starts_afresh {
            session.set(book.keys.commit(commit.to.position), Some(encode(&commit)));
        }
        session.set(
            book.keys.head(),
            Some(serde_json::to_vec(&head).expect("a head has only string keys")),
        );
        session.commit().await?;
        Ok((commit, head))
    }
}
