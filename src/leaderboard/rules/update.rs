//! One change to a board in the making: what the rules read, and what they have decided so far.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use super::{
    effects::Effects,
    loaded_rows::LoadedRows,
    ruling::{LoggedRuling, Ruling, Verdict},
    thresholds::Thresholds,
};
use crate::{
    board::{
        BoardState, Commit, CommitId, FoundRows, Hold, MatchResult, Phase, RankingChange,
        RankingEffect, ResultId, ResultState, Rules, Season, SeasonId, SeasonState, Sorting, Tier,
        WantedRows, timestamp,
    },
    frame::{MAX_DELAY, PlayerDigest, Redaction, RedactionKind},
};

#[derive(Default)]
pub struct BoardUpdate {
    pub rules: Arc<Rules>,
    pub thresholds: Thresholds,
    pub state: BoardState,
    pub now_ms: i64,
    pub rows: LoadedRows,
    /// The times that count in just the same seasons as now does.
    pub(super) present_ms: Range<i64>,
    /// The board is being cleared or imported, so no season has an archive and every ranking is built afresh.
    pub(super) starts_afresh: bool,
    pub(super) effects: Effects,
    rankings: BTreeMap<SeasonId, RankingEffect>,
    /// The seasons as the ledger has them, by which a commit knows which ones to write.
    stored_seasons: BTreeMap<SeasonId, SeasonState>,
    looked_up_seasons: BTreeSet<SeasonId>,
    /// The season that each calendar last gave, since working one out is slow.
    recent_seasons: Vec<Arc<Season>>,
}

/// What is left to store when an update ends.
pub struct FinishedUpdate {
    pub state: BoardState,
    pub changed_seasons: Vec<SeasonId>,
    pub commit: Commit,
    /// A commit that starts the board afresh is not logged. A ranking that finds no commit to follow starts again.
    pub is_logged: bool,
}

impl BoardUpdate {
    pub fn new(
        rules: Arc<Rules>,
        thresholds: Thresholds,
        mut state: BoardState,
        now_ms: i64,
    ) -> Self {
        state.freeze = state.freeze.as_of(now_ms);
        let recent_seasons: Vec<Arc<Season>> = rules
            .calendars()
            .map(|calendar| Arc::new(calendar.current(now_ms.cast_unsigned())))
            .collect();
        let spans = recent_seasons
            .iter()
            .map(|season| state.seasons.span_ms(season));
        let edges_ms = spans.flat_map(|span| [span.start, span.end]);
        let began_ms = edges_ms
            .clone()
            .filter(|&edge_ms| edge_ms <= now_ms)
            .fold(0, i64::max);
        let next_starts_ms = rules
            .calendars()
            .filter_map(|calendar| calendar.next_custom_start_ms(now_ms));
        let ends_ms = edges_ms
            .chain(next_starts_ms)
            .filter(|&edge_ms| edge_ms > now_ms)
            .fold(i64::MAX, i64::min);
        Self {
            stored_seasons: state.seasons.by_id.clone(),
            present_ms: began_ms..ends_ms,
            rules,
            thresholds,
            state,
            now_ms,
            recent_seasons,
            ..Self::default()
        }
    }

    /// Returns the seasons in which a match that ended then counts, in the order of the settings.
    pub fn seasons_at(&mut self, ended_at_ms: i64) -> Vec<Arc<Season>> {
        for (calendar, season) in self.rules.calendars().zip(&mut self.recent_seasons) {
            if !(season.start.as_millisecond()..season.end.as_millisecond()).contains(&ended_at_ms)
            {
                *season = Arc::new(calendar.current(ended_at_ms.cast_unsigned()));
            }
        }
        let counts =
            |season: &&Arc<Season>| self.state.seasons.span_ms(season).contains(&ended_at_ms);
        self.recent_seasons.iter().filter(counts).cloned().collect()
    }

    pub fn is_closed(&self, season: &Season) -> bool {
        self.state
            .seasons
            .is_closed(season, &self.rules, self.now_ms)
    }

