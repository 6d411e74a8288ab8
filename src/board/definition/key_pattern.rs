//! A key that may change with the season, such as `lb:{season}`.

use jiff::{civil::Date, fmt::strtime};

use crate::board::calendar::Season;

const PLACEHOLDER: &str = "{season}";

#[derive(Clone, Debug)]
pub struct KeyPattern {
    pattern: String,
    season_format: Option<String>,
    /// If true, the format includes the day, so a week or a month is named by its first day.
    names_a_day: bool,
}

impl KeyPattern {
    /// `season_format` is in strftime's notation, and may use only the date.
    pub fn new(pattern: &str, season_format: Option<&str>) -> Result<Self, jiff::Error> {
        let [tuesday, wednesday] = [9, 10]
            .map(|day| strtime::format(season_format.unwrap_or(""), Date::constant(2026, 6, day)));
        Ok(Self {
            pattern: pattern.into(),
            season_format: season_format.map(Into::into),
            names_a_day: tuesday? != wednesday?,
        })
    }

    pub fn has_season(&self) -> bool {
        self.pattern.contains(PLACEHOLDER)
    }

    pub fn names_the_year(&self) -> bool {
        // Every date falls on the same weekday in these two years, so only the year can differ.
        let in_year = |year| {
            strtime::format(
                self.season_format.as_deref().unwrap_or("%Y"),
                Date::constant(year, 6, 9),
            )
            .ok()
        };
        in_year(2026) != in_year(2037)
    }

    pub fn key(&self, season: &Season) -> String {
        let name = self.season_format.as_ref().zip(season.days).and_then(
            |(format, (first_day, today))| {
                // Games format today's date. Doing the same follows them even where that splits a
                // week, as %Y-%V does at New Year.
                strtime::format(format, if self.names_a_day { first_day } else { today }).ok()
            },
        );
        self.pattern
            .replace(PLACEHOLDER, name.as_deref().unwrap_or(season.id.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use jiff::{Timestamp, tz::TimeZone};

    use super::*;
    use crate::board::{Calendar, Period};

    #[test]
    fn keys_are_those_that_a_game_would_write() {
        let saturday = "2027-01-02T12:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .as_millisecond() as u64;
        for (period, format, expected) in [
            (Period::Weekly, None, "lb:{g1}:2026-w53"),
            (Period::Weekly, Some("%GW%V"), "lb:{g1}:2026W53"),
            (Period::Weekly, Some("%YW%V"), "lb:{g1}:2027W53"),
            (Period::Weekly, Some("%Y%m%d"), "lb:{g1}:20261228"),
            (Period::Daily, Some("%-d.%-m.%y"), "lb:{g1}:2.1.27"),
            (Period::Monthly, Some("%b-%Y"), "lb:{g1}:Jan-2027"),
        ] {
            let season = Calendar::Periodic(period, TimeZone::UTC).current(saturday);
            assert_eq!(
                KeyPattern::new("lb:{g1}:{season}", format)
                    .unwrap()
                    .key(&season),
                expected
            );
        }
    }

    #[test]
    fn a_past_week_that_began_in_december_keeps_its_own_year() {
        let week = Calendar::Periodic(Period::Weekly, TimeZone::UTC)
            .find(&"2026-w01".parse().unwrap())
            .unwrap();
        assert_eq!(
            KeyPattern::new("{season}", Some("%Y-%V"))
                .unwrap()
                .key(&week),
            "2026-01"
        );
    }

    #[test]
    fn a_format_that_needs_more_than_the_date_is_refused() {
        assert!(KeyPattern::new("{season}", Some("%Y%m%d%H")).is_err());
    }
}
