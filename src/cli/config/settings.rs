//! The configuration file and its secrets, for commands that need only a part of the settings.

use std::path::{Path, PathBuf};

use super::{file::File, ledger, secret};
use crate::leaderboard::submit::SigningKey;

pub const DEFAULT_FILE: &str = "grandstand.toml";

/// Returns the default configuration file if it exists.
pub fn default_file() -> Option<PathBuf> {
    Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists())
}

#[derive(Default)]
pub struct Settings {
    pub file: File,
    /// The folder that the file's paths are relative to.
    pub folder: PathBuf,
}

impl Settings {
    pub fn read(path: Option<PathBuf>) -> anyhow::Result<Self> {
        let Some(path) = path.or_else(default_file) else {
            return Ok(Self::default());
        };
        Ok(Self {
            file: File::read(&path)?,
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
        })
    }

    pub fn token_secret(&self) -> anyhow::Result<Option<String>> {
        secret::resolve("token_secret", self.file.token_secret.clone())
    }

    pub fn admin_token(&self) -> anyhow::Result<Option<String>> {
        secret::resolve("admin_token", self.file.admin_token.clone())
    }

    pub fn signing_keys(&self) -> anyhow::Result<Vec<SigningKey>> {
        ledger::signing_keys(&self.file.signing_keys)
    }
}
