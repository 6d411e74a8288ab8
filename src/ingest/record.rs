//! Results and players as the ledger stores them. Fields are stored by position, so a change needs a new format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::board::{Hold, Meta, Outcome, Tally};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub outcome: Outcome,
    pub name: Option<String>,
    pub meta: Meta,
    pub duration_s: Option<f64>,
    pub server_id: Option<String>,
    /// `None` if an admin entered it.
    pub key_id: Option<String>,
    pub received_at_ms: i64,
    pub holds: Vec<Hold>,
    /// When the hold for the lead lapses.
    pub release_at_ms: Option<i64>,
    pub delayed_until_ms: Option<i64>,
    pub is_void: bool,
    /// As it was sent, if it has been corrected.
    pub original: Option<Outcome>,
    /// Kept so that a retry gets the first answer.
    pub was_best: bool,
}

/// What rulings say of a player.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Player {
    pub is_banned: bool,
    pub name: Option<String>,
}

impl Record {
    pub fn is_public(&self, player: &Player) -> bool {
        !self.is_void && !player.is_banned && self.holds.is_empty()
    }

    pub fn awaits_review(&self, player: &Player) -> bool {
        self.is_held(player) && self.holds.iter().any(|hold| hold.needs_review())
    }

    /// Only its holds keep it from counting.
    pub fn is_held(&self, player: &Player) -> bool {
        !self.is_void && !player.is_banned && !self.holds.is_empty()
    }

    /// When the first of its holds lapses.
    pub fn due_ms(&self) -> Option<i64> {
        self.release_at_ms
            .into_iter()
            .chain(self.delayed_until_ms)
            .min()
    }

    /// Keeps the holds that pass the test.
    pub fn holding(&self, stays: impl Fn(Hold) -> bool) -> Self {
        Self {
            holds: self
                .holds
                .iter()
                .copied()
                .filter(|&hold| stays(hold))
                .collect(),
            release_at_ms: self.release_at_ms.filter(|_| stays(Hold::Lead)),
            delayed_until_ms: self.delayed_until_ms.filter(|_| stays(Hold::Delay)),
            ..self.clone()
        }
    }

    pub fn correct(&mut self, outcome: Outcome) {
        let replaced = std::mem::replace(&mut self.outcome, outcome);
        self.original = Some(self.original.take().unwrap_or(replaced))
            .filter(|original| *original != self.outcome);
    }

    pub fn tally(&self, match_id: &str, player: &Player) -> Tally {
        let mut tally = Tally::of_one(match_id, &self.outcome, self.name.as_deref(), &self.meta);
        player.name.iter().for_each(|name| tally.rename(name));
        tally
    }
}

pub fn time(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
}
