//! `grandstand-load bench`: the gateway beside a bare `send()` loop and a plain axum server.
//!
//! All servers run at once on one core, each with its own crowd on the other cores and its own third of the
//! second. So they are measured over the same seconds, and whatever disturbs one disturbs all.

mod process;
pub mod servers;
mod workload;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use futures_util::future::try_join_all;
use process::{Cores, Server};
use serde::Serialize;
use servers::Kind;
use tokio::time::sleep;

/// Time for stragglers between the ramp's planned end and the first measurement.
const SETTLE: Duration = Duration::from_secs(3);
/// Frames until every viewer gets the deepest compression.
const CHAIN_WARM_UP: Duration = Duration::from_secs(66);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Ws,
    WsDeflate,
    Sse,
    SseGzip,
}

#[derive(clap::Args)]
pub struct Options {
    /// Viewers for each server.
    #[arg(long, value_name = "N", default_value_t = 18_000, value_parser = clap::value_parser!(u32).range(1..))]
    viewers: u32,
    /// How many of the top 100 change each tick.
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=100))]
    changes: u8,
    /// How many one-second ticks to measure. A multiple of 15 gives every viewer the same number of pings.
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    ticks: u32,
    /// How often to repeat each mode, with fresh processes.
    #[arg(long, value_name = "N", default_value_t = 1)]
    rounds: u32,
    #[arg(long, value_delimiter = ',', default_value = "ws,ws-deflate,sse,sse-gzip")]
    modes: Vec<Mode>,
    /// Also write every measurement to this file.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Serialize)]
struct Measurement {
    mode: Mode,
    server: Kind,
    cpu_us_per_frame: f64,
    /// Against the bare loop, over the same seconds.
    cpu_ratio: f64,
    resident_bytes_per_viewer: f64,
    bytes_per_frame: f64,
    latency_p99_ms: f64,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let cores = Cores::split()?;
    println!("{} viewers per server, {} of the top 100 change each second\n", options.viewers, options.changes);
    println!("mode        server      CPU/frame  vs bare  memory/viewer  bytes/frame  p99 latency");
    let mut all = Vec::new();
    for (round, &mode) in (0..options.rounds).flat_map(|round| options.modes.iter().map(move |mode| (round, mode))) {
        for row in contest(mode, round, &options, &cores).await? {
            println!(
                "{:<11} {:<11} {:>6.2} µs  {:>6.3}x  {:>11.0} B  {:>9.1} B  {:>8.0} ms{}",
                name(row.mode),
                name(row.server),
                row.cpu_us_per_frame,
                row.cpu_ratio,
                row.resident_bytes_per_viewer,
                row.bytes_per_frame,
                row.latency_p99_ms,
                row.missed_targets()
            );
            all.push(row);
        }
    }
    options.json.map_or(Ok(()), |path| crate::write_json(&path, &all))
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().to_owned()
}

impl Measurement {
    fn missed_targets(&self) -> String {
        let misses = [
            (self.cpu_ratio > 1.10, "  over 1.10x"),
            (self.resident_bytes_per_viewer > 225.0, "  over 225 B a viewer"),
            (self.mode == Mode::WsDeflate && self.bytes_per_frame > 90.0, "  over 90 B a frame"),
        ];
        misses
            .into_iter()
            .filter(|&(is_missed, _)| is_missed && self.server == Kind::Grandstand)
            .map(|(_, text)| text)
            .collect()
    }
}

impl Mode {
    fn is_compressed(self) -> bool {
        matches!(self, Self::WsDeflate | Self::SseGzip)
    }

    fn url(self, server: &Server) -> String {
        let scheme = if matches!(self, Self::Ws | Self::WsDeflate) { "ws" } else { "http" };
        let query = if self.is_compressed() { "" } else { "?compress=off" };
        format!("{scheme}://{}/v2/boards/{}/current{query}", server.address, workload::BOARD)
    }
}

async fn contest(mode: Mode, round: u32, options: &Options, cores: &Cores) -> anyhow::Result<Vec<Measurement>> {
    // tungstenite has no compression, and axum could only compress once per viewer.
    let kinds = [Kind::Bare, Kind::Grandstand, Kind::Axum].into_iter().take(if mode.is_compressed() { 2 } else { 3 });
    // Each round the servers move on to the next third of the second.
    let runs = kinds.zip(round..).map(|(kind, turn)| async move {
        measure(mode, kind, turn % 3 * 333, options, cores).await.context(name(kind))
    });
    let mut rows = try_join_all(runs).await?;
    let floor = rows[0].cpu_us_per_frame;
    rows.iter_mut().for_each(|row| row.cpu_ratio = row.cpu_us_per_frame / floor);
    Ok(rows)
}

async fn measure(
    mode: Mode,
    kind: Kind,
    phase_ms: u32,
    options: &Options,
    cores: &Cores,
) -> anyhow::Result<Measurement> {
    let server = Server::start(kind, options.changes, phase_ms, cores).await?;
    let url = mode.url(&server);
    // A few viewers first, so that code and buffers that do not depend on the crowd are already resident.
    process::crowd(&url, 20, [Duration::ZERO, Duration::ZERO, SETTLE], cores).await?;
    let resident_before = server.resident_bytes()?;

    let ramp = Duration::from_millis(options.viewers.into()) * 2 / 3;
    let warm_up = if mode.is_compressed() { SETTLE + CHAIN_WARM_UP } else { SETTLE };
    let window = Duration::from_secs(options.ticks.into());
    let usage = async {
        sleep(ramp + warm_up).await;
        let cpu_before = server.cpu_time()?;
        sleep(window).await;
        Ok((server.cpu_time()? - cpu_before, server.resident_bytes()?))
    };
    let crowd = process::crowd(&url, options.viewers, [ramp, warm_up, window + Duration::from_secs(1)], cores);
    let ((cpu, resident), report) = tokio::try_join!(usage, crowd)?;

    // CPU per frame means nothing unless every viewer got every frame.
    let frames = u64::from(options.viewers) * u64::from(options.ticks);
    let is_whole = report.frames >= frames && report.longest_step_ms == 1000 && report.skips + report.disconnects == 0;
    ensure!(is_whole, "the crowd did not get every frame; try fewer viewers\n{report}");
    Ok(Measurement {
        mode,
        server: kind,
        cpu_us_per_frame: cpu.as_secs_f64() * 1e6 / frames as f64,
        cpu_ratio: f64::NAN,
        resident_bytes_per_viewer: (resident as f64 - resident_before as f64) / f64::from(options.viewers),
        bytes_per_frame: report.bytes_per_frame(),
        latency_p99_ms: report.latency_ms.context("no update arrived")?.p99 - f64::from(phase_ms),
    })
}
