//! Checks a board's settings, and works out which kind of board they describe.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::tz::TimeZone;

use super::{
    duration::parse_duration,
    key_pattern::KeyPattern,
    kind::{Attachment, Kind, Merge, ResultRules},
    regions::{self, RegionSettings},
    scoring::Scoring,
    seasons,
    settings::BoardSettings,
};
use crate::board::{
    calendar::Calendar,
    order::Order,
    rules::{Format, Rules},
};

const DEFAULT_GRACE: Duration = Duration::from_mins(15);
const DEFAULT_SETTLING: Duration = Duration::from_hours(24);
const DEFAULT_META: [&str; 3] = ["team", "country", "avatar"];
const MAX_SHARDS: usize = 64;
/// Every row that a stream shows must have an exact rank.
const MIN_EXACT_TOP: usize = 100;

/// Returns the rules that every kind of board has.
pub fn common_rules(settings: &BoardSettings) -> anyhow::Result<Rules> {
    let title = settings
        .title
        .clone()
        .unwrap_or_else(|| settings.id.to_string());
    ensure!(
        title.chars().count() <= 200,
        "title is limited to 200 characters"
    );
    ensure!(settings.decimals <= 15, "decimals must be from 0 to 15");
    let labels = settings
        .meta
        .clone()
        .unwrap_or_else(|| DEFAULT_META.map(String::from).into());
    ensure!(
        labels.len() <= 8 && labels.iter().all(|label| label.len() <= 32),
        "meta is limited to 8 labels of 32 bytes"
    );
    let zone = match &settings.timezone {
        Some(name) => {
            TimeZone::get(name).context("timezone must be an IANA name, such as \"Asia/Seoul\"")?
        }
        None => TimeZone::UTC,
    };
    let mut calendars = seasons::calendars(&settings.seasons, &zone)?;
    Ok(Rules {
        title,
        order: settings.order,
        format: settings.format,
        decimals: settings.decimals,
        ties: settings.ties,
        labels,
        is_unlisted: settings.unlisted,
        calendar: calendars.remove(0),
        other_calendars: calendars,
        ..Rules::default()
    })
}

pub fn kind(settings: &BoardSettings, common: &Rules) -> anyhow::Result<Kind> {
    ensure!(
        settings.merge.is_some() || !settings.pseudonyms,
        "pseudonyms is for a board with merge"
    );
    match (&settings.zset, &settings.merge) {
        (Some(_), Some(_)) => bail!("a board has a zset or merge, but not both"),
        (Some(zset), None) => attachment(settings, zset.keys(), common).map(Kind::Attached),
        (None, Some(regions)) => merge(settings, regions, common).map(Kind::Merged),
        (None, None) => result_rules(settings).map(Kind::Results),
    }
}

fn refuse_zset_settings(settings: &BoardSettings) -> anyhow::Result<()> {
    let given = [
        ("names", settings.names.is_some()),
        ("season_format", settings.season_format.is_some()),
        ("score_divisor", settings.score_divisor.is_some()),
        ("score_tie_breaker", settings.score_tie_breaker.is_some()),
        ("score_scale", settings.score_scale.is_some()),
    ];
    if let Some((setting, _)) = given.iter().find(|(_, is_set)| *is_set) {
        bail!("{setting} is for a board with a zset; set zset to the key of its sorted set");
    }
    Ok(())
}

fn refuse_result_settings(settings: &BoardSettings) -> anyhow::Result<()> {
    let given = [
        (
            "subscores",
            settings.subscores.is_some() && settings.merge.is_none(),
        ),
        ("keep", settings.keep.is_some()),
        ("grace", settings.grace.is_some()),
        ("review", settings.review.is_some()),
        ("keys", settings.keys.is_some()),
        ("exact_top", settings.exact_top.is_some()),
        ("settling", settings.settling.is_some()),
    ];
    if let Some((setting, _)) = given.iter().find(|(_, is_set)| *is_set) {
        bail!("{setting} is for a board without a zset or merge, whose results Grandstand keeps");
    }
    Ok(())
}

fn subscores(settings: &BoardSettings) -> anyhow::Result<Vec<Order>> {
    let subscores = settings.subscores.clone().unwrap_or_default();
    ensure!(subscores.len() <= 8, "a board has at most 8 subscores");
    Ok(subscores)
}

