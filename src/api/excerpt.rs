//! The JSON that all reads share.

use serde::Serialize;

use crate::{
    board::{SeasonId, Ties},
    frame::{Row, State, Version},
    gateway::Excerpt,
};

/// Which board an answer is from.
#[derive(Serialize)]
pub struct Label<'a> {
    season: &'a SeasonId,
    version: Version,
    as_of: u64,
    state: State,
}

impl<'a> Label<'a> {
    pub fn of(excerpt: &'a Excerpt) -> Self {
        Self { season: &excerpt.header.season, version: excerpt.version, as_of: excerpt.as_of, state: excerpt.state }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Entry<'a> {
    pub rank: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<usize>,
    #[serde(flatten)]
    row: &'a Row,
}

pub fn entries(excerpt: &Excerpt) -> Vec<Entry<'_>> {
    let mut place = excerpt.window.first_place;
    let entries = excerpt.window.rows.iter().zip(excerpt.window.offset + 1..).map(|(row, rank)| {
        if !row.tied {
            place = rank;
        }
        Entry { rank, place: (excerpt.header.ties == Ties::Shared).then_some(place), row }
    });
    entries.collect()
}
