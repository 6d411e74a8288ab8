//! The regions of a merged board.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use crate::client::stream_url;

const MOST_REGIONS: usize = 32;

/// Publishers announce only its name, since its address may hold a token.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a board's URL, or { name, url }"
)]
pub enum RegionConfig {
    Plain(String),
    Named { name: String, url: Option<String> },
}

impl RegionConfig {
    pub fn url(&self) -> anyhow::Result<Url> {
        let (Self::Plain(url) | Self::Named { url: Some(url), .. }) = self else {
            anyhow::bail!("a region needs a url")
        };
        stream_url(url).context("merge")
    }

    /// The host and any port, unless it has one.
    fn name(&self) -> String {
        let of_url = |url: Url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        if let Self::Named { name, .. } = self {
            name.clone()
        } else {
            self.url().map(of_url).unwrap_or_default()
        }
    }
}

impl PartialEq for RegionConfig {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Serialize for RegionConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("name", self.name())])
    }
}

pub fn names(regions: &[RegionConfig]) -> anyhow::Result<Vec<String>> {
    ensure!(
        regions.len() <= MOST_REGIONS,
        "a board merges at most {MOST_REGIONS} regions"
    );
    let mut names: Vec<String> = Vec::new();
    for (region, number) in regions.iter().zip(1..) {
        let name = region.name();
        if let RegionConfig::Plain(_) = region {
            region.url()?;
        }
        ensure!(
            (1..=100).contains(&name.chars().count()),
            "a region's name has 1 to 100 characters"
        );
        names.push(if names.contains(&name) {
            format!("{name} ({number})")
        } else {
            name
        });
    }
    Ok(names)
}
