//! `grandstand-load run`: connects the crowd, holds it, and reports.

mod decoder;
mod endpoint;
mod report;
mod tally;
mod viewer;
mod writer;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use endpoint::Endpoint;
use futures_util::future::OptionFuture;
use grandstand::{cli::raise_descriptor_limit, client::stream_url};
pub use report::Report;
use tally::Tally;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use url::Url;
use viewer::Role;

/// One viewer in this many rebuilds the whole board; the others check only their chain of versions.
const SAMPLE_EVERY: usize = 100;
const DEFAULT_CONNECTS_PER_SECOND: f64 = 4000.0;
const SPARE_DESCRIPTORS: usize = 64;

#[derive(clap::Args)]
pub struct Options {
    /// Streams to spread the viewers over: ws:// for WebSocket, http:// for SSE, or a board's page.
    #[arg(required = true, value_name = "URL", value_parser = stream_url)]
    urls: Vec<Url>,
    /// How many viewers to hold.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    viewers: u32,
    /// How long to measure, after the ramp and the warm-up.
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// How long to take to connect everyone [default: 4,000 viewers a second]
    #[arg(long, value_parser = humantime::parse_duration)]
    ramp: Option<Duration>,
    /// How long to hold the crowd before measuring. Compression is at its best after 64 frames.
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    #[command(flatten)]
    writer: writer::Options,
    /// Also write the report to this file.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let viewers = options.viewers as usize;
    let descriptors = usize::try_from(raise_descriptor_limit()?).unwrap_or(usize::MAX);
    let room = descriptors.saturating_sub(SPARE_DESCRIPTORS + options.urls.len());
    ensure!(
        viewers <= room,
        "the limit on open files leaves room for {room} viewers; raise it, or run several processes"
    );

    let writer = writer::Writer::connect(&options.writer).await?;
    let tally = Arc::new(Tally::default());
    let mut crowd = JoinSet::new();
    let mut endpoints = Vec::new();
    for url in &options.urls {
        let mut endpoint = Endpoint::resolve(url).await?;
        endpoint.scores_are_times = writer.is_some();
        viewer::probe(&endpoint).await?;
        crowd.spawn(viewer::watch(vec![Arc::new(endpoint.with_full_frames())], Role::Witness, 0, tally.clone()));
        endpoints.push(Arc::new(endpoint));
    }

    let gateways: Vec<Vec<_>> = (0..endpoints.len())
        .map(|first| {
            let in_turn = endpoints[first..].iter().chain(&endpoints[..first]);
            in_turn.filter(|other| other.is_same_stream(&endpoints[first])).cloned().collect()
        })
        .collect();
    let ramp = options.ramp.unwrap_or(Duration::from_secs_f64(viewers as f64 / DEFAULT_CONNECTS_PER_SECOND));
    let start = Instant::now();
    let schedule = async {
        for number in 0..viewers {
            let due = start + ramp.mul_f64(number as f64 / viewers as f64);
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let (turn, first) = (number / endpoints.len(), number % endpoints.len());
            let role = if turn.is_multiple_of(SAMPLE_EVERY) { Role::Sampled } else { Role::Plain };
            crowd.spawn(viewer::watch(gateways[first].clone(), role, number, tally.clone()));
        }
        sleep_until(start + ramp + options.warm_up).await;
        tally.begin_measuring();
        sleep(options.duration).await;
    };
    tokio::select! {
        () = schedule => {}
        Some(failure) = OptionFuture::from(writer.map(writer::Writer::run)) => return Err(failure),
        _ = tokio::signal::ctrl_c() => {}
    }

    let report = tally.report(viewers);
    println!("{report}");
    if let Some(path) = &options.json {
        crate::write_json(path, &report)?;
    }
    match report.failure() {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}
