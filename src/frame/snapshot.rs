//! The top of a board at one version.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    row::{Row, Rows},
    state::State,
};
use crate::board::{BoardId, Format, Rules, SeasonId, Ties};

/// How many rows are published.
pub const TOP: usize = 100;

/// The store's clock, in milliseconds since 1970, at the start of the tick in which a board changed.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub struct Version(pub u64);

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// All that a viewer is told about a board besides its rows. Diffs cannot change it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub board: BoardId,
    pub season: SeasonId,
    pub title: String,
    pub format: Format,
    pub decimals: u8,
    pub ties: Ties,
    /// The board's state for as long as it is being published. When publishing stops, viewers are told that it is
    /// stale.
    #[serde(default, skip_serializing_if = "State::is_live")]
    pub state: State,
    /// The regions of a merged board. `stale_regions` lists those whose rows may be out of date.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_regions: Vec<String>,
}

impl Header {
    pub fn new(board: BoardId, season: SeasonId, rules: &Rules) -> Self {
        let Rules {
            format,
            decimals,
            ties,
            ..
        } = *rules;
        Self {
            board,
            season,
            title: rules.title.clone(),
            format,
            decimals,
            ties,
            state: State::Live,
            regions: rules.regions().to_vec(),
            stale_regions: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub header: Arc<Header>,
    pub version: Version,
    pub rows: Rows,
}

impl Snapshot {
    pub fn top(&self, limit: usize) -> &[Arc<Row>] {
        &self.rows[..limit.min(self.rows.len())]
    }

    /// Returns a checksum that is the same in every process and release, so that a gateway can tell whether it has the
    /// publisher's exact board.
    pub fn checksum(&self) -> u64 {
        fn put(bytes: &mut Vec<u8>, text: &str) {
            bytes.extend_from_slice(text.as_bytes());
            bytes.push(0xFF); // Never part of UTF-8.
        }

        let mut bytes = Vec::with_capacity(64 * (self.rows.len() + 1));
        bytes.extend(self.version.0.to_le_bytes());
        put(&mut bytes, self.header.season.as_str());
        for row in &self.rows {
            put(&mut bytes, &row.player_id);
            put(&mut bytes, row.name.as_deref().unwrap_or_default());
            bytes.extend(row.score.finite().unwrap_or(f64::INFINITY).to_le_bytes());
            bytes.extend(
                row.subscores
                    .iter()
                    .flat_map(|subscore| subscore.to_le_bytes()),
            );
            for (label, value) in &*row.meta {
                put(&mut bytes, label);
                put(&mut bytes, value);
            }
            bytes.push(row.tied.into());
        }
        crc32fast::hash(&bytes).into()
    }
}
