//! What an admin can decide, as it is sent and logged, and the answer to it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    fault::Fault,
    submission::{Number, Submission, check_id},
};
use crate::{
    board::{ResultId, storable_text},
    frame::usable_name,
};

const MAX_NOTE_BYTES: usize = 500;
const CHANGES_LISTED: usize = 100;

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
    Reopen,
    Certify,
    Clear,
    Enter,
    Replace,
    Freeze,
    Unschedule,
    Step,
    Reveal,
    Delay,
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
    /// With `replace`: only results whose `match_id` starts with this and a slash can be voided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<String>,
    /// When a freeze begins, if not now.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u32>,
    /// For `enter` and `replace`. The log leaves them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<Submission>>,
    /// The answer of a dry run. If the ruling would now do anything else, it is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<Verdict>,
    /// Why, or who decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Answers as if it had been carried out, and changes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// A ruling whose fields have been checked against its action.
pub enum Command {
    OnResult(ResultId, ResultRuling),
    OnPlayer(String, PlayerRuling),
    /// The season is an id or `current`.
    OnSeason(String, SeasonRuling),
    Clear,
    Enter(Vec<Submission>),
    Replace {
        results: Vec<Submission>,
        season: Option<String>,
        round: Option<String>,
    },
    Freeze {
        at: Option<Timestamp>,
    },
    Unschedule,
    RevealNext,
    RevealAll,
    Delay {
        seconds: u32,
    },
}

pub enum ResultRuling {
    Approve,
    Reject,
    Void,
    Correct {
        score: Number,
        subscores: Option<Vec<Number>>,
    },
}

pub enum PlayerRuling {
    Ban,
    Unban,
    /// `None` goes back to the name in the player's results.
    Rename(Option<String>),
    Erase,
}

pub enum SeasonRuling {
    Finish,
    Reopen,
    Certify,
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

impl Verdict {
    pub fn effect_if(took_effect: bool) -> Self {
        Self {
            took_effect,
            ..Self::default()
        }
    }

    pub fn changed(changed: usize) -> Self {
        Self {
            changed,
            ..Self::effect_if(true)
        }
    }
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Ruled")]
pub struct RulingAnswer {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// In a dry run of `enter` or `replace`: the first 100 results that it would touch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ScoreChange>,
}

#[derive(Serialize, JsonSchema)]
pub struct ScoreChange {
    player_id: String,
    /// Null for a result that is added.
    before: Option<Number>,
    /// Null for one that is voided.
    after: Option<Number>,
}

impl From<Verdict> for RulingAnswer {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            changes: Vec::new(),
        }
    }
}

impl RulingAnswer {
    /// Counts one result by its scores. It has none `before` if it is added, and none `after` if it is voided.
    pub(super) fn count_change(
        &mut self,
        player_id: &str,
        before: Option<i64>,
        after: Option<i64>,
        decimals: u8,
    ) {
        self.verdict.took_effect = true;
        match (before, after) {
            (None, _) => self.verdict.added += 1,
            (_, None) => self.verdict.voided += 1,
            _ => self.verdict.changed += 1,
        }
        if self.changes.len() < CHANGES_LISTED {
            let number = |units| Number::of_units(units, decimals);
            self.changes.push(ScoreChange {
                player_id: player_id.to_owned(),
                before: before.map(number),
                after: after.map(number),
            });
        }
    }
}

/// An entry of the log of rulings.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Recorded")]
pub struct LoggedRuling {
    pub number: u64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Timestamp,
    pub ruling: Ruling,
    pub verdict: Verdict,
}

