//! What the ledger knows of a board of results as a whole. It is read at the start of every transaction.

use std::{collections::BTreeMap, ops::Range};

use super::{
    calendar::Season,
    commit::CommitId,
    counting_rules::CountingRules,
    freeze::Freeze,
    id::SeasonId,
    rules::Rules,
    season_state::{Cut, Phase, SeasonState},
};

#[derive(Clone, Debug, Default)]
pub struct BoardState {
    pub last_commit: CommitId,
    /// The board's time at that commit.
    pub committed_at_ms: i64,
    pub counting_rules: CountingRules,
    /// The latest end of any result's match, or `None` while there are no results.
    pub newest_result_ms: Option<i64>,
    pub imported_at_ms: Option<i64>,
    pub seasons: Seasons,
    pub freeze: Freeze,
    pub delay_s: u32,
    pub queues: Queues,
    pub last_ruling: u64,
    /// The number of the last ban, rename or erasure. Those also change the history that viewers can see.
    pub last_redaction: u64,
}

/// The results that only their holds keep from counting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Queues {
    pub in_review: u64,
    pub withheld: u64,
    /// No hold lapses before this time.
    pub next_release_ms: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Seasons {
    /// Seasons that end by then stay closed, whatever a clock or the grace period says later.
    pub closed_up_to_ms: i64,
    /// All active seasons, and any others that a transaction has loaded.
    pub by_id: BTreeMap<SeasonId, SeasonState>,
}

impl Seasons {
    pub fn open(&self) -> impl Iterator<Item = (&SeasonId, &SeasonState)> {
        self.by_id
            .iter()
            .filter(|(_, state)| state.phase == Phase::Open)
    }

    pub fn if_open(&self, id: &SeasonId) -> Option<&SeasonState> {
        self.by_id
            .get(id)
            .filter(|state| state.phase == Phase::Open)
    }

    pub fn cut(&self, id: &SeasonId) -> Option<&Cut> {
        self.by_id.get(id)?.cut()
    }

    pub fn finished_at_ms(&self, id: &SeasonId) -> Option<i64> {
        self.by_id.get(id)?.finished_at_ms
    }

    /// A match counts in the season if it ended in this span.
    pub fn span_ms(&self, season: &Season) -> Range<i64> {
        let end_ms = season.end.as_millisecond();
        season.start.as_millisecond()
            ..self
                .finished_at_ms(&season.id)
                .map_or(end_ms, |at_ms| at_ms.min(end_ms))
    }

    /// Returns when the season closed, or will close.
    pub fn closes_at_ms(&self, season: &Season, rules: &Rules) -> i64 {
        self.finished_at_ms(&season.id)
            .unwrap_or(season.end.as_millisecond() + rules.grace_ms())
    }

    /// Returns true if new results for the season go to review.
    pub fn is_closed(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        self.finished_at_ms(&season.id).is_some()
            || season.end.as_millisecond() <= self.closed_up_to_ms.max(now_ms - rules.grace_ms())
    }

    /// Returns true if an admin finished the season, or a clock that was ahead closed it.
    pub fn closed_early(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        let is_due = self.closes_at_ms(season, rules) <= now_ms;
        self.finished_at_ms(&season.id).is_some()
            || self.is_closed(season, rules, now_ms) && !is_due
    }

    /// A closed season without results counts as an empty archive.
    pub fn is_archived(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        self.if_open(&season.id).is_none() && self.is_closed(season, rules, now_ms)
    }

    /// Records that a closed season is archived. Its standings must all have their sort keys.
    pub fn archive(&mut self, season: &Season) -> &mut SeasonState {
        let state = self
            .by_id
            .entry(season.id.clone())
            .or_insert_with(|| SeasonState::empty(Phase::Archived));
        state.phase = Phase::Archived;
        state.tier = None;
        if state.finished_at_ms.is_none() {
            self.closed_up_to_ms = self.closed_up_to_ms.max(season.end.as_millisecond());
        }
        state
    }
}

impl BoardState {
    /// Takes on these rules, unless that would change what a stored result means.
    pub fn adopt_rules(&mut self, rules: &CountingRules) -> Result<(), String> {
        if self.counting_rules == *rules {
            return Ok(());
        }
        if let Some(newest_ms) = self.newest_result_ms {
            self.counting_rules
                .check_change(rules, newest_ms.max(self.seasons.closed_up_to_ms))?;
        }
        self.counting_rules = rules.clone();
        Ok(())
    }

    pub fn is_frozen(&self, now_ms: i64) -> bool {
        self.freeze.as_of(now_ms).has_begun()
    }

    pub fn withholds_new_results(&self, now_ms: i64) -> bool {
        self.is_frozen(now_ms) || self.delay_s > 0
    }

    /// Returns true if a freeze or a delay could be keeping some of the season's results back. What viewers see must
    /// not depend on whether it really does.
    pub fn may_withhold(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        let closes_at_ms = self.seasons.closes_at_ms(season, rules);
        self.freeze.as_of(now_ms).covers_season(closes_at_ms)
            || self.delay_s > 0 && now_ms < closes_at_ms + i64::from(self.delay_s) * 1000
    }
}
