//! Bans and the freeze on a board that has no ledger, whose own rows stay as they are.
//!
//! These types are a stored format, as JSON.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    fault::Fault,
    ruling::{LoggedRuling, Ruling, Verdict},
};
use crate::{
    board::{BoardId, Freeze, Season, SeasonId, timestamp},
    frame::{Row, Rows},
};

/// Each banned player costs the sorted set a command for every read below the top.
pub const MOST_BANNED: usize = 100;
const RULINGS_KEPT: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overrides {
    /// Each is a text that finds the player at any rank, which may not be the id that viewers see.
    #[serde(rename = "hidden")]
    pub banned: Vec<String>,
    #[serde(rename = "held")]
    pub frozen: Option<FrozenTop>,
    /// The last rulings, the newest first.
    pub log: Vec<LoggedRuling>,
}

/// The top of a board as it was when it was frozen.
#[derive(Clone, Serialize, Deserialize)]
pub struct FrozenTop {
    pub since_ms: i64,
    pub season: SeasonId,
    pub rows: Rows,
}

/// The overrides of all boards.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AllOverrides {
    /// It is the time of the last ruling, and always above the revision before.
    pub revision: u64,
    pub boards: BTreeMap<BoardId, Arc<Overrides>>,
}

pub enum Override {
    Ban(String),
    Unban(String),
    Freeze(FrozenTop),
    Reveal,
}

impl Overrides {
    /// Returns the rows that stand in for a season while the board is frozen. A season that began since then has none.
    pub fn frozen_rows(&self, season: &Season) -> Option<&[Arc<Row>]> {
        let frozen = self.frozen.as_ref()?;
        if frozen.season == season.id {
            return Some(&frozen.rows);
        }
        Freeze::Begun {
            at_ms: frozen.since_ms,
        }
        .covers_season(season.end.as_millisecond())
        .then_some(&[])
    }

    /// Returns true if anything changed. `shown_id` gives the id that viewers see for a text that finds a player.
    pub fn apply(
        &mut self,
        change: &Override,
        shown_id: impl Fn(&str) -> Box<str>,
    ) -> Result<bool, Fault> {
        let position = |text: &str| {
            self.banned
                .iter()
                .position(|banned| shown_id(banned) == shown_id(text))
        };
        match change {
            Override::Ban(text) if position(text).is_some() => Ok(false),
            Override::Ban(_) if self.banned.len() >= MOST_BANNED => {
                Err(Fault::Impossible(format!(
                    "at most {MOST_BANNED} players can be hidden; remove some from the sorted set, and unban them"
                )))
            }
            Override::Ban(text) => {
                self.banned.push(text.clone());
                Ok(true)
            }
            Override::Unban(text) => {
                let before = self.banned.len();
                self.banned
                    .retain(|banned| shown_id(banned) != shown_id(text));
                Ok(self.banned.len() < before)
            }
            Override::Freeze(_) if self.frozen.is_some() => Ok(false),
            Override::Freeze(top) => Ok(self.frozen.replace(top.clone()).is_none()),
            Override::Reveal => Ok(self.frozen.take().is_some()),
        }
    }

    pub fn last_ruling(&self) -> u64 {
        self.log.first().map_or(0, |newest| newest.number)
    }

    pub fn log_ruling(&mut self, ruling: Ruling, verdict: Verdict, now_ms: i64) {
        self.log.insert(
            0,
            LoggedRuling {
                number: self.last_ruling() + 1,
                at: timestamp(now_ms),
                ruling,
                verdict,
            },
        );
        self.log.truncate(RULINGS_KEPT);
    }
}
