//! An admin's sheet of results, in one commit: added to the board, or put in place of the seasons that it covers.

use std::collections::{BTreeMap, HashSet};

use super::{
    Fault, Incoming, Ruled, Submission,
    draft::{Draft, Touched},
    keys::Kind,
    record::{Player, Record},
    session::decode,
};
use crate::board::Season;

const MAX_ROWS: usize = 100_000;
/// Results wait while a board is read through.
const MAX_STORED: usize = 2_000_000;

impl Draft<'_> {
    /// Undated rows end at `last_ms`.
    async fn read_sheet(&mut self, sheet: Vec<Submission>, last_ms: i64) -> Result<Vec<Incoming>, Fault> {
        if !(1..=MAX_ROWS).contains(&sheet.len()) {
            return Err(Fault::Malformed(format!("a sheet has 1 to {MAX_ROWS} results; to empty a board, clear it")));
        }
        let (count, rules) = (sheet.len(), &self.book.rules);
        let checked = sheet.into_iter().zip(1..).map(|(result, number)| {
            let checked = result.check(rules, self.now_ms, count - number);
            let mut incoming = checked.map_err(|fault| Fault::Impossible(format!("result {number}: {fault}")))?;
            if incoming.is_undated {
                incoming.record.outcome.ended_at_ms -= self.now_ms - last_ms;
            }
            Ok(incoming)
        });
        let sheet: Vec<Incoming> = checked.collect::<Result<_, Fault>>()?;
        self.prepare(sheet.iter().map(Incoming::identity).collect::<Vec<_>>().into_iter()).await?;
        Ok(sheet)
    }

    pub async fn enter(&mut self, sheet: Vec<Submission>) -> Result<Ruled, Fault> {
        let mut ruled = Ruled::default();
        for mut incoming in self.read_sheet(sheet, self.now_ms).await? {
            if !self.admit(&mut incoming, None).await?.0.repeated {
                ruled.note(&incoming.player_id, [None, Some(incoming.record.outcome.score)], self.book.rules.decimals);
            }
        }
        Ok(ruled)
    }

    /// The one season that a sheet is for. `None` leaves it to the times of its rows.
    fn season_of(&self, sheet: &[Submission], name: Option<&mut String>) -> Result<Option<Season>, Fault> {
        let mut seasons = self.book.rules.calendar.backwards(self.now_ms.cast_unsigned()).take(2).collect::<Vec<_>>();
        match name {
            Some(name) => self.begun_season(name).map(Some),
            None if sheet.iter().all(|result| result.ended_at.is_some()) => Ok(None),
            None if seasons.len() == 1 => Ok(seasons.pop()),
            None => {
                Err(Fault::Impossible("some rows have no ended_at, so name the season that the sheet replaces".into()))
            }
        }
    }

    /// Taking a result away and keeping its successor back would show a board that never was.
    fn check_unseen(&self, old: &Record, player: &Player) -> Result<(), Fault> {
        if self.head.keeps_back(self.now_ms) && old.is_public(player) {
            return Err(Fault::Conflict("the sheet changes results that viewers have seen; first end the freeze or the delay, or correct them one by one".into()));
        }
        Ok(())
    }

    pub async fn replace(
        &mut self,
        sheet: Vec<Submission>,
        season: Option<&mut String>,
        round: Option<&str>,
    ) -> Result<Ruled, Fault> {
        let season = self.season_of(&sheet, season)?;
        let span = season.as_ref().map(|season| season.start.as_millisecond()..self.head.end_ms(season));
        let last_ms = span.as_ref().map_or(self.now_ms, |span| self.now_ms.min(span.end - 1));
        let (mut ruled, mut touched, mut listed) = (Ruled::default(), Touched::new(), HashSet::new());
        let (mut covered, mut latest_ms, decimals) = (HashSet::new(), BTreeMap::new(), self.book.rules.decimals);
        for Incoming { player_id, match_id, record, is_undated } in &mut self.read_sheet(sheet, last_ms).await? {
            let (key, player) = (self.book.keys.result(player_id, match_id), self.player(player_id).await?);
            let old: Option<Record> = self.session.get(&key).await?;
            if !listed.insert(key) {
                return Err(Fault::Conflict(format!("the sheet has match {match_id:?} of player {player_id:?} twice")));
            }
            if *is_undated {
                let given_ms = span.as_ref().map_or(0, |span| span.start).max(record.outcome.ended_at_ms);
                // Each player's rows stay in the sheet's order, also when an early one is corrected.
                let latest = latest_ms.entry(player_id.clone()).or_insert(-1);
                *latest = old
                    .as_ref()
                    .map_or(given_ms, |old| old.outcome.ended_at_ms)
                    .max((*latest + 1).min(span.as_ref().map_or(i64::MAX, |span| span.end - 1)));
                record.outcome.ended_at_ms = *latest;
            }
            if span.as_ref().is_some_and(|span| !span.contains(&record.outcome.ended_at_ms)) {
                return Err(Fault::Conflict(format!(
                    "match {match_id:?} of player {player_id:?} is in another season; give the sheet a round or match ids of its own"
                )));
            }
            covered.insert(
                self.seasons_at(record.outcome.ended_at_ms).first().ok_or_else(|| self.no_season(record))?.id.clone(),
            );

            let mut new = old.as_ref().map_or_else(|| record.clone(), |old| self.approved(old));
            new.correct(record.outcome.clone());
            (new.name, new.meta) = (record.name.take(), std::mem::take(&mut record.meta));
            if old.as_ref() == Some(&new) {
                continue;
            }
            ruled.note(player_id, [old.as_ref().map(|old| old.outcome.score), Some(new.outcome.score)], decimals);
            if let Some(old) = old {
                self.check_unseen(&old, &player)?;
                if new.outcome != old.outcome {
                    self.withhold(&mut new);
                }
                touched.entry(player_id.clone()).or_default().push(old.outcome.ended_at_ms);
                self.take_out(player_id, match_id, &old, &player);
            } else {
                self.withhold(&mut new);
                if !self.count(player_id, match_id, &new, &player).await? {
                    touched.entry(player_id.clone()).or_default();
                }
            }
            self.put_in(player_id, match_id, &new, &player);
        }

        let (keys, mut stored) = (&self.book.keys, 0);
        let mut range = keys.all(Kind::Result);
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            stored += rows.len();
            if stored > MAX_STORED {
                return Err(Fault::Impossible(format!("a sheet cannot replace a board of over {MAX_STORED} results")));
            }
            let mut lacking = Vec::new();
            for (key, value) in rows.into_iter().filter(|(key, _)| !listed.contains(key)) {
                let old: Record = decode(&value)?;
                let is_covered = match &span {
                    Some(span) => span.contains(&old.outcome.ended_at_ms),
                    None => self
                        .seasons_at(old.outcome.ended_at_ms)
                        .first()
                        .is_some_and(|season| covered.contains(&season.id)),
                };
                let is_of_round = |((_, match_id), _): &((String, String), _)| {
                    round.is_none_or(|round| match_id.split_once('/').is_some_and(|(own, _)| own == round))
                };
                lacking.extend((is_covered && !old.is_void).then(|| (keys.ids_of(&key), old)).filter(is_of_round));
            }
            self.session.load(lacking.iter().map(|((player_id, _), _)| keys.player(player_id)).collect()).await?;
            for ((player_id, match_id), old) in lacking {
                let player = self.player(&player_id).await?;
                self.check_unseen(&old, &player)?;
                ruled.note(&player_id, [Some(old.outcome.score), None], decimals);
                self.take_out(&player_id, &match_id, &old, &player);
                self.put_in(&player_id, &match_id, &Record { is_void: true, ..old }, &player);
                touched.entry(player_id).or_default();
            }
        }
        self.derive(&touched).await?;
        Ok(ruled)
    }
}