    pub fn withholds_new_results(&self) -> bool {
        self.state.withholds_new_results(self.now_ms)
    }

    /// A season that is not active is archived, and is loaded only when a rule may change it.
    pub fn want_season(&mut self, id: &SeasonId, wanted: &mut WantedRows) {
        if !self.state.seasons.by_id.contains_key(id) && self.looked_up_seasons.insert(id.clone()) {
            wanted.seasons.push(id.clone());
        }
    }

    /// Asks for what it takes to count a result of this player that ended at this time.
    pub fn want_standings(&mut self, player_id: &str, ended_at_ms: i64, wanted: &mut WantedRows) {
        self.rows.want_player(player_id, wanted);
        for season in self.seasons_at(ended_at_ms) {
            self.want_season(&season.id, wanted);
            self.rows.want_standing(&season.id, player_id, wanted);
        }
    }

    pub fn provide(&mut self, mut found: FoundRows) {
        for (id, season) in found.seasons.drain(..) {
            self.stored_seasons.insert(id.clone(), season.clone());
            self.state.seasons.by_id.insert(id, season);
        }
        self.rows.provide(found);
    }

    /// Returns the state of a season that is open, or becomes so with its first result.
    pub(super) fn open_season(&mut self, id: &SeasonId) -> &mut SeasonState {
        let season = self
            .state
            .seasons
            .by_id
            .entry(id.clone())
            .or_insert_with(|| SeasonState::empty(Phase::Open));
        season.phase = Phase::Open;
        if season.players == 0
            && matches!(season.sorting, Sorting::Unsorted | Sorting::Sorted)
            && season.tier.is_none()
        {
            season.tier = self.rules.exact_top.map(|top| Tier { top, cut: None });
            season.sorting = if season.tier.is_some() {
                Sorting::Sorted
            } else {
                Sorting::Unsorted
            };
        }
        season
    }

    /// Stores a result, new or changed, and keeps the queues in step. It leaves the standings as they are.
    pub fn store_result(&mut self, id: &ResultId, result: MatchResult) {
        let state = result.state(&self.rows.player(&id.player_id));
        let ended_at_ms = result.outcome.ended_at_ms;
        self.state.newest_result_ms = self.state.newest_result_ms.max(Some(ended_at_ms));
        if let Some(length) = self.queue_length(state) {
            *length += 1;
            let queues = &mut self.state.queues;
            queues.next_release_ms = queues
                .next_release_ms
                .into_iter()
                .chain(result.next_release_ms())
                .min();
            // Otherwise a season that has nothing but held results would pass for an empty, final one.
            for season in self.seasons_at(ended_at_ms) {
                if !self.is_closed(&season)
                    || self.starts_afresh && !result.holds.contains(&Hold::Late)
                {
                    self.open_season(&season.id);
                }
            }
        }
        self.replace_result(id, Some((result, state)));
    }

    pub(super) fn delete_result(&mut self, id: &ResultId) {
        self.replace_result(id, None);
    }

    fn replace_result(&mut self, id: &ResultId, new: Option<(MatchResult, ResultState)>) {
        if let Some(length) = self
            .rows
            .set_result(id, new)
            .and_then(|old| self.queue_length(old))
        {
            *length = length.saturating_sub(1);
        }
    }

    fn queue_length(&mut self, state: ResultState) -> Option<&mut u64> {
        match state {
            ResultState::InReview => Some(&mut self.state.queues.in_review),
            ResultState::Withheld => Some(&mut self.state.queues.withheld),
            ResultState::Counted | ResultState::Void | ResultState::Banned => None,
        }
    }

    /// Every change of a ranking comes through here, so that it is either listed in the commit or brings a rebuild.
    pub fn change_ranking(&mut self, season: &SeasonId, change: RankingChange) {
        let effect = self
            .rankings
            .entry(season.clone())
            .or_insert(RankingEffect::Apply(Vec::new()));
        match effect {
            RankingEffect::Apply(changes)
                if !self.starts_afresh && changes.len() < self.thresholds.changes_per_commit =>
            {
                changes.push(change)
            }
            _ => *effect = RankingEffect::Rebuild,
        }
    }