impl Ruling {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            player_id: None,
            match_id: None,
            score: None,
            subscores: None,
            name: None,
            season: None,
            round: None,
            at: None,
            seconds: None,
            results: None,
            expect: None,
            note: None,
            dry_run: false,
        }
    }

    pub fn naming(self, id: &ResultId) -> Self {
        Self {
            player_id: Some(id.player_id.clone()),
            match_id: Some(id.match_id.clone()),
            ..self
        }
    }

    /// Checks the ruling and returns what it asks for. What remains is fit for the log: it has no
    /// results, and an erasure names nobody.
    pub fn take_command(&mut self) -> Result<Command, Fault> {
        if self
            .note
            .iter()
            .chain(&self.name)
            .any(|text| text.len() > MAX_NOTE_BYTES)
        {
            return Err(Fault::Malformed(format!(
                "note and name are limited to {MAX_NOTE_BYTES} bytes"
            )));
        }
        if let Some(round) = &self.round {
            check_id("round", round)?;
        }
        // Each field that the action takes is taken out of this copy.
        let results = self.results.take();
        let mut rest = Self {
            results,
            ..self.clone()
        };
        let command = match self.action {
            Action::Approve => Command::OnResult(rest.take_result_id()?, ResultRuling::Approve),
            Action::Reject => Command::OnResult(rest.take_result_id()?, ResultRuling::Reject),
            Action::Void => Command::OnResult(rest.take_result_id()?, ResultRuling::Void),
            Action::Correct => {
                let id = rest.take_result_id()?;
                let score = needed("score", &mut rest.score)?;
                Command::OnResult(
                    id,
                    ResultRuling::Correct {
                        score,
                        subscores: rest.subscores.take(),
                    },
                )
            }
            Action::Rename => {
                let player_id = needed("player_id", &mut rest.player_id)?;
                let name = usable_name(&needed("name", &mut rest.name)?).map(storable_text);
                Command::OnPlayer(player_id, PlayerRuling::Rename(name))
            }
            Action::Ban => {
                Command::OnPlayer(needed("player_id", &mut rest.player_id)?, PlayerRuling::Ban)
            }
            Action::Unban => Command::OnPlayer(
                needed("player_id", &mut rest.player_id)?,
                PlayerRuling::Unban,
            ),
            Action::Erase => Command::OnPlayer(
                needed("player_id", &mut rest.player_id)?,
                PlayerRuling::Erase,
            ),
            Action::Finish => {
                Command::OnSeason(needed("season", &mut rest.season)?, SeasonRuling::Finish)
            }
            Action::Reopen => {
                Command::OnSeason(needed("season", &mut rest.season)?, SeasonRuling::Reopen)
            }
            Action::Certify => {
                Command::OnSeason(needed("season", &mut rest.season)?, SeasonRuling::Certify)
            }
            Action::Clear => Command::Clear,
            Action::Enter => Command::Enter(needed("results", &mut rest.results)?),
            Action::Replace => Command::Replace {
                results: needed("results", &mut rest.results)?,
                season: rest.season.take(),
                round: rest.round.take(),
            },
            Action::Freeze => Command::Freeze { at: rest.at.take() },
            Action::Unschedule => Command::Unschedule,
            Action::Step => Command::RevealNext,
            Action::Reveal => Command::RevealAll,
            Action::Delay => Command::Delay {
                seconds: needed("seconds", &mut rest.seconds)?,
            },
            Action::Release | Action::Import => {
                return Err(Fault::Malformed(
                    "that action is only found in the log".into(),
                ));
            }
        };
        if self.action == Action::Erase {
            self.player_id = None;
            self.note = None;
        }
        rest.check_nothing_is_left().map(|()| command)
    }

    fn take_result_id(&mut self) -> Result<ResultId, Fault> {
        let id = ResultId {
            player_id: needed("player_id", &mut self.player_id)?,
            match_id: needed("match_id", &mut self.match_id)?,
        };
        check_id("match_id", &id.match_id).map(|()| id)
    }

    /// A field too many is refused, because `clear` with a season would empty them all.
    fn check_nothing_is_left(&self) -> Result<(), Fault> {
        let fields = [
            ("player_id", self.player_id.is_some()),
            ("match_id", self.match_id.is_some()),
            ("score", self.score.is_some()),
            ("subscores", self.subscores.is_some()),
            ("name", self.name.is_some()),
            ("season", self.season.is_some()),
            ("round", self.round.is_some()),
            ("at", self.at.is_some()),
            ("seconds", self.seconds.is_some()),
            ("results", self.results.is_some()),
        ];
        match fields.into_iter().find(|(_, is_given)| *is_given) {
            Some((field, _)) => Err(Fault::Malformed(format!("this action takes no {field}"))),
            None => Ok(()),
        }
    }
}

fn needed<T>(field: &str, value: &mut Option<T>) -> Result<T, Fault> {
    value
        .take()
        .ok_or_else(|| Fault::Malformed(format!("this action needs {field}")))
}
