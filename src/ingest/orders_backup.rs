//! A durable copy of the orders for attached boards. Redis alone would lose them if it restarted together with us.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{controls::Document, keys::Keys};
use crate::store::{
    StoreError,
    ledger::{Key, Ledger, Writes},
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Revision {
    /// The time of the last order, and above that of the one before.
    pub revision: u64,
    pub boards: Document,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Numbered(Revision),
    /// Format 1 has no number. It counts as older than any that has one.
    Format1(Document),
}

enum Place {
    File(PathBuf),
    Ledger(Arc<dyn Ledger>, Key),
}

pub struct OrdersBackup {
    place: Place,
    saving: Mutex<()>,
}

impl OrdersBackup {
    /// The file and its folder are made by the first order.
    pub fn in_file(path: PathBuf) -> Self {
        Self {
            place: Place::File(path),
            saving: Mutex::default(),
        }
    }

    /// Fleets that share a database are told apart by their `key_prefix`, as they are in Redis.
    pub fn in_ledger(ledger: Arc<dyn Ledger>, key_prefix: &str) -> Self {
        Self {
            place: Place::Ledger(ledger, Keys::orders(key_prefix)),
            saving: Mutex::default(),
        }
    }

    pub(super) async fn load(&self) -> Result<Revision, StoreError> {
        match &self.place {
            Place::File(path) => match fs::read(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Revision::default()),
                read => read
                    .and_then(|json| parse(&json))
                    .map_err(|error| failure("read", path, &error)),
            },
            Place::Ledger(ledger, key) => from_ledger(ledger.get(key.clone()).await?),
        }
    }

    /// Several processes may share the copy, so one that is already newer stays.
    pub(super) async fn save(&self, orders: &Revision) -> Result<(), StoreError> {
        let _turn = self.saving.lock().await;
        let json = serde_json::to_vec(orders).expect("a board's id is text");
        match &self.place {
            Place::File(path) => {
                if self
                    .load()
                    .await
                    .is_ok_and(|stored| stored.revision >= orders.revision)
                {
                    return Ok(());
                }
                let file = path.clone();
                let written = spawn_blocking(move || replace(&file, &json))
                    .await
                    .map_err(io::Error::from)
                    .flatten();
                written.map_err(|error| failure("write", path, &error))
            }
            Place::Ledger(ledger, key) => {
                let mut transaction = ledger
                    .write(&"grandstand/orders".parse().expect("the id is plain"))
                    .await?;
                let stored = from_ledger(transaction.get(vec![key.clone()]).await?.pop().flatten());
                if stored.is_ok_and(|stored| stored.revision >= orders.revision) {
                    return Ok(());
                }
                transaction
                    .commit(Writes {
                        put: vec![(key.clone(), json)],
                        ..Writes::default()
                    })
                    .await
            }
        }
    }
}

fn parse(json: &[u8]) -> io::Result<Revision> {
    let damaged = |_| {
        io::Error::other(
            "it is empty or damaged; restore it, or delete it to lift its bans and freezes",
        )
    };
    Ok(match serde_json::from_slice(json).map_err(damaged)? {
        Stored::Numbered(orders) => orders,
        Stored::Format1(boards) => Revision {
            revision: 1,
            boards,
        },
    })
}

fn from_ledger(json: Option<Vec<u8>>) -> Result<Revision, StoreError> {
    json.map_or_else(
        || Ok(Revision::default()),
        |json| parse(&json).map_err(super::session::damaged),
    )
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> StoreError {
    StoreError::Refused(format!("cannot {verb} {}: {error}", path.display()))
}

/// Writes the file whole or not at all.
fn replace(file: &Path, text: &[u8]) -> io::Result<()> {
    file.parent().map(crate::store::create_folder).transpose()?;
    let draft = file.with_extension(format!("{:08x}.new", fastrand::u32(..)));
    let written = fs::File::create(&draft)
        .and_then(|mut out| out.write_all(text).and_then(|()| out.sync_all()));
    written
        .and_then(|()| fs::rename(&draft, file))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}
