//! The settings that decide who may use the public listener: tokens, proxies and origins.

use std::path::Path;

use anyhow::{Context, ensure};
use axum::http::HeaderValue;

use super::{file::File, limits::ranges};
use crate::{api::Policy, token::Keys};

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

/// Returns the origin as a browser writes it: in lower case, with no slash and no default port.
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
