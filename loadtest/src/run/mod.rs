//! `grandstand-load run`: checks what it can beforehand, gathers the crowd, holds it, and reports.

mod machine;
mod players;
mod preflight;
mod progress;
mod readers;
mod writer;

use std::{
    net::IpAddr,
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, future::OptionFuture, stream};
use grandstand::{
    board::stream_url, client::with_compact_frames, frame::MAX_DELAY, gateway::clock::unix_ms,
};
pub use machine::Machine;
use progress::Progress;
use readers::Readers;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::{
    crowd::Crowd,
    http::{Client, tls_settings},
    numbers::grouped,
    plan::{Disruptions, Phase, Plan},
    report::{Output, Report},
};

const DEFAULT_CONNECTS_PER_SECOND: f64 = 4000.0;
const PROGRESS_EVERY: Duration = Duration::from_millis(500);
/// This covers a viewer's longest backoff, and its time to connect.
const LONGEST_SETTLING: Duration = Duration::from_secs(35);
/// Each worker is sent all pinned ids. Past this many, viewers share players.
const MOST_PINS: usize = 100_000;
const MOST_READS_FOR_PINS: usize = 5000;
const LONGEST_STAGE: Duration = Duration::from_hours(7 * 24);

#[derive(clap::Args)]
pub struct Options {
    /// Streams to spread the viewers over: ws:// or wss:// for WebSocket, http:// or https:// for SSE, or a board's page.
    #[arg(required = true, value_name = "URL", value_parser = |text: &str| stream_url(text).map(with_compact_frames))]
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
    /// How long to hold the crowd before measuring. Compression is at its best after about 80 frames.
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// When to begin the ramp, in UTC, such as 2027-03-01T18:00:00Z. Give several machines the same.
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_rfc3339_weak)]
    start_at: Option<SystemTime>,
    /// Each viewer follows a player of its own, drawn evenly from the best N of the first URL's board.
    #[arg(long, value_name = "N")]
    pins: Option<NonZeroUsize>,
    /// Each viewer has a delay of its own, from 0 to this many seconds.
    #[arg(long, value_name = "SECONDS", default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=MAX_DELAY.as_secs()))]
    delays: u64,
    /// Trust this certificate authority, in PEM, instead of the system's.
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Worker processes [default: as the cores and the limit on open files call for]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Local addresses to connect from [default: as many as the ports call for]
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    source: Vec<IpAddr>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    disruptions: Disruptions,
    #[command(flatten)]
    readers: readers::Options,
    #[command(flatten)]
    writer: writer::Options,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let viewers = options.viewers as usize;
    let ramp = options.ramp.unwrap_or(Duration::from_secs_f64(
        viewers as f64 / DEFAULT_CONNECTS_PER_SECOND,
    ));
    let Disruptions {
        stall, storm_every, ..
    } = options.disruptions;
    ensure!(
        [ramp, options.warm_up, options.duration, stall]
            .iter()
            .all(|time| *time <= LONGEST_STAGE),
        "no stage may last more than 7 days"
    );
    ensure!(
        !stall.is_zero() && !storm_every.is_zero(),
        "--stall and --storm-every must be more than 0s"
    );
    ensure!(
        options.disruptions.storm == 0.0 || storm_every / 2 < options.duration,
        "the first storm would come after the run; shorten --storm-every"
    );
    ensure!(
        viewers >= options.urls.len(),
        "{viewers} viewers cannot cover {} URLs",
        options.urls.len()
    );
    options.output.check()?;
    let machine = Machine::this()?;
    let tls = tls_settings(options.ca.as_deref())?;
    let inspections = stream::iter(&options.urls)
        .map(|url| preflight::inspect(url, tls.clone()))
        .buffered(8);
    let (endpoints, clocks_read): (Vec<Vec<_>>, Vec<bool>) = inspections.try_collect().await?;
    let endpoints = endpoints.concat();
    let clock_offset_ms = if clocks_read.contains(&false) {
        None
    } else {
        endpoints
            .iter()
            .map(|endpoint| endpoint.clock_offset_ms)
            .max_by_key(|offset| offset.unsigned_abs())
    };

    let has_delay = endpoints
        .iter()
        .any(|endpoint| endpoint.parameter("delay").is_some());
    ensure!(
        options.delays == 0 || !has_delay,
        "--delays cannot be used with a URL that has its own delay"
    );
    let has_player = endpoints
        .iter()
        .any(|endpoint| endpoint.parameter("player").is_some());
    ensure!(
        options.pins.is_none() || !has_player,
        "--pins cannot be used with a URL that has its own player"
    );

    let mut plan = Plan {
        endpoints,
        sources: Vec::new(),
        authority: options.ca.clone(),
        viewers,
        ramp,
        disruptions: options.disruptions,
        scores_are_times: options.writer.is_on(),
        pins: Vec::new(),
        longest_delay: options.delays,
    };
    machine.check_room(&plan)?;
    plan.sources = machine.sources(&plan, &options.source)?;
    let workers = machine.workers(&plan, options.workers)?;
    let writer = writer::Writer::connect(
        &options.writer,
        Client::new(plan.endpoints[0].clone(), tls.clone()),
    )
    .await?;
    if let Some(best) = options.pins {
        let draw = players::Draw {
            players: viewers.min(MOST_PINS),
            among_the_best: best.get(),
            most_reads: MOST_READS_FOR_PINS,
        };
        plan.pins =
            players::draw(Client::new(plan.endpoints[0].clone(), tls.clone()), draw).await?;
    }
    let readers = Readers::prepare(&options.readers, &plan.endpoints, tls).await?;
    if let Some(start) = options.start_at {
        let wait = start
            .duration_since(SystemTime::now())
            .ok()
            .context("--start-at has passed; it is in UTC")?;
        eprintln!("Starting in {} s.", wait.as_secs());
        sleep(wait).await;
    }

    eprintln!(
        "Gathering {} viewers in {:.0} s.",
        grouped(viewers),
        ramp.as_secs_f64().ceil()
    );
    let mut crowd = Crowd::start(&plan, workers).await?;
    let mut mishaps = Vec::new();
    tokio::select! {
        held = hold(&mut crowd, &options, ramp, &readers) => held?,
        Some(failure) = OptionFuture::from(writer.map(writer::Writer::run)) => mishaps.push(format!("{failure:#}")),
        _ = tokio::signal::ctrl_c() => {}
    }
    let report = crowd.finish().await?;
    if plan.scores_are_times && report.tally.write_latency_ms.ms_at(1.0).is_none() {
        mishaps
            .push("no score that was written arrived; is --zset the key of this board?".to_owned());
    }
    options.output.deliver(Report {
        clock_offset_ms,
        mishaps,
        ..report
    })
}

