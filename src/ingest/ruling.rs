//! What an admin can decide, and the answer.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fault, Number, Submission, submission::check_id};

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

#[derive(Default, Serialize, JsonSchema)]
pub struct Ruled {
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

impl From<Verdict> for Ruled {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            changes: Vec::new(),
        }
    }
}

impl Ruled {
    /// Counts one result, by its scores before and after.
    pub(super) fn note(&mut self, player_id: &str, scores: [Option<i64>; 2], decimals: u8) {
        let Verdict {
            took_effect,
            added,
            changed,
            voided,
        } = &mut self.verdict;
        *took_effect = true;
        *match scores {
            [None, _] => added,
            [_, None] => voided,
            _ => changed,
        } += 1;
        if self.changes.len() < CHANGES_LISTED {
            let [before, after] =
                scores.map(|score| score.map(|units| Number::of_units(units, decimals)));
            self.changes.push(ScoreChange {
                player_id: player_id.to_owned(),
                before,
                after,
            });
        }
    }
}

/// An entry of the log of rulings.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Recorded {
    pub number: u64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Timestamp,
    pub ruling: Ruling,
    pub verdict: Verdict,
}

impl Ruling {
    pub fn new(action: Action) -> Self {
        let (player_id, match_id, score, subscores, name, season, round) = Default::default();
        let (at, seconds, results, expect, note, dry_run) = Default::default();
        Self {
            action,
            player_id,
            match_id,
            score,
            subscores,
            name,
            season,
            round,
            at,
            seconds,
            results,
            expect,
            note,
            dry_run,
        }
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let (needed, optional): (&[&str], &[&str]) = match self.action {
            Action::Approve | Action::Reject | Action::Void => (&["player_id", "match_id"], &[]),
            Action::Correct => (&["player_id", "match_id", "score"], &["subscores"]),
            Action::Rename => (&["player_id", "name"], &[]),
            Action::Ban | Action::Unban | Action::Erase => (&["player_id"], &[]),
            Action::Finish | Action::Reopen | Action::Certify => (&["season"], &[]),
            Action::Clear | Action::Unschedule | Action::Step | Action::Reveal => (&[], &[]),
            Action::Enter => (&["results"], &[]),
            Action::Replace => (&["results"], &["season", "round"]),
            Action::Freeze => (&[], &["at"]),
            Action::Delay => (&["seconds"], &[]),
            Action::Release | Action::Import => {
                return Err(Fault::Malformed(
                    "that action is only found in the log".into(),
                ));
            }
        };
        let given = [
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
        // A field too many is refused too: `clear` with a season would empty them all.
        if let Some((field, is_given)) = given.iter().find(|(field, is_given)| {
            *is_given != needed.contains(field) && !optional.contains(field)
        }) {
            return Err(Fault::Malformed(format!(
                "this action {} {field}",
                if *is_given { "takes no" } else { "needs" }
            )));
        }
        self.match_id
            .iter()
            .try_for_each(|id| check_id("match_id", id))?;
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
        Ok(())
    }
}
