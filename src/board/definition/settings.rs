//! A `[[board]]` as it is written in the configuration file, and as publishers announce it to
//! gateways.
//!
//! Nothing here is checked yet. Gateways refuse a field that they do not know, so a new field must
//! be left out of the announcement unless it is set.

use serde::{Deserialize, Serialize};

use super::{
    regions::RegionSettings, review::ReviewSettings, scoring::TieBreaker, seasons::SeasonSettings,
};
use crate::board::{
    id::BoardId,
    order::Order,
    rules::{Format, Keep, Ties},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a key, or a list of keys")]
pub enum Zsets {
    One(String),
    Shards(Vec<String>),
}

impl From<String> for Zsets {
    fn from(key: String) -> Self {
        Self::One(key)
    }
}

impl Zsets {
    pub fn keys(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Shards(keys) => keys,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoardSettings {
    pub id: BoardId,
    pub zset: Option<Zsets>,
    pub(super) title: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
    #[serde(default)]
    pub(super) order: Order,
    #[serde(default)]
    pub(super) format: Format,
    #[serde(default)]
    pub(super) decimals: u8,
    #[serde(default)]
    pub(super) ties: Ties,
    #[serde(default)]
    pub(super) seasons: Vec<SeasonSettings>,
    pub(super) timezone: Option<String>,
    pub(super) season_format: Option<String>,
    pub(super) names: Option<String>,
    pub(super) meta: Option<Vec<String>>,
    pub(super) score_divisor: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) score_tie_breaker: Option<TieBreaker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) score_scale: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) merge: Option<Vec<RegionSettings>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) pseudonyms: bool,
    // The rest is for boards of results, though a merged board may have `subscores` too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) exact_top: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) settling: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subscores: Option<Vec<Order>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) keep: Option<Keep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) grace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) review: Option<ReviewSettings>,
    #[serde(skip_serializing)]
    pub(super) keys: Option<Vec<String>>,
}

impl BoardSettings {
    pub fn new(id: BoardId) -> Self {
        serde_json::from_value(serde_json::json!({ "id": id }))
            .expect("every other setting has a default")
    }

    /// Returns true if both would give the same answer to any read. They may differ in how they are
    /// presented.
    pub fn reads_like(&self, other: &Self) -> bool {
        let presented_alike = Self {
            title: self.title.clone(),
            unlisted: self.unlisted,
            format: self.format,
            ..other.clone()
        };
        *self == presented_alike
    }
}
