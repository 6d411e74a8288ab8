//! How many players lie between fences of whole sort keys. No two players share a key, so any bucket can be split,
//! however many are tied.

use std::{ops::Range, sync::Arc};

use serde_bytes::ByteBuf;

/// Runs that are redrawn join up across fewer players than this, since one long read beats many short ones.
const SHORT_GAP: usize = 256;

pub type Fences = Arc<Vec<ByteBuf>>;

/// A bucket reaches from the fence before it up to, but not including, its own. The last has none.
#[derive(Clone, Debug)]
pub struct Histogram {
    pub fences: Fences,
    pub counts: Vec<usize>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            fences: Fences::default(),
            counts: vec![0],
        }
    }
}

/// How many players a bucket may have.
#[derive(Clone, Copy)]
struct Room {
    players: usize,
    exact_top: usize,
}

impl Room {
    /// Its middle is then within 0.1% of the players, or 1, of both ends. Near the exact tier it is smaller still.
    fn after(self, ahead: usize) -> usize {
        (2 * (self.players / 1000).max(1) + 1)
            .min(ahead.max(self.exact_top) / 16)
            .max(1)
    }
}

/// New buckets for a run of old ones. It is given their keys in order.
pub struct Redraw {
    run: Range<usize>,
    room: Room,
    ahead: usize,
    drawn: (Vec<ByteBuf>, Vec<usize>),
}

impl Redraw {
    pub fn push(&mut self, key: &[u8]) {
        let (fences, counts) = &mut self.drawn;
        match counts
            .last_mut()
            .filter(|count| **count < self.room.after(self.ahead).div_ceil(2))
        {
            Some(count) => *count += 1,
            None => {
                self.ahead += counts.last().copied().unwrap_or(0);
                fences.push(key.to_vec().into());
                counts.push(1);
            }
        }
    }
}

impl Histogram {
    pub fn bucket_of(&self, key: &[u8]) -> usize {
        self.fences.partition_point(|fence| &fence[..] <= key)
    }

    pub fn ahead_of(&self, bucket: usize) -> usize {
        self.counts[..bucket].iter().sum()
    }

    pub fn players(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The key at which a bucket begins, which for the first is empty. `None` past the last.
    pub fn start_of(&self, bucket: usize) -> Option<&[u8]> {
        bucket
            .checked_sub(1)
            .map_or(Some(&[]), |before| Some(self.fences.get(before)?))
    }

    /// How many players come before each bucket.
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        self.counts.iter().scan(0, |ahead, count| {
            Some(std::mem::replace(ahead, *ahead + count))
        })
    }

    /// How many are ahead of the player with this key, and by how much that may be wrong.
    pub fn estimate(&self, key: &[u8]) -> (usize, usize) {
        let bucket = self.bucket_of(key);
        (
            self.ahead_of(bucket) + self.counts[bucket] / 2,
            self.counts[bucket] / 2,
        )
    }

    /// The first fence with at least this many players before it, and their number.
    pub fn fence_after(&self, players: usize) -> Option<(&[u8], usize)> {
        let (bucket, ahead) = self
            .starts()
            .enumerate()
            .find(|(_, ahead)| *ahead >= players)?;
        self.start_of(bucket).zip(Some(ahead))
    }

    /// The runs that have a bucket with too many players, the last first, so that they can be replaced in turn.
    pub fn crowded(&self, exact_top: usize) -> Vec<Redraw> {
        let (room, mut runs, mut passed) = (
            Room {
                players: self.players(),
                exact_top,
            },
            Vec::<Redraw>::new(),
            0,
        );
        for (bucket, ahead) in self
            .starts()
            .enumerate()
            .filter(|&(at, ahead)| self.counts[at] > room.after(ahead))
        {
            match runs.last_mut().filter(|_| ahead - passed < SHORT_GAP) {
                Some(last) => last.run.end = bucket + 1,
                None => runs.push(Redraw {
                    run: bucket..bucket + 1,
                    room,
                    ahead,
                    drawn: (Vec::new(), vec![0]),
                }),
            }
            passed = ahead + self.counts[bucket];
        }
        runs.reverse();
        runs
    }

    /// Where a run's keys begin, and where they end unless that is the end of the board.
    pub fn span(&self, Redraw { run, .. }: &Redraw) -> (&[u8], Option<&[u8]>) {
        (
            self.start_of(run.start).unwrap_or_default(),
            self.start_of(run.end),
        )
    }

    /// Says whether the run had as many keys as it was counted to have.
    pub fn replace(
        &mut self,
        Redraw {
            run,
            drawn: (fences, counts),
            ..
        }: Redraw,
    ) -> bool {
        let found: usize = counts.iter().sum();
        Arc::make_mut(&mut self.fences).splice(run.start..run.end - 1, fences);
        self.counts.splice(run, counts).sum::<usize>() == found
    }

    /// Joins neighbours that together fill at most two thirds of a bucket.
    pub fn thin(&mut self, exact_top: usize) {
        let (room, mut ahead) = (
            Room {
                players: self.players(),
                exact_top,
            },
            0,
        );
        let (mut fences, mut counts) = (Vec::new(), vec![self.counts[0]]);
        for (fence, &count) in std::mem::take(Arc::make_mut(&mut self.fences))
            .into_iter()
            .zip(&self.counts[1..])
        {
            let last = counts.last_mut().expect("there is a first");
            if *last + count <= room.after(ahead) * 2 / 3 {
                *last += count;
            } else {
                ahead += *last;
                fences.push(fence);
                counts.push(count);
            }
        }
        *self = Self {
            fences: fences.into(),
            counts,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_rank_is_within_its_bound_as_players_crowd_in_and_leave() {
        let mut random = fastrand::Rng::with_seed(5);
        let shapes: [fn(f64) -> u32; 3] = [
            |x| (x * 1e6) as u32,
            |x| u32::MAX - x.powf(-1.5) as u32,
            |x| (x * 1.1) as u32,
        ];
        for shape in shapes {
            let (mut histogram, mut keys) = (Histogram::default(), BTreeSet::<Vec<u8>>::new());
            for round in 0..40u32 {
                let is_leaving =
                    |key: &Vec<u8>| round >= 30 && key[7].is_multiple_of(round as u8 - 28);
                for key in keys.extract_if(.., is_leaving) {
                    let bucket = histogram.bucket_of(&key);
                    histogram.counts[bucket] -= 1;
                }
                for number in 0..if round < 30 { round * round * 3 } else { 5 } {
                    let key = [shape(random.f64()), round << 16 | number]
                        .map(u32::to_be_bytes)
                        .concat();
                    let bucket = histogram.bucket_of(&key);
                    histogram.counts[bucket] += usize::from(keys.insert(key));
                }
                for mut redraw in histogram.crowded(100) {
                    let (start, end) = histogram.span(&redraw);
                    keys.range(start.to_vec()..end.unwrap_or(&[255; 9]).to_vec())
                        .for_each(|key| redraw.push(key));
                    assert!(histogram.replace(redraw));
                }
                histogram.thin(100);
                assert!(histogram.counts.len() < 2500 && histogram.crowded(100).is_empty());
                for (ahead, key) in keys.iter().enumerate().step_by(7) {
                    let (estimate, bound) = histogram.estimate(key);
                    assert!(
                        estimate.abs_diff(ahead) <= bound && bound <= (keys.len() / 1000).max(1)
                    );
                }
            }
        }
    }
}
