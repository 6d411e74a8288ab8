//! What was counted over some time, by some viewers. Tallies add up across seconds, workers and machines.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::distribution::Distribution;

/// Further causes are counted together, because a server could give a new one each time.
const MOST_CAUSES: usize = 50;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Frames that carried the board or its status.
    pub frames: u64,
    /// Frames about followed players.
    pub around_frames: u64,
    /// How many viewers were `shown` their pinned player at the end, and how many were given each reason why not.
    pub pins: BTreeMap<String, u64>,
    /// All that was read from the sockets: framing, pings and TLS included.
    pub bytes: u64,
    /// Frames that did not decode, or did not follow from the one before.
    pub gaps: u64,
    /// Rebuilt boards that differed from another of the same version, the server's own among them.
    pub mismatches: u64,
    pub boards_compared: u64,
    /// Streams of a worker for which the server's own board never came.
    pub unchecked_streams: u64,
    /// Full frames in place of diffs, as a viewer gets after lagging.
    pub skips: u64,
    pub connects: u64,
    /// Lost connections, apart from those that churn and storms cut on purpose.
    pub disconnects: u64,
    /// The most time that one diff spanned. On a board that changes each tick, more than a tick means merged ticks.
    pub longest_step_ms: u64,
    /// The time from connecting to the first frame.
    pub connect_ms: Distribution,
    /// The time from losing a connection to the first frame of the next.
    pub outage_ms: Distribution,
    /// The time from the start of a version's tick to its arrival.
    pub latency_ms: Distribution,
    /// The time from each of the load tester's own writes to its arrival.
    pub write_latency_ms: Distribution,
    /// The most that each frame can have waited for the load tester to read it.
    pub generator_delay_ms: Distribution,
    /// How late the load tester dialled, or sent a read.
    pub dial_delay_ms: Distribution,
    /// The answers to each kind of read.
    pub reads: BTreeMap<String, Reads>,
    /// Why connections failed or ended, and how often.
    pub errors: BTreeMap<String, u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reads {
    /// Reads that got no answer, or one that this kind should never get.
    pub failed: u64,
    /// How many reads got each HTTP status, or got none for each cause.
    pub answers: BTreeMap<String, u64>,
    /// The time from when each read was due to its answer.
    pub latency_ms: Distribution,
}

pub fn count(causes: &mut BTreeMap<String, u64>, cause: &str, times: u64) {
    let cause = if causes.len() < MOST_CAUSES || causes.contains_key(cause) {
        cause
    } else {
        "others"
    };
    *causes.entry(cause.to_owned()).or_default() += times;
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        for (sum, part) in [
            (&mut self.frames, other.frames),
            (&mut self.around_frames, other.around_frames),
            (&mut self.bytes, other.bytes),
            (&mut self.gaps, other.gaps),
            (&mut self.mismatches, other.mismatches),
            (&mut self.boards_compared, other.boards_compared),
            (&mut self.unchecked_streams, other.unchecked_streams),
            (&mut self.skips, other.skips),
            (&mut self.connects, other.connects),
            (&mut self.disconnects, other.disconnects),
        ] {
            *sum = sum.saturating_add(part);
        }
        for (sum, part) in [
            (&mut self.connect_ms, &other.connect_ms),
            (&mut self.outage_ms, &other.outage_ms),
            (&mut self.latency_ms, &other.latency_ms),
            (&mut self.write_latency_ms, &other.write_latency_ms),
            (&mut self.generator_delay_ms, &other.generator_delay_ms),
            (&mut self.dial_delay_ms, &other.dial_delay_ms),
        ] {
            sum.add(part);
        }
        self.longest_step_ms = self.longest_step_ms.max(other.longest_step_ms);
        for (kind, part) in &other.reads {
            let sum = self.reads.entry(kind.clone()).or_default();
            sum.failed = sum.failed.saturating_add(part.failed);
            sum.latency_ms.add(&part.latency_ms);
            part.answers
                .iter()
                .for_each(|(answer, &times)| count(&mut sum.answers, answer, times));
        }
        other
            .pins
            .iter()
            .for_each(|(state, &viewers)| count(&mut self.pins, state, viewers));
        other
            .errors
            .iter()
            .for_each(|(cause, &times)| count(&mut self.errors, cause, times));
    }

    /// Faults and connects count from the start of a run; traffic only while it is being measured.
    pub fn clear_traffic(&mut self) {
        [
            self.frames,
            self.around_frames,
            self.bytes,
            self.longest_step_ms,
        ] = [0; 4];
        [
            self.latency_ms,
            self.write_latency_ms,
            self.generator_delay_ms,
        ] = Default::default();
    }

    pub fn bytes_per_frame(&self) -> f64 {
        self.bytes as f64 / self.frames.max(1) as f64
    }

    /// Returns the reason, if the figures may say more about the load tester than about the server.
    pub fn bottleneck_reason(&self) -> Option<String> {
        let [reading, latency, dialling] = [
            &self.generator_delay_ms,
            &self.latency_ms,
            &self.dial_delay_ms,
        ]
        .map(|distribution| distribution.ms_at(0.99).unwrap_or(0.0));
        if reading > (latency / 2.0).max(100.0) {
            Some(format!(
                "frames waited up to {reading:.0} ms (p99) for it to read them"
            ))
        } else {
            (dialling > 1000.0)
                .then(|| format!("it dialled or sent reads up to {dialling:.0} ms (p99) late"))
        }
    }
}
