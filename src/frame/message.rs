//! The stream's frames, as JSON.

use serde::{Deserialize, Serialize};

use super::{
    around::{AroundCompactFrame, AroundFrame, AroundTopFrame},
    compact::CompactDiff,
    diff::Diff,
    row::{RankedRow, Rows},
    snapshot::Version,
    state::State,
};
use crate::board::Format;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Frame {
    Full(FullFrame),
    Diff(DiffFrame),
    Compact(CompactFrame),
    Status(StatusFrame),
    Around(AroundFrame),
    AroundCompact(AroundCompactFrame),
    AroundTop(AroundTopFrame),
    Bye(Bye),
    /// A kind of frame from a later release, which clients ignore.
    #[serde(other)]
    Unknown,
}

impl Frame {
    /// Returns the frame as one line of JSON. SSE relies on there being no line break.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("frames have only string keys")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FullFrame {
    /// The board's name, as `game:mode:season`.
    pub board: String,
    pub version: Version,
    pub limit: usize,
    pub state: State,
    pub around_me: bool,
    pub heartbeat_ms: u64,
    pub title: String,
    pub format: Format,
    pub decimals: u8,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_regions: Vec<String>,
    pub entries: Vec<RankedRow>,
}

impl FullFrame {
    pub fn rows(&self) -> Rows {
        self.entries.iter().map(|entry| entry.row.clone()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffFrame {
    pub board: String,
    pub version: Version,
    pub base: Version,
    #[serde(flatten)]
    pub diff: Diff,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompactFrame {
    pub version: Version,
    pub base: Version,
    #[serde(flatten)]
    pub diff: CompactDiff,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusFrame {
    pub version: Version,
    /// When a publisher last saw this board, by the store's clock.
    pub as_of: u64,
    pub state: State,
    pub around_me: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bye {
    pub reason: String,
    pub retry_ms: u64,
}
