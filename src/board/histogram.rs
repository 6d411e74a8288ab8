//! How many players lie between bounds that are whole sort keys.
//!
//! No two players share a sort key, so any bucket can be split, however many players are tied.

use std::{ops::Range, sync::Arc};

use serde_bytes::ByteBuf;

/// Crowded buckets are split in one run if fewer players than this lie between them, since one long read of the ledger
/// is faster than many short ones.
const SHORT_GAP: usize = 256;

pub type BucketBounds = Arc<Vec<ByteBuf>>;

/// A bucket reaches from the bound before it up to, but not including, its own. The last bucket has no bound.
#[derive(Clone, Debug)]
pub struct Histogram {
    pub bounds: BucketBounds,
    pub counts: Vec<usize>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            bounds: BucketBounds::default(),
            counts: vec![0],
        }
    }
}

/// What the histogram is for, which decides how many players a bucket may have.
#[derive(Clone, Copy)]
pub enum Resolution {
    /// Ranks below an exact tier are estimated from it.
    Estimates { exact_top: usize },
    /// Exact ranks are found by counting within one bucket, which may have at least this many players.
    Counting { players_per_bucket: usize },
}

#[derive(Clone, Copy)]
struct Capacity {
    players: usize,
    resolution: Resolution,
}

impl Capacity {
    /// Returns the capacity of a bucket that has this many players ahead of it.
    fn after(self, ahead: usize) -> usize {
        // The middle of such a bucket is within 0.1% of the players, or 1, of both its ends.
        let share = 2 * (self.players / 1000).max(1) + 1;
        match self.resolution {
            Resolution::Estimates { exact_top } => share.min(ahead.max(exact_top) / 16).max(1),
            Resolution::Counting { players_per_bucket } => share.max(players_per_bucket),
        }
    }
}

/// New buckets for a run of old ones. It is given the sort keys of the run in order.
pub struct Split {
    run: Range<usize>,
    capacity: Capacity,
    ahead: usize,
    bounds: Vec<ByteBuf>,
    counts: Vec<usize>,
}

impl Split {
    /// New buckets are half full, so that they have room to grow.
    pub fn push(&mut self, sort_key: &[u8]) {
        let last = self.counts.last_mut().expect("there is always a bucket");
        if *last < self.capacity.after(self.ahead).div_ceil(2) {
            *last += 1;
        } else {
            self.ahead += *last;
            self.bounds.push(sort_key.to_vec().into());
            self.counts.push(1);
        }
    }
}

impl Histogram {
    pub fn bucket_of(&self, sort_key: &[u8]) -> usize {
        self.bounds.partition_point(|bound| &bound[..] <= sort_key)
    }

    pub fn ahead_of(&self, bucket: usize) -> usize {
        self.counts[..bucket].iter().sum()
    }

    pub fn players(&self) -> usize {
        self.counts.iter().sum()
    }

    /// Returns the sort key at which a bucket begins, which for the first is empty, or `None` past the last bucket.
    pub fn start_of(&self, bucket: usize) -> Option<&[u8]> {
        match bucket.checked_sub(1) {
            None => Some(&[]),
            Some(before) => self.bounds.get(before).map(|bound| &bound[..]),
        }
    }

    /// Returns how many players come before each bucket.
    fn starts(&self) -> impl Iterator<Item = usize> {
        self.counts.iter().scan(0, |ahead, count| {
            Some(std::mem::replace(ahead, *ahead + count))
        })
    }

    /// Returns the start of the bucket of the player with this many ahead, and how many of those are in that bucket.
    pub fn locate(&self, ahead: usize) -> (&[u8], usize) {
        let buckets = self
            .starts()
            .enumerate()
            .take_while(|(_, start)| *start <= ahead);
        let (bucket, start) = buckets.last().expect("the first bucket starts at 0");
        (self.start_of(bucket).unwrap_or_default(), ahead - start)
    }

    /// Returns how many are ahead of the player with this sort key, and by how much that may be wrong.
    pub fn estimate(&self, sort_key: &[u8]) -> (usize, usize) {
        let bucket = self.bucket_of(sort_key);
        (
            self.ahead_of(bucket) + self.counts[bucket] / 2,
            self.counts[bucket] / 2,
        )
    }

    /// Returns the first bound with at least this many players before it, and their number.
    pub fn bound_after(&self, players: usize) -> Option<(&[u8], usize)> {
        let (bucket, ahead) = self
            .starts()
            .enumerate()
            .find(|(_, ahead)| *ahead >= players)?;
        Some((self.start_of(bucket)?, ahead))
    }

    /// Returns the runs of buckets that have too many players. The last comes first, so that they can be replaced in turn.
    pub fn crowded(&self, resolution: Resolution) -> Vec<Split> {
        let capacity = Capacity {
            players: self.players(),
            resolution,
        };
        let mut splits = Vec::<Split>::new();
        let mut end_of_last_run = 0;
        for (bucket, ahead) in self.starts().enumerate() {
            if self.counts[bucket] <= capacity.after(ahead) {
                continue;
            }
            match splits.last_mut() {
                Some(last) if ahead - end_of_last_run < SHORT_GAP => last.run.end = bucket + 1,
                _ => splits.push(Split {
                    run: bucket..bucket + 1,
                    capacity,
                    ahead,
                    bounds: Vec::new(),
                    counts: vec![0],
                }),
            }
            end_of_last_run = ahead + self.counts[bucket];
        }
        splits.reverse();
        splits
    }

    /// Returns where a run's sort keys begin, and where they end unless that is the end of the board.
    pub fn span(&self, split: &Split) -> (&[u8], Option<&[u8]>) {
        (
            self.start_of(split.run.start).unwrap_or_default(),
            self.start_of(split.run.end),
        )
    }

    /// Returns true if the run had as many sort keys as it was counted to have.
    pub fn replace(
        &mut self,
        Split {
            run,
            bounds,
            counts,
            ..
        }: Split,
    ) -> bool {
        let found: usize = counts.iter().sum();
        Arc::make_mut(&mut self.bounds).splice(run.start..run.end - 1, bounds);
        self.counts.splice(run, counts).sum::<usize>() == found
    }

    /// Joins neighbours that together fill at most two thirds of a bucket.
    pub fn join_small_buckets(&mut self, resolution: Resolution) {
        let capacity = Capacity {
            players: self.players(),
            resolution,
        };
        let mut ahead = 0;
        let mut bounds = Vec::new();
        let mut counts = vec![self.counts[0]];
        for (bound, &count) in std::mem::take(Arc::make_mut(&mut self.bounds))
            .into_iter()
            .zip(&self.counts[1..])
        {
            let last = counts.last_mut().expect("there is a first");
            if *last + count <= capacity.after(ahead) * 2 / 3 {
                *last += count;
            } else {
                ahead += *last;
                bounds.push(bound);
                counts.push(count);
            }
        }
        *self = Self {
            bounds: bounds.into(),
            counts,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const RESOLUTION: Resolution = Resolution::Estimates { exact_top: 100 };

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
                for mut split in histogram.crowded(RESOLUTION) {
                    let (start, end) = histogram.span(&split);
                    keys.range(start.to_vec()..end.unwrap_or(&[255; 9]).to_vec())
                        .for_each(|key| split.push(key));
                    assert!(histogram.replace(split));
                }
                histogram.join_small_buckets(RESOLUTION);
                assert!(histogram.counts.len() < 2500 && histogram.crowded(RESOLUTION).is_empty());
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
