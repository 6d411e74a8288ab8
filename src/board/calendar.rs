//! Which season a moment falls in. Seasons are half-open, so each moment is in exactly one.

use jiff::{
    Span, Timestamp, ToSpan,
    civil::{Date, ISOWeekDate, Weekday},
    tz::TimeZone,
};
use serde::{Deserialize, Serialize};

use super::id::SeasonId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Daily,
    /// ISO weeks, from Monday.
    Weekly,
    Monthly,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CustomSeason {
    pub id: SeasonId,
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Calendar {
    #[default]
    AllTime,
    Periodic(Period, TimeZone),
    /// At least one, in order, and not overlapping.
    Custom(Vec<CustomSeason>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Season {
    pub id: SeasonId,
    pub start: Timestamp,
    pub end: Timestamp,
    /// For periodic seasons, in the board's zone: the first day, and the day by which the season was found.
    pub days: Option<(Date, Date)>,
}

/// Returns the moment that is this many milliseconds after 1970.
pub fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
}

impl Calendar {
    /// Between custom seasons this is the one that ended last, and before them all the first.
    pub fn current(&self, now_ms: u64) -> Season {
        // Far beyond any real clock, and far enough from the end of the calendar for any season to fit.
        let now = Timestamp::from_millisecond(now_ms.min(1 << 46).cast_signed())
            .expect("within the year 4200");
        match self {
            Self::AllTime => Season {
                id: SeasonId::all(),
                start: Timestamp::MIN,
                end: Timestamp::MAX,
                days: None,
            },
            Self::Periodic(period, zone) => period
                .season(zone.to_datetime(now).date(), zone)
                .expect("in range"),
            Self::Custom(seasons) => seasons
                .iter()
                .rfind(|season| season.start <= now)
                .unwrap_or(&seasons[0])
                .into(),
        }
    }

    /// Returns when the next custom season starts, which after a gap is not when the current one ends.
    pub fn next_custom_start_ms(&self, now_ms: i64) -> Option<i64> {
        let Self::Custom(seasons) = self else {
            return None;
        };
        let mut starts_ms = seasons.iter().map(|season| season.start.as_millisecond());
        starts_ms.find(|&start_ms| start_ms > now_ms)
    }

    pub fn find(&self, id: &SeasonId) -> Option<Season> {
        let season = match self {
            Self::AllTime => self.current(0),
            Self::Periodic(period, zone) => period.season(period.a_day_of(id.as_str())?, zone)?,
            Self::Custom(seasons) => seasons.iter().find(|season| season.id == *id)?.into(),
        };
        (season.id == *id).then_some(season)
    }

    /// Returns the current season, and then each one before it.
    pub fn backwards(&self, now_ms: u64) -> impl Iterator<Item = Season> {
        std::iter::successors(Some(self.current(now_ms)), |season| {
            let just_before = u64::try_from(season.start.as_millisecond() - 1).ok()?;
            Some(self.current(just_before)).filter(|earlier| earlier.id != season.id)
        })
    }
}

impl From<&CustomSeason> for Season {
    fn from(season: &CustomSeason) -> Self {
        Self {
            id: season.id.clone(),
            start: season.start,
            end: season.end,
            days: None,
        }
    }
}

impl Period {
    pub fn name(self) -> &'static str {
        match self {
            Self::Daily => "daily",
            Self::Weekly => "weekly",
            Self::Monthly => "monthly",
        }
    }

    fn season(self, day: Date, zone: &TimeZone) -> Option<Season> {
        let (first_day, length, id): (Date, Span, _) = match self {
            Self::Daily => (day, 1.day(), "%Y-%m-%d"),
            Self::Weekly => (
                day.iso_week_date().first_of_week().ok()?.date(),
                1.week(),
                "%G-w%V",
            ),
            Self::Monthly => (day.first_of_month(), 1.month(), "%Y-%m"),
        };
        let midnight = |day: Date| zone.to_timestamp(day.into()).ok();
        Some(Season {
            id: first_day.strftime(id).to_string().parse().ok()?,
            start: midnight(first_day)?,
            end: midnight(first_day.checked_add(length).ok()?)?,
            days: Some((first_day, day)),
        })
    }

    /// For a week this is its Thursday, the one day whose calendar year is always the week's own.
    fn a_day_of(self, id: &str) -> Option<Date> {
        match self {
            Self::Daily => id.parse().ok(),
            Self::Weekly => {
                let (year, week) = id.split_once("-w")?;
                Some(
                    ISOWeekDate::new(year.parse().ok()?, week.parse().ok()?, Weekday::Thursday)
                        .ok()?
                        .date(),
                )
            }
            Self::Monthly => format!("{id}-01").parse().ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn periodic(period: Period, zone: &str) -> Calendar {
        Calendar::Periodic(period, TimeZone::posix(zone).unwrap())
    }

    /// The seasons one millisecond before `time`, and at it.
    fn around(calendar: &Calendar, time: &str) -> [String; 2] {
        let ms = time.parse::<Timestamp>().unwrap().as_millisecond() as u64;
        [ms - 1, ms].map(|ms| calendar.current(ms).id.to_string())
    }

    #[test]
    fn seasons_turn_at_the_millisecond() {
        assert_eq!(
            around(&periodic(Period::Daily, "UTC0"), "2026-10-01T00:00Z"),
            ["2026-09-30", "2026-10-01"]
        );
        assert_eq!(
            around(&periodic(Period::Daily, "KST-9"), "2026-09-30T15:00Z"),
            ["2026-09-30", "2026-10-01"]
        );
        assert_eq!(
            around(&periodic(Period::Weekly, "UTC0"), "2027-01-04T00:00Z"),
            ["2026-w53", "2027-w01"]
        );
        assert_eq!(
            around(&periodic(Period::Monthly, "UTC0"), "2027-01-01T00:00Z"),
            ["2026-12", "2027-01"]
        );
    }

    #[test]
    fn a_custom_season_stays_current_until_the_next_begins() {
        let season = |id: &str, start: &str, end: &str| CustomSeason {
            id: id.parse().unwrap(),
            start: start.parse().unwrap(),
            end: end.parse().unwrap(),
        };
        let calendar = Calendar::Custom(vec![
            season("s1", "2026-01-01T00:00Z", "2026-02-01T00:00Z"),
            season("s2", "2026-03-01T00:00Z", "2026-04-01T00:00Z"),
        ]);
        assert_eq!(around(&calendar, "2026-01-01T00:00Z"), ["s1", "s1"]);
        assert_eq!(around(&calendar, "2026-03-01T00:00Z"), ["s1", "s2"]);
        assert_eq!(
            calendar
                .backwards(u64::MAX)
                .map(|season| season.id.to_string())
                .collect::<Vec<_>>(),
            ["s2", "s1"]
        );
    }

    #[test]
    fn a_season_has_one_spelling() {
        for (period, id) in [
            (Period::Daily, "20260930"),
            (Period::Daily, "9999-12-31"),
            (Period::Daily, "all"),
            (Period::Weekly, "2026-w1"),
            (Period::Weekly, "2027-w53"),
            (Period::Monthly, "2026-13"),
        ] {
            assert_eq!(
                periodic(period, "UTC0").find(&id.parse().unwrap()),
                None,
                "{id}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn each_moment_is_inside_a_season_that_its_id_finds_again(
            now_ms in 1_700_000_000_000..1_900_000_000_000u64,
            period in prop::sample::select(vec![Period::Daily, Period::Weekly, Period::Monthly]),
            // The second changes its clocks at midnight.
            zone in prop::sample::select(vec!["UTC0", "CST5CDT,M3.2.0/0,M11.1.0/1", "LINT-14"]),
        ) {
            let calendar = periodic(period, zone);
            let [season, before] = calendar.backwards(now_ms).take(2).collect::<Vec<_>>().try_into().unwrap();
            prop_assert!((season.start.as_millisecond()..season.end.as_millisecond()).contains(&now_ms.cast_signed()));
            prop_assert_eq!(before.end, season.start);
            prop_assert_eq!(calendar.find(&season.id).map(|found| found.start), Some(season.start));
        }
    }
}
