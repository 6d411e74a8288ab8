//! How a board orders and shows its scores.

use std::time::Duration;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, Season},
    id::SeasonId,
    order::Order,
    review::Review,
};

/// Which of a player's results make the standing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    #[default]
    Best,
    Latest,
    Sum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Number,
    /// Milliseconds, shown as `1:23.456`.
    Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ties {
    /// Whoever reached the score first is ahead.
    #[default]
    Earliest,
    /// Equal scores share a place: 1, 2, 2, 4.
    Shared,
}

/// Where a board's rows come from, with what only that kind of board has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// They are read from a game's own sorted sets.
    #[default]
    Attached,
    /// They are counted from the results in the ledger.
    Results {
        /// How long after its end a season takes results.
        grace: Duration,
        /// How long after its close a season's standings stay provisional.
        settling: Duration,
    },
    /// They are the best of other boards.
    Merged {
        /// The names of the regions, in the order that breaks ties.
        regions: Vec<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub origin: Origin,
    pub title: String,
    pub order: Order,
    /// The direction of each further sort key.
    pub subscores: Vec<Order>,
    pub format: Format,
    pub decimals: u8,
    pub ties: Ties,
    /// The keys that a row's `meta` may have.
    pub labels: Vec<String>,
    /// An unlisted board is left out of the list of boards, yet is open to anyone who knows its id.
    pub is_unlisted: bool,
    /// It says which season is `current`.
    pub calendar: Calendar,
    /// Seasons that run beside those, such as days beside all time.
    pub other_calendars: Vec<Calendar>,
    pub keep: Keep,
    pub review: Review,
    /// How many of the best players have an exact rank. With `None`, all do.
    pub exact_top: Option<usize>,
    /// A season that ended longer than this before the current one began cannot be read. `None` keeps all.
    pub history: Option<SignedDuration>,
}

impl Rules {
    pub fn calendars(&self) -> impl Iterator<Item = &Calendar> {
        std::iter::once(&self.calendar).chain(&self.other_calendars)
    }

    pub fn has_ledger(&self) -> bool {
        matches!(self.origin, Origin::Results { .. })
    }

    pub fn is_merged(&self) -> bool {
        matches!(self.origin, Origin::Merged { .. })
    }

    pub fn regions(&self) -> &[String] {
        match &self.origin {
            Origin::Merged { regions } => regions,
            Origin::Attached | Origin::Results { .. } => &[],
        }
    }

    /// The seasons of a board without a ledger close when they end.
    pub fn grace_ms(&self) -> i64 {
        match self.origin {
            Origin::Results { grace, .. } => grace.as_millis() as i64,
            Origin::Attached | Origin::Merged { .. } => 0,
        }
    }

    pub fn settling_ms(&self) -> i64 {
        match self.origin {
            Origin::Results { settling, .. } => settling.as_millis() as i64,
            Origin::Attached | Origin::Merged { .. } => 0,
        }
    }

    pub fn find_season(&self, id: &SeasonId) -> Option<Season> {
        self.calendars().find_map(|calendar| calendar.find(id))
    }

    /// Returns true if a season can be read: it has begun, and is not too old.
    pub fn offers(&self, season: &Season, now_ms: u64) -> bool {
        let is_kept = |history| {
            self.calendar
                .current(now_ms)
                .start
                .duration_since(season.end)
                <= history
        };
        season.start.as_millisecond() <= now_ms.cast_signed() && self.history.is_none_or(is_kept)
    }

    /// Returns the seasons that can be read: the current one, then the newest of each other calendar, and so on backwards.
    pub fn seasons(&self, now_ms: u64, most: usize) -> Vec<SeasonId> {
        let each = self
            .calendars()
            .flat_map(|calendar| (0..most).zip(calendar.backwards(now_ms)));
        let mut seasons: Vec<_> = each
            .enumerate()
            .filter(|(at, (_, season))| *at == 0 || self.offers(season, now_ms))
            .collect();
        seasons.sort_by_key(|(_, (age, _))| *age);
        seasons
            .into_iter()
            .take(most)
            .map(|(_, (_, season))| season.id)
            .collect()
    }
}
