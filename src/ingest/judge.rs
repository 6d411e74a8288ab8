//! Carries rulings out. One changes results or players, and the standings are derived again from those.

use super::{
    Action, Book, Fault, Recorded, Ruled, Ruling, Verdict,
    draft::Draft,
    head::Head,
    keys::{Kind, last_id},
    record::{Player, Record, time},
    session::{damaged, decode, encode},
    submission::{check_id, subscores},
};
use crate::{
    board::Season,
    frame::{RedactionKind, usable_name},
    store::StoreError,
};

impl Book {
    pub async fn rule(&self, mut ruling: Ruling) -> Result<Ruled, Fault> {
        ruling.check()?;
        ruling
            .player_id
            .iter()
            .try_for_each(|id| check_id("player_id", id))?;
        let mut draft = self.draft().await?;
        let ruled = match (ruling.action, ruling.results.take()) {
            (Action::Enter, Some(sheet)) => draft.enter(sheet).await?,
            (_, Some(sheet)) => {
                draft
                    .replace(sheet, ruling.season.as_mut(), ruling.round.as_deref())
                    .await?
            }
            (_, None) => draft.carry_out(&mut ruling).await?.into(),
        };
        if ruling
            .expect
            .take()
            .is_some_and(|expected| expected != ruled.verdict)
        {
            return Err(Fault::Conflict(
                "the board has changed since the preview, so nothing was done".into(),
            ));
        }
        if ruling.dry_run {
            return Ok(ruled);
        }
        if ruled.verdict.took_effect {
            draft.record(ruling, ruled.verdict);
            let (commit, head) = draft.commit().await?;
            // The ruling is safe whatever happens here, and publishers mend the ranking.
            self.spread(&commit, &head).await.ok();
        }
        Ok(ruled.verdict.into())
    }
}

