//! What the ledger knows of a board as a whole: its position, its seasons, and the rules that it was counted under.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    certify::Uncertified,
    session::{FORMAT, damaged},
    tier::{Stage, Tier},
};
use crate::{
    board::{Calendar, Keep, Order, Rules, Season, SeasonId},
    frame::State,
    store::StoreError,
};

/// One commit. The random part tells it from another at the same position, as in a ledger that was restored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub position: u64,
    nonce: u64,
}

impl Mark {
    pub fn next(self) -> Self {
        Self {
            position: self.position + 1,
            nonce: fastrand::u64(..),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub format: u8,
    pub mark: Mark,
    /// The board's time at this commit.
    pub committed_at_ms: i64,
    pub ordering: Ordering,
    /// The latest end of any result's match. `None` while there are no results.
    pub newest_ms: Option<i64>,
    /// When the board was last imported.
    pub imported_at_ms: Option<i64>,
    /// Seasons that end by then stay closed, whatever a clock or the grace period says later.
    pub closed_up_to_ms: i64,
    /// Those that have results and no archive.
    pub open: BTreeMap<SeasonId, OpenSeason>,
    pub tiers: BTreeMap<SeasonId, Tier>,
    pub uncertified: BTreeMap<SeasonId, Uncertified>,
    /// Those that an admin ended, and when.
    pub finished: BTreeMap<SeasonId, i64>,
    /// Closed seasons whose standings changed in the last minutes, and when.
    pub amended: BTreeMap<SeasonId, i64>,
    /// When the freeze began, or when it is to begin.
    pub frozen_at_ms: Option<i64>,
    /// Once this is set the freeze lasts until it is revealed, whatever any clock says.
    pub freeze_has_begun: bool,
    pub delay_s: u32,
    /// How many results wait for review, and how many only for a reveal or for their delay.
    pub held: u64,
    pub withheld: u64,
    /// No hold lapses before this.
    pub next_release_ms: Option<i64>,
    pub rulings: u64,
    /// How many of those were bans, renames or erasures, which also change the history that viewers can see.
    pub redactions: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct OpenSeason {
    pub players: usize,
    /// The position of the last commit that changed a standing.
    pub changed_at: u64,
    /// How many of those standings are in the archive that is being written.
    pub archived: usize,
    /// The best score that a freeze or a delay keeps back, for the review of leads.
    pub withheld_lead: Option<i64>,
}

/// The settings that stored standings depend on.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Ordering {
    order: Order,
    subscores: Vec<Order>,
    keep: Keep,
    pub decimals: u8,
    /// Such as "all" and "daily in Asia/Seoul".
    series: BTreeSet<String>,
    /// Id, start and end.
    custom: Vec<(SeasonId, i64, i64)>,
}

impl Ordering {
    fn of(rules: &Rules) -> Self {
        let Rules {
            order,
            keep,
            decimals,
            ..
        } = *rules;
        let mut ordering = Self {
            order,
            subscores: rules.subscores.clone(),
            keep,
            decimals,
            ..Self::default()
        };
        for calendar in rules.calendars() {
            match calendar {
                Calendar::AllTime => drop(ordering.series.insert("all".to_owned())),
                Calendar::Periodic(period, zone) => {
                    ordering.series.insert(format!(
                        "{} in {}",
                        period.name(),
                        zone.iana_name().unwrap_or("UTC")
                    ));
                }
                Calendar::Custom(seasons) => ordering.custom.extend(seasons.iter().map(|season| {
                    (
                        season.id.clone(),
                        season.start.as_millisecond(),
                        season.end.as_millisecond(),
                    )
                })),
            }
        }
        ordering
    }

    /// Each setting as text. Custom seasons are cut at `time_ms`, since what lies beyond is free to change.
    fn settings(&self, time_ms: i64) -> [(&'static str, String); 6] {
        let text = |value: serde_json::Value| value.to_string();
        let begun = self.custom.iter().filter(|(_, start, _)| *start <= time_ms);
        let custom = begun.map(|(id, start, end)| {
            let until = if *end > time_ms {
                "the last result or later".to_owned()
            } else {
                super::record::time(*end).to_string()
            };
            format!("{id} from {} to {until}", super::record::time(*start))
        });
        [
            ("order", text(serde_json::json!(self.order))),
            ("subscores", text(serde_json::json!(self.subscores))),
            ("keep", text(serde_json::json!(self.keep))),
            ("decimals", self.decimals.to_string()),
            ("seasons and timezone", text(serde_json::json!(self.series))),
            ("seasons", text(custom.collect())),
        ]
    }
}

impl Head {
    pub fn read(bytes: Option<&[u8]>) -> Result<Self, StoreError> {
        let head: Self = bytes
            .map(serde_json::from_slice)
            .transpose()
            .map_err(damaged)?
            .unwrap_or_default();
        if head.format > FORMAT {
            return Err(StoreError::Refused(format!(
                "it is stored in format {}; run a newer release",
                head.format
            )));
        }
        Ok(head)
    }

    /// Takes `rules` for its own, unless that would change what a stored result means.
    pub fn under(self, rules: &Rules) -> Result<Self, StoreError> {
        let ordering = Ordering::of(rules);
        if let Some(time_ms) = self
            .newest_ms
            .map(|newest| newest.max(self.closed_up_to_ms))
            .filter(|_| ordering != self.ordering)
        {
            let mut pairs = self
                .ordering
                .settings(time_ms)
                .into_iter()
                .zip(ordering.settings(time_ms));
            if let Some(((setting, stored), (_, asked))) =
                pairs.find(|(stored, asked)| stored != asked)
            {
                return Err(StoreError::Refused(format!(
                    "its results were counted with {setting} = {stored}, not {asked}. Put that back, or give the board \
                     a new id; or, to count them again under the new rules, `grandstand export` them and \
                     `grandstand import` them into an empty ledger"
                )));
            }
        }
        Ok(Self { ordering, ..self })
    }

    /// When the season stops counting matches.
    pub fn end_ms(&self, season: &Season) -> i64 {
        self.finished
            .get(&season.id)
            .copied()
            .unwrap_or(i64::MAX)
            .min(season.end.as_millisecond())
    }

    /// Whether its results now go to review.
    pub fn is_closed(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        let grace_ms = rules.grace.unwrap_or_default().as_millis() as i64;
        self.finished.contains_key(&season.id)
            || season.end.as_millisecond() <= self.closed_up_to_ms.max(now_ms - grace_ms)
    }

    /// Returns true if an admin finished the season, or a clock that was ahead closed it.
    pub fn closed_early(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        let is_due = self.closed_at_ms(season, rules) <= now_ms;
        self.finished.contains_key(&season.id) || self.is_closed(season, rules, now_ms) && !is_due
    }

    /// A closed season without results has an empty archive.
    pub fn is_archived(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        !self.open.contains_key(&season.id) && self.is_closed(season, rules, now_ms)
    }

    /// It may be a time to come.
    pub fn closed_at_ms(&self, season: &Season, rules: &Rules) -> i64 {
        let grace_ms = rules.grace.unwrap_or_default().as_millis() as i64;
        self.finished
            .get(&season.id)
            .copied()
            .unwrap_or(season.end.as_millisecond() + grace_ms)
    }

    pub fn is_frozen(&self, now_ms: i64) -> bool {
        self.frozen_at_ms
            .is_some_and(|at_ms| self.freeze_has_begun || at_ms <= now_ms)
    }

    /// Returns true if there was one to end. A freeze that is still to come stays scheduled.
    pub fn end_freeze(&mut self) -> bool {
        let had_begun = std::mem::take(&mut self.freeze_has_begun);
        if had_begun {
            self.frozen_at_ms = None;
        }
        had_begun
    }

    pub fn keeps_back(&self, now_ms: i64) -> bool {
        self.is_frozen(now_ms) || self.delay_s > 0
    }

    /// Whether a freeze or a delay could be keeping some of its results back. Its state must not tell if they do.
    pub fn may_withhold(&self, season: &Season, rules: &Rules, now_ms: i64) -> bool {
        let closed_ms = self.closed_at_ms(season, rules);
        self.is_frozen(now_ms) && self.frozen_at_ms < Some(closed_ms)
            || self.delay_s > 0 && now_ms < closed_ms + i64::from(self.delay_s) * 1000
    }

    pub fn state(&self, season: &Season, rules: &Rules, now_ms: i64) -> State {
        if self.is_archived(season, rules, now_ms) && !self.may_withhold(season, rules, now_ms) {
            State::Final
        } else if self.is_frozen(now_ms) {
            State::Frozen
        } else {
            State::Live
        }
    }

    pub fn note_archived(&mut self, season: &Season) {
        self.open.remove(&season.id);
        if let Some(tier) = self.tiers.get_mut(&season.id) {
            (tier.stage, tier.cut) = (Stage::Dismantling, None);
        }
        if !self.finished.contains_key(&season.id) {
            self.closed_up_to_ms = self.closed_up_to_ms.max(season.end.as_millisecond());
        }
    }
}
