//! An admin's sheet of results, in one commit: added to the board, or put in place of the seasons that it covers.

use std::{collections::HashSet, ops::Range};

use super::{
    Fault, Incoming, Ruled, Submission,
    draft::{Draft, Touched},
    keys::Kind,
    record::{Player, Record},
    row_times::{UndatedRow, row_times},
    session::decode,
};
use crate::board::Season;

const MAX_ROWS: usize = 100_000;
/// Results wait while a board is read through.
const MAX_STORED: usize = 2_000_000;

fn in_another_season(player_id: &str, match_id: &str) -> Fault {
    Fault::Conflict(format!(
        "match {match_id:?} of player {player_id:?} is in another season; give the sheet a round or match ids of its own"
    ))
}

impl Draft<'_> {
    async fn read_sheet(&mut self, sheet: Vec<Submission>) -> Result<Vec<Incoming>, Fault> {
        if !(1..=MAX_ROWS).contains(&sheet.len()) {
            return Err(Fault::Malformed(format!(
                "a sheet has 1 to {MAX_ROWS} results; to empty a board, clear it"
            )));
        }
        let (count, rules) = (sheet.len(), &self.book.rules);
        let checked = sheet.into_iter().zip(1..).map(|(result, number)| {
            let checked = result
                .check(rules, self.now_ms, 0)
                .map(|incoming| incoming.in_a_file(count - number));
            checked.map_err(|fault| Fault::Impossible(format!("result {number}: {fault}")))
        });
        let sheet: Vec<Incoming> = checked.collect::<Result<_, Fault>>()?;
        self.prepare(
            sheet
                .iter()
                .map(Incoming::identity)
                .collect::<Vec<_>>()
                .into_iter(),
        )
        .await?;
        Ok(sheet)
    }

    pub async fn enter(&mut self, sheet: Vec<Submission>) -> Result<Ruled, Fault> {
        let mut ruled = Ruled::default();
        for mut incoming in self.read_sheet(sheet).await? {
            if !self.admit(&mut incoming, None).await?.0.repeated {
                ruled.note(
                    &incoming.player_id,
                    [None, Some(incoming.record.outcome.score)],
                    self.book.rules.decimals,
                );
            }
        }
        Ok(ruled)
    }

    /// The one season that a sheet is for. `None` leaves it to the times of its rows.
    fn season_of(
        &self,
        sheet: &[Submission],
        name: Option<&mut String>,
    ) -> Result<Option<Season>, Fault> {
        let mut seasons = self
            .book
            .rules
            .calendar
            .backwards(self.now_ms.cast_unsigned())
            .take(2)
            .collect::<Vec<_>>();
        match name {
            Some(name) => self.begun_season(name).map(Some),
            None if sheet.iter().all(|result| result.ended_at.is_some()) => Ok(None),
            None if seasons.len() == 1 => Ok(seasons.pop()),
            None => Err(Fault::Impossible(
                "some rows have no ended_at, so name the season that the sheet replaces".into(),
            )),
        }
    }

    /// Taking a result away and keeping its successor back would show a board that never was.
    fn check_unseen(&self, old: &Record, player: &Player) -> Result<(), Fault> {
        if self.head.keeps_back(self.now_ms) && old.is_public(player) {
            return Err(Fault::Conflict("the sheet changes results that viewers have seen; first end the freeze or the delay, or correct them one by one".into()));
        }
        Ok(())
    }

    /// Gives each undated row its time in the season. Returns for each row whether the file puts it in a new order.
    async fn date_rows(
        &mut self,
        sheet: &mut [Incoming],
        season: &Range<i64>,
    ) -> Result<Vec<bool>, Fault> {
        // New rows also have to stay in the current seasons of the board's other kinds.
        let count = sheet.iter().filter(|row| row.is_undated).count() as i64;
        let latest_first_ms = season.end.min(self.present_ms.end) - count;
        let earliest_first_ms = self.present_ms.start.max(self.after_all_results_ms());
        let first_new_ms = (self.now_ms + 1 - count)
            .max(earliest_first_ms)
            .min(latest_first_ms);

        let mut undated = Vec::new();
        for Incoming {
            player_id,
            match_id,
            record,
            ..
        } in sheet.iter().filter(|row| row.is_undated)
        {
            let stored: Option<Record> = self
                .session
                .get(&self.book.keys.result(player_id, match_id))
                .await?;
            let stored_ms = stored.as_ref().map(|stored| stored.outcome.ended_at_ms);
            if stored_ms.is_some_and(|stored_ms| !season.contains(&stored_ms)) {
                return Err(in_another_season(player_id, match_id));
            }
            let score = (record.outcome.score, &record.outcome.subscores);
            let player = self.player(player_id).await?;
            let is_in_tie = stored.is_some_and(|stored| {
                let is_hidden = self.head.keeps_back(self.now_ms) && !stored.is_public(&player);
                !is_hidden && (stored.outcome.score, &stored.outcome.subscores) == score
            });
            // Tied rows trade times, which must not take a row to another day or week of the board.
            let seasons = self.seasons_at(stored_ms.unwrap_or(first_new_ms.max(season.start)));
            let season_ids: Vec<_> = seasons.iter().map(|season| season.id.clone()).collect();
            undated.push(UndatedRow {
                player_id,
                match_id,
                tie: (score, season_ids),
                stored_ms,
                is_in_tie,
            });
        }

        let mut times = row_times(&undated, first_new_ms, season.clone()).into_iter();
        let date = |row: &mut Incoming| {
            let time = if row.is_undated { times.next() } else { None };
            time.iter()
                .for_each(|time| row.record.outcome.ended_at_ms = time.time_ms);
            time.is_some_and(|time| time.has_moved)
        };
        Ok(sheet.iter_mut().map(date).collect())
    }

    pub async fn replace(
        &mut self,
        sheet: Vec<Submission>,
        season: Option<&mut String>,
        round: Option<&str>,
    ) -> Result<Ruled, Fault> {
        let season = self.season_of(&sheet, season)?;
        let span = season
            .as_ref()
            .map(|season| season.start.as_millisecond()..self.head.end_ms(season));
        let mut sheet = self.read_sheet(sheet).await?;
        // A sheet that names no season has no undated rows.
        let have_moved = self
            .date_rows(&mut sheet, &span.clone().unwrap_or_default())
            .await?;
        let (mut ruled, mut touched, mut listed) =
            (Ruled::default(), Touched::new(), HashSet::new());
        let (mut covered, decimals) = (HashSet::new(), self.book.rules.decimals);
        for (
            Incoming {
                player_id,
                match_id,
                record,
                is_undated,
                ..
            },
            has_moved,
        ) in sheet.iter_mut().zip(have_moved)
        {
            let (key, player) = (
                self.book.keys.result(player_id, match_id),
                self.player(player_id).await?,
            );
            let mut old: Option<Record> = self.session.get(&key).await?;
            if !listed.insert(key) {
                return Err(Fault::Conflict(format!(
                    "the sheet has match {match_id:?} of player {player_id:?} twice"
                )));
            }
            if span
                .as_ref()
                .is_some_and(|span| !span.contains(&record.outcome.ended_at_ms))
            {
                return Err(in_another_season(player_id, match_id));
            }
            covered.insert(
                self.seasons_at(record.outcome.ended_at_ms)
                    .first()
                    .ok_or_else(|| self.no_season(record))?
                    .id
                    .clone(),
            );

            if let Some(stored) = old.as_mut()
                && *is_undated
                && !has_moved
                && stored.outcome.ended_at_ms != record.outcome.ended_at_ms
            {
                // It only makes room for a new row, which is no correction and which a freeze need not keep back.
                self.take_out(player_id, match_id, stored, &player);
                touched
                    .entry(player_id.clone())
                    .or_default()
                    .push(stored.outcome.ended_at_ms);
                stored.outcome.ended_at_ms = record.outcome.ended_at_ms;
                self.put_in(player_id, match_id, stored, &player);
            }
            let mut new = old
                .as_ref()
                .map_or_else(|| record.clone(), |old| self.approved(old));
            new.correct(record.outcome.clone());
            (new.name, new.meta) = (record.name.take(), std::mem::take(&mut record.meta));
            if old.as_ref() == Some(&new) {
                continue;
            }
            ruled.note(
                player_id,
                [
                    old.as_ref().map(|old| old.outcome.score),
                    Some(new.outcome.score),
                ],
                decimals,
            );
            if let Some(old) = old {
                self.check_unseen(&old, &player)?;
                if new.outcome != old.outcome {
                    self.withhold(&mut new);
                }
                touched
                    .entry(player_id.clone())
                    .or_default()
                    .push(old.outcome.ended_at_ms);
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
                return Err(Fault::Impossible(format!(
                    "a sheet cannot replace a board of over {MAX_STORED} results"
                )));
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
                    round.is_none_or(|round| {
                        match_id
                            .split_once('/')
                            .is_some_and(|(own, _)| own == round)
                    })
                };
                lacking.extend(
                    (is_covered && !old.is_void)
                        .then(|| (keys.ids_of(&key), old))
                        .filter(is_of_round),
                );
            }
            self.session
                .load(
                    lacking
                        .iter()
                        .map(|((player_id, _), _)| keys.player(player_id))
                        .collect(),
                )
                .await?;
            for ((player_id, match_id), old) in lacking {
                let player = self.player(&player_id).await?;
                self.check_unseen(&old, &player)?;
                ruled.note(&player_id, [Some(old.outcome.score), None], decimals);
                self.take_out(&player_id, &match_id, &old, &player);
                self.put_in(
                    &player_id,
                    &match_id,
                    &Record {
                        is_void: true,
                        ..old
                    },
                    &player,
                );
                touched.entry(player_id).or_default();
            }
        }
        self.derive(&touched).await?;
        Ok(ruled)
    }
}
