//! How much of a board's log to keep: enough for the longest delay, unless that takes too many bytes.

use std::collections::VecDeque;

use crate::frame::{MAX_DELAY, Record, Tick, WHOLE_EVERY};

const MAX_BYTES: usize = 16 << 20;

/// The sizes of the newest entries that this publisher wrote or read.
#[derive(Default)]
pub struct Retention {
    sizes: VecDeque<usize>,
}

impl Retention {
    pub fn record_size(&mut self, record: &Record) {
        self.sizes.push_back(record.bytes.len());
    }

    /// Returns how many entries to keep once `next` is appended. It counts entries, not time, so that neither an outage
    /// nor a jump of the clock trims away the board that a delayed viewer needs.
    pub fn keep(&mut self, next: &Record, tick: Tick) -> usize {
        let needed =
            (MAX_DELAY.as_millis() as u64).div_ceil(tick.length_ms) as usize + WHOLE_EVERY + 1;
        self.sizes.drain(..self.sizes.len().saturating_sub(needed));
        let mut bytes = next.bytes.len();
        let first_too_many = self.sizes.iter().rev().position(|size| {
            bytes += size;
            bytes > MAX_BYTES
        });
        first_too_many.map_or(needed, |older| (older + 1).clamp(WHOLE_EVERY, needed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::Position;

    fn kept_after_many(size: usize) -> usize {
        let record = Record {
            position: Position { ms: 0, checksum: 0 },
            bytes: vec![0; size].into(),
        };
        let mut retention = Retention::default();
        (0..1000).for_each(|_| retention.record_size(&record));
        retention.keep(
            &record,
            Tick {
                now_ms: 0,
                length_ms: 1000,
            },
        )
    }

    #[test]
    fn small_entries_cover_the_longest_delay_and_a_whole_board_before_it() {
        assert_eq!(kept_after_many(7000), 331);
    }

    #[test]
    fn large_entries_stop_at_the_byte_cap_but_keep_a_whole_board() {
        assert_eq!(kept_after_many(128 << 10), 128);
        assert_eq!(kept_after_many(4 << 20), WHOLE_EVERY);
    }
}
