//! One line of a board. A row does not know its rank, so it stays equal, and shared, while others pass it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::score::Score;
use crate::board::{Entry, Meta, Rules, Standing};

/// This is more than the longest names of universities and their teams.
pub const MAX_NAME_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub player_id: Box<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Box<str>>,
    pub score: Score,
    #[serde(default, skip_serializing_if = "<[i64]>::is_empty")]
    pub subscores: Box<[i64]>,
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    // The labels are shared among the versions of a row, since a gateway keeps several minutes of those.
    pub meta: Arc<Meta>,
    /// This row shares the place of the row above.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tied: bool,
}

/// Rows from best to worst, no player twice.
pub type Rows = Vec<Arc<Row>>;

impl Row {
    pub fn new(player_id: impl Into<Box<str>>, score: Score) -> Self {
        Self {
            player_id: player_id.into(),
            name: None,
            score,
            subscores: Box::new([]),
            meta: Arc::default(),
            tied: false,
        }
    }

    /// Returns the name, or the id if the name is missing or blank.
    pub fn shown_name(&self) -> &str {
        self.name
            .as_deref()
            .filter(|name| !name.trim().is_empty())
            .unwrap_or(&self.player_id)
    }

    /// Returns true if the two rows would share a place. Infinite scores never do.
    pub fn ties_with(&self, other: &Self) -> bool {
        self.score.finite().is_some()
            && self.score == other.score
            && self.subscores == other.subscores
    }

    /// Returns the entry's row, with only the labels that the board shows, or `None` if the entry was made under other
    /// rules.
    pub fn from_entry(entry: &Entry, rules: &Rules) -> Option<Self> {
        let Standing {
            player_id,
            name,
            mut meta,
            score,
            subscores,
            ..
        } = entry.standing(rules)?;
        meta.retain(|label, _| rules.labels.contains(label));
        let row = Self::new(player_id, Score::from_units(score, rules.decimals));
        Some(Self {
            name: name.map(Into::into),
            subscores: subscores.into(),
            meta: meta.into(),
            ..row
        })
    }
}

/// Returns the name to show, or `None` if it is blank. A long name is shortened, since it is no reason to lose a row.
pub fn usable_name(name: &str) -> Option<String> {
    let name: String = match name.chars().nth(MAX_NAME_CHARS) {
        Some(_) => name.chars().take(MAX_NAME_CHARS - 1).chain(['…']).collect(),
        None => name.into(),
    };
    (!name.trim().is_empty()).then_some(name)
}

/// Replaces the characters that could control a terminal, break a line, or reverse the direction of text.
pub fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}'),
        "\u{FFFD}",
    )
}

/// Sets `tied` on each row that scores the same as the one above it.
pub fn mark_ties(rows: &mut [Arc<Row>]) {
    for index in 1..rows.len() {
        if rows[index].ties_with(&rows[index - 1]) {
            Arc::make_mut(&mut rows[index]).tied = true;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankedRow {
    pub rank: usize,
    #[serde(flatten)]
    pub row: Arc<Row>,
}

/// Numbers rows from 1.
pub fn ranked(rows: &[Arc<Row>]) -> impl Iterator<Item = RankedRow> {
    rows.iter().zip(1..).map(|(row, rank)| RankedRow {
        rank,
        row: row.clone(),
    })
}
