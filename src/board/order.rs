//! Whether high or low values lead.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The highest value leads.
    #[default]
    Desc,
    /// The lowest value leads, as with lap times.
    Asc,
}

impl Order {
    /// Returns by how much `score` is better than `other`.
    pub fn lead(self, score: i64, other: i64) -> i128 {
        (i128::from(score) - i128::from(other)) * if self == Self::Desc { 1 } else { -1 }
    }

    pub fn better(self, score: i64, other: i64) -> i64 {
        if self.lead(score, other) > 0 {
            score
        } else {
            other
        }
    }
}
