//! The frame log's entries, and the board that results from reading them in order.
//!
//! Each entry names the one before it, and its position has the checksum of the board after it. So a reader
//! either has exactly the board that the publisher had, or an error.

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    diff::Diff,
    redaction::Redactions,
    row::{Row, Rows},
    snapshot::{Header, Snapshot, TOP, Version},
};

/// How far back a viewer may watch, and so how much history is kept.
pub const MAX_DELAY: Duration = Duration::from_secs(300);
/// Any run of this many entries contains a whole board.
pub const WHOLE_EVERY: usize = 30;
const WHOLE_EVERY_MS: u64 = 30_000;

/// An entry's position in the log. After a rollback one time can name two boards; the checksum keeps them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub ms: u64,
    pub checksum: u64,
}

/// An entry in the form in which it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub position: Position,
    pub bytes: Bytes,
}

/// A reading of the store's clock, and the tick that it falls in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tick {
    pub now_ms: u64,
    pub length_ms: u64,
}

impl Tick {
    pub const UNTIL_STALE: u64 = 3;
    pub const LENGTHS: RangeInclusive<Duration> =
        Duration::from_millis(20)..=Duration::from_secs(60);

    pub fn new(now_ms: u64, length: Duration) -> Self {
        Self {
            now_ms,
            length_ms: length.as_millis() as u64,
        }
    }

    pub fn elapsed_ms(self) -> u64 {
        self.now_ms % self.length_ms
    }

    /// Returns the time at which a board that was last published in this tick becomes stale.
    pub fn stale_at_ms(self) -> u64 {
        self.span().start + Self::UNTIL_STALE * self.length_ms
    }

