//! The file's tables, and the writes that have not reached theirs yet.
//!
//! Results come in no order, and each would dirty two pages of a large table. So a commit only appends its small values
//! to a journal. They wait in memory, and go into the table in key order, many to a page. Whoever opens the file reads
//! the journal back, so nothing depends on that memory.

use std::{
    collections::BTreeMap,
    ops::{Bound, Range},
};

use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior};

use serde_bytes::Bytes;

use crate::store::{
    StoreError,
    ledger::{Key, Pair, Writes, pending},
};

/// A search in a table without row ids reads every value that it passes, so large ones have a table of their own.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE small (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE large (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);
    CREATE TABLE journal (number INTEGER PRIMARY KEY AUTOINCREMENT, writes BLOB NOT NULL);"];
/// Past either of these, a commit makes room itself. A million usual values take about 200 MB with their keys.
const MOST_WAITING: usize = 1_000_000;
const MOST_WAITING_BYTES: usize = 96 << 20;

/// The ranges that a commit emptied, and then its keys with their values. `None` removes one.
type Journalled<'a> = (
    Vec<(&'a Bytes, &'a Bytes)>,
    Vec<(&'a Bytes, Option<&'a Bytes>)>,
);

pub fn is_large(key: &[u8]) -> bool {
    key.first().is_some_and(u8::is_ascii_uppercase)
}

pub fn get_large(connection: &Connection, key: &[u8]) -> Result<Option<Vec<u8>>> {
    connection
        .prepare_cached("SELECT value FROM large WHERE key = ?")?
        .query_row([key], |row| row.get(0))
        .optional()
}

pub struct Tables {
    connection: Connection,
    waiting: BTreeMap<Key, Option<Vec<u8>>>,
    /// The size of the keys and values in `waiting`, and its limit.
    waiting_bytes: usize,
    most_waiting_bytes: usize,
    /// The file's `data_version` when `waiting` was last in step with the journal.
    read_at: Option<i64>,
    has_written: bool,
    /// The next key to move, and the journal's last row when this pass over the keys began.
    pass: (Key, i64),
    /// The journal's last row, and the last whose values are all in the table.
    newest_row: i64,
    spent_row: i64,
}

impl Tables {
    pub fn new(mut connection: Connection) -> Result<Self, StoreError> {
        let version = |connection: &Connection| {
            connection.pragma_query_value(None, "user_version", |row| row.get(0))
        };
        if !pending(MIGRATIONS, version(&connection)?)?.is_empty() {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            pending(MIGRATIONS, version(&transaction)?)?
                .iter()
                .try_for_each(|step| transaction.execute_batch(step))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
            transaction.commit()?;
        }
        Ok(Self {
            connection,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            most_waiting_bytes: MOST_WAITING_BYTES,
            read_at: None,
            has_written: false,
            pass: (Key::new(), 0),
            newest_row: 0,
            spent_row: 0,
        })
    }

    fn run(&self, statement: &str) -> Result<()> {
        self.connection
            .prepare_cached(statement)?
            .query([])?
            .next()
            .map(drop)
    }