impl Draft<'_> {
    pub fn record(&mut self, ruling: Ruling, verdict: Verdict) {
        self.head.rulings += 1;
        self.put_recorded(&Recorded {
            number: self.head.rulings,
            at: time(self.now_ms),
            ruling,
            verdict,
        });
    }

    pub fn put_recorded(&mut self, recorded: &Recorded) {
        let json = serde_json::to_vec(recorded).expect("a ruling has only string keys");
        self.session
            .set(self.book.keys.ruling(recorded.number), Some(json));
    }

    async fn carry_out(&mut self, ruling: &mut Ruling) -> Result<Verdict, Fault> {
        let player_id = ruling.player_id.clone().unwrap_or_default();
        let player = self.player(&player_id).await?;
        match ruling.action {
            Action::Approve | Action::Reject | Action::Void | Action::Correct => {
                self.rule_on_result(ruling, &player_id, &player).await
            }
            Action::Rename => {
                let name = ruling.name.as_deref().and_then(usable_name);
                self.change_player(
                    &player_id,
                    &player,
                    Some(Player {
                        name,
                        is_banned: player.is_banned,
                    }),
                )
                .await
            }
            Action::Ban | Action::Unban => {
                let new = Player {
                    is_banned: ruling.action == Action::Ban,
                    ..player.clone()
                };
                self.change_player(&player_id, &player, Some(new)).await
            }
            Action::Erase => {
                let was_in_log = self.forget_in_log(&player_id).await?;
                (ruling.player_id, ruling.note) = (None, None);
                let verdict = self.change_player(&player_id, &player, None).await?;
                Ok(Verdict {
                    took_effect: verdict.took_effect || was_in_log,
                    ..verdict
                })
            }
            Action::Finish => self.finish(ruling.season.as_mut().expect("it has been checked")),
            Action::Reopen => {
                self.reopen(ruling.season.as_mut().expect("it has been checked"))
                    .await
            }
            Action::Certify => {
                self.end_settling(ruling.season.as_mut().expect("it has been checked"))
                    .await
            }
            Action::Clear => self.clear().await,
            Action::Freeze => self.freeze(ruling.at),
            Action::Unschedule => self.unschedule(),
            Action::Step => self.step(ruling).await,
            Action::Reveal => self.reveal().await,
            Action::Delay => self.set_delay(ruling.seconds.unwrap_or_default()).await,
            Action::Enter | Action::Replace | Action::Release | Action::Import => {
                unreachable!("it has been checked")
            }
        }
    }

    async fn rule_on_result(
        &mut self,
        ruling: &Ruling,
        player_id: &str,
        player: &Player,
    ) -> Result<Verdict, Fault> {
        let (rules, match_id) = (
            &self.book.rules,
            ruling.match_id.as_deref().unwrap_or_default(),
        );
        let old: Option<Record> = self
            .session
            .get(&self.book.keys.result(player_id, match_id))
            .await?;
        let old = old.ok_or_else(|| {
            Fault::Unknown(format!(
                "player {player_id:?} has no result in match {match_id:?}"
            ))
        })?;
        let mut new = old.clone();
        match (ruling.action, &ruling.score) {
            (Action::Approve, _) => new = self.approved(&old),
            (Action::Reject, _) if old.holds.is_empty() && !old.is_void => {
                return Err(Fault::Conflict(
                    "that result is not held; to take it off the board, void it".into(),
                ));
            }
            (Action::Correct, Some(score)) => {
                let mut outcome = old.outcome.clone();
                outcome.score = score.units("score", rules.decimals)?;
                if let Some(given) = &ruling.subscores {
                    outcome.subscores = subscores(given, rules)?;
                }
                new.correct(outcome);
            }
            _ => new.is_void = true,
        }
        self.take_out(player_id, match_id, &old, player);
        self.put_in(player_id, match_id, &new, player);
        self.derive(&[(player_id.to_owned(), Vec::new())].into())
            .await?;
        let (took_effect, is_voided) = (new != old, new.is_void && !old.is_void);
        Ok(Verdict {
            took_effect,
            added: 0,
            changed: (took_effect && !is_voided).into(),
            voided: is_voided.into(),
        })
    }

    /// `None` removes the player and all their results.
    async fn change_player(
        &mut self,
        player_id: &str,
        old: &Player,
        new: Option<Player>,
    ) -> Result<Verdict, Fault> {
        let keys = &self.book.keys;
        self.session.set(
            keys.player(player_id),
            new.as_ref()
                .filter(|new| **new != Player::default())
                .map(encode),
        );
        if new.is_none() {
            self.session.set(keys.stamp(player_id), None);
        }
        let (mut range, mut times_ms) = (keys.all_of(Kind::Result, player_id), Vec::new());
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            for (key, value) in rows {
                let (match_id, mut record): (_, Record) = (last_id(&key), decode(&value)?);
                times_ms.push(record.outcome.ended_at_ms);
                // A ban takes held results out of the queue, and lifting it puts them back.
                if new.is_none() || !record.holds.is_empty() {
                    self.take_out(player_id, &match_id, &record, old);
                    // A reveal passes over a banned player.
                    self.follow_freeze(&mut record);
                    new.iter()
                        .for_each(|new| self.put_in(player_id, &match_id, &record, new));
                }
            }
        }
        let changed = times_ms.len();
        let last_ms = times_ms.iter().copied().max();
        self.derive(&[(player_id.to_owned(), times_ms)].into())
            .await?;
        let took_effect = new
            .as_ref()
            .map_or(changed > 0 || *old != Player::default(), |new| new != old);
        let redaction = match new {
            None => RedactionKind::Erase,
            Some(new) if new.is_banned != old.is_banned && new.is_banned => RedactionKind::Ban,
            Some(new) if new.is_banned != old.is_banned => RedactionKind::Unban,
            Some(Player { name: None, .. }) => {
                RedactionKind::Rename(self.name_in_results(player_id, last_ms).await?)
            }
            Some(Player { name, .. }) => RedactionKind::Rename(name),
        };
        self.redact(player_id, redaction);
        Ok(Verdict {
            took_effect,
            changed,
            ..Verdict::default()
        })
    }

    /// The name of the player's standing in the season of a result that ended at this time.
    async fn name_in_results(
        &mut self,
        player_id: &str,
        time_ms: Option<i64>,
    ) -> Result<Option<String>, StoreError> {
        let Some(season) = time_ms.and_then(|time_ms| self.seasons_at(time_ms).first().cloned())
        else {
            return Ok(None);
        };
        Ok(self
            .standing(&season.id, player_id)
            .await?
            .and_then(|tally| tally.standing(player_id).name))
    }

    /// Says whether the log named the player.
    async fn forget_in_log(&mut self, player_id: &str) -> Result<bool, StoreError> {
        let (mut range, mut was_named) = (self.book.keys.all(Kind::Ruling), false);
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            for (_, json) in rows {
                let mut recorded: Recorded = serde_json::from_slice(&json).map_err(damaged)?;
                if recorded.ruling.player_id.as_deref() == Some(player_id) {
                    recorded.ruling = Ruling::new(recorded.ruling.action);
                    self.put_recorded(&recorded);
                    was_named = true;
                }
            }
        }
        Ok(was_named)
    }

    /// `name` becomes the season's id.
    pub fn begun_season(&self, name: &mut String) -> Result<Season, Fault> {
        let rules = &self.book.rules;
        let current =
            (name == "current").then(|| rules.calendar.current(self.now_ms.cast_unsigned()));
        let season = current.or_else(|| rules.find_season(&name.parse().ok()?));
        let season = season.filter(|season| season.start.as_millisecond() <= self.now_ms);
        let season = season
            .ok_or_else(|| Fault::Unknown(format!("no season {name:?} of this board has begun")))?;
        *name = season.id.to_string();
        Ok(season)
    }

    fn finish(&mut self, name: &mut String) -> Result<Verdict, Fault> {
        let season = self.begun_season(name)?;
        let took_effect = !self.is_closed(&season);
        if took_effect {
            // After every stored result, so that none of them leaves the season.
            self.head.finished.insert(
                season.id,
                self.now_ms.max(self.head.newest_ms.unwrap_or(0) + 1),
            );
        }
        Ok(Verdict {
            took_effect,
            ..Verdict::default()
        })
    }

    async fn clear(&mut self) -> Result<Verdict, Fault> {
        use Kind::{
            Certified, Commit, Directory, Held, Histogram, Page, Player, Release, Result, Sorted,
            Stamp, Standing, Unsigned, Withheld,
        };
        let kinds = [
            Result, Player, Stamp, Standing, Held, Withheld, Release, Commit, Directory, Page,
            Sorted, Histogram, Certified, Unsigned,
        ];
        self.session
            .flush(kinds.map(|kind| self.book.keys.all(kind)).into())
            .await?;
        self.head.end_freeze();
        let Head {
            mark,
            ordering,
            rulings,
            redactions,
            delay_s,
            frozen_at_ms,
            ..
        } = std::mem::take(&mut self.head);
        (self.head, self.starts_afresh) = (
            Head {
                mark,
                ordering,
                rulings,
                redactions,
                delay_s,
                frozen_at_ms,
                ..Head::default()
            },
            true,
        );
        Ok(Verdict {
            took_effect: true,
            ..Verdict::default()
        })
    }
}
