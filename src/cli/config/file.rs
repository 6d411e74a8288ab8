//! The configuration file. An error names the line and the setting, but never quotes the line,
//! which may contain a secret.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use serde::{Deserialize, Deserializer, de::Error};

use super::{
    limits::{LimitsConfig, Range},
    role::Role,
    secret::Secret,
};
use crate::board::BoardSettings;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(default, deserialize_with = "addresses")]
    pub listen: Vec<SocketAddr>,
    #[serde(default, deserialize_with = "addresses")]
    pub tls_listen: Vec<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    #[serde(default, deserialize_with = "addresses")]
    pub admin_listen: Vec<SocketAddr>,
    pub admin_token: Option<Secret>,
    pub token_secret: Option<Secret>,
    pub certificate_key: Option<Secret>,
    pub pseudonym_secret: Option<Secret>,
    #[serde(default)]
    pub token_public_keys: Vec<PathBuf>,
    pub token_audience: Option<String>,
    #[serde(default)]
    pub trusted_proxies: Vec<Range>,
    #[serde(default)]
    pub proxy_protocol: bool,
    pub allowed_origins: Option<Vec<String>>,
    pub drain_delay: Option<String>,
    pub drain_window: Option<String>,
    #[serde(default)]
    pub limits: LimitsConfig,
    pub roles: Option<Vec<Role>>,
    pub tick: Option<String>,
    pub redis: Option<Secret>,
    pub source_redis: Option<Secret>,
    pub replica_redis: Option<Secret>,
    pub key_prefix: Option<String>,
    pub data: Option<PathBuf>,
    pub postgres: Option<Secret>,
    pub reconcile_every: Option<String>,
    #[serde(default)]
    pub signing_keys: BTreeMap<String, Secret>,
    #[serde(default)]
    pub canary: Vec<Secret>,
    #[serde(default)]
    pub board: Vec<BoardSettings>,
}

fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SocketAddr>, D::Error> {
    let addresses = match toml::Value::deserialize(deserializer)? {
        list @ toml::Value::Array(_) => list.try_into(),
        one => one.try_into().map(|address| vec![address]),
    };
    addresses.map_err(|_| {
        D::Error::custom(
            "expected an IP address and a port, such as \"127.0.0.1:8080\", or a list of them",
        )
    })
}

impl File {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text).with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start.min(text.len()));
            let number = text.as_bytes()[..start]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            let line = text.lines().nth(number).unwrap_or_default();
            let is_name = |name: &&str| {
                name.bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
            };
            let setting = line
                .split_once('=')
                .map(|(name, _)| name.trim())
                .filter(is_name);
            let place = setting.map(|name| format!(", {name}")).unwrap_or_default();
            anyhow!("line {}{place}: {}", number + 1, error.message().trim())
        })
    }
}