    pub fn rebuild_ranking(&mut self, season: &SeasonId) {
        self.rankings.insert(season.clone(), RankingEffect::Rebuild);
    }

    /// Returns the position that this update's commit will have.
    pub(super) fn position(&self) -> u64 {
        self.state.last_commit.position + 1
    }

    pub fn log_ruling(&mut self, ruling: Ruling, verdict: Verdict) {
        self.append_to_log(LoggedRuling {
            number: 0,
            at: timestamp(self.now_ms),
            ruling,
            verdict,
        });
    }

    /// The ruling gets the next number.
    pub fn append_to_log(&mut self, logged: LoggedRuling) {
        self.state.last_ruling += 1;
        self.effects.rulings.push(LoggedRuling {
            number: self.state.last_ruling,
            ..logged
        });
    }

    pub(super) fn redact(&mut self, player_id: &str, kind: RedactionKind) {
        self.state.last_redaction += 1;
        let redaction = Redaction {
            player: PlayerDigest::of(player_id),
            kind,
        };
        self.effects
            .redactions
            .push((self.state.last_redaction, redaction));
    }

    /// Returns the writes that have been decided so far, and forgets all loaded rows.
    pub fn take_effects(&mut self) -> Effects {
        let mut effects = std::mem::take(&mut self.effects);
        std::mem::take(&mut self.rows).move_changes_into(&mut effects);
        effects
    }

    /// The effects must have been taken. `nonce` is a random number.
    pub fn finish(mut self, nonce: u64) -> FinishedUpdate {
        let id = CommitId {
            position: self.position(),
            nonce,
        };
        let previous = std::mem::replace(&mut self.state.last_commit, id);
        self.state.committed_at_ms = self.now_ms;
        for season in self.state.seasons.by_id.values_mut() {
            season
                .amended_at_ms
                .take_if(|at_ms| self.now_ms - *at_ms > MAX_DELAY.as_millis() as i64);
            if self.state.queues.withheld == 0 {
                season.withheld_lead = None;
            }
        }
        let seasons = self.state.seasons.by_id.iter();
        let changed = seasons.filter(|(id, season)| {
            self.starts_afresh || self.stored_seasons.get(id) != Some(season)
        });
        FinishedUpdate {
            changed_seasons: changed.map(|(id, _)| id.clone()).collect(),
            commit: Commit {
                previous,
                id,
                rankings: self.rankings,
            },
            is_logged: !self.starts_afresh,
            state: self.state,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::board::{Calendar, CustomSeason};

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        /// An undated result may be given any time of the present, and only the standings of now are loaded for it.
        #[test]
        fn the_present_has_the_same_seasons_throughout(
            gaps_and_lengths in prop::collection::vec((0..4i64, 1..4i64), 1..4),
            finished_at_ms in prop::option::of(0..20i64),
            now_ms in 0..20i64,
        ) {
            let mut end_ms = 0;
            let seasons = gaps_and_lengths.iter().map(|(gap, length)| {
                end_ms += gap + length;
                CustomSeason { id: format!("s{end_ms}").parse().unwrap(), start: timestamp(end_ms - length), end: timestamp(end_ms) }
            });
            let rules = Rules { other_calendars: vec![Calendar::Custom(seasons.collect())], ..Rules::default() };
            let mut state = BoardState::default();
            state.seasons.by_id.insert(SeasonId::all(), SeasonState { finished_at_ms, ..SeasonState::empty(Phase::Open) });
            let mut update = BoardUpdate::new(rules.into(), Thresholds::default(), state, now_ms);
            prop_assert!(update.present_ms.contains(&now_ms));
            for time_ms in update.present_ms.start..update.present_ms.end.min(30) {
                prop_assert_eq!(update.seasons_at(time_ms), update.seasons_at(now_ms));
            }
        }
    }
}
