//! Settings that must never appear in a message.

use anyhow::ensure;
use serde::{Deserialize, Deserializer, de::Error};

const STRONG_SECRET_BYTES: usize = 32;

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
        String::deserialize(deserializer)
            .map(Self)
            .map_err(|_| D::Error::custom("expected text in quotes"))
    }
}

/// Reads the environment variable for a setting. Secrets have no flags, which other users of the
/// machine could read.
pub fn from_environment(setting: &str) -> Option<Secret> {
    let value = std::env::var(format!("GRANDSTAND_{}", setting.to_uppercase()));
    value.ok().filter(|value| !value.is_empty()).map(Secret)
}

/// Returns the checked secret from the environment, or else the one that is written in the file.
pub fn resolve(setting: &str, written: Option<Secret>) -> anyhow::Result<Option<String>> {
    let secret = from_environment(setting).or(written);
    secret.map(|secret| check(setting, secret)).transpose()
}

/// Refuses a placeholder such as `...`, and warns about a short secret.
pub fn check(setting: &str, Secret(secret): Secret) -> anyhow::Result<String> {
    ensure!(
        secret.chars().any(char::is_alphanumeric),
        "{setting} is not filled in; `grandstand init` writes a fresh one"
    );
    if secret.len() < STRONG_SECRET_BYTES {
        tracing::warn!(
            "{setting} is short enough to guess; use {STRONG_SECRET_BYTES} random characters or more"
        );
    }
    Ok(secret)
}
