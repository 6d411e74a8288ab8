//! Decides whether a run passed.

use std::time::Duration;

use super::summary::Report;
use crate::numbers::{grouped, parse_share};

#[derive(clap::Args)]
#[command(next_help_heading = "Thresholds")]
pub struct Thresholds {
    /// The share of the viewers that must be held, and on the current board, at the end.
    #[arg(long, value_name = "SHARE", default_value = "100%", value_parser = parse_share)]
    min_held: f64,
    /// The limit for the 99th percentile from publishing to receiving.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_latency: Option<Duration>,
    /// The limit for the 99th percentile from dialling to the first frame.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_connect: Option<Duration>,
    /// The limit for the 99th percentile of each kind of read.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_read: Option<Duration>,
    /// Reads that may fail. Those of viewers that are limited or shed have not failed.
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_failed_reads: u64,
    /// Connections that may be lost, even if their viewers return.
    #[arg(long, value_name = "N")]
    max_disconnects: Option<u64>,
}

impl Thresholds {
    pub fn failures(&self, report: &Report) -> Vec<String> {
        let Report {
            viewers,
            viewers_held,
            viewers_behind,
            ref tally,
            ..
        } = *report;
        let mut failures = report.mishaps.clone();
        if tally.unchecked_streams > 0 {
            failures.push(
                "boards went unchecked, since the server's own full frames did not come".to_owned(),
            );
        }
        let failed_reads: u64 = tally.reads.values().map(|reads| reads.failed).sum();
        if failed_reads > self.max_failed_reads {
            failures.push(format!("{} reads failed", grouped(failed_reads)));
        }
        if tally.gaps > 0 || tally.mismatches > 0 {
            failures.push(format!(
                "viewers saw {} gaps and {} wrong boards",
                tally.gaps, tally.mismatches
            ));
        }
        let is_too_few = |count: usize| (count as f64 / viewers as f64) < self.min_held;
        if is_too_few(viewers_held) {
            failures.push(format!(
                "only {} of {} viewers were held",
                grouped(viewers_held),
                grouped(viewers)
            ));
        } else if is_too_few(viewers_held.saturating_sub(viewers_behind)) {
            failures.push(format!(
                "{} viewers were left on an old or stale board",
                grouped(viewers_behind)
            ));
        }
        if self
            .max_disconnects
            .is_some_and(|most| tally.disconnects > most)
        {
            failures.push(format!(
                "{} connections were lost",
                grouped(tally.disconnects)
            ));
        }

        let streams = [
            ("latency", &tally.latency_ms, self.max_latency),
            ("connect", &tally.connect_ms, self.max_connect),
        ];
        let reads = tally
            .reads
            .iter()
            .map(|(kind, reads)| (kind.as_str(), &reads.latency_ms, self.max_read));
        for (name, distribution, most) in streams.into_iter().chain(reads) {
            match (distribution.ms_at(0.99), most) {
                (Some(p99), Some(most)) if p99 > most.as_secs_f64() * 1000.0 => {
                    failures.push(format!("{name} took {p99:.1} ms at p99, over {most:?}"))
                }
                (None, Some(_)) => failures.push(format!(
                    "{name} has a threshold and was not measured; did the board change?"
                )),
                _ => {}
            }
        }
        failures
    }
}
