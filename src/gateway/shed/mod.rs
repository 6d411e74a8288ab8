//! The shed level in force, and the measurements that it follows.
//!
//! Level 1 turns reads of the ranking off for viewers. Level 2 also turns newcomers away. Neither touches a token's
//! holder, or anyone who is connected.

mod automatic;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

pub use automatic::{AutomaticLevel, Load};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

use super::clock::{self, Millis};
use crate::metrics::METRICS;

pub const HIGHEST_LEVEL: u8 = 2;
pub const SAMPLE_EVERY: Duration = Duration::from_millis(500);
const SLOW_STORE: Duration = Duration::from_millis(250);
/// Fewer reads than this say nothing about the store, and shedding them would not help it.
const MIN_READS_FOR_LATENCY: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Levels {
    /// The level that is in force.
    pub level: u8,
    /// The level that an admin has set for the whole fleet.
    pub admin_level: Option<u8>,
    /// The level that this gateway's own load calls for.
    pub automatic_level: u8,
}

/// What has been counted since the last sample.
#[derive(Default)]
struct Counters {
    since: Millis,
    requested_reads: u32,
    reads: u32,
    read_time: Duration,
}

#[derive(Default)]
pub struct Shed {
    levels: watch::Sender<Levels>,
    automatic: Mutex<AutomaticLevel>,
    has_room_again: AtomicBool,
    is_near_overload: AtomicBool,
    counters: Mutex<Counters>,
    /// The share of its tick that the slowest recent sweep took, and the time until which it counts.
    sweep: Mutex<(f64, Millis)>,
}

impl Shed {
    pub fn levels(&self) -> Levels {
        *self.levels.borrow()
    }

    /// Returns the level that decides whether a newcomer is refused.
    ///
    /// Level 2 stays on for a while after its cause has gone. That is ignored here once there is room again, so that a
    /// client that filled the gateway and left does not keep others out.
    pub fn level_for_newcomers(&self) -> u8 {
        let levels = self.levels();
        if self.has_room_again.load(Ordering::Relaxed) {
            levels.admin_level.unwrap_or(0)
        } else {
            levels.level
        }
    }

    /// Returns true while the load is near level 1. Followed players are then read less often, which may avert it.
    pub fn is_near_overload(&self) -> bool {
        self.is_near_overload.load(Ordering::Relaxed) && self.levels().admin_level != Some(0)
    }

    pub fn subscribe(&self) -> watch::Receiver<Levels> {
        self.levels.subscribe()
    }

    pub fn record_requested_read(&self) {
        self.counters.lock().requested_reads += 1;
    }

    pub fn record_read_time(&self, took: Duration) {
        METRICS.read_time.observe(took.as_secs_f64());
        let mut counters = self.counters.lock();
        counters.reads += 1;
        counters.read_time += took;
    }

    pub fn record_sweep_time(&self, took: Millis, tick_ms: u64) {
        // A sweep is measured against at least a second, since with a short tick it harms nobody to merge a few diffs.
        let tick = tick_ms.max(1000).cast_signed();
        let share = took as f64 / tick as f64;
        let now = clock::now();
        let mut heaviest = self.sweep.lock();
        if share >= heaviest.0 || now >= heaviest.1 {
            *heaviest = (share, now + took.max(tick) + 500);
        }
    }

    pub fn sample(&self, read_budget: u32, occupancy: f64) {
        let now = clock::now();
        let counters = std::mem::replace(
            &mut *self.counters.lock(),
            Counters {
                since: now,
                ..Counters::default()
            },
        );
        let seconds = (now - counters.since).max(1) as f64 / 1000.0;
        let mean_read_time = if counters.reads < MIN_READS_FOR_LATENCY {
            Duration::ZERO
        } else {
            counters.read_time / counters.reads
        };
        let (sweep, counts_until) = *self.sweep.lock();
        let load = Load {
            reads: f64::from(counters.requested_reads) / seconds / f64::from(read_budget),
            store_latency: mean_read_time.div_duration_f64(SLOW_STORE),
            sweep: if now < counts_until { sweep } else { 0.0 },
            occupancy,
        };
        let (level, cause) = self.automatic.lock().observe(load, now);
        self.is_near_overload
            .store(load.is_near_level_1(), Ordering::Relaxed);
        self.has_room_again.store(
            self.automatic.lock().has_room_again(load),
            Ordering::Relaxed,
        );
        self.change(cause, |levels| levels.automatic_level = level);
    }

    pub fn set_admin_level(&self, level: Option<u8>) {
        self.change("admin", |levels| levels.admin_level = level);
    }

    fn change(&self, cause: &str, change: impl FnOnce(&mut Levels)) {
        self.levels.send_if_modified(|levels| {
            change(levels);
            // An admin's level is a minimum, so that setting 1 before a final still lets 2 come on. Only 0 overrides
            // the automatic level.
            let level = if levels.admin_level == Some(0) {
                0
            } else {
                levels.automatic_level.max(levels.admin_level.unwrap_or(0))
            };
            let previous = std::mem::replace(&mut levels.level, level);
            if level != previous {
                tracing::warn!(
                    shed_level = level,
                    previous,
                    cause,
                    "the shed level changed"
                );
            }
            level != previous
        });
    }
}
