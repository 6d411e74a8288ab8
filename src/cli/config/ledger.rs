//! The settings of boards of results: where the ledger is, and which keys may sign results.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};

use super::{
    file::File,
    secret::{self, Secret},
};
use crate::{board::SeasonId, leaderboard::submit::SigningKey, store::ledger::PostgresUrl};

pub const DEFAULT_DATA: &str = "grandstand-data";

#[derive(clap::Args)]
pub struct LedgerFlags {
    /// The folder of the ledger, in SQLite [default: grandstand-data, beside the configuration file]
    #[arg(long, value_name = "DIR", env = "GRANDSTAND_DATA")]
    data: Option<PathBuf>,
    /// The PostgreSQL that holds the ledger instead
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_POSTGRES",
        hide_env_values = true
    )]
    postgres: Option<Secret>,
}

pub enum LedgerPlace {
    Folder(PathBuf),
    Postgres(Box<PostgresUrl>),
}

impl LedgerFlags {
    /// A path in the file is relative to `folder`.
    pub fn place(self, file: &File, folder: &Path) -> anyhow::Result<LedgerPlace> {
        let (data, postgres) = match (self.data, self.postgres) {
            (None, None) => (
                file.data.as_ref().map(|data| folder.join(data)),
                file.postgres.clone(),
            ),
            flagged => flagged,
        };
        match (data, postgres) {
            (Some(_), Some(_)) => {
                bail!("the ledger is in data or in postgres; set only one of them")
            }
            (_, Some(Secret(url))) => Ok(LedgerPlace::Postgres(
                PostgresUrl::parse(&url)
                    .context("postgres is not a usable URL")?
                    .into(),
            )),
            (data, None) => Ok(LedgerPlace::Folder(
                data.unwrap_or_else(|| folder.join(DEFAULT_DATA)),
            )),
        }
    }
}

/// Parses `ID=SECRET`, the form in which a variable or a flag gives a key.
pub fn signing_key(pair: &str) -> anyhow::Result<SigningKey> {
    let (id, text) = pair
        .trim()
        .split_once('=')
        .context("a signing key is given as ID=SECRET")?;
    checked_key(id, Secret(text.to_owned()))
}

fn checked_key(id: &str, text: Secret) -> anyhow::Result<SigningKey> {
    // The id goes into a header, so its characters are limited. The error does not quote it,
    // because it may be a secret on the wrong side of the `=`.
    ensure!(
        id.len() <= 32 && id.parse::<SeasonId>().is_ok(),
        "a signing key's id is 1 to 32 letters, digits, '-', '_' or '.'"
    );
    Ok(SigningKey::new(
        id,
        &secret::check(&format!("signing key {id}"), text)?,
    ))
}

/// Returns the environment's keys in the order listed, or else the file's in order of their ids.
pub fn signing_keys(written: &BTreeMap<String, Secret>) -> anyhow::Result<Vec<SigningKey>> {
    match secret::from_environment("signing_keys") {
        Some(Secret(pairs)) => pairs
            .split(',')
            .map(signing_key)
            .collect::<Result<_, _>>()
            .context("GRANDSTAND_SIGNING_KEYS"),
        None => written
            .iter()
            .map(|(id, text)| checked_key(id, text.clone()))
            .collect(),
    }
}
