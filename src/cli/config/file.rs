//! The configuration file. An error gives the line and the setting, and never quotes the line, which may hold a secret.

use std::{net::SocketAddr, path::Path};

use anyhow::{Context, anyhow};
use serde::{Deserialize, Deserializer, de::Error};

use super::{BoardConfig, Role};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(default, deserialize_with = "address")]
    pub listen: Option<SocketAddr>,
    pub roles: Option<Vec<Role>>,
    pub tick: Option<String>,
    pub redis: Option<Secret>,
    pub source_redis: Option<Secret>,
    pub replica_redis: Option<Secret>,
    pub key_prefix: Option<String>,
    #[serde(default)]
    pub board: Vec<BoardConfig>,
}

/// Text that no message may repeat.
#[derive(Clone)]
pub struct Secret(pub String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self).map_err(|_| D::Error::custom("expected text in quotes"))
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    let address = SocketAddr::deserialize(deserializer);
    address.map(Some).map_err(|_| D::Error::custom("expected an IP address and a port, such as \"127.0.0.1:8080\""))
}

impl File {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text).with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start.min(text.len()));
            let number = text.as_bytes()[..start].iter().filter(|&&byte| byte == b'\n').count();
            let line = text.lines().nth(number).unwrap_or_default();
            let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            let setting = line.split_once('=').map(|(name, _)| name.trim()).filter(is_name);
            let place = setting.map(|name| format!(", {name}")).unwrap_or_default();
            anyhow!("line {}{place}: {}", number + 1, error.message().trim())
        })
    }
}