    /// Reads the journal again if another process has written, or a transaction of ours was undone.
    pub fn begin(&mut self, statement: &str) -> Result<()> {
        self.run(statement)?;
        // The first read fixes the instant that the transaction sees.
        let newest = "SELECT coalesce(max(number), 0) FROM journal";
        self.newest_row = self
            .connection
            .prepare_cached(newest)?
            .query_row([], |row| row.get(0))?;
        let version = self
            .connection
            .prepare_cached("PRAGMA data_version")?
            .query_row([], |row| row.get(0))?;
        if self.read_at.take() != Some(version) {
            (self.waiting, self.pass, self.spent_row) =
                (BTreeMap::new(), (Key::new(), self.newest_row), 0);
            let mut statement = self
                .connection
                .prepare("SELECT writes FROM journal ORDER BY number")?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let (cleared, values): Journalled =
                    postcard::from_bytes(row.get_ref(0)?.as_blob()?).map_err(|error| {
                        rusqlite::Error::ToSqlConversionFailure(
                            format!("its journal is damaged: {error}").into(),
                        )
                    })?;
                cleared.into_iter().for_each(|(start, end)| {
                    self.waiting
                        .extract_if(Key::from_slice(start)..Key::from_slice(end), |_, _| true)
                        .for_each(drop)
                });
                self.waiting.extend(
                    values.into_iter().map(|(key, value)| {
                        (Key::from_slice(key), value.map(|value| value.to_vec()))
                    }),
                );
            }
            self.waiting_bytes = self
                .waiting
                .iter()
                .map(|(key, value)| size(key, value))
                .sum();
        }
        self.read_at = Some(version);
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        self.run("COMMIT").map(|()| self.has_written = false)
    }

    /// Undoes whatever has not been committed.
    pub fn end(&mut self) {
        if !self.connection.is_autocommit() {
            self.run("ROLLBACK").ok();
        }
        if std::mem::take(&mut self.has_written) {
            self.read_at = None;
        }
    }

    pub fn get(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut small = self
            .connection
            .prepare_cached("SELECT value FROM small WHERE key = ?")?;
        let value = |key: &Key| match self.waiting.get(key) {
            Some(value) => Ok(value.clone()),
            None if is_large(key) => get_large(&self.connection, key),
            None => small.query_row([&key[..]], |row| row.get(0)).optional(),
        };
        keys.iter().map(value).collect()
    }

    pub fn scan(&self, range: Range<Key>, limit: usize) -> Result<Vec<Pair>> {
        let table = if is_large(&range.start) {
            "large"
        } else {
            "small"
        };
        let mut statement = self.connection.prepare_cached(&format!(
            "SELECT key, value FROM {table} WHERE key >= ? AND key < ? ORDER BY key"
        ))?;
        let mut stored = statement.query_map([&range.start[..], &range.end], |row| {
            Ok((Key::from_slice(row.get_ref(0)?.as_blob()?), row.get(1)?))
        })?;
        let mut waiting = self
            .waiting
            .range::<Key, _>(&range.start..(&range.end).max(&range.start))
            .peekable();
        let (mut rows, mut next) = (Vec::new(), stored.next().transpose()?);
        while rows.len() < limit {
            if let Some((key, value)) =
                waiting.next_if(|(key, _)| next.as_ref().is_none_or(|(other, _)| *key <= other))
            {
                rows.extend(value.clone().map(|value| (key.clone(), value)));
                if next.as_ref().is_some_and(|(replaced, _)| replaced == key) {
                    next = stored.next().transpose()?;
                }
            } else if let Some(row) = next {
                rows.push(row);
                next = stored.next().transpose()?;
            } else {
                break;
            }
        }
        Ok(rows)
    }

    pub fn write(&mut self, Writes { clear, remove, put }: Writes) -> Result<()> {
        let values = remove
            .into_iter()
            .map(|key| (key, None))
            .chain(put.into_iter().map(|(key, value)| (key, Some(value))));
        let (large, small): (Vec<_>, Vec<_>) = values.partition(|(key, _)| is_large(key));
        let mut journalled = Journalled::default();
        for Range { start, end } in &clear {
            let table = if is_large(start) { "large" } else { "small" };
            self.connection
                .prepare_cached(&format!("DELETE FROM {table} WHERE key >= ? AND key < ?"))?
                .execute([&start[..], end])?;
            journalled
                .0
                .extend((!is_large(start)).then_some((Bytes::new(start), Bytes::new(end))));
        }
        store(&self.connection, "large", large)?;
        journalled.1.extend(
            small
                .iter()
                .map(|(key, value)| (Bytes::new(key), value.as_deref().map(Bytes::new))),
        );
        if journalled == Journalled::default() {
            return Ok(());
        }
        self.has_written = true;
        let bytes = postcard::to_allocvec(&journalled).expect("a vector takes anything");
        self.newest_row = self
            .connection
            .prepare_cached("INSERT INTO journal (writes) VALUES (?)")?
            .insert([bytes])?;
        for range in clear {
            self.waiting_bytes -= self
                .waiting
                .extract_if(range, |_, _| true)
                .map(|(key, value)| size(&key, &value))
                .sum::<usize>();
        }
        for (key, value) in small {
            let key_bytes = key.len();
            self.waiting_bytes += size(&key, &value);
            self.waiting_bytes -= self
                .waiting
                .insert(key, value)
                .map_or(0, |old| key_bytes + size(&[], &old));
        }
        // One step may not be enough: a pass can end in it, or the next values can be smaller than most.
        loop {
            let mean_bytes = self
                .waiting_bytes
                .div_ceil(self.waiting.len().max(1))
                .max(1);
            let room = MOST_WAITING.min(self.most_waiting_bytes / mean_bytes);
            if self.waiting.len() <= room {
                return Ok(());
            }
            self.settle(self.waiting.len() - room)?;
        }
    }

    /// How many values wait, and the journal's last row. `None` if the journal is empty.
    pub fn unsettled(&self) -> Option<(usize, i64)> {
        (self.newest_row > 0).then_some((self.waiting.len(), self.newest_row))
    }

    /// Moves the next values into the table, and drops rows of the journal that are no longer needed.
    pub fn settle(&mut self, count: usize) -> Result<()> {
        self.has_written = true;
        let from = (
            Bound::Included(std::mem::take(&mut self.pass.0)),
            Bound::Unbounded,
        );
        let moved: Vec<_> = self
            .waiting
            .extract_if(from, |_, _| true)
            .take(count)
            .collect();
        let moved_bytes: usize = moved.iter().map(|(key, value)| size(key, value)).sum();
        self.waiting_bytes -= moved_bytes;
        match moved.get(count - 1) {
            Some((last, _)) => self.pass.0 = last.clone(),
            None => self.spent_row = std::mem::replace(&mut self.pass.1, self.newest_row),
        }
        store(&self.connection, "small", moved)?;

        // A little more than was moved, so that it keeps up and never takes long.
        let (mut bytes_left, mut last) = ((1000 * count).max(2 * moved_bytes) as i64, 0);
        let mut spent = self.connection.prepare_cached(
            "SELECT number, length(writes) FROM journal WHERE number <= ? ORDER BY number",
        )?;
        let mut rows = spent.query([if self.waiting.is_empty() {
            self.newest_row
        } else {
            self.spent_row
        }])?;
        while bytes_left > 0
            && let Some(row) = rows.next()?
        {
            (last, bytes_left) = (row.get(0)?, bytes_left - row.get::<_, i64>(1)?);
        }
        drop(rows);
        self.connection
            .prepare_cached("DELETE FROM journal WHERE number <= ?")?
            .execute([last])?;
        if last == self.newest_row {
            self.newest_row = 0;
        }
        Ok(())
    }
}