    pub fn span(self) -> Range<u64> {
        let start = self.now_ms - self.elapsed_ms();
        start..start + self.length_ms
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    tick: Tick,
    body: Body,
    #[serde(default, skip_serializing_if = "Redactions::is_default")]
    redactions: Redactions,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Whole {
        header: Arc<Header>,
        version: Version,
        rows: Rows,
    },
    Changed {
        after: Position,
        diff: Diff,
    },
    Quiet {
        after: Position,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum BrokenEntry {
    #[error("an entry of the frame log cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("an entry of the frame log follows one that was not read")]
    Gap,
    #[error("an entry of the frame log does not give the board that its checksum names")]
    WrongBoard,
    #[error("an entry of the frame log claims a tick of {0} ms")]
    TickLength(u64),
}

/// The board as of one entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub position: Position,
    /// When the entry was written.
    pub tick: Tick,
    pub snapshot: Arc<Snapshot>,
    /// These redactions apply to the boards of all earlier entries.
    pub redactions: Redactions,
    entries_since_whole: usize,
}

impl Head {
    /// Writes the entry that takes the log from `previous` to `rows`, at a position above `floor_ms`.
    pub fn write(
        previous: Option<&Self>,
        header: &Arc<Header>,
        rows: Rows,
        tick: Tick,
        floor_ms: u64,
    ) -> (Self, Record) {
        let redactions = Redactions::none_after(previous.map_or(0, |head| head.redactions.up_to));
        Self::write_redacting(previous, header, rows, tick, floor_ms, redactions)
    }

    /// Works like `write`, for an entry that also carries redactions of the earlier boards.
    pub fn write_redacting(
        previous: Option<&Self>,
        header: &Arc<Header>,
        rows: Rows,
        tick: Tick,
        floor_ms: u64,
        redactions: Redactions,
    ) -> (Self, Record) {
        let ms = tick
            .span()
            .start
            .max(floor_ms.max(previous.map_or(0, |head| head.position.ms)) + 1);
        let previous = previous.filter(|head| head.snapshot.header == *header);
        let unchanged = previous.filter(|head| head.snapshot.rows == rows);
        let snapshot = match unchanged {
            Some(head) => head.snapshot.clone(),
            None => Arc::new(Snapshot {
                header: header.clone(),
                version: Version(ms),
                rows,
            }),
        };

        let base = previous.filter(|head| !head.is_whole_board_due(tick));
        let body = match base {
            None => Body::Whole {
                header: header.clone(),
                version: snapshot.version,
                rows: snapshot.rows.clone(),
            },
            Some(head) if unchanged.is_some() => Body::Quiet {
                after: head.position,
            },
            Some(head) => Body::Changed {
                after: head.position,
                diff: Diff::between(&head.snapshot.rows, &snapshot.rows, TOP),
            },
        };
        let checksum = unchanged.map_or_else(|| snapshot.checksum(), |head| head.position.checksum);
        let position = Position { ms, checksum };
        let entry = Entry {
            tick,
            body,
            redactions,
        };
        let bytes = serde_json::to_vec(&entry)
            .expect("entries have only string keys")
            .into_boxed_slice()
            .into();
        let entries_since_whole = base.map_or(0, |head| head.entries_since_whole + 1);
        (
            Self {
                position,
                tick,
                snapshot,
                redactions: entry.redactions,
                entries_since_whole,
            },
            Record { position, bytes },
        )
    }

    fn is_whole_board_due(&self, tick: Tick) -> bool {
        let entries = self.entries_since_whole + 1;
        entries >= WHOLE_EVERY || (entries as u64 + 1) * tick.length_ms > WHOLE_EVERY_MS
    }

    /// Reads the entry that follows `previous`. A whole board needs nothing before it.
    pub fn read(previous: Option<&Self>, record: &Record) -> Result<Self, BrokenEntry> {
        let Entry {
            tick,
            body,
            redactions,
        } = serde_json::from_slice(&record.bytes)?;
        if !Tick::LENGTHS.contains(&Duration::from_millis(tick.length_ms)) {
            return Err(BrokenEntry::TickLength(tick.length_ms));
        }
        let base = |after| {
            previous
                .filter(|head| head.position == after)
                .ok_or(BrokenEntry::Gap)
        };
        let (snapshot, entries_since_whole) = match body {
            Body::Whole {
                header,
                version,
                mut rows,
            } => {
                share_labels(&mut rows, previous.map_or(&[], |head| &head.snapshot.rows));
                (
                    Arc::new(Snapshot {
                        header,
                        version,
                        rows,
                    }),
                    0,
                )
            }
            Body::Quiet { after } => {
                let head = base(after)?;
                (head.snapshot.clone(), head.entries_since_whole + 1)
            }
            Body::Changed { after, mut diff } => {
                let head = base(after)?;
                share_labels(
                    diff.changes.iter_mut().map(|change| &mut change.row),
                    &head.snapshot.rows,
                );
                let rows = diff
                    .apply(&head.snapshot.rows, TOP)
                    .map_err(|_| BrokenEntry::WrongBoard)?;
                let version = Version(record.position.ms);
                let snapshot = Snapshot {
                    header: head.snapshot.header.clone(),
                    version,
                    rows,
                };
                (Arc::new(snapshot), head.entries_since_whole + 1)
            }
        };
        if snapshot.checksum() != record.position.checksum {
            return Err(BrokenEntry::WrongBoard);
        }
        Ok(Self {
            position: record.position,
            tick,
            snapshot,
            redactions,
            entries_since_whole,
        })
    }

    /// Reads consecutive entries. After a broken one, entries are skipped up to the next whole board.
    pub fn replay(start: Option<Self>, records: &[Record]) -> impl Iterator<Item = Self> {
        let mut head = start;
        records.iter().filter_map(move |record| {
            head = Some(Self::read(head.as_ref(), record).ok()?);
            head.clone()
        })
    }
}

/// Labels are most of a row's memory and seldom change, so a row takes over those of its earlier version.
fn share_labels<'a>(rows: impl IntoIterator<Item = &'a mut Arc<Row>>, earlier: &[Arc<Row>]) {
    for row in rows {
        if let Some(old) = earlier
            .iter()
            .find(|old| old.player_id == row.player_id)
            .filter(|old| old.meta == row.meta)
        {
            Arc::make_mut(row).meta = old.meta.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_rows, header, rows, seeded};

    fn at(now_ms: u64) -> Tick {
        Tick {
            now_ms,
            length_ms: 1000,
        }
    }

    fn log_of(boards: Vec<Rows>, length_ms: u64) -> (Vec<Head>, Vec<Record>) {
        let mut heads = Vec::new();
        let mut records = Vec::new();
        for (rows, number) in boards.into_iter().zip(1..) {
            let tick = Tick {
                now_ms: number * length_ms + 3,
                length_ms,
            };
            let (head, record) = Head::write(heads.last(), &header(), rows, tick, 0);
            heads.push(head);
            records.push(record);
        }
        (heads, records)
    }

    #[test]
    fn a_quiet_board_moves_the_head_and_keeps_its_version() {
        let (heads, _) = log_of(vec![rows("a1"); 40], 1000);
        assert_eq!(
            (heads[39].position.ms, heads[39].snapshot.version),
            (40_000, Version(1000))
        );
    }

    #[test]
    fn versions_rise_when_the_clock_steps_back() {
        let (first, _) = Head::write(None, &header(), rows("a1"), at(9000), 0);
        let (second, _) = Head::write(Some(&first), &header(), rows("a2"), at(2000), 0);
        let (after_flush, _) =
            Head::write(None, &header(), rows("a3"), at(3000), second.position.ms);
        assert_eq!(
            [first, second, after_flush].map(|head| head.snapshot.version.0),
            [9000, 9001, 9002]
        );
    }

    #[test]
    fn an_entry_from_another_history_is_refused() {
        let (ours, _) = log_of(vec![rows("a1")], 1000);
        let (_, theirs) = log_of(vec![rows("b1"), rows("b2")], 1000);
        assert!(matches!(
            Head::read(ours.last(), &theirs[1]),
            Err(BrokenEntry::Gap)
        ));
    }

    #[test]
    fn a_damaged_entry_is_refused() {
        let (_, records) = log_of(vec![rows("zed1")], 1000);
        let bytes = String::from_utf8_lossy(&records[0].bytes)
            .replace("zed", "zee")
            .into();
        assert!(matches!(
            Head::read(
                None,
                &Record {
                    bytes,
                    ..records[0]
                }
            ),
            Err(BrokenEntry::WrongBoard)
        ));
    }

    #[test]
    fn whole_boards_are_at_most_thirty_entries_and_thirty_seconds_apart() {
        for (length_ms, apart) in [(20, 30), (1000, 30), (7000, 4), (60_000, 1)] {
            let (_, records) = log_of(vec![rows("a1"); 61], length_ms);
            let wholes: Vec<usize> = (0..61)
                .filter(|&index| Head::read(None, &records[index]).is_ok())
                .collect();
            assert_eq!(wholes, (0..61).step_by(apart).collect::<Vec<_>>());
        }
    }

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn a_reader_rebuilds_what_was_written(boards in prop::collection::vec(any_rows(), WHOLE_EVERY..70)) {
            let (heads, records) = log_of(boards, 1000);
            prop_assert_eq!(&Head::replay(None, &records).collect::<Vec<_>>(), &heads);
            let newest = Head::replay(None, &records[records.len() - WHOLE_EVERY..]).last();
            prop_assert_eq!(newest.as_ref(), heads.last());
        }
    }
}
