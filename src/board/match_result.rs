//! A player's result in one match, and whether it counts.

use super::{
    review::Hold,
    standing::Meta,
    tally::{Outcome, Tally},
};

/// A board has at most one result for each player and match.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResultId {
    pub player_id: String,
    pub match_id: String,
}

impl ResultId {
    /// A match id that has a slash names its round before it.
    pub fn round(&self) -> Option<&str> {
        self.match_id.split_once('/').map(|(round, _)| round)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatchResult {
    pub outcome: Outcome,
    pub name: Option<String>,
    pub meta: Meta,
    pub duration_s: Option<f64>,
    pub server_id: Option<String>,
    /// The key that signed the result, or `None` if an admin entered it.
    pub key_id: Option<String>,
    pub received_at_ms: i64,
    pub holds: Vec<Hold>,
    /// When the hold for the lead lapses.
    pub release_at_ms: Option<i64>,
    pub delayed_until_ms: Option<i64>,
    pub is_void: bool,
    /// The outcome as it was sent, if it has been corrected since.
    pub original: Option<Outcome>,
    /// Whether it improved its player's standing. It is kept so that a retry gets the first answer.
    pub was_best: bool,
}

/// What the ledger knows of a player besides their results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Player {
    pub is_banned: bool,
    /// A name that an admin gave, which replaces those in the player's results.
    pub name: Option<String>,
    /// The time that was given to the last result that came without one, if that was held or dated ahead.
    pub last_undated_ms: Option<i64>,
}

impl Player {
    pub fn has_ruling(&self) -> bool {
        self.is_banned || self.name.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultState {
    /// The result is in its player's standings. No other state is public.
    Counted,
    InReview,
    /// It waits only for a reveal or for its delay.
    Withheld,
    Void,
    Banned,
}

impl ResultState {
    /// Returns true if only its holds keep a result from counting.
    pub fn is_queued(self) -> bool {
        matches!(self, Self::InReview | Self::Withheld)
    }
}

/// A row of the table of results.
#[derive(Clone, Debug)]
pub struct StoredResult {
    pub id: ResultId,
    pub result: MatchResult,
    pub state: ResultState,
}

impl MatchResult {
    /// This is the one place that decides what a void, a ban or a hold does to a result.
    pub fn state(&self, player: &Player) -> ResultState {
        if self.is_void {
            ResultState::Void
        } else if player.is_banned {
            ResultState::Banned
        } else if self.needs_review() {
            ResultState::InReview
        } else if self.holds.is_empty() {
            ResultState::Counted
        } else {
            ResultState::Withheld
        }
    }

    pub fn needs_review(&self) -> bool {
        self.holds.iter().any(|hold| hold.needs_review())
    }

    /// Returns when the first of its holds lapses.
    pub fn next_release_ms(&self) -> Option<i64> {
        self.release_at_ms
            .into_iter()
            .chain(self.delayed_until_ms)
            .min()
    }

    pub fn lift_holds(&mut self, is_lifted: impl Fn(Hold) -> bool) {
        self.holds.retain(|&hold| !is_lifted(hold));
        if is_lifted(Hold::Lead) {
            self.release_at_ms = None;
        }
        if is_lifted(Hold::Delay) {
            self.delayed_until_ms = None;
        }
    }

    pub fn correct(&mut self, outcome: Outcome) {
        let replaced = std::mem::replace(&mut self.outcome, outcome);
        let original = self.original.take().unwrap_or(replaced);
        self.original = (original != self.outcome).then_some(original);
    }

    /// Returns the standing that this result alone would give.
    pub fn tally(&self, match_id: &str, player: &Player) -> Tally {
        let mut tally = Tally::of_one(match_id, &self.outcome, self.name.as_deref(), &self.meta);
        if let Some(name) = &player.name {
            tally.rename(name);
        }
        tally
    }
}
