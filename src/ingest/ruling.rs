//! What an admin can decide. A ruling changes results or players, and the standings are derived again from those.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Book, Fault, Number, Submission,
    draft::Draft,
    head::Head,
    keys::{Kind, last_id},
    record::{Player, Record, time},
    session::{damaged, decode, encode},
    submission::{check_id, shortened, subscores},
};
use crate::{board::Hold, store::StoreError};

const MAX_NOTE_BYTES: usize = 500;
const RELEASES_PER_COMMIT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Approve,
    Reject,
    Void,
    Correct,
    Rename,
    Ban,
    Unban,
    Erase,
    Finish,
    Clear,
    Replace,
    /// Only in the log: a hold lapsed.
    Release,
    /// Only in the log.
    Import,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ruling {
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub player_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscores: Option<Vec<Number>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub season: Option<String>,
    /// The whole sheet, for `replace`. The log leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<Submission>>,
    /// Why, or who decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Answers as if it had been carried out, and changes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// How many results a ruling touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// If not, things were already so, and it is not in the log.
    pub took_effect: bool,
    pub added: usize,
    /// For a ruling on a player, all of theirs: 0 may mean a mistyped id.
    pub changed: usize,
    pub voided: usize,
}

/// An entry of the log of rulings.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Recorded {
    pub number: u64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Timestamp,
    pub ruling: Ruling,
    pub verdict: Verdict,
}

impl Ruling {
    pub fn new(action: Action) -> Self {
        Submission::parse(serde_json::json!({ "action": action }).to_string().as_bytes())
            .expect("no other field is required")
    }

    fn check(&self) -> Result<(), Fault> {
        let (needed, optional): (&[&str], &[&str]) = match self.action {
            Action::Approve | Action::Reject | Action::Void => (&["player_id", "match_id"], &[]),
            Action::Correct => (&["player_id", "match_id", "score"], &["subscores"]),
            Action::Rename => (&["player_id", "name"], &[]),
            Action::Ban | Action::Unban | Action::Erase => (&["player_id"], &[]),
            Action::Finish => (&["season"], &[]),
            Action::Clear => (&[], &[]),
            Action::Replace => (&["results"], &[]),
            Action::Release | Action::Import => {
                return Err(Fault::Malformed("that action is only found in the log".into()));
            }
        };
        let given = [
            ("player_id", self.player_id.is_some()),
            ("match_id", self.match_id.is_some()),
            ("score", self.score.is_some()),
            ("subscores", self.subscores.is_some()),
            ("name", self.name.is_some()),
            ("season", self.season.is_some()),
            ("results", self.results.is_some()),
        ];
        // A field too many is refused too: `clear` with a season would empty them all.
        if let Some((field, is_given)) =
            given.iter().find(|(field, is_given)| *is_given != needed.contains(field) && !optional.contains(field))
        {
            return Err(Fault::Malformed(format!(
                "this action {} {field}",
                if *is_given { "takes no" } else { "needs" }
            )));
        }
        self.player_id.iter().try_for_each(|id| check_id("player_id", id))?;
        self.match_id.iter().try_for_each(|id| check_id("match_id", id))?;
        if self.note.iter().chain(&self.name).any(|text| text.len() > MAX_NOTE_BYTES) {
            return Err(Fault::Malformed(format!("note and name are limited to {MAX_NOTE_BYTES} bytes")));
        }
        Ok(())
    }
}

impl Book {
    pub async fn rule(&self, mut ruling: Ruling) -> Result<Verdict, Fault> {
        ruling.check()?;
        let mut draft = self.draft().await?;
        let verdict = draft.carry_out(&mut ruling).await?;
        if verdict.took_effect && !ruling.dry_run {
            draft.record(ruling, verdict);
            let (commit, head) = draft.commit().await?;
            // The ruling is safe whatever happens here, and publishers mend the ranking.
            self.spread(&commit, &head).await.ok();
        }
        Ok(verdict)
    }

    /// Lifts some of the holds that have lapsed.
    pub(super) async fn release(&self) -> Result<(), StoreError> {
        let mut draft = self.draft().await?;
        let due = draft.session.scan(self.keys.during(Kind::Release, 0..draft.now_ms + 1), RELEASES_PER_COMMIT).await?;
        for (key, _) in due {
            let (player_id, match_id) = self.keys.ids_of(&key);
            let (player, old) =
                (draft.player(&player_id).await?, draft.session.get(&self.keys.result(&player_id, &match_id)).await?);
            let old: Record = old.ok_or_else(|| damaged("a hold without its result"))?;
            let mut new = Record { release_at_ms: None, ..old.clone() };
            new.holds.retain(|&hold| hold != Hold::Lead);
            if !draft.count(&player_id, &match_id, &new, &player).await? {
                // It no longer fits its sum, and waits for a person.
                new.holds.push(Hold::Lead);
            }
            draft.take_out(&player_id, &match_id, &old, &player);
            draft.put_in(&player_id, &match_id, &new, &player);
            if new.is_public(&player) {
                let ruling =
                    Ruling { player_id: Some(player_id), match_id: Some(match_id), ..Ruling::new(Action::Release) };
                draft.record(ruling, Verdict { took_effect: true, changed: 1, ..Verdict::default() });
            }
        }
        let next = draft.session.scan(self.keys.all(Kind::Release), 1).await?;
        draft.head.next_release_ms = next.first().map(|(key, _)| self.keys.number_in(key));
        let (commit, head) = draft.commit().await?;
        self.spread(&commit, &head).await
    }
}

