//! A `[[board]]` as it is written in the configuration file, and as publishers announce it to gateways.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, tz::TimeZone};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    ledger::ReviewConfig,
    merge::{self, RegionConfig},
    seasons::{self, SeasonConfig},
};
use crate::{
    board::{BoardId, Calendar, Format, Keep, Order, Rules, Ties},
    frame::TOP,
    source::{AttachedRanking, Attachment, KeyPattern, Scoring, Source, TieBreaker},
    store::redis::Link,
};

const HISTORY: SignedDuration = SignedDuration::from_hours(400 * 24);
const GRACE: Duration = Duration::from_mins(15);
const SETTLING: Duration = Duration::from_hours(24);
const MOST_SHARDS: usize = 64;
const DEFAULT_META: [&str; 3] = ["team", "country", "avatar"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a key, or a list of keys")]
pub enum Zsets {
    One(String),
    Shards(Vec<String>),
}

impl From<String> for Zsets {
    fn from(key: String) -> Self {
        Self::One(key)
    }
}

impl Zsets {
    pub fn keys(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Shards(keys) => keys,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoardConfig {
    pub id: BoardId,
    pub zset: Option<Zsets>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    score_tie_breaker: Option<TieBreaker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    score_scale: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merge: Option<Vec<RegionConfig>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pseudonyms: bool,
    // The rest is for boards without a zset.
    #[serde(skip_serializing_if = "Option::is_none")]
    exact_top: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settling: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscores: Option<Vec<Order>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keep: Option<Keep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    review: Option<ReviewConfig>,
    #[serde(skip_serializing)]
    pub keys: Option<Vec<String>>,
}

impl BoardConfig {
    pub fn new(id: BoardId) -> Self {
        serde_json::from_value(serde_json::json!({ "id": id }))
            .expect("every other setting has a default")
    }

    pub fn has_ledger(&self) -> bool {
        self.zset.is_none() && !self.is_merged()
    }

    pub fn is_merged(&self) -> bool {
        self.merge.is_some()
    }

    pub fn region_urls(&self) -> anyhow::Result<Vec<Url>> {
        self.merge
            .iter()
            .flatten()
            .map(RegionConfig::url)
            .collect::<Result<_, _>>()
            .with_context(|| format!("board {}", self.id))
    }

    /// Checks the settings of an attached board. Reads go to the first of `links` that answers, or fail with the given cause.
    pub fn source(&self, links: Result<&[Link], &'static str>) -> anyhow::Result<Source> {
        let (rules, attachment) = self.parts().with_context(|| format!("board {}", self.id))?;
        Ok(Source {
            id: self.id.clone(),
            rules,
            ranking: Arc::new(AttachedRanking::new(
                attachment,
                links.map(<[Link]>::to_vec),
            )),
        })
    }

    /// Whether both would give the same answer to any read.
    pub fn reads_like(&self, other: &Self) -> bool {
        let Self {
            unlisted, format, ..
        } = *self;
        *self
            == Self {
                title: self.title.clone(),
                unlisted,
                format,
                ..other.clone()
            }
    }

    pub fn lacks_seasons(&self) -> bool {
        self.seasons.is_empty()
            && self
                .parts()
                .is_ok_and(|(_, attachment)| attachment.zsets.iter().any(KeyPattern::has_season))
    }

    pub fn rules(&self) -> anyhow::Result<Rules> {
        let rules = match (&self.merge, &self.zset) {
            (Some(regions), _) => self.merged_rules(regions),
            (None, Some(_)) => self.parts().map(|(rules, _)| rules),
            (None, None) => self.ledger_rules(),
        };
        rules.with_context(|| format!("board {}", self.id))
    }

    /// Those that every kind of board has.
    fn common_rules(&self) -> anyhow::Result<Rules> {
        let Self {
            order,
            format,
            decimals,
            ties,
            unlisted: is_unlisted,
            ..
        } = *self;
        let title = self.title.clone().unwrap_or_else(|| self.id.to_string());
        let labels = self
            .meta
            .clone()
            .unwrap_or_else(|| DEFAULT_META.map(String::from).into());
        ensure!(
            title.chars().count() <= 200,
            "title is limited to 200 characters"
        );
        let subscores = self.subscores.clone().unwrap_or_default();
        ensure!(subscores.len() <= 8, "a board has at most 8 subscores");
        ensure!(
            self.is_merged() || !self.pseudonyms,
            "pseudonyms is for a board with merge"
        );
        ensure!(decimals <= 15, "decimals must be from 0 to 15");
        ensure!(
            labels.len() <= 8 && labels.iter().all(|label| label.len() <= 32),
            "meta is limited to 8 labels of 32 bytes"
        );
        let mut other_calendars = self.calendars()?;
        let calendar = other_calendars.remove(0);
        Ok(Rules {
            title,
            order,
            subscores,
            format,
            decimals,
            ties,
            labels,
            is_unlisted,
            calendar,
            other_calendars,
            ..Rules::default()
        })
    }

    fn refuse_settings_of_sets(&self) -> anyhow::Result<()> {
        let given = [
            ("names", self.names.is_some()),
            ("season_format", self.season_format.is_some()),
            ("score_divisor", self.score_divisor.is_some()),
            ("score_tie_breaker", self.score_tie_breaker.is_some()),
            ("score_scale", self.score_scale.is_some()),
        ];
        if let Some((setting, _)) = given.iter().find(|(_, is_set)| *is_set) {
            bail!("{setting} is for a board with a zset; set zset to the key of its sorted set");
        }
        Ok(())
    }

    fn refuse_settings_of_ledgers(&self) -> anyhow::Result<()> {
        let given = [
            ("subscores", self.subscores.is_some() && !self.is_merged()),
            ("keep", self.keep.is_some()),
            ("grace", self.grace.is_some()),
            ("review", self.review.is_some()),
            ("keys", self.keys.is_some()),
            ("exact_top", self.exact_top.is_some()),
            ("settling", self.settling.is_some()),
        ];
        if let Some((setting, _)) = given.iter().find(|(_, is_set)| *is_set) {
            bail!(
                "{setting} is for a board without a zset or merge, whose results Grandstand keeps"
            );
        }
        Ok(())
    }

    fn merged_rules(&self, regions: &[RegionConfig]) -> anyhow::Result<Rules> {
        ensure!(
            self.zset.is_none(),
            "a board has a zset or merge, but not both"
        );
        ensure!(
            !regions.is_empty(),
            "merge needs the URL of at least one board"
        );
        self.refuse_settings_of_sets()
            .and(self.refuse_settings_of_ledgers())?;
        let rules = self.common_rules()?;
        ensure!(
            rules.other_calendars.is_empty(),
            "a merged board has one kind of seasons"
        );
        // Only the current season is known.
        Ok(Rules {
            regions: merge::names(regions)?,
            history: Some(SignedDuration::from_millis(-1)),
            ..rules
        })
    }

    fn ledger_rules(&self) -> anyhow::Result<Rules> {
        self.refuse_settings_of_sets()?;
        let exact_top = self.exact_top;
        ensure!(
            exact_top.is_none_or(|top| (TOP..=100_000_000).contains(&top)),
            "exact_top must be from {TOP}, which a stream shows, to 100 million"
        );
        let settling = self.settling.as_ref().map_or(Ok(SETTLING), |text| {
            super::time("settling", text, Duration::from_hours(90 * 24))
        })?;
        ensure!(
            self.format == Format::Number || self.decimals == 0,
            "a duration is in whole milliseconds, and takes no decimals"
        );
        let grace = self.grace.as_ref().map_or(Ok(GRACE), |text| {
            super::time("grace", text, Duration::from_hours(24))
        })?;
        let review = self
            .review
            .clone()
            .unwrap_or_default()
            .review(self.order, self.decimals)?;
        Ok(Rules {
            exact_top,
            settling,
            grace: Some(grace),
            keep: self.keep.unwrap_or_default(),
            review,
            ..self.common_rules()?
        })
    }

    pub fn parts(&self) -> anyhow::Result<(Rules, Attachment)> {
        let rules = self.common_rules()?;
        let scoring = self.scoring()?;
        self.refuse_settings_of_ledgers()?;
        ensure!(
            rules.other_calendars.is_empty(),
            "an attached board has one kind of seasons; attach each kind as a board of its own"
        );
        let pattern = |key: &str| {
            KeyPattern::new(key, self.season_format.as_deref())
                .context("season_format must be a date format, such as \"%Y%m%d\"")
        };
        let keys = self
            .zset
            .as_ref()
            .map(Zsets::keys)
            .filter(|keys| !keys.is_empty() && !keys.contains(&String::new()));
        let keys =
            keys.context("set zset to the key of its sorted set, such as zset = \"lb:key\"")?;
        ensure!(
            keys.len() <= MOST_SHARDS && (1..keys.len()).all(|at| !keys[..at].contains(&keys[at])),
            "zset takes up to {MOST_SHARDS} different keys"
        );
        let zsets: Vec<KeyPattern> = keys
            .iter()
            .map(|key| pattern(key))
            .collect::<Result<_, _>>()?;
        zsets
            .iter()
            .try_for_each(|zset| self.check_keys(&rules.calendar, zset))?;
        // A key without the year comes round again, and would show a new season under an old one's name.
        let history = matches!(rules.calendar, Calendar::Periodic(..)).then(|| {
            if zsets[0].names_the_year() {
                HISTORY
            } else {
                SignedDuration::ZERO
            }
        });
        let names = self.names.as_deref().map(pattern).transpose()?;
        let attachment = Attachment {
            zsets,
            order: rules.order,
            names,
            meta: rules.labels.clone(),
            scoring,
        };
        Ok((Rules { history, ..rules }, attachment))
    }

    fn scoring(&self) -> anyhow::Result<Scoring> {
        let Self {
            score_divisor: divisor,
            score_scale: scale,
            decimals,
            ..
        } = *self;
        ensure!(
            divisor.is_none_or(|divisor| (1..=1 << 53).contains(&divisor)),
            "score_divisor must be from 1 to 2^53, such as 10_000_000 for score * 10^7 + time"
        );
        ensure!(
            divisor.is_some() || self.score_tie_breaker.is_none(),
            "score_tie_breaker needs score_divisor"
        );
        ensure!(
            scale.is_none_or(|scale| (1e-15..=1e15).contains(&scale.abs())),
            "score_scale must be a factor other than 0, such as 1000 for seconds, 0.01 for hundredths or -1 for negated scores"
        );
        // Whoever sets both means to keep the digits that the divisor would drop.
        if let (Some(divisor @ 2..), None) = (divisor, scale) {
            ensure!(
                divisor > 10u64.pow(decimals.into()),
                "score_divisor drops the remainder, so 12345 would be shown as {}; to keep it, use score_scale = {} instead",
                12345 / divisor,
                1.0 / divisor as f64
            );
        }
        Ok(Scoring {
            divisor,
            tie_breaker: self.score_tie_breaker.unwrap_or_default(),
            scale,
            decimals,
        })
    }

    /// At least one, in the order of `seasons`.
    fn calendars(&self) -> anyhow::Result<Vec<Calendar>> {
        let zone = self.timezone.as_deref().map(TimeZone::get).transpose();
        let zone = zone
            .context("timezone must be an IANA name, such as \"Asia/Seoul\"")?
            .unwrap_or(TimeZone::UTC);
        seasons::calendars(&self.seasons, &zone)
    }

    /// Two seasons on one key would show one's scores under the other's name.
    fn check_keys(&self, calendar: &Calendar, zset: &KeyPattern) -> anyhow::Result<()> {
        let is_periodic = matches!(calendar, Calendar::Periodic(..));
        ensure!(
            self.season_format.is_none() || is_periodic,
            "season_format needs seasons = [\"daily\"], [\"weekly\"] or [\"monthly\"]"
        );
        let far_future_ms = u64::MAX;
        let mut keys: Vec<String> = calendar
            .backwards(far_future_ms)
            .take(3)
            .map(|season| zset.key(&season))
            .collect();
        let seasons = keys.len();
        keys.dedup();
        ensure!(
            keys.len() == seasons || zset.has_season(),
            "each season needs a key of its own; put {{season}} in zset"
        );
        ensure!(
            keys.len() == seasons,
            "season_format gives two seasons in a row the same key"
        );
        Ok(())
    }
}
