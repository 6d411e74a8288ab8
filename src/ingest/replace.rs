//! Makes the seasons that a sheet covers equal to it, in one commit.

use std::collections::{BTreeMap, HashSet};

use super::{Fault, Incoming, Submission, Verdict, draft::Draft, keys::Kind, record::Record, session::decode};

const MAX_ROWS: usize = 100_000;
/// Results wait while a board is read through.
const MAX_STORED: usize = 2_000_000;

impl Draft<'_> {
    pub async fn replace(&mut self, sheet: Vec<Submission>) -> Result<Verdict, Fault> {
        if !(1..=MAX_ROWS).contains(&sheet.len()) {
            return Err(Fault::Malformed(format!("a sheet has 1 to {MAX_ROWS} results; to empty a board, clear it")));
        }
        let (count, rules) = (sheet.len(), &self.book.rules);
        let checked = sheet.into_iter().zip(1..).map(|(result, number)| {
            result
                .check(rules, self.now_ms, count - number)
                .map_err(|fault| Fault::Impossible(format!("result {number}: {fault}")))
        });
        let mut sheet: Vec<Incoming> = checked.collect::<Result<_, _>>()?;
        self.prepare(sheet.iter().map(Incoming::identity).collect::<Vec<_>>().into_iter()).await?;

        // The players whose standings must be derived again, with the times that their changed results had.
        let mut touched: BTreeMap<String, Vec<i64>> = BTreeMap::new();
        let (mut verdict, mut listed, mut covered) = (Verdict::default(), HashSet::new(), HashSet::new());
        let mut latest_ms: BTreeMap<String, i64> = BTreeMap::new();
        for incoming in &mut sheet {
            let Incoming { player_id, match_id, record, is_undated } = incoming;
            let (key, player) = (self.book.keys.result(player_id, match_id), self.player(player_id).await?);
            let old: Option<Record> = self.session.get(&key).await?;
            if !listed.insert(key) {
                return Err(Fault::Conflict(format!("the sheet has match {match_id:?} of player {player_id:?} twice")));
            }
            if *is_undated {
                // Each player's rows stay in the sheet's order, also when an early one is corrected.
                let ended_at_ms = old.as_ref().unwrap_or(record).outcome.ended_at_ms;
                let latest = latest_ms.entry(player_id.clone()).or_insert(-1);
                *latest = ended_at_ms.max(*latest + 1);
                record.outcome.ended_at_ms = *latest;
            }
            covered.insert(
                self.seasons_at(record.outcome.ended_at_ms).first().ok_or_else(|| self.no_season(record))?.id.clone(),
            );

            let mut new = old.clone().unwrap_or_else(|| record.clone());
            new.correct(record.outcome.clone());
            new = Record {
                name: record.name.take(),
                meta: std::mem::take(&mut record.meta),
                holds: Vec::new(),
                release_at_ms: None,
                is_void: false,
                ..new
            };
            if old.as_ref() != Some(&new) {
                if let Some(old) = old {
                    verdict.changed += 1;
                    touched.entry(player_id.clone()).or_default().push(old.outcome.ended_at_ms);
                    self.take_out(player_id, match_id, &old, &player);
                } else {
                    verdict.added += 1;
                    if !self.count(player_id, match_id, &new, &player).await? {
                        touched.entry(player_id.clone()).or_default();
                    }
                }
                self.put_in(player_id, match_id, &new, &player);
            }
        }

        let (mut range, mut stored) = (self.book.keys.all(Kind::Result), 0);
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            stored += rows.len();
            if stored > MAX_STORED {
                return Err(Fault::Impossible(format!("a sheet cannot replace a board of over {MAX_STORED} results")));
            }
            for (key, value) in rows.into_iter().filter(|(key, _)| !listed.contains(key)) {
                let old: Record = decode(&value)?;
                if !old.is_void
                    && self
                        .seasons_at(old.outcome.ended_at_ms)
                        .first()
                        .is_some_and(|season| covered.contains(&season.id))
                {
                    let (player_id, match_id) = self.book.keys.ids_of(&key);
                    let player = self.player(&player_id).await?;
                    self.take_out(&player_id, &match_id, &old, &player);
                    self.put_in(&player_id, &match_id, &Record { is_void: true, ..old }, &player);
                    touched.entry(player_id).or_default();
                    verdict.voided += 1;
                }
            }
        }
        for (player_id, times_ms) in &touched {
            self.derive(player_id, times_ms).await?;
        }
        Ok(Verdict { took_effect: verdict != Verdict::default(), ..verdict })
    }
}