fn size(key: &[u8], value: &Option<Vec<u8>>) -> usize {
    key.len() + value.as_ref().map_or(0, Vec::len)
}

fn store(connection: &Connection, table: &str, values: Vec<(Key, Option<Vec<u8>>)>) -> Result<()> {
    let mut put = connection.prepare_cached(&format!("REPLACE INTO {table} VALUES (?, ?)"))?;
    let mut remove = connection.prepare_cached(&format!("DELETE FROM {table} WHERE key = ?"))?;
    values.iter().try_for_each(|(key, value)| {
        value
            .as_ref()
            .map_or_else(
                || remove.execute([&key[..]]),
                |value| put.execute([&key[..], value]),
            )
            .map(drop)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn open(folder: &tempfile::TempDir, most_waiting_bytes: usize) -> Tables {
        let connection = Connection::open(folder.path().join("ledger")).unwrap();
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
            .unwrap();
        Tables {
            most_waiting_bytes,
            ..Tables::new(connection).unwrap()
        }
    }

    fn bytes_in_memory(tables: &Tables) -> usize {
        tables
            .waiting
            .iter()
            .map(|(key, value)| key.len() + value.iter().flatten().count())
            .sum()
    }

    #[test]
    fn large_keys_and_values_stay_within_the_limit_and_none_is_lost() {
        const LIMIT: usize = 50_000;
        for (key_bytes, value_bytes) in [(8, 500), (280, 10)] {
            let folder = tempfile::tempdir().unwrap();
            let mut random = fastrand::Rng::with_seed(1);
            let mut tables = open(&folder, LIMIT);
            let mut all = BTreeMap::new();
            for number in 0..100 {
                let mut pair = || {
                    (
                        (0..key_bytes).map(|_| random.u8(b'a'..=b'y')).collect(),
                        vec![number; value_bytes],
                    )
                };
                let put: Vec<Pair> = (0..20).map(|_| pair()).collect();
                all.extend(put.clone());
                tables.begin("BEGIN IMMEDIATE").unwrap();
                tables
                    .write(Writes {
                        put,
                        ..Writes::default()
                    })
                    .unwrap();
                tables.commit().unwrap();
                assert!(bytes_in_memory(&tables) <= LIMIT);

                let mut restarted = open(&folder, LIMIT);
                restarted.begin("BEGIN").unwrap();
                // The journal also has values that have settled, until a whole pass over the keys has ended.
                assert!(bytes_in_memory(&restarted) <= 8 * LIMIT);
                let stored = restarted
                    .scan(Key::from_slice(b"a")..Key::from_slice(b"z"), usize::MAX)
                    .unwrap();
                assert_eq!(stored, Vec::from_iter(all.clone()));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(48))]

        /// Two processes share the file, and either may be replaced at any moment.
        #[test]
        fn it_reads_as_a_map_does_however_far_its_values_have_settled(seed: u64, limit in 4..60usize) {
            let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
            let open = || open(&folder, limit);
            let (mut processes, mut committed) = ([open(), open()], BTreeMap::new());
            for value in 0..120u8 {
                let (tables, mut model) = (&mut processes[usize::from(random.u8(..12) == 0)], committed.clone());
                tables.begin("BEGIN IMMEDIATE").unwrap();
                let kind = if random.u8(..6) == 0 { b'L' } else { b's' };
                let key = |last| Key::from_slice(&[kind, last]);
                let (key, range) = (key(random.u8(..12)), key(random.u8(..6))..key(random.u8(6..13)));
                match random.u8(..12) {
                    0 => (model.retain(|key, _| !range.contains(key)), tables.write(Writes { clear: vec![range.clone()], ..Writes::default() })).1,
                    1..3 => (model.remove(&key), tables.write(Writes { remove: vec![key.clone()], ..Writes::default() })).1,
                    3..7 => tables.settle(random.usize(1..3)),
                    _ => (model.insert(key.clone(), vec![value]), tables.write(Writes { put: vec![(key.clone(), vec![value])], ..Writes::default() })).1,
                }.unwrap();
                let limit = random.usize(1..12);
                let expected: Vec<_> = model.range(range.clone()).take(limit).map(|(key, value)| (key.clone(), value.clone())).collect();
                prop_assert_eq!(tables.scan(range, limit).unwrap(), expected);
                prop_assert_eq!(tables.get(std::slice::from_ref(&key)).unwrap(), [model.get(&key).cloned()]);
                prop_assert_eq!(tables.waiting_bytes, bytes_in_memory(tables));
                if random.u8(..10) > 0 {
                    tables.commit().unwrap();
                    committed = model;
                }
                if random.u8(..20) == 0 { *tables = open() } else { tables.end() }
            }
            let [tables, _] = &mut processes;
            tables.begin("BEGIN IMMEDIATE").unwrap();
            (0..20).for_each(|_| tables.settle(2).unwrap());
            prop_assert_eq!(tables.unsettled(), None);
        }
    }
}