impl Draft<'_> {
    pub fn record(&mut self, ruling: Ruling, verdict: Verdict) {
        self.head.rulings += 1;
        self.put_recorded(&Recorded { number: self.head.rulings, at: time(self.now_ms), ruling, verdict });
    }

    pub fn put_recorded(&mut self, recorded: &Recorded) {
        let json = serde_json::to_vec(recorded).expect("a ruling has only string keys");
        self.session.set(self.book.keys.ruling(recorded.number), Some(json));
    }

    async fn carry_out(&mut self, ruling: &mut Ruling) -> Result<Verdict, Fault> {
        let player_id = ruling.player_id.clone().unwrap_or_default();
        let player = self.player(&player_id).await?;
        match ruling.action {
            Action::Approve | Action::Reject | Action::Void | Action::Correct => {
                self.rule_on_result(ruling, &player_id, &player).await
            }
            Action::Rename => {
                let name = ruling.name.as_deref().and_then(shortened);
                self.change_player(&player_id, &player, Some(Player { name, is_banned: player.is_banned })).await
            }
            Action::Ban | Action::Unban => {
                let new = Player { is_banned: ruling.action == Action::Ban, ..player.clone() };
                self.change_player(&player_id, &player, Some(new)).await
            }
            Action::Erase => {
                let was_in_log = self.forget_in_log(&player_id).await?;
                (ruling.player_id, ruling.note) = (None, None);
                let verdict = self.change_player(&player_id, &player, None).await?;
                Ok(Verdict { took_effect: verdict.took_effect || was_in_log, ..verdict })
            }
            Action::Finish => self.finish(ruling.season.as_mut().expect("it has been checked")),
            Action::Clear => self.clear().await,
            Action::Replace => self.replace(ruling.results.take().unwrap_or_default()).await,
            Action::Release | Action::Import => unreachable!("it has been checked"),
        }
    }

    async fn rule_on_result(&mut self, ruling: &Ruling, player_id: &str, player: &Player) -> Result<Verdict, Fault> {
        let (rules, match_id) = (&self.book.rules, ruling.match_id.as_deref().unwrap_or_default());
        let old: Option<Record> = self.session.get(&self.book.keys.result(player_id, match_id)).await?;
        let old =
            old.ok_or_else(|| Fault::Unknown(format!("player {player_id:?} has no result in match {match_id:?}")))?;
        let mut new = old.clone();
        match (ruling.action, &ruling.score) {
            (Action::Approve, _) => (new.holds, new.release_at_ms, new.is_void) = (Vec::new(), None, false),
            (Action::Reject, _) if old.holds.is_empty() && !old.is_void => {
                return Err(Fault::Conflict("that result is not held; to take it off the board, void it".into()));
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
        self.derive(player_id, &[]).await?;
        let (took_effect, is_voided) = (new != old, new.is_void && !old.is_void);
        Ok(Verdict { took_effect, added: 0, changed: (took_effect && !is_voided).into(), voided: is_voided.into() })
    }

    /// `None` removes the player and all their results.
    async fn change_player(&mut self, player_id: &str, old: &Player, new: Option<Player>) -> Result<Verdict, Fault> {
        let keys = &self.book.keys;
        self.session.set(keys.player(player_id), new.as_ref().filter(|new| **new != Player::default()).map(encode));
        let (mut range, mut times_ms) = (keys.all_of(Kind::Result, player_id), Vec::new());
        while let Some(rows) = self.session.next_rows(&mut range).await? {
            for (key, value) in rows {
                let (match_id, record): (_, Record) = (last_id(&key), decode(&value)?);
                times_ms.push(record.outcome.ended_at_ms);
                // A ban takes held results out of the queue, and lifting it puts them back.
                if new.is_none() || !record.holds.is_empty() {
                    self.take_out(player_id, &match_id, &record, old);
                    new.iter().for_each(|new| self.put_in(player_id, &match_id, &record, new));
                }
            }
        }
        self.derive(player_id, &times_ms).await?;
        let took_effect = new.map_or(!times_ms.is_empty() || *old != Player::default(), |new| new != *old);
        Ok(Verdict { took_effect, changed: times_ms.len(), ..Verdict::default() })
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
    fn finish(&mut self, name: &mut String) -> Result<Verdict, Fault> {
        let rules = &self.book.rules;
        let current = (name == "current").then(|| rules.calendar.current(self.now_ms.cast_unsigned()));
        let season = current.or_else(|| rules.find_season(&name.parse().ok()?));
        let season = season.filter(|season| season.start.as_millisecond() <= self.now_ms);
        let season = season.ok_or_else(|| Fault::Unknown(format!("no season {name:?} of this board has begun")))?;
        *name = season.id.to_string();
        let took_effect = !self.is_closed(&season);
        if took_effect {
            // After every stored result, so that none of them leaves the season.
            self.head.finished.insert(season.id, self.now_ms.max(self.head.newest_ms.unwrap_or(0) + 1));
        }
        Ok(Verdict { took_effect, ..Verdict::default() })
    }

    async fn clear(&mut self) -> Result<Verdict, Fault> {
        use Kind::{Commit, Directory, Held, Page, Player, Release, Result, Standing};
        let kinds = [Result, Player, Standing, Held, Release, Commit, Directory, Page];
        self.session.flush(kinds.map(|kind| self.book.keys.all(kind)).into()).await?;
        let Head { mark, ordering, rulings, .. } = std::mem::take(&mut self.head);
        (self.head, self.is_upheaval) = (Head { mark, ordering, rulings, ..Head::default() }, true);
        Ok(Verdict { took_effect: true, ..Verdict::default() })
    }
}
