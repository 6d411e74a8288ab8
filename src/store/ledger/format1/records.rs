//! The values of format 1. Most were stored by the position of their fields, so nothing here may be reordered.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    board::{
        CommitId, CountingRules, Hold, MatchResult, Meta, Outcome, SeasonId, Tally, storable_meta,
        storable_text,
    },
    store::{StoreError, ledger::values::damaged},
};

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    let bytes = bytes
        .strip_prefix(&[1])
        .ok_or_else(|| damaged("it has another format"))?;
    postcard::from_bytes(bytes).map_err(damaged)
}

/// A board's state, which was JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Head {
    pub mark: CommitId,
    pub ordering: CountingRules,
    pub newest_ms: Option<i64>,
    pub closed_up_to_ms: i64,
    pub open: BTreeMap<SeasonId, OpenSeason>,
    pub tiers: BTreeMap<SeasonId, Tier>,
    pub uncertified: BTreeMap<SeasonId, Uncertified>,
    pub finished: BTreeMap<SeasonId, i64>,
    pub amended: BTreeMap<SeasonId, i64>,
    pub frozen_at_ms: Option<i64>,
    pub delay_s: u32,
    pub held: u64,
    pub withheld: u64,
    pub next_release_ms: Option<i64>,
    pub rulings: u64,
}

#[derive(Deserialize)]
pub struct OpenSeason {
    pub withheld_lead: Option<i64>,
}

#[derive(Deserialize)]
pub struct Tier {
    pub top: usize,
    /// It is the text "Sorted" once every standing has its sort key.
    pub stage: serde_json::Value,
    pub cut: Option<(Vec<u8>, usize)>,
}

#[derive(Deserialize)]
pub struct Uncertified {
    pub changed_at: u64,
    pub counted_at: Option<u64>,
    pub is_settled: bool,
    pub has_signer: bool,
}

#[derive(Deserialize)]
pub struct OldPlayer {
    pub is_banned: bool,
    pub name: Option<String>,
}

#[derive(Deserialize)]
struct OldOutcome {
    score: i64,
    subscores: Vec<i64>,
    ended_at_ms: i64,
}

#[derive(Deserialize)]
enum OldHold {
    Score,
    Pace,
    Lead,
    Late,
    Freeze,
    Delay,
}

#[derive(Deserialize)]
pub struct OldResult {
    outcome: OldOutcome,
    name: Option<String>,
    meta: Meta,
    duration_s: Option<f64>,
    server_id: Option<String>,
    key_id: Option<String>,
    received_at_ms: i64,
    holds: Vec<OldHold>,
    release_at_ms: Option<i64>,
    delayed_until_ms: Option<i64>,
    is_void: bool,
    original: Option<OldOutcome>,
    was_best: bool,
}

#[derive(Deserialize)]
pub struct OldStanding {
    outcome: OldOutcome,
    match_id: String,
    has_scored: bool,
    name: Option<(i64, String)>,
    meta: Option<(i64, Meta)>,
}

impl From<OldOutcome> for Outcome {
    fn from(
        OldOutcome {
            score,
            subscores,
            ended_at_ms,
        }: OldOutcome,
    ) -> Self {
        Self {
            score,
            subscores,
            ended_at_ms,
        }
    }
}

impl From<OldHold> for Hold {
    fn from(hold: OldHold) -> Self {
        match hold {
            OldHold::Score => Self::Score,
            OldHold::Pace => Self::Pace,
            OldHold::Lead => Self::Lead,
            OldHold::Late => Self::Late,
            OldHold::Freeze => Self::Freeze,
            OldHold::Delay => Self::Delay,
        }
    }
}

impl From<OldResult> for MatchResult {
    fn from(old: OldResult) -> Self {
        Self {
            outcome: old.outcome.into(),
            name: old.name.map(storable_text),
            meta: storable_meta(old.meta),
            duration_s: old.duration_s,
            server_id: old.server_id,
            key_id: old.key_id,
            received_at_ms: old.received_at_ms,
            holds: old.holds.into_iter().map(Hold::from).collect(),
            release_at_ms: old.release_at_ms,
            delayed_until_ms: old.delayed_until_ms,
            is_void: old.is_void,
            original: old.original.map(Outcome::from),
            was_best: old.was_best,
        }
    }
}

impl From<OldStanding> for Tally {
    fn from(old: OldStanding) -> Self {
        Self {
            outcome: old.outcome.into(),
            match_id: old.match_id,
            has_scored: old.has_scored,
            name: old
                .name
                .map(|(given_at_ms, name)| (given_at_ms, storable_text(name))),
            meta: old
                .meta
                .map(|(given_at_ms, meta)| (given_at_ms, storable_meta(meta))),
        }
    }
}

/// Returns the sort key and the player's id in an entry of an archive's page. Its last four bytes say where the id
/// starts and ends, and the sort key ends with the id.
pub fn sort_key_and_player(entry: &[u8]) -> Option<(Vec<u8>, String)> {
    let &[a, b, c, d] = entry.last_chunk()?;
    let start = usize::from(u16::from_be_bytes([a, b]));
    let end = usize::from(u16::from_be_bytes([c, d]));
    let player_id = str::from_utf8(entry.get(start..end)?).ok()?;
    Some((entry[..end].to_vec(), player_id.to_owned()))
}
