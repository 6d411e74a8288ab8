//! A stored result as JSON, for an admin's lists and for exports.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    fault::Fault,
    submission::{Number, Submission, subscores},
};
use crate::board::{Hold, MatchResult, Outcome, ResultId, Rules, StoredResult, timestamp};

/// A stored result.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Listed")]
pub struct ListedResult {
    pub result: Submission,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub received_at: Timestamp,
    /// The key that signed it, unless an admin entered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// When its hold for the lead lapses.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub release_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub delayed_until: Option<Timestamp>,
    /// It was rejected or voided.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub void: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new_best: bool,
    /// As it was sent, if it has been corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Original {
    score: Number,
    subscores: Vec<Number>,
    #[schemars(with = "String", extend("format" = "date-time"))]
    ended_at: Timestamp,
}

impl Original {
    fn of(outcome: Outcome, decimals: u8) -> Self {
        let subscores = outcome
            .subscores
            .iter()
            .map(|&subscore| Number::of_units(subscore, 0))
            .collect();
        Self {
            score: Number::of_units(outcome.score, decimals),
            subscores,
            ended_at: timestamp(outcome.ended_at_ms),
        }
    }

    fn outcome(mut self, rules: &Rules) -> Result<Outcome, Fault> {
        fit_subscores(&mut self.subscores, rules);
        Ok(Outcome {
            score: self.score.units("score", rules.decimals)?,
            subscores: subscores(&self.subscores, rules)?,
            ended_at_ms: self.ended_at.as_millisecond(),
        })
    }
}

/// Under rules with another number of subscores, the last ones are dropped, or are 0.
fn fit_subscores(subscores: &mut Vec<Number>, rules: &Rules) {
    subscores.resize(rules.subscores.len(), Number::of_units(0, 0));
}

impl ListedResult {
    pub fn of(StoredResult { id, result, .. }: StoredResult, decimals: u8) -> Self {
        let Original {
            score,
            subscores,
            ended_at,
        } = Original::of(result.outcome, decimals);
        Self {
            result: Submission {
                match_id: id.match_id,
                player_id: id.player_id,
                score,
                subscores,
                ended_at: Some(ended_at),
                signed_at: None,
                name: result.name,
                meta: result.meta,
                match_duration_s: result.duration_s,
                server_id: result.server_id,
            },
            received_at: timestamp(result.received_at_ms),
            key_id: result.key_id,
            holds: result.holds,
            release_at: result.release_at_ms.map(timestamp),
            delayed_until: result.delayed_until_ms.map(timestamp),
            void: result.is_void,
            new_best: result.was_best,
            original: result
                .original
                .map(|original| Original::of(original, decimals)),
        }
    }

    /// Returns the result as a board with these rules would store it.
    pub fn into_result(mut self, rules: &Rules) -> Result<(ResultId, MatchResult), Fault> {
        fit_subscores(&mut self.result.subscores, rules);
        // It passed the check against the clock when it first came, so its own time stands in for now.
        let ended_at = self.result.ended_at.unwrap_or(self.received_at);
        let checked = self.result.check(rules, ended_at.as_millisecond(), 0)?;
        let result = MatchResult {
            key_id: self.key_id,
            received_at_ms: self.received_at.as_millisecond(),
            holds: self.holds,
            release_at_ms: self.release_at.map(Timestamp::as_millisecond),
            delayed_until_ms: self.delayed_until.map(Timestamp::as_millisecond),
            is_void: self.void,
            original: self
                .original
                .map(|original| original.outcome(rules))
                .transpose()?,
            was_best: self.new_best,
            ..checked.result
        };
        Ok((checked.id, result))
    }
}
