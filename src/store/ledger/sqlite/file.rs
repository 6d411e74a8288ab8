//! Tells a new ledger from one that has been lost, as by a full disk or a copy that failed.
//!
//! SQLite would take an empty file for a new database, and an empty board would go live. So a new ledger gets its name
//! only once it has its tables, and a file of that name without them is never ours.

use std::{fs, io, path::Path};

use rusqlite::Connection;

use crate::store::StoreError;

const WAY_OUT: &str =
    "restore it from a backup, or delete it and its -wal file to start with no results";

pub fn create_or_check(path: &Path, migrations: &[&str]) -> Result<(), StoreError> {
    let refused = |error: io::Error| StoreError::Refused(error.to_string());
    let length = |path: &Path| fs::metadata(path).map(|metadata| metadata.len());
    let mut write_ahead_log = path.as_os_str().to_owned();
    write_ahead_log.push("-wal");
    // The log is looked at first, because another process may be creating the ledger just now.
    let has_log = length(write_ahead_log.as_ref()).is_ok_and(|bytes| bytes > 0);

    match length(path) {
        Ok(0) => Err(StoreError::Refused(format!("the file is empty; {WAY_OUT}"))),
        Ok(_) => {
            let version: i64 =
                Connection::open(path)?
                    .pragma_query_value(None, "user_version", |row| row.get(0))?;
            if version == 0 {
                Err(StoreError::Refused(format!(
                    "the file holds no ledger; {WAY_OUT}"
                )))
            } else {
                Ok(())
            }
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(refused(error)),
        Err(_) if has_log => Err(StoreError::Refused(format!(
            "the file is gone, but its -wal file is there; {WAY_OUT}"
        ))),
        Err(_) => {
            let draft = path.with_extension(format!("{:08x}.new", fastrand::u32(..)));
            let created = create(&draft, migrations);
            let named = created.and_then(|()| name_unless_taken(&draft, path).map_err(refused));
            fs::remove_file(&draft).ok();
            named
        }
    }
}

fn create(path: &Path, migrations: &[&str]) -> Result<(), StoreError> {
    let script = format!("BEGIN; {} COMMIT;", migrations.concat());
    Ok(Connection::open(path)?.execute_batch(&script)?)
}

/// Unlike a rename, a link never replaces a ledger that another process has just created.
fn name_unless_taken(draft: &Path, path: &Path) -> io::Result<()> {
    match fs::hard_link(draft, path) {
        // Some file systems have no links.
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::rename(draft, path),
        _ => Ok(()),
    }
}
