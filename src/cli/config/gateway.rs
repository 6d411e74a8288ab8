//! The settings of the public listener: limits, tokens, proxies and origins.

use std::{net::IpAddr, num::NonZeroU32, path::Path};

use anyhow::{Context, ensure};
use axum::http::HeaderValue;
use ipnet::IpNet;
use serde::Deserialize;

use super::file::{File, Secret};
use crate::{api::Policy, gateway::Limits, token::Keys};

const RESULT_RATE: NonZeroU32 = NonZeroU32::new(200_000).unwrap();
/// The usual budget is what a game's Redis can spare.
const READS_FROM_MEMORY: NonZeroU32 = NonZeroU32::new(50_000).unwrap();
const STRONG_SECRET_BYTES: usize = 32;

/// The `[limits]` section.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LimitsConfig {
    viewers: Option<NonZeroU32>,
    views: Option<u32>,
    connect_rate: Option<NonZeroU32>,
    read_budget: Option<NonZeroU32>,
    address_connect_rate: Option<NonZeroU32>,
    address_read_rate: Option<NonZeroU32>,
    token_read_rate: Option<NonZeroU32>,
    exempt_addresses: Option<Vec<Range>>,
    result_rate: Option<NonZeroU32>,
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Range(IpNet);

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| {
            format!("{text:?} must be an IP address, or a range such as \"10.0.0.0/8\"")
        })
    }
}

fn ranges(listed: &[Range]) -> Vec<IpNet> {
    listed.iter().map(|range| range.0).collect()
}

impl LimitsConfig {
    pub fn result_rate(&self) -> NonZeroU32 {
        self.result_rate.unwrap_or(RESULT_RATE)
    }

    pub fn limits(&self, descriptors: u64, has_redis: bool) -> anyhow::Result<Limits> {
        let default = Limits::for_descriptors(descriptors);
        let viewers = self
            .viewers
            .map_or(default.viewers, |viewers| viewers.get() as usize);
        ensure!(
            viewers <= default.viewers,
            "limits.viewers is {viewers}, but the limit of {descriptors} open files leaves room for {}; raise it (ulimit -Hn)",
            default.viewers
        );
        Ok(Limits {
            viewers,
            custom_views: self
                .views
                .map_or(default.custom_views, |views| views as usize),
            connect_rate: self.connect_rate.unwrap_or(default.connect_rate),
            read_budget: self.read_budget.unwrap_or(if has_redis {
                default.read_budget
            } else {
                READS_FROM_MEMORY
            }),
            address_connect_rate: self
                .address_connect_rate
                .unwrap_or(default.address_connect_rate),
            address_read_rate: self.address_read_rate.unwrap_or(default.address_read_rate),
            token_read_rate: self.token_read_rate.unwrap_or(default.token_read_rate),
            exempt_addresses: self
                .exempt_addresses
                .as_deref()
                .map_or(default.exempt_addresses.clone(), ranges),
            ..default
        })
    }
}

pub fn secret(
    setting: &str,
    variable: Option<Secret>,
    written: Option<Secret>,
) -> anyhow::Result<Option<String>> {
    let Some(Secret(secret)) = variable.or(written) else {
        return Ok(None);
    };
    ensure!(
        secret.chars().any(char::is_alphanumeric),
        "{setting} is not filled in; `grandstand init` writes a fresh one"
    );
    if secret.len() < STRONG_SECRET_BYTES {
        tracing::warn!(
            "{setting} is short enough to guess; use {STRONG_SECRET_BYTES} random characters or more"
        );
    }
    Ok(Some(secret))
}

/// Paths in the file are relative to `folder`.
pub fn policy(file: &File, token_secret: Option<&str>, folder: &Path) -> anyhow::Result<Policy> {
    let mut token_keys = Keys::default();
    token_keys.audience = file.token_audience.clone();
    token_secret
        .map(|secret| token_keys.add_secret(secret))
        .transpose()
        .context("token_secret")?;
    for path in &file.token_public_keys {
        let name = path.display();
        let pem = std::fs::read(folder.join(path))
            .with_context(|| format!("token_public_keys: cannot read {name}"))?;
        let added = token_keys.add_public_key(&pem).ok();
        added.with_context(|| {
            format!("token_public_keys: {name} must be an RSA, ECDSA or Ed25519 public key in PEM")
        })?;
    }
    let origins = file
        .allowed_origins
        .as_ref()
        .filter(|origins| !origins.iter().any(|origin| origin == "*"));
    let allowed_origins = origins
        .map(|origins| origins.iter().map(|text| origin(text)).collect())
        .transpose()?;
    ensure!(
        !file.proxy_protocol || !file.trusted_proxies.is_empty(),
        "proxy_protocol needs the load balancer's addresses in trusted_proxies"
    );
    Ok(Policy {
        token_keys,
        trusted_proxies: ranges(&file.trusted_proxies),
        proxy_protocol: file.proxy_protocol,
        allowed_origins,
    })
}

/// As a browser spells it: lower case, with no slash and no default port.
fn origin(text: &str) -> anyhow::Result<HeaderValue> {
    let url = url::Url::parse(text)
        .ok()
        .filter(|url| url.path() == "/" && url.origin().is_tuple() && !text.contains('*'));
    let spelled = url
        .map(|url| url.origin().ascii_serialization())
        .or_else(|| (text == "null").then(|| text.to_owned()));
    Ok(spelled
        .with_context(|| {
            format!("allowed_origins: {text:?} must be one origin, such as \"https://example.com\"")
        })?
        .try_into()?)
}
