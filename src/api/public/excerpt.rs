//! The JSON that all reads share.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    board::{Format, SeasonId, Ties},
    frame::{Header, Row, Score, Snapshot, State, Version},
    gateway::Excerpt,
};

/// The season, version and state of the board that an answer was read from.
#[derive(Serialize, JsonSchema)]
pub struct Label<'a> {
    season: &'a SeasonId,
    version: Version,
    /// When the board was last known to be like this, in milliseconds since 1970.
    as_of: u64,
    state: State,
    /// The regions of a merged board whose rows may be out of date.
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    stale_regions: &'a [String],
}

impl<'a> Label<'a> {
    pub fn of(excerpt: &'a Excerpt) -> Self {
        Self {
            season: &excerpt.header.season,
            version: excerpt.version,
            as_of: excerpt.as_of,
            state: excerpt.state,
            stale_regions: &excerpt.header.stale_regions,
        }
    }
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Entry<'a> {
    /// The position, unique on the board.
    pub rank: usize,
    /// On a board with shared places: 1, 2, 2, 4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<usize>,
    #[serde(flatten)]
    pub row: &'a Row,
}

pub fn entries(excerpt: &Excerpt) -> Vec<Entry<'_>> {
    let mut place = excerpt.window.first_place;
    let entries = excerpt
        .window
        .rows
        .iter()
        .zip(excerpt.window.offset + 1..)
        .map(|(row, rank)| {
            if !row.tied {
                place = rank;
            }
            Entry {
                rank,
                place: (excerpt.header.ties == Ties::Shared).then_some(place),
                row,
            }
        });
    entries.collect()
}

#[derive(Serialize, JsonSchema)]
pub struct Page<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    title: &'a str,
    format: Format,
    decimals: u8,
    entries: Vec<Entry<'a>>,
}

pub fn page(excerpt: &Excerpt) -> Vec<u8> {
    let Header {
        ref title,
        format,
        decimals,
        ..
    } = *excerpt.header;
    to_json(&Page {
        label: Label::of(excerpt),
        title,
        format,
        decimals,
        entries: entries(excerpt),
    })
}

#[derive(Serialize, JsonSchema)]
pub struct History<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    samples: Vec<Sample<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Sample<'a> {
    version: Version,
    entries: Vec<Scorer<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Scorer<'a> {
    player_id: &'a str,
    score: Score,
}

/// Returns the JSON of the ids and scores in the first `limit` rows of each of `boards`.
pub fn history(newest: &Excerpt, boards: &[Arc<Snapshot>], limit: usize) -> Vec<u8> {
    let samples = boards.iter().map(|board| Sample {
        version: board.version,
        entries: board
            .top(limit)
            .iter()
            .map(|row| Scorer {
                player_id: &row.player_id,
                score: row.score,
            })
            .collect(),
    });
    to_json(&History {
        label: Label::of(newest),
        samples: samples.collect(),
    })
}

fn to_json(answer: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(answer).expect("an answer has only string keys")
}
