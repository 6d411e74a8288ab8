//! A result as it is sent, and all that can be checked of it without the ledger.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::fault::Fault;
use crate::{
    board::{
        MatchResult, Meta, Outcome, ResultId, Rules, storable_meta, storable_text, timestamp, units,
    },
    frame::usable_name,
};

pub const MAX_BATCH: usize = 1000;
pub const MAX_BATCH_BYTES: usize = 2 << 20;
const MAX_ID_BYTES: usize = 128;
const SIGNATURE_LIFE_MS: i64 = 300_000;
/// A result may end this far in the future, since a game server's clock may be a little ahead.
const CLOCK_SKEW_MS: i64 = 60_000;

/// A JSON number as it was written, since a double would already have rounded it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Number(Box<RawValue>);

impl Number {
    pub fn of_units(units: i64, decimals: u8) -> Self {
        Self(RawValue::from_string(units::text(units, decimals)).expect("it is a number"))
    }

    pub fn units(&self, field: &str, decimals: u8) -> Result<i64, Fault> {
        units::parse(self.0.get(), decimals).map_err(|inexact| {
            let text = format!("{field} {:.40} {inexact}", self.0.get());
            if inexact == units::Inexact::NotANumber {
                Fault::Malformed(text)
            } else {
                Fault::Impossible(text)
            }
        })
    }
}

impl JsonSchema for Number {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Number".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "number" })
    }
}

/// One player's result in one match. The two ids identify it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub match_id: String,
    pub player_id: String,
    /// In display units, with at most the board's decimals.
    pub score: Number,
    /// Whole numbers, as many as the board has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscores: Vec<Number>,
    /// It picks the season and breaks ties. If it is left out, the time of the first receipt stands in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub ended_at: Option<Timestamp>,
    /// Required of a signed result, and within 5 minutes of now.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub signed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    pub meta: Meta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_duration_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_id: Option<String>,
}

/// A result that has passed those checks.
pub struct CheckedResult {
    pub id: ResultId,
    pub result: MatchResult,
    /// Its `ended_at` was not sent.
    pub(super) is_undated: bool,
    /// It is a row of a file, so without a time of its own it comes after all that the board has.
    pub(super) is_from_a_file: bool,
}

pub fn check_id(field: &str, id: &str) -> Result<(), Fault> {
    // A browser would resolve the dots in a path.
    if (1..=MAX_ID_BYTES).contains(&id.len())
        && !id.contains(char::is_control)
        && id != "."
        && id != ".."
    {
        return Ok(());
    }
    Err(Fault::Malformed(format!(
        "{field} must be 1 to {MAX_ID_BYTES} bytes with no control character, and not . or .."
    )))
}

pub fn subscores(given: &[Number], rules: &Rules) -> Result<Vec<i64>, Fault> {
    if given.len() != rules.subscores.len() {
        return Err(Fault::Impossible(format!(
            "this board takes {} subscores, not {}",
            rules.subscores.len(),
            given.len()
        )));
    }
    given
        .iter()
        .map(|subscore| subscore.units("subscore", 0))
        .collect()
}

/// Parses JSON, with an error that names the field.
pub fn parse_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Fault> {
    serde_json::from_slice(json).map_err(|plain| {
        let traced = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        Fault::Malformed(format!(
            "{:.300}",
            traced
                .err()
                .map_or(plain.to_string(), |error| error.to_string())
        ))
    })
}

impl Submission {
    /// Checks that a signed result is recent. `ledger_clock_ms` is behind `now_ms` after a clock has been put right,
    /// and game servers then agree with the clock and not with the board's time.
    pub fn check_signed_at(&self, ledger_clock_ms: i64, now_ms: i64) -> Result<(), Fault> {
        let signed_at = self
            .signed_at
            .ok_or_else(|| Fault::Malformed("missing field `signed_at`".into()))?;
        let earliest_ms = ledger_clock_ms.min(now_ms) - SIGNATURE_LIFE_MS;
        if (earliest_ms..=now_ms + SIGNATURE_LIFE_MS).contains(&signed_at.as_millisecond()) {
            Ok(())
        } else {
            Err(Fault::Expired(timestamp(now_ms)))
        }
    }

