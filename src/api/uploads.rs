//! Limits the memory of bodies that are still arriving at the public listener.
//!
//! A signature covers the whole body, so until it has arrived a game server looks like any other
//! client. A new upload is therefore never refused for lack of memory. Another is evicted instead:
//! the one that has gone longest without progress, preferably from an address that has many
//! uploads.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv6Addr},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

const MAX_BYTES: usize = 64 << 20;
/// The memory of an upload's connection buffers, which is counted on top of its body.
const OVERHEAD: usize = 48 << 10;
/// An upload must receive this many bytes to count as making progress. Otherwise a trickle of
/// single bytes would protect it from eviction.
const PROGRESS: usize = 16 << 10;
/// An address with at most this many uploads loses one only if no address has more than this.
const FEW_UPLOADS: usize = 8;

pub static UPLOADS: Uploads = Uploads::new(MAX_BYTES);

pub struct Uploads {
    max_bytes: usize,
    queue: Mutex<Queue>,
}

struct Queue {
    /// The uploads by the sequence number of their last progress, so the one that has stalled
    /// longest is first.
    by_progress: BTreeMap<u64, Entry>,
    count_by_address: BTreeMap<IpAddr, usize>,
    last_sequence: u64,
    used: usize,
}

struct Entry {
    address: IpAddr,
    bytes: usize,
    /// Dropping this tells the upload that it has been evicted.
    _eviction: oneshot::Sender<()>,
}

/// One upload's share of the memory, which is returned when this is dropped.
pub struct Upload<'a> {
    uploads: &'a Uploads,
    sequence: u64,
    length_at_last_progress: usize,
}

impl Queue {
    fn next_sequence(&mut self) -> u64 {
        self.last_sequence += 1;
        self.last_sequence
    }

    fn insert(&mut self, sequence: u64, entry: Entry) {
        self.used += entry.bytes;
        *self.count_by_address.entry(entry.address).or_default() += 1;
        self.by_progress.insert(sequence, entry);
    }

    fn remove(&mut self, sequence: u64) -> Option<Entry> {
        let entry = self.by_progress.remove(&sequence)?;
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

    fn next_to_evict(&self) -> Option<u64> {
        let is_one_of_many = |entry: &Entry| self.count_by_address[&entry.address] > FEW_UPLOADS;
        let of_many = self
            .by_progress
            .iter()
            .find(|(_, entry)| is_one_of_many(entry));
        of_many
            .or(self.by_progress.first_key_value())
            .map(|(sequence, _)| *sequence)
    }

    fn shrink_to(&mut self, max_bytes: usize) {
        while self.used > max_bytes
            && let Some(sequence) = self.next_to_evict()
        {
            self.remove(sequence);
        }
    }
}

impl Uploads {
    const fn new(max_bytes: usize) -> Self {
        let queue = Queue {
            by_progress: BTreeMap::new(),
            count_by_address: BTreeMap::new(),
            last_sequence: 0,
            used: 0,
        };
        Self {
            max_bytes,
            queue: Mutex::new(queue),
        }
    }

    /// The receiver completes if the upload is evicted.
    pub fn begin(&self, address: IpAddr) -> (Upload<'_>, oneshot::Receiver<()>) {
        let address = match address {
            IpAddr::V4(_) => address,
            // One IPv6 subscriber has a whole /64.
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
        };
        let (sender, evicted) = oneshot::channel();
        let mut queue = self.queue.lock();
        let sequence = queue.next_sequence();
        queue.insert(
            sequence,
            Entry {
                address,
                bytes: OVERHEAD,
                _eviction: sender,
            },
        );
        queue.shrink_to(self.max_bytes);
        (
            Upload {
                uploads: self,
                sequence,
                length_at_last_progress: 0,
            },
            evicted,
        )
    }
}

impl Upload<'_> {
    /// Records that `length` bytes have arrived, in a buffer of `capacity`.
    pub fn grow(&mut self, length: usize, capacity: usize) {
        let mut queue = self.uploads.queue.lock();
        let Some(entry) = queue.remove(self.sequence) else {
            return;
        };
        if length >= self.length_at_last_progress + PROGRESS {
            self.sequence = queue.next_sequence();
            self.length_at_last_progress = length;
        }
        queue.insert(
            self.sequence,
            Entry {
                bytes: OVERHEAD + capacity,
                ..entry
            },
        );
        queue.shrink_to(self.uploads.max_bytes);
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        self.uploads.queue.lock().remove(self.sequence);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn a_trickle_is_evicted_before_an_older_upload_that_makes_progress() {
        let address = IpAddr::from([192, 0, 2, 1]);
        let uploads = Uploads::new(3 * OVERHEAD);
        let (mut steady, mut steady_evicted) = uploads.begin(address);
        let (mut trickle, mut trickle_evicted) = uploads.begin(address);
        steady.grow(PROGRESS, PROGRESS);
        trickle.grow(PROGRESS - 1, PROGRESS);
        let newcomer = uploads.begin(address);
        assert_eq!(trickle_evicted.try_recv(), Err(TryRecvError::Closed));
        assert_eq!(steady_evicted.try_recv(), Err(TryRecvError::Empty));
        drop((steady, trickle, newcomer));
        assert_eq!(uploads.queue.lock().used, 0);
    }
}