async fn hold(
    crowd: &mut Crowd,
    options: &Options,
    ramp: Duration,
    readers: &Readers,
) -> anyhow::Result<()> {
    let mut progress = Progress::new();
    let mut pass =
        async |crowd: &mut Crowd, stage, time: Duration, is_done: &dyn Fn(&Crowd) -> bool| {
            let end = Instant::now() + time;
            while Instant::now() < end && !is_done(crowd) {
                crowd
                    .follow(PROGRESS_EVERY.min(end - Instant::now()), is_done)
                    .await?;
                crowd.add(unix_ms() / 1000, &readers.take_tally());
                progress.show(stage, crowd);
            }
            anyhow::Ok(())
        };
    pass(crowd, "ramp", ramp, &|_| false).await?;
    pass(crowd, "warm-up", options.warm_up, &|_| false).await?;
    crowd.enter(Phase::Measuring).await?;
    let reading = readers.start(options.duration);
    pass(crowd, "measuring", options.duration, &|_| false).await?;
    crowd.enter(Phase::Settling).await?;
    // The reads that are still out are the slowest, and must count.
    reading.join_all().await;
    crowd.add(unix_ms() / 1000, &readers.take_tally());
    if options.disruptions.churn > 0 || options.disruptions.storm > 0.0 {
        // Until each worker has reported once more, the count of viewers is out of date.
        pass(crowd, "settling", Duration::from_millis(1100), &|_| false).await?;
        pass(crowd, "settling", LONGEST_SETTLING, &Crowd::is_whole).await?;
    }
    Ok(())
}
