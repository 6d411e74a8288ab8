//! Whether a board is current, out of date, frozen or final.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Live,
    /// Nothing has been published for three ticks, so the board may be out of date.
    Stale,
    Frozen,
    Final,
}

impl State {
    pub fn is_live(&self) -> bool {
        *self == Self::Live
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
