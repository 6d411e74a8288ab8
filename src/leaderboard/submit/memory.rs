//! The memory that signed results may take while they wait, shared among boards so that none can use it all.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{board::BoardId, leaderboard::rules::fault::Fault};

const MOST_BYTES: usize = 128 << 20;
/// A board may hold this many times what it leaves free. One that is locked then stops at four fifths of the memory,
/// and any number of them still leave room for the others.
const SHARE_PER_FREE_BYTE: usize = 4;

#[derive(Default)]
struct Usage {
    total: usize,
    by_board: HashMap<BoardId, usize>,
}

#[derive(Default)]
pub struct ResultMemory(Arc<Mutex<Usage>>);

/// A part of the memory, which is given back when this is dropped.
pub struct Reservation {
    usage: Arc<Mutex<Usage>>,
    board: BoardId,
    bytes: usize,
}

impl ResultMemory {
    pub fn reserve(&self, board: &BoardId, bytes: usize) -> Result<Reservation, Fault> {
        let mut reservation = Reservation {
            usage: self.0.clone(),
            board: board.clone(),
            bytes: 0,
        };
        reservation.grow(bytes).map(|()| reservation)
    }
}

impl Reservation {
    pub(super) fn grow(&mut self, bytes: usize) -> Result<(), Fault> {
        let usage = &mut *self.usage.lock();
        let own = usage.by_board.entry(self.board.clone()).or_default();
        let left_free = MOST_BYTES.saturating_sub(usage.total + bytes);
        if *own + bytes > left_free * SHARE_PER_FREE_BYTE {
            return Err(Fault::QueueFull);
        }
        *own += bytes;
        usage.total += bytes;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let usage = &mut *self.usage.lock();
        usage.total -= self.bytes;
        if let Some(own) = usage.by_board.get_mut(&self.board) {
            *own -= self.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boards_that_never_give_memory_back_leave_room_for_another() {
        let memory = ResultMemory::default();
        let fill = |board: &str| -> Vec<_> {
            std::iter::from_fn(|| memory.reserve(&board.parse().unwrap(), 1 << 20).ok()).collect()
        };
        let first = fill("g/a");
        let second = fill("g/b");
        assert_eq!([first.len(), second.len(), fill("g/c").len()], [102, 20, 4]);
        drop((first, second));
        assert_eq!(fill("g/c").len(), 102);
    }
}