fn merge(
    settings: &BoardSettings,
    regions: &[RegionSettings],
    common: &Rules,
) -> anyhow::Result<Merge> {
    refuse_zset_settings(settings)?;
    refuse_result_settings(settings)?;
    ensure!(
        common.other_calendars.is_empty(),
        "a merged board has one kind of seasons"
    );
    Ok(Merge {
        regions: regions::check(regions)?,
        subscores: subscores(settings)?,
        pseudonyms: settings.pseudonyms,
    })
}

fn result_rules(settings: &BoardSettings) -> anyhow::Result<ResultRules> {
    refuse_zset_settings(settings)?;
    ensure!(
        settings
            .exact_top
            .is_none_or(|top| (MIN_EXACT_TOP..=100_000_000).contains(&top)),
        "exact_top must be from {MIN_EXACT_TOP}, which a stream shows, to 100 million"
    );
    ensure!(
        settings.format == Format::Number || settings.decimals == 0,
        "a duration is in whole milliseconds, and takes no decimals"
    );
    let settling = match &settings.settling {
        Some(text) => parse_duration("settling", text, Duration::from_hours(90 * 24))?,
        None => DEFAULT_SETTLING,
    };
    let grace = match &settings.grace {
        Some(text) => parse_duration("grace", text, Duration::from_hours(24))?,
        None => DEFAULT_GRACE,
    };
    let review = settings.review.clone().unwrap_or_default();
    Ok(ResultRules {
        subscores: subscores(settings)?,
        keep: settings.keep.unwrap_or_default(),
        grace,
        settling,
        review: review.check(settings.order, settings.decimals)?,
        exact_top: settings.exact_top,
        signing_keys: settings.keys.clone(),
    })
}

fn attachment(
    settings: &BoardSettings,
    keys: &[String],
    common: &Rules,
) -> anyhow::Result<Attachment> {
    refuse_result_settings(settings)?;
    ensure!(
        common.other_calendars.is_empty(),
        "an attached board has one kind of seasons; attach each kind as a board of its own"
    );
    ensure!(
        !keys.is_empty() && !keys.iter().any(String::is_empty),
        "set zset to the key of its sorted set, such as zset = \"lb:key\""
    );
    ensure!(
        keys.len() <= MAX_SHARDS && (1..keys.len()).all(|at| !keys[..at].contains(&keys[at])),
        "zset takes up to {MAX_SHARDS} different keys"
    );
    ensure!(
        settings.season_format.is_none() || matches!(common.calendar, Calendar::Periodic(..)),
        "season_format needs seasons = [\"daily\"], [\"weekly\"] or [\"monthly\"]"
    );
    let pattern = |key: &String| {
        KeyPattern::new(key, settings.season_format.as_deref())
            .context("season_format must be a date format, such as \"%Y%m%d\"")
    };
    let zsets: Vec<KeyPattern> = keys.iter().map(pattern).collect::<Result<_, _>>()?;
    for zset in &zsets {
        check_one_key_per_season(&common.calendar, zset)?;
    }
    Ok(Attachment {
        zsets,
        order: common.order,
        names: settings.names.as_ref().map(pattern).transpose()?,
        meta: common.labels.clone(),
        scoring: scoring(settings)?,
    })
}

fn scoring(settings: &BoardSettings) -> anyhow::Result<Scoring> {
    let BoardSettings {
        score_divisor: divisor,
        score_scale: scale,
        decimals,
        ..
    } = *settings;
    ensure!(
        divisor.is_none_or(|divisor| (1..=1 << 53).contains(&divisor)),
        "score_divisor must be from 1 to 2^53, such as 10_000_000 for score * 10^7 + time"
    );
    ensure!(
        divisor.is_some() || settings.score_tie_breaker.is_none(),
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
        tie_breaker: settings.score_tie_breaker.unwrap_or_default(),
        scale,
        decimals,
    })
}

/// Two seasons on one key would show one's scores under the other's name.
fn check_one_key_per_season(calendar: &Calendar, zset: &KeyPattern) -> anyhow::Result<()> {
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_smallest_exact_top_is_what_a_stream_shows() {
        assert_eq!(super::MIN_EXACT_TOP, crate::frame::TOP);
    }
}
