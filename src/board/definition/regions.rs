//! The regions of a merged board.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use crate::board::link::stream_url;

const MAX_REGIONS: usize = 32;

#[derive(Clone, Debug)]
pub struct Region {
    /// No other region of the board has this name.
    pub name: String,
    /// The address of the region's stream. It is `None` in a definition that a publisher announced.
    pub url: Option<Url>,
}

/// A region as it is written. Only its name is serialized and compared, because its URL may contain
/// a token.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a board's URL, or { name, url }"
)]
pub enum RegionSettings {
    Plain(String),
    Named { name: String, url: Option<String> },
}

impl RegionSettings {
    fn url(&self) -> anyhow::Result<Option<Url>> {
        match self {
            Self::Plain(link)
            | Self::Named {
                url: Some(link), ..
            } => stream_url(link).map(Some).context("merge"),
            Self::Named { url: None, .. } => Ok(None),
        }
    }

    /// A region without a name is called by its URL's host and port.
    fn name(&self) -> String {
        match self {
            Self::Named { name, .. } => name.clone(),
            Self::Plain(link) => match stream_url(link) {
                Ok(url) => url[url::Position::BeforeHost..url::Position::AfterPort].to_owned(),
                Err(_) => String::new(),
            },
        }
    }
}

impl PartialEq for RegionSettings {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Serialize for RegionSettings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("name", self.name())])
    }
}

pub fn check(listed: &[RegionSettings]) -> anyhow::Result<Vec<Region>> {
    ensure!(
        !listed.is_empty(),
        "merge needs the URL of at least one board"
    );
    ensure!(
        listed.len() <= MAX_REGIONS,
        "a board merges at most {MAX_REGIONS} regions"
    );
    let mut regions: Vec<Region> = Vec::new();
    for (region, number) in listed.iter().zip(1..) {
        let url = region.url()?;
        let mut name = region.name();
        ensure!(
            (1..=100).contains(&name.chars().count()),
            "a region's name has 1 to 100 characters"
        );
        if regions.iter().any(|earlier| earlier.name == name) {
            name = format!("{name} ({number})");
        }
        regions.push(Region { name, url });
    }
    Ok(regions)
}
