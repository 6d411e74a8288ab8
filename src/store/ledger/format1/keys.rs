//! The keys of format 1: a letter for the kind, and then ids that each end with a zero, of which the board's is first.

use crate::store::{
    StoreError,
    ledger::{
        sql::{Query, Statement},
        transaction::Transaction,
        values::{damaged, values},
    },
};

#[derive(Clone, Copy)]
pub enum OldTables {
    Sqlite,
    Postgres,
}

impl OldTables {
    /// SQLite kept the kinds that have capital letters, whose values are large, in a table of their own.
    pub(super) fn table_of(self, kind: Kind) -> &'static str {
        match self {
            Self::Postgres => "grandstand_ledger",
            Self::Sqlite if (kind as u8).is_ascii_uppercase() => "large",
            Self::Sqlite => "small",
        }
    }
}

/// The kinds that are not listed here were indexes of these, or the log of commits.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Kind {
    Identity = b'i',
    Head = b'H',
    /// The key goes on with the player and the match.
    Result = b'r',
    /// These two go on with the player.
    Player = b'p',
    LastUndatedTime = b'l',
    Ruling = b'j',
    /// All from here go on with the season. This one then has the player.
    Standing = b's',
    /// It then has the sort key, and no value.
    SortKey = b'o',
    /// These two then have `c` for the counts or `f` for the bounds.
    TierHistogram = b'G',
    ArchiveHistogram = b'D',
    ArchivePage = b'A',
    CurrentCertificate = b'Y',
    SignedCertificate = b'Z',
    Unsigned = b'u',
}

pub struct OldRow {
    /// The key after the ids that were asked for.
    pub rest_of_key: Vec<u8>,
    pub value: Vec<u8>,
}

impl OldRow {
    pub fn ids(&self) -> Result<Vec<&str>, StoreError> {
        Ok(str::from_utf8(&self.rest_of_key)
            .map_err(damaged)?
            .split('\0')
            .collect())
    }
}

/// Reads the rows of one kind whose keys go on with some ids, in order and a part at a time.
pub struct OldRows {
    table: &'static str,
    prefix_length: usize,
    /// The first key that has not been read, or `None` at the end.
    start: Option<Vec<u8>>,
    end: Vec<u8>,
    rows_per_part: usize,
}

impl OldRows {
    pub fn new(tables: OldTables, kind: Kind, ids: &[&str]) -> Self {
        let mut prefix = vec![kind as u8];
        for id in ids {
            prefix.extend(id.bytes().chain([0]));
        }
        let mut end = prefix.clone();
        *end.last_mut().expect("it has the kind") += 1;
        let rows_per_part = if (kind as u8).is_ascii_uppercase() {
            32
        } else {
            10_000
        };
        Self {
            table: tables.table_of(kind),
            prefix_length: prefix.len(),
            start: Some(prefix),
            end,
            rows_per_part,
        }
    }

    pub async fn next(
        &mut self,
        transaction: &mut Transaction,
    ) -> Result<Option<Vec<OldRow>>, StoreError> {
        let Some(start) = self.start.take() else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT key, value FROM {} WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3",
            self.table
        );
        let parameters = values![start, &self.end[..], self.rows_per_part + 1].into();
        let rows = transaction
            .run(Statement::Query(Query { sql, parameters }))
            .await?;
        let mut rows: Vec<(Vec<u8>, Vec<u8>)> =
            rows.read_all(|row| Ok((row.take()?, row.take()?)))?;
        if rows.len() > self.rows_per_part {
            self.start = rows.pop().map(|(key, _)| key);
        }
        let row = |(mut key, value): (Vec<u8>, _)| OldRow {
            rest_of_key: key.split_off(self.prefix_length),
            value,
        };
        Ok(Some(rows.into_iter().map(row).collect()))
    }

    pub async fn all(mut self, transaction: &mut Transaction) -> Result<Vec<OldRow>, StoreError> {
        let mut all = Vec::new();
        while let Some(rows) = self.next(transaction).await? {
            all.extend(rows);
        }
        Ok(all)
    }
}
