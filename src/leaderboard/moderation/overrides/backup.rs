//! A durable copy of the overrides. Redis alone would lose them if it restarted together with us.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use tokio::{sync::Mutex, task::spawn_blocking};

use crate::{
    board::BoardId,
    leaderboard::rules::overrides::{AllOverrides, Overrides},
    store::{
        StoreError, create_folder,
        ledger::{Ledger, Transaction, damaged, tables::overrides},
    },
};

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    WithRevision(AllOverrides),
    /// Format 1 has no revision. It counts as older than any backup that has one.
    Format1(BTreeMap<BoardId, Arc<Overrides>>),
}

enum Place {
    File(PathBuf),
    Ledger { ledger: Ledger, key_prefix: String },
}

pub struct OverridesBackup {
    place: Place,
    saving: Mutex<()>,
}

impl OverridesBackup {
    /// The first ruling creates the file and its folder.
    pub fn in_file(path: PathBuf) -> Self {
        Self {
            place: Place::File(path),
            saving: Mutex::default(),
        }
    }

    /// Fleets that share a database are told apart by their `key_prefix`, as they are in Redis.
    pub fn in_ledger(ledger: Ledger, key_prefix: &str) -> Self {
        Self {
            place: Place::Ledger {
                ledger,
                key_prefix: key_prefix.to_owned(),
            },
            saving: Mutex::default(),
        }
    }

    pub(super) async fn load(&self) -> Result<AllOverrides, StoreError> {
        match &self.place {
            Place::File(path) => match fs::read(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Ok(AllOverrides::default())
                }
                read => read
                    .and_then(|json| parse(&json))
                    .map_err(|error| failure("read", path, &error)),
            },
            Place::Ledger { ledger, key_prefix } => {
                read_from(&mut ledger.read_all_boards().await?, key_prefix).await
            }
        }
    }

    /// Several processes may share the backup, so one that is already newer stays.
    pub(super) async fn save(&self, all: &AllOverrides) -> Result<(), StoreError> {
        let _turn = self.saving.lock().await;
        let json = serde_json::to_string(all).expect("a board's id is text");
        let is_newer = |stored: AllOverrides| stored.revision >= all.revision;
        match &self.place {
            Place::File(path) => {
                if self.load().await.is_ok_and(is_newer) {
                    return Ok(());
                }
                let file = path.clone();
                let written = spawn_blocking(move || replace(&file, &json))
                    .await
                    .map_err(io::Error::from)
                    .flatten();
                written.map_err(|error| failure("write", path, &error))
            }
            Place::Ledger { ledger, key_prefix } => {
                let mut transaction = ledger.write_overrides().await?;
                if read_from(&mut transaction, key_prefix)
                    .await
                    .is_ok_and(is_newer)
                {
                    return Ok(());
                }
                overrides::save(&mut transaction, key_prefix, json);
                transaction.commit().await
            }
        }
    }
}

fn parse(json: &[u8]) -> io::Result<AllOverrides> {
    let damaged = |_| {
        io::Error::other(
            "it is empty or damaged; restore it, or delete it to lift its bans and freezes",
        )
    };
    Ok(match serde_json::from_slice(json).map_err(damaged)? {
        Stored::WithRevision(all) => all,
        Stored::Format1(boards) => AllOverrides {
            revision: 1,
            boards,
        },
    })
}

async fn read_from(
    transaction: &mut Transaction,
    key_prefix: &str,
) -> Result<AllOverrides, StoreError> {
    match overrides::get(transaction, key_prefix).await? {
        Some(json) => parse(json.as_bytes()).map_err(damaged),
        None => Ok(AllOverrides::default()),
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> StoreError {
    StoreError::Refused(format!("cannot {verb} {}: {error}", path.display()))
}

/// Writes the file whole or not at all.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    file.parent().map(create_folder).transpose()?;
    let draft = file.with_extension(format!("{:08x}.new", fastrand::u32(..)));
    let written = fs::File::create(&draft)
        .and_then(|mut out| out.write_all(text.as_bytes()).and_then(|()| out.sync_all()));
    written
        .and_then(|()| fs::rename(&draft, file))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}
