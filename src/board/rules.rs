//! How a board orders and shows its scores.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Calendar, Season};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The highest value leads.
    #[default]
    Desc,
    /// The lowest value leads, as with lap times.
    Asc,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Number,
    /// Milliseconds, shown as `1:23.456`.
    Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ties {
    /// Whoever reached the score first is ahead.
    #[default]
    Earliest,
    /// Equal scores share a place: 1, 2, 2, 4.
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub title: String,
    pub order: Order,
    /// The direction of each further sort key.
    pub subscores: Vec<Order>,
    pub format: Format,
    pub decimals: u8,
    pub ties: Ties,
    /// The keys that a row's `meta` may have.
    pub labels: Vec<String>,
    /// Left out of the list of boards, yet open to anyone who knows its id.
    pub is_unlisted: bool,
    pub calendar: Calendar,
    /// A season that ended longer than this before the current one began cannot be read. `None` keeps all.
    pub history: Option<SignedDuration>,
}

impl Rules {
    /// Whether `season` has begun, and is not too old, while `current` is on.
    pub fn offers(&self, season: &Season, current: &Season) -> bool {
        season.start <= current.start
            && self.history.is_none_or(|history| current.start.duration_since(season.end) <= history)
    }
}
