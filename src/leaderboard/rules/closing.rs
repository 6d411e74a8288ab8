//! When a season that has closed is counted once more, archived and signed, and what viewers are told of it.

use super::clock::ClockWatch;
use crate::{
    board::{BoardState, Hold, MatchResult, PendingCertificate, Rules, Season},
    frame::State,
};

/// One season of a board at one time.
#[derive(Clone, Copy)]
pub struct SeasonAt<'a> {
    pub season: &'a Season,
    pub rules: &'a Rules,
    pub state: &'a BoardState,
    pub now_ms: i64,
}

/// Whether a season is to be counted for its certificate.
pub enum FinalCount {
    NotNeeded,
    Needed,
    /// The season is due to be signed, unless one of its results is held.
    NeededUnlessHeld,
}

/// Results that came after the close are no reason for an archive to wait, or the season's state would tell of them.
pub fn delays_archive(held: &MatchResult) -> bool {
    !held.holds.contains(&Hold::Late)
}

impl SeasonAt<'_> {
    fn is_archived(self) -> bool {
        self.state
            .seasons
            .is_archived(self.season, self.rules, self.now_ms)
    }

    fn pending_certificate(self) -> Option<PendingCertificate> {
        self.state
            .seasons
            .by_id
            .get(&self.season.id)?
            .pending_certificate()
    }

    fn closes_at_ms(self) -> i64 {
        self.state.seasons.closes_at_ms(self.season, self.rules)
    }

    fn settles_at_ms(self) -> i64 {
        self.closes_at_ms() + self.rules.settling_ms()
    }

    /// Returns true if the season has closed, and no freeze or delay could be withholding any of its results.
    pub fn is_closed_and_shown(self) -> bool {
        self.state
            .seasons
            .is_closed(self.season, self.rules, self.now_ms)
            && !self
                .state
                .may_withhold(self.season, self.rules, self.now_ms)
    }

    pub fn public_state(self) -> State {
        if self.is_archived() && self.is_closed_and_shown() {
            State::Final
        } else if self.state.is_frozen(self.now_ms) {
            State::Frozen
        } else {
            State::Live
        }
    }

    /// Returns true if only held results can still delay the archive. The final count comes first, so that it is compared
    /// with the ranking that viewers saw.
    pub fn may_be_archived(self) -> bool {
        self.is_closed_and_shown()
            && !self.is_archived()
            && self
                .pending_certificate()
                .is_none_or(PendingCertificate::is_up_to_date)
    }

    /// Returns true if only held results, late ones included, can still delay the signature.
    pub fn may_be_signed(self) -> bool {
        let has_settled =
            |pending: PendingCertificate| pending.is_settled || self.settles_at_ms() <= self.now_ms;
        self.is_archived() && self.pending_certificate().is_some_and(has_settled)
    }

    /// Returns true if a process without a key should stop waiting to sign this season. It would otherwise stay active,
    /// and be read with every commit, for ever.
    pub fn is_to_stay_unsigned(self) -> bool {
        self.is_archived()
            && self
                .pending_certificate()
                .is_some_and(|pending| !pending.has_signer && !pending.is_settled)
    }

    pub fn final_count(self, has_key: bool) -> FinalCount {
        match self.pending_certificate() {
            Some(_) if !self.is_closed_and_shown() => FinalCount::NotNeeded,
            Some(pending) if !pending.is_up_to_date() => FinalCount::Needed,
            Some(_) if !has_key && self.is_to_stay_unsigned() => FinalCount::Needed,
            Some(_) if has_key && self.may_be_signed() => FinalCount::NeededUnlessHeld,
            _ => FinalCount::NotNeeded,
        }
    }

    /// Returns true if a clock that may be wrong is all that makes the season's archive or its signature due.
    pub fn is_due_by_a_doubtful_clock(self, watch: &ClockWatch) -> bool {
        // A result that ended after a deadline shows that its sender's clock has passed it too. Whoever imports old
        // seasons is waiting to see them final.
        let confirmed_ms = self.state.newest_result_ms.max(self.state.imported_at_ms);
        let is_doubtful =
            |deadline_ms: i64| watch.doubts(deadline_ms) && confirmed_ms < Some(deadline_ms);
        let open = self.state.seasons.if_open(&self.season.id);
        let closes_by_the_clock = open.is_some_and(|open| open.finished_at_ms.is_none());
        closes_by_the_clock && is_doubtful(self.closes_at_ms())
            || self.pending_certificate().is_some() && is_doubtful(self.settles_at_ms())
    }
}
