//! A board's `seasons` setting.

use std::fmt;

use anyhow::{bail, ensure};
use jiff::{Timestamp, tz::TimeZone};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::board::{
    calendar::{Calendar, CustomSeason, Period},
    id::SeasonId,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum SeasonSettings {
    Kind(String),
    Custom(CustomSeason),
}

/// Returns at least one calendar, in the order listed. All custom seasons make one calendar, which
/// takes the position of the first of them.
pub fn calendars(listed: &[SeasonSettings], zone: &TimeZone) -> anyhow::Result<Vec<Calendar>> {
    let mut calendars = Vec::new();
    let mut custom = Vec::new();
    let mut custom_at = None;
    for entry in listed {
        match entry {
            SeasonSettings::Custom(season) => {
                custom_at.get_or_insert(calendars.len());
                custom.push(season.clone());
            }
            SeasonSettings::Kind(kind) => {
                let calendar = named_calendar(kind, zone)?;
                ensure!(
                    !calendars.contains(&calendar),
                    "seasons lists {kind:?} twice"
                );
                calendars.push(calendar);
            }
        }
    }
    if let Some(at) = custom_at {
        calendars.insert(at, custom_calendar(custom, &calendars)?);
    }
    Ok(if calendars.is_empty() {
        vec![Calendar::AllTime]
    } else {
        calendars
    })
}

fn named_calendar(name: &str, zone: &TimeZone) -> anyhow::Result<Calendar> {
    let periods = [Period::Daily, Period::Weekly, Period::Monthly];
    match periods.into_iter().find(|period| period.name() == name) {
        Some(period) => Ok(Calendar::Periodic(period, zone.clone())),
        None if name == "all" => Ok(Calendar::AllTime),
        None => bail!(
            "seasons takes \"all\", \"daily\", \"weekly\", \"monthly\" or {{ id, start, end }}, not {name:?}"
        ),
    }
}

fn custom_calendar(
    mut seasons: Vec<CustomSeason>,
    others: &[Calendar],
) -> anyhow::Result<Calendar> {
    for (at, CustomSeason { id, start, end }) in seasons.iter().enumerate() {
        ensure!(start < end, "season {id} must start before it ends");
        ensure!(id.as_str() != "current", "a season cannot be named current");
        ensure!(
            seasons[..at].iter().all(|earlier| earlier.id != *id),
            "season {id} is listed twice"
        );
        ensure!(
            others.iter().all(|other| other.find(id).is_none()),
            "season {id} has the name of one of another kind"
        );
    }
    seasons.sort_by_key(|season| season.start);
    if let Some([earlier, later]) = seasons.windows(2).find(|pair| pair[0].end > pair[1].start) {
        bail!("seasons {} and {} overlap", earlier.id, later.id);
    }
    Ok(Calendar::Custom(seasons))
}

// A derived untagged enum would not say which field of a season is wrong, so this is written by
// hand.
impl<'de> Deserialize<'de> for SeasonSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct KindOrTable;

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            id: SeasonId,
            start: toml::Value,
            end: toml::Value,
        }

        impl<'de> Visitor<'de> for KindOrTable {
            type Value = SeasonSettings;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a kind of season, such as \"daily\", or { id, start, end }")
            }

            fn visit_str<E>(self, kind: &str) -> Result<SeasonSettings, E> {
                Ok(SeasonSettings::Kind(kind.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<SeasonSettings, A::Error> {
                let Table { id, start, end } = Table::deserialize(MapAccessDeserializer::new(map))?;
                // TOML has its own type for dates, so a time may be written with or without quotes.
                let [start, end] = [start, end].map(|time| {
                    let text = time
                        .as_str()
                        .map_or_else(|| time.to_string(), str::to_owned);
                    let mistake = format!(
                        "{text} must be a time with its offset, such as 2026-09-30T18:00:00Z"
                    );
                    text.parse::<Timestamp>()
                        .map_err(|_| de::Error::custom(mistake))
                });
                Ok(SeasonSettings::Custom(CustomSeason {
                    id,
                    start: start?,
                    end: end?,
                }))
            }
        }

        deserializer.deserialize_any(KindOrTable)
    }
}
