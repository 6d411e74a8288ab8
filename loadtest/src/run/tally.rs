//! What the crowd has seen so far. Faults count from the start; traffic and latency from the end of the warm-up.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use grandstand::frame::{FullFrame, RankedRow, Version};
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::report::{Percentiles, Report};

const BOARDS_KEPT: usize = 2000;
const LONGEST_US: u64 = 3_600_000_000;

pub struct Tally(Mutex<Counts>);

struct Counts {
    /// The plain counts; the rest is filled in at the end.
    report: Report,
    measuring_since: Instant,
    connect_us: Histogram<u64>,
    outage_us: Histogram<u64>,
    latency_us: Histogram<u64>,
    write_latency_us: Histogram<u64>,
    /// The first board reported for each version, board and limit.
    boards: BTreeMap<(Version, String, usize), Vec<RankedRow>>,
}

impl Default for Tally {
    fn default() -> Self {
        let histogram = || Histogram::new_with_max(LONGEST_US, 3).expect("the bounds are valid");
        Self(Mutex::new(Counts {
            report: Report::default(),
            measuring_since: Instant::now(),
            connect_us: histogram(),
            outage_us: histogram(),
            latency_us: histogram(),
            write_latency_us: histogram(),
            boards: BTreeMap::new(),
        }))
    }
}

impl Tally {
    pub fn begin_measuring(&self) {
        let mut counts = self.0.lock();
        (counts.report.frames, counts.report.bytes, counts.measuring_since) = (0, 0, Instant::now());
        counts.report.longest_step_ms = 0;
        counts.latency_us.reset();
        counts.write_latency_us.reset();
    }

    pub fn connected(&self, took: Duration, outage: Option<Duration>) {
        let mut counts = self.0.lock();
        if let Some(outage) = outage {
            counts.outage_us.saturating_record(outage.as_micros() as u64);
        }
        counts.report.viewers_held += 1;
        counts.report.frames += 1;
        counts.connect_us.saturating_record(took.as_micros() as u64);
    }

    pub fn lost(&self, was_held: bool, cause: String) {
        let report = &mut self.0.lock().report;
        report.viewers_held -= usize::from(was_held);
        report.disconnects += u64::from(was_held);
        *report.errors.entry(cause).or_default() += 1;
    }

    pub fn received(&self, bytes: usize) {
        self.0.lock().report.bytes += bytes as u64;
    }

    pub fn frame(&self, latency: Option<Duration>, step_ms: u64, is_skip: bool) {
        let mut counts = self.0.lock();
        counts.report.longest_step_ms = counts.report.longest_step_ms.max(step_ms);
        counts.report.frames += 1;
        counts.report.skips += u64::from(is_skip);
        if let Some(latency) = latency {
            counts.latency_us.saturating_record(latency.as_micros() as u64);
        }
    }

    pub fn write_arrived(&self, latency: Duration) {
        self.0.lock().write_latency_us.saturating_record(latency.as_micros() as u64);
    }

    pub fn gap(&self) {
        self.0.lock().report.gaps += 1;
    }

    /// Everyone who holds a version must hold the same rows, however they came by them.
    pub fn compare(&self, board: &FullFrame) {
        let Counts { report, boards, .. } = &mut *self.0.lock();
        match boards.entry((board.version, board.board.clone(), board.limit)) {
            Entry::Vacant(first) => drop(first.insert(board.entries.clone())),
            Entry::Occupied(first) => {
                report.boards_compared += 1;
                report.mismatches += u64::from(*first.get() != board.entries);
            }
        }
        if boards.len() > BOARDS_KEPT {
            boards.pop_first();
        }
    }

    pub fn report(&self, viewers: usize) -> Report {
        let counts = self.0.lock();
        Report {
            viewers,
            seconds: counts.measuring_since.elapsed().as_secs_f64(),
            connect_ms: Percentiles::of_microseconds(&counts.connect_us),
            latency_ms: Percentiles::of_microseconds(&counts.latency_us),
            write_latency_ms: Percentiles::of_microseconds(&counts.write_latency_us),
            outage_ms: Percentiles::of_microseconds(&counts.outage_us),
            ..counts.report.clone()
        }
    }
}
