//! A `[[board]]` as it is written in the configuration file, and as publishers announce it to gateways.

use std::{fmt, sync::Arc};

use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::{
    board::{BoardId, Calendar, CustomSeason, Format, Order, Period, Rules, SeasonId, Ties},
    store::{
        ranking::{AttachedRanking, Attachment, KeyPattern, Source},
        redis::Link,
    },
};

const HISTORY: SignedDuration = SignedDuration::from_hours(400 * 24);
const DEFAULT_META: [&str; 3] = ["team", "country", "avatar"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoardConfig {
    pub id: BoardId,
    pub zset: Option<String>,
    title: Option<String>,
    // Announced only if set, so that gateways of a release without it can read the rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
    #[serde(default)]
    order: Order,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    decimals: u8,
    #[serde(default)]
    ties: Ties,
    #[serde(default)]
    seasons: Vec<SeasonConfig>,
    timezone: Option<String>,
    season_format: Option<String>,
    names: Option<String>,
    meta: Option<Vec<String>>,
    score_divisor: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum SeasonConfig {
    Kind(String),
    Custom(CustomSeason),
}

impl BoardConfig {
    pub fn new(id: BoardId) -> Self {
        serde_json::from_value(serde_json::json!({ "id": id })).expect("every other setting has a default")
    }

    /// Checks the settings. Reads go to the first of `links` that answers, or fail with the given cause.
    pub fn source(&self, links: Result<&[Link], &'static str>) -> anyhow::Result<Source> {
        let (rules, attachment) = self.parts().with_context(|| format!("board {}", self.id))?;
        Ok(Source {
            id: self.id.clone(),
            rules,
            ranking: Arc::new(AttachedRanking::new(attachment, links.map(<[Link]>::to_vec))),
        })
    }

    /// Whether both would give the same answer to any read.
    pub fn reads_like(&self, other: &Self) -> bool {
        let Self { unlisted, format, decimals, .. } = *self;
        *self == Self { title: self.title.clone(), unlisted, format, decimals, ..other.clone() }
    }

    pub fn lacks_seasons(&self) -> bool {
        self.seasons.is_empty() && self.parts().is_ok_and(|(_, attachment)| attachment.zset.has_season())
    }

    pub fn parts(&self) -> anyhow::Result<(Rules, Attachment)> {
        let Self { order, format, decimals, ties, score_divisor, unlisted: is_unlisted, .. } = *self;
        let title = self.title.clone().unwrap_or_else(|| self.id.to_string());
        let meta = self.meta.clone().unwrap_or_else(|| DEFAULT_META.map(String::from).into());
        ensure!(title.chars().count() <= 200, "title is limited to 200 characters");
        ensure!(decimals <= 15, "decimals must be from 0 to 15");
        ensure!(
            meta.len() <= 8 && meta.iter().all(|label| label.len() <= 32),
            "meta is limited to 8 labels of 32 bytes"
        );
        ensure!(self.meta.is_none() || self.names.is_some(), "meta needs names, the hash that it is read from");
        ensure!(
            score_divisor.is_none_or(|divisor| (1..=1 << 53).contains(&divisor)),
            "score_divisor must be from 1 to 2^53, such as 10_000_000 for score * 10^7 + time"
        );

        let pattern = |key: &str| {
            KeyPattern::new(key, self.season_format.as_deref())
                .context("season_format must be a date format, such as \"%Y%m%d\"")
        };
        let key = self.zset.as_deref().filter(|key| !key.is_empty());
        let zset = pattern(key.context("set zset to the key of its sorted set, such as zset = \"lb:key\"")?)?;
        let calendar = self.calendar()?;
        self.check_keys(&calendar, &zset)?;
        // A key without the year comes round again, and would show a new season under an old one's name.
        let history = matches!(calendar, Calendar::Periodic(..))
            .then(|| if zset.names_the_year() { HISTORY } else { SignedDuration::ZERO });
        let (subscores, labels) = (Vec::new(), meta.clone());
        let attachment =
            Attachment { zset, order, names: self.names.as_deref().map(pattern).transpose()?, meta, score_divisor };
        Ok((
            Rules { title, order, subscores, format, decimals, ties, labels, is_unlisted, calendar, history },
            attachment,
        ))
    }

    fn calendar(&self) -> anyhow::Result<Calendar> {
        let zone = self.timezone.as_deref().map(TimeZone::get).transpose();
        let zone = zone.context("timezone must be an IANA name, such as \"Asia/Seoul\"")?.unwrap_or(TimeZone::UTC);
        match &self.seasons[..] {
            [] => Ok(Calendar::AllTime),
            [SeasonConfig::Kind(kind)] => match kind.as_str() {
                "all" => Ok(Calendar::AllTime),
                "daily" => Ok(Calendar::Periodic(Period::Daily, zone)),
                "weekly" => Ok(Calendar::Periodic(Period::Weekly, zone)),
                "monthly" => Ok(Calendar::Periodic(Period::Monthly, zone)),
                _ => bail!(
                    "seasons takes \"all\", \"daily\", \"weekly\", \"monthly\" or {{ id, start, end }}, not {kind:?}"
                ),
            },
            several => custom_calendar(several),
        }
    }

    /// Two seasons on one key would show one's scores under the other's name.
    fn check_keys(&self, calendar: &Calendar, zset: &KeyPattern) -> anyhow::Result<()> {
        let is_periodic = matches!(calendar, Calendar::Periodic(..));
        ensure!(
            self.season_format.is_none() || is_periodic,
            "season_format needs seasons = [\"daily\"], [\"weekly\"] or [\"monthly\"]"
        );
        let far_future_ms = u64::MAX;
        let mut keys: Vec<String> = calendar.backwards(far_future_ms).take(3).map(|season| zset.key(&season)).collect();
        let seasons = keys.len();
        keys.dedup();
        ensure!(
            keys.len() == seasons || zset.has_season(),
            "each season needs a key of its own; put {{season}} in zset"
        );
        ensure!(keys.len() == seasons, "season_format gives two seasons in a row the same key");
        Ok(())
    }
}

fn custom_calendar(listed: &[SeasonConfig]) -> anyhow::Result<Calendar> {
    let mut seasons: Vec<CustomSeason> = Vec::new();
    for entry in listed {
        let SeasonConfig::Custom(season) = entry else {
            bail!("an attached board has one kind of seasons; attach each kind as a board of its own");
        };
        let id = &season.id;
        ensure!(season.start < season.end, "season {id} must start before it ends");
        ensure!(id.as_str() != "current", "a season cannot be named current");
        ensure!(seasons.iter().all(|earlier| earlier.id != *id), "season {id} is listed twice");
        seasons.push(season.clone());
    }
    seasons.sort_by_key(|season| season.start);
    if let Some([earlier, later]) = seasons.windows(2).find(|pair| pair[0].end > pair[1].start) {
        bail!("seasons {} and {} overlap", earlier.id, later.id);
    }
    Ok(Calendar::Custom(seasons))
}

// Written out, because a derived untagged enum would hide which field of a season is wrong.
impl<'de> Deserialize<'de> for SeasonConfig {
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
            type Value = SeasonConfig;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a kind of season, such as \"daily\", or { id, start, end }")
            }

            fn visit_str<E>(self, kind: &str) -> Result<SeasonConfig, E> {
                Ok(SeasonConfig::Kind(kind.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<SeasonConfig, A::Error> {
                let Table { id, start, end } = Table::deserialize(MapAccessDeserializer::new(map))?;
                // Quoted or not: TOML has dates of its own.
                let [start, end] = [start, end].map(|time| {
                    let text = time.as_str().map_or_else(|| time.to_string(), str::to_owned);
                    let mistake = format!("{text} must be a time with its offset, such as 2026-09-30T18:00:00Z");
                    text.parse::<Timestamp>().map_err(|_| de::Error::custom(mistake))
                });
                Ok(SeasonConfig::Custom(CustomSeason { id, start: start?, end: end? }))
            }
        }

        deserializer.deserialize_any(KindOrTable)
    }
}