    /// `followers` is how many results come after this one in its request.
    pub fn check(
        self,
        rules: &Rules,
        now_ms: i64,
        followers: usize,
    ) -> Result<CheckedResult, Fault> {
        let Self {
            match_id,
            player_id,
            meta,
            match_duration_s: duration_s,
            server_id,
            ..
        } = self;
        check_id("match_id", &match_id)?;
        check_id("player_id", &player_id)?;
        server_id
            .iter()
            .try_for_each(|id| check_id("server_id", id))?;
        if meta.len() > 8
            || meta
                .iter()
                .any(|(label, value)| label.len() > 32 || value.len() > 512)
        {
            return Err(Fault::Malformed(
                "meta is limited to 8 labels of 32 bytes, with values of 512".into(),
            ));
        }
        if duration_s.is_some_and(|seconds| !(0.0..f64::INFINITY).contains(&seconds)) {
            return Err(Fault::Impossible(
                "match_duration_s must not be negative".into(),
            ));
        }
        // Undated results are a millisecond apart, so that the first of a list wins a tie.
        let ended_at_ms = self.ended_at.map_or(
            now_ms - followers.min(MAX_BATCH) as i64,
            Timestamp::as_millisecond,
        );
        if !(0..=now_ms + CLOCK_SKEW_MS).contains(&ended_at_ms) {
            let when = if ended_at_ms < 0 {
                "before 1970"
            } else {
                "in the future"
            };
            return Err(Fault::Impossible(format!(
                "ended_at {} is {when}; it is now {}",
                timestamp(ended_at_ms),
                timestamp(now_ms)
            )));
        }
        let outcome = Outcome {
            score: self.score.units("score", rules.decimals)?,
            subscores: subscores(&self.subscores, rules)?,
            ended_at_ms,
        };
        let name = self
            .name
            .as_deref()
            .and_then(usable_name)
            .map(storable_text);
        let result = MatchResult {
            outcome,
            name,
            meta: storable_meta(meta),
            duration_s,
            server_id,
            received_at_ms: now_ms,
            ..MatchResult::default()
        };
        Ok(CheckedResult {
            id: ResultId {
                player_id,
                match_id,
            },
            result,
            is_undated: self.ended_at.is_none(),
            is_from_a_file: false,
        })
    }
}

impl CheckedResult {
    /// Makes it a row of a file that goes on for `later_rows` more. An undated row's time goes back by that many
    /// milliseconds, so that the whole file fits before now where the board leaves room.
    pub fn in_a_file(mut self, later_rows: usize) -> Self {
        if self.is_undated {
            self.result.outcome.ended_at_ms = self.result.received_at_ms - later_rows as i64;
        }
        Self {
            is_from_a_file: true,
            ..self
        }
    }

    /// Returns its scores and its time as text that is the same however they were written. Derived match ids are a
    /// hash of this text, so it must never change.
    pub fn canonical_text(&self) -> String {
        let Outcome {
            score,
            subscores,
            ended_at_ms,
        } = &self.result.outcome;
        let time = (!self.is_undated).then_some(ended_at_ms);
        let numbers = [score].into_iter().chain(subscores).chain(time);
        numbers.map(i64::to_string).collect::<Vec<_>>().join(" ")
    }

    /// Returns true if a stored outcome is what this result reports.
    pub(super) fn matches(&self, outcome: &Outcome) -> bool {
        let own = &self.result.outcome;
        (own.score, &own.subscores) == (outcome.score, &outcome.subscores)
            && (self.is_undated || own.ended_at_ms == outcome.ended_at_ms)
    }
}
