//! The result of a run, for people and as JSON.

use std::{collections::BTreeMap, fmt};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub viewers: usize,
    /// On the board when the run ended.
    pub viewers_held: usize,
    pub seconds: f64,
    pub frames: u64,
    /// All that was read from the sockets, framing and pings included.
    pub bytes: u64,
    /// Frames that did not decode, or did not follow from the one before.
    pub gaps: u64,
    /// Rebuilt boards that differed from another viewer's, or the server's, of the same version.
    pub mismatches: u64,
    pub boards_compared: u64,
    /// Full frames in place of diffs, as a viewer gets after lagging.
    pub skips: u64,
    pub disconnects: u64,
    /// The most time that one diff spanned. On a board that changes each tick, more than a tick means merged ticks.
    pub longest_step_ms: u64,
    /// From dialling to the first frame.
    pub connect_ms: Option<Percentiles>,
    /// From losing a connection to the first frame of the next.
    pub outage_ms: Option<Percentiles>,
    /// From the start of a version's tick to its arrival. Right only if both machines' clocks agree.
    pub latency_ms: Option<Percentiles>,
    /// From each of the load tester's own writes to its arrival.
    pub write_latency_ms: Option<Percentiles>,
    /// Why connections failed or ended, and how often.
    pub errors: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    pub fn of_microseconds(histogram: &Histogram<u64>) -> Option<Self> {
        let at = |quantile| histogram.value_at_quantile(quantile) as f64 / 1000.0;
        (!histogram.is_empty()).then(|| Self { p50: at(0.5), p99: at(0.99), max: at(1.0) })
    }
}

impl Report {
    pub fn bytes_per_frame(&self) -> f64 {
        self.bytes as f64 / self.frames.max(1) as f64
    }

    pub fn failure(&self) -> Option<String> {
        let Self { viewers, viewers_held, gaps, mismatches, .. } = *self;
        if gaps + mismatches > 0 {
            Some(format!("viewers saw {gaps} gaps and {mismatches} wrong boards"))
        } else {
            (viewers_held < viewers).then(|| format!("only {viewers_held} of {viewers} viewers were held"))
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spread = |percentiles: Option<Percentiles>| match percentiles {
            Some(Percentiles { p50, p99, max }) => format!("p50 {p50:.1} ms, p99 {p99:.1} ms, max {max:.1} ms"),
            None => "none measured".to_owned(),
        };
        writeln!(out, "viewers held  {} of {}, {} disconnects", self.viewers_held, self.viewers, self.disconnects)?;
        writeln!(out, "connect       {}", spread(self.connect_ms))?;
        if self.outage_ms.is_some() {
            writeln!(out, "outage        {}", spread(self.outage_ms))?;
        }
        writeln!(out, "latency       {}", spread(self.latency_ms))?;
        if self.write_latency_ms.is_some() {
            writeln!(out, "from ZADD     {}", spread(self.write_latency_ms))?;
        }
        let (frames, seconds, bytes) = (self.frames, self.seconds, self.bytes_per_frame());
        writeln!(out, "frames        {frames} in {seconds:.1} s, {bytes:.1} bytes each, {} skips", self.skips)?;
        writeln!(out, "gaps          {}", self.gaps)?;
        write!(out, "mismatches    {} in {} boards compared", self.mismatches, self.boards_compared)?;
        self.errors.iter().try_for_each(|(cause, count)| write!(out, "\nerror         {count} times: {cause}"))
    }
}
