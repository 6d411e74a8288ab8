//! Limits how much a gateway reads and stores for all followed players. Past these limits, their frames come less
//! often.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicUsize, Ordering},
};

use governor::{
    Quota, RateLimiter,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};

use crate::gateway::clock::Monotonic;

/// Reads also cost the gateway's own CPU, so a large `read_budget` raises the rate only up to this.
const MAX_READS_PER_SECOND: u32 = 4000;
/// A page counts as one read, and one more for each this many rows.
const ROWS_PER_READ: usize = 50;
/// A lookup counts as this many reads, which by default keeps a crowd of newcomers to 500 commands a second.
pub const READS_PER_LOOKUP: u32 = 2;
/// With their names and labels, this many rows take roughly 70 MB.
const MAX_STORED_ROWS: usize = 400_000;

/// Near overload, the players without priority are read only once in this many ticks.
pub const TICKS_PER_READ_NEAR_OVERLOAD: u64 = 4;

type Limiter = RateLimiter<NotKeyed, InMemoryState, Monotonic, NoOpMiddleware<std::time::Duration>>;

pub struct ReadBudget {
    per_second: NonZeroU32,
    without_priority: Limiter,
    /// Players with priority have a second budget of the same size, so that no crowd slows them down.
    with_priority: Limiter,
    pub(super) stored_rows: AtomicUsize,
}

impl ReadBudget {
    /// The rate is half of the gateway's `read_budget`, and is counted separately, so using it up never brings on
    /// shedding.
    pub fn new(read_budget: NonZeroU32) -> Self {
        // The rate must be at least the cost of the largest page, or that could never be read.
        let per_second = NonZeroU32::new((read_budget.get() / 2).clamp(10, MAX_READS_PER_SECOND))
            .expect("it is over 0");
        let limiter = || RateLimiter::direct_with_clock(Quota::per_second(per_second), Monotonic);
        Self {
            per_second,
            without_priority: limiter(),
            with_priority: limiter(),
            stored_rows: AtomicUsize::new(0),
        }
    }

    /// Lookups may use half of a tick's reads, so that the players who have been found are still read.
    pub(super) fn lookups_per_tick(&self, tick_ms: u64) -> usize {
        (u64::from(self.per_second.get() / 2 / READS_PER_LOOKUP) * tick_ms.min(1000)).div_ceil(1000)
            as usize
    }

    pub(super) fn cost_of_page(rows: usize) -> u32 {
        1 + (rows / ROWS_PER_READ) as u32
    }

    pub(super) fn has_room_for_all_history(&self) -> bool {
        self.stored_rows.load(Ordering::Relaxed) < MAX_STORED_ROWS * 3 / 4
    }

    pub(super) fn is_full(&self) -> bool {
        self.stored_rows.load(Ordering::Relaxed) >= MAX_STORED_ROWS
    }

    pub(super) fn try_spend(&self, reads: u32, has_priority: bool) -> bool {
        let limiter = if has_priority {
            &self.with_priority
        } else {
            &self.without_priority
        };
        let has_room = has_priority || !self.is_full();
        has_room
            && NonZeroU32::new(reads)
                .is_none_or(|reads| limiter.check_n(reads).is_ok_and(|allowed| allowed.is_ok()))
    }
}
