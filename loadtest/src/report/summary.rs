//! The figures of a run, and their text.

use std::fmt;

use grandstand::frame::printable;
use serde::{Deserialize, Serialize};

use super::{distribution::Distribution, tally::Tally};
use crate::{numbers::grouped, plan::Plan};

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// The id of each run in this report, so that a merge counts none twice.
    pub run_ids: Vec<String>,
    /// The streams' URLs without their queries, which may hold tokens.
    pub urls: Vec<String>,
    pub viewers: usize,
    /// Viewers who were connected when the run ended.
    pub viewers_held: usize,
    /// Viewers who were connected, but on a stale board or on one that had been replaced more than a heartbeat before.
    pub viewers_behind: usize,
    /// When the measuring began, in seconds since 1970, and how long it lasted.
    pub measured_from: f64,
    pub seconds: f64,
    pub workers: usize,
    /// The largest correction that latencies have had. `None` if a server did not tell its time.
    pub clock_offset_ms: Option<i64>,
    pub generator_was_bottleneck: bool,
    /// Faults that fail the run whatever its thresholds are.
    pub mishaps: Vec<String>,
    pub failures: Vec<String>,
    #[serde(flatten)]
    pub tally: Tally,
    pub timeline: Vec<Second>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Second {
    /// The Unix time in seconds.
    pub second: u64,
    pub held: usize,
    pub connects: u64,
    pub frames: u64,
    pub bytes: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

impl Second {
    pub fn new(second: u64, held: usize, tally: &Tally) -> Self {
        let Tally {
            connects,
            frames,
            bytes,
            ref latency_ms,
            ..
        } = *tally;
        Self {
            second,
            held,
            connects,
            frames,
            bytes,
            p50_ms: latency_ms.ms_at(0.5),
            p99_ms: latency_ms.ms_at(0.99),
        }
    }

    /// Percentiles do not add, so the worse machine's are kept.
    pub fn add(&mut self, other: &Self) {
        let worse = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        *self = Self {
            second: other.second,
            held: self.held + other.held,
            connects: self.connects + other.connects,
            frames: self.frames + other.frames,
            bytes: self.bytes + other.bytes,
            p50_ms: worse(self.p50_ms, other.p50_ms),
            p99_ms: worse(self.p99_ms, other.p99_ms),
        };
    }
}

impl Report {
    pub fn new(plan: &Plan) -> Self {
        let urls = plan.endpoints.iter().map(|endpoint| {
            format!(
                "{}://{}{}",
                endpoint.url.scheme(),
                endpoint.host(),
                endpoint.url.path()
            )
        });
        let run_ids = vec![format!("{:016x}", fastrand::u64(..))];
        Self {
            run_ids,
            urls: urls.collect(),
            viewers: plan.viewers,
            ..Self::default()
        }
    }

    /// Returns each figure's name and text.
    pub fn lines(&self) -> Vec<(String, String)> {
        let Self {
            viewers,
            viewers_held,
            viewers_behind,
            seconds,
            ref tally,
            ..
        } = *self;
        let if_measured =
            |distribution: &Distribution| distribution.ms_at(1.0).map(|_| distribution.to_string());
        let clock = match self.clock_offset_ms {
            None => "the server did not tell its time, so latency assumes that the clocks agree"
                .to_owned(),
            Some(0) => "agrees with the server's".to_owned(),
            Some(offset) => format!("the server's is {offset:+} ms off; latency allows for it"),
        };
        let generator = match tally.bottleneck_reason() {
            Some(complaint) => {
                format!("WAS THE BOTTLENECK: {complaint}. Give it more cores or machines")
            }
            None => "kept up".to_owned(),
        };
        let megabits = tally.bytes as f64 * 8e-6 / seconds.max(0.001);
        let pins: Vec<_> = tally
            .pins
            .iter()
            .map(|(state, &viewers)| format!("{} {state}", grouped(viewers)))
            .collect();
        let lines = [
            (
                "viewers held",
                Some(format!(
                    "{} of {}, {} behind, {} disconnects",
                    grouped(viewers_held),
                    grouped(viewers),
                    grouped(viewers_behind),
                    grouped(tally.disconnects)
                )),
            ),
            ("connect", Some(tally.connect_ms.to_string())),
            ("outage", if_measured(&tally.outage_ms)),
            ("latency", Some(tally.latency_ms.to_string())),
            ("from write", if_measured(&tally.write_latency_ms)),
            (
                "frames",
                Some(format!(
                    "{} in {seconds:.1} s, {} skips, longest step {} ms",
                    grouped(tally.frames),
                    grouped(tally.skips),
                    tally.longest_step_ms
                )),
            ),
            (
                "bytes",
                Some(format!(
                    "{:.1} a frame, {megabits:.1} Mbit/s",
                    tally.bytes_per_frame()
                )),
            ),
            (
                "around me",
                (!pins.is_empty()).then(|| {
                    format!(
                        "{} frames; at the end {}",
                        grouped(tally.around_frames),
                        pins.join(", ")
                    )
                }),
            ),
            ("gaps", Some(grouped(tally.gaps))),
            (
                "mismatches",
                Some(format!(
                    "{} in {} boards compared",
                    grouped(tally.mismatches),
                    grouped(tally.boards_compared)
                )),
            ),
            ("clock", Some(clock)),
            (
                "load tester",
                Some(format!(
                    "{generator} ({} worker{})",
                    self.workers,
                    if self.workers == 1 { "" } else { "s" }
                )),
            ),
        ];
        let reads = tally.reads.iter().map(|(kind, reads)| {
            let answers: Vec<_> = reads
                .answers
                .iter()
                .map(|(answer, &times)| format!("{} × {answer}", grouped(times)))
                .collect();
            (
                kind.clone(),
                format!("{}; {}", answers.join(", "), reads.latency_ms),
            )
        });
        let errors = tally
            .errors
            .iter()
            .map(|(cause, &times)| ("error".to_owned(), format!("{} × {cause}", grouped(times))));
        lines
            .into_iter()
            .filter_map(|(name, text)| Some((name.to_owned(), text?)))
            .chain(reads)
            .chain(errors)
            .collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|(name, text)| {
            writeln!(out, "{}", printable(&format!("{name:<15} {text}")))
        })
    }
}
