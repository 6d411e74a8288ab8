//! Brings a ledger up to this release's version, in one transaction.

use super::{
    format1::{self, OldTables},
    sql::Statement,
    transaction::Transaction,
};
use crate::store::StoreError;

/// The version of the first migration. Version 1 was a table of keys and values, which `format1` converts.
const FIRST_VERSION: i64 = 2;

/// A database's migrations in order. Each ends by storing its own version.
pub struct Migrations(pub &'static [&'static str]);

impl Migrations {
    /// Returns the migrations that a ledger of this version still needs. A new ledger has version 0.
    pub fn after(&self, version: i64) -> Result<&'static [&'static str], StoreError> {
        let done = usize::try_from(version + 1 - FIRST_VERSION).unwrap_or(0);
        self.0.get(done..).ok_or_else(|| {
            let newest = self.0.len() as i64 + FIRST_VERSION - 1;
            StoreError::Refused(format!("the ledger has version {version}, and this release knows up to {newest}; run a newer release"))
        })
    }

    /// `version` must have been read in this transaction.
    pub async fn run(
        &self,
        mut transaction: Transaction,
        version: i64,
        old_tables: OldTables,
    ) -> Result<(), StoreError> {
        for migration in self.after(version)? {
            transaction.write(Statement::Script(migration));
        }
        if version == 1 {
            format1::convert(&mut transaction, old_tables).await?;
        }
        transaction.commit().await?;
        if version == 1 {
            tracing::info!("the ledger has been migrated");
        }
        Ok(())
    }
}
