//! The memory of bodies that are still arriving at the public listener.
//!
//! A signature covers the body, so until it is whole nobody can tell a game server from a stranger. An upload is
//! therefore never refused for lack of room. Another gives way to it: the one that has gone longest without progress,
//! among those of the addresses that have many.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv6Addr},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

const ROOM: usize = 64 << 20;
/// What an upload costs beside its body, in the buffers of its connection.
const OVERHEAD: usize = 48 << 10;
/// Less than this is no progress, or a trickle of single bytes would keep a place.
const PROGRESS: usize = 16 << 10;
/// An address with no more uploads than this loses one only if no address has more.
const FEW_UPLOADS: usize = 8;

pub static UPLOADS: Uploads = Uploads::new(ROOM);

pub struct Uploads {
    room: usize,
    queue: Mutex<Queue>,
}

struct Queue {
    /// By the turn at which each last made progress.
    by_progress: BTreeMap<u64, Entry>,
    count_by_address: BTreeMap<IpAddr, usize>,
    turns: u64,
    used: usize,
}

struct Entry {
    address: IpAddr,
    bytes: usize,
    /// Dropping it tells the upload to give way.
    _keep_going: oneshot::Sender<()>,
}

/// A place among the uploads, given back when it is dropped.
pub struct Upload<'a> {
    uploads: &'a Uploads,
    turn: u64,
    length_at_turn: usize,
}

impl Queue {
    fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    fn insert(&mut self, turn: u64, entry: Entry) {
        self.used += entry.bytes;
        *self.count_by_address.entry(entry.address).or_default() += 1;
        self.by_progress.insert(turn, entry);
    }

    fn remove(&mut self, turn: u64) -> Option<Entry> {
        let entry = self.by_progress.remove(&turn)?;
        self.used -= entry.bytes;
        let count = self
            .count_by_address
            .get_mut(&entry.address)
            .expect("every entry is counted");
        *count -= 1;
        if *count == 0 {
            self.count_by_address.remove(&entry.address);
        }
        Some(entry)
    }

    fn next_to_give_way(&self) -> Option<u64> {
        let is_one_of_many = |entry: &Entry| self.count_by_address[&entry.address] > FEW_UPLOADS;
        let of_many = self
            .by_progress
            .iter()
            .find(|(_, entry)| is_one_of_many(entry));
        of_many
            .or(self.by_progress.first_key_value())
            .map(|(turn, _)| *turn)
    }

    fn shrink_to(&mut self, room: usize) {
        while self.used > room
            && let Some(turn) = self.next_to_give_way()
        {
            self.remove(turn);
        }
    }
}

impl Uploads {
    const fn new(room: usize) -> Self {
        let queue = Queue {
            by_progress: BTreeMap::new(),
            count_by_address: BTreeMap::new(),
            turns: 0,
            used: 0,
        };
        Self {
            room,
            queue: Mutex::new(queue),
        }
    }

    /// The receiver ends when the upload must give way.
    pub fn begin(&self, address: IpAddr) -> (Upload<'_>, oneshot::Receiver<()>) {
        let address = match address {
            IpAddr::V4(_) => address,
            // One IPv6 subscriber has a whole /64.
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
        };
        let (sender, displaced) = oneshot::channel();
        let mut queue = self.queue.lock();
        let turn = queue.next_turn();
        queue.insert(
            turn,
            Entry {
                address,
                bytes: OVERHEAD,
                _keep_going: sender,
            },
        );
        queue.shrink_to(self.room);
        (
            Upload {
                uploads: self,
                turn,
                length_at_turn: 0,
            },
            displaced,
        )
    }
}

impl Upload<'_> {
    /// Records that `length` bytes have arrived, in a buffer of `capacity`.
    pub fn grow(&mut self, length: usize, capacity: usize) {
        let mut queue = self.uploads.queue.lock();
        let Some(entry) = queue.remove(self.turn) else {
            return;
        };
        if length >= self.length_at_turn + PROGRESS {
            self.turn = queue.next_turn();
            self.length_at_turn = length;
        }
        queue.insert(
            self.turn,
            Entry {
                bytes: OVERHEAD + capacity,
                ..entry
            },
        );
        queue.shrink_to(self.uploads.room);
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        self.uploads.queue.lock().remove(self.turn);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn a_trickle_gives_way_before_an_older_upload_that_makes_progress() {
        let address = IpAddr::from([192, 0, 2, 1]);
        let uploads = Uploads::new(3 * OVERHEAD);
        let (mut steady, mut steady_displaced) = uploads.begin(address);
        let (mut trickle, mut trickle_displaced) = uploads.begin(address);
        steady.grow(PROGRESS, PROGRESS);
        trickle.grow(PROGRESS - 1, PROGRESS);
        let newcomer = uploads.begin(address);
        assert_eq!(trickle_displaced.try_recv(), Err(TryRecvError::Closed));
        assert_eq!(steady_displaced.try_recv(), Err(TryRecvError::Empty));
        drop((steady, trickle, newcomer));
        assert_eq!(uploads.queue.lock().used, 0);
    }
}
