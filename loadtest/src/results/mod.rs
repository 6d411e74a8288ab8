//! `grandstand-load results`: sends signed results as a fleet of game servers would, and times the answers.

mod audit;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::ensure;
use audit::Audit;
use futures_util::future::OptionFuture;
use grandstand::{board::stream_url, leaderboard::MAX_BATCH};
use serde::Serialize;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use url::Url;

use crate::{
    endpoint::resolve,
    files::write_json,
    http::{Client, tls_settings},
    numbers::grouped,
    report::Distribution,
    result_sender::{Batch, ResultSender},
};

/// How long `--check` goes on sending one request.
const RETRY_FOR: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scores {
    /// From 0 to a million
    Uniform,
    /// Most are small, and a few are huge
    Power,
    /// Nine in ten are the same
    Tied,
}

impl Scores {
    fn draw(self) -> u64 {
        match self {
            Self::Uniform => fastrand::u64(..1_000_000),
            Self::Power => (fastrand::f64() + 1e-8).powf(-1.2) as u64,
            Self::Tied => {
                5 + if fastrand::u8(..10) == 0 {
                    fastrand::u64(..2) * 2
                } else {
                    1
                }
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// A board's page, at each address that takes results. The board must hold no real players.
    #[arg(required = true, value_name = "URL", value_parser = stream_url)]
    urls: Vec<Url>,
    /// The key to sign with.
    #[arg(
        long,
        value_name = "ID=SECRET",
        env = "GRANDSTAND_SIGNING_KEYS",
        hide_env_values = true
    )]
    signing_key: String,
    /// How many players the results are drawn from.
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..))]
    players: u64,
    /// Results in a request. With 1, they go to the endpoint for single results.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=MAX_BATCH as u64))]
    batch: u64,
    /// How many requests are under way at a time.
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    connections: u16,
    /// Results a second, timed from when each was due [default: as many as are taken]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Give each player one result instead, and then stop.
    #[arg(long, conflicts_with = "duration")]
    fill: bool,
    #[arg(long, value_name = "SHAPE", default_value = "uniform")]
    scores: Scores,
    /// Send each result until it is acknowledged, and check the board at this page against them. It must be empty, and
    /// keep the sum.
    #[arg(long, value_name = "URL", value_parser = stream_url)]
    check: Option<Url>,
    /// Trust this certificate authority, in PEM, instead of the system's.
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Report {
    stored: u64,
    /// Results that were stored, but answered without a rank.
    unranked: u64,
    failed: u64,
    sent_again: u64,
    first_failure: Option<String>,
    per_second: f64,
    latency_ms: Distribution,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    ensure!(
        options.duration <= Duration::from_hours(7 * 24),
        "--duration is limited to 7 days"
    );
    grandstand::cli::raise_descriptor_limit()?;
    let tls = tls_settings(options.ca.as_deref())?;
    let mut sites = Vec::new();
    for url in &options.urls {
        for endpoint in resolve(url).await? {
            let sender =
                ResultSender::connect(Client::new(endpoint, tls.clone()), &options.signing_key)
                    .await?;
            sender.send(&[(0, 0)]).await?;
            sites.push(sender);
        }
    }
    let reader = match &options.check {
        Some(url) => resolve(url)
            .await?
            .pop()
            .map(|endpoint| Client::new(endpoint, tls)),
        None => None,
    };
    let audit = reader.as_ref().map(|_| Audit::new(options.players));
    let run = Arc::new(Run {
        options,
        audit,
        drawn: 0.into(),
        began: Instant::now(),
        fill: Batch::new(&[]),
    });
    let Run {
        options,
        audit,
        began,
        ..
    } = &*run;
    let audit = audit.as_ref().zip(reader.as_ref());
    let senders = (0..usize::from(options.connections)).map(|number| {
        let mut sites = sites.clone();
        let first = number % sites.len();
        sites.rotate_left(first);
        run.clone().keep_sending(sites)
    });
    let watching = OptionFuture::from(audit.map(|(audit, client)| audit.watch(client)));
    let parts = tokio::select! {
        parts = senders.collect::<JoinSet<_>>().join_all() => parts,
        Some(Err(wrong)) = watching => return Err(wrong),
    };
    let mut report = Report::default();
    for part in parts {
        report.sent_again += part.sent_again;
        report.stored += part.stored;
        report.unranked += part.unranked;
        report.failed += part.failed;
        report.first_failure = report.first_failure.or(part.first_failure);
        report.latency_ms.add(&part.latency_ms);
    }
    report.per_second = report.stored as f64 / began.elapsed().as_secs_f64();
    println!(
        "stored   {} results, {} a second; {} without a rank",
        grouped(report.stored),
        grouped(report.per_second as u64),
        grouped(report.unranked)
    );
    println!("answers  {}", report.latency_ms);
    options
        .json
        .as_ref()
        .map_or(Ok(()), |path| write_json(path, &report))?;
    if let Some(cause) = report.first_failure {
        anyhow::bail!("{} results failed: {cause}", grouped(report.failed));
    }
    let Some((audit, client)) = audit else {
        return Ok(());
    };
    println!(
        "again    {} times a request was sent again",
        grouped(report.sent_again)
    );
    audit.check(client, options.fill).await
}

struct Run {
    options: Options,
    audit: Option<Audit>,
    drawn: AtomicU64,
    began: Instant,
    /// A fill has one time and rising match ids, so that ties go by the players' numbers.
    fill: Batch<'static>,
}

impl Run {
    /// It sends to the first of `senders`, and turns to the next after a failure.
    async fn keep_sending(self: Arc<Self>, mut senders: Vec<ResultSender>) -> Report {
        let Options {
            players,
            batch: size,
            rate,
            duration,
            fill,
            scores,
            ..
        } = &self.options;
        let mut report = Report::default();
        loop {
            let first = self.drawn.fetch_add(*size, Ordering::Relaxed);
            let due = rate.map_or_else(Instant::now, |rate| {
                self.began + Duration::from_secs_f64(first as f64 / f64::from(rate))
            });
            let is_done = if *fill {
                first >= *players
            } else {
                due.max(Instant::now()) - self.began >= *duration
            };
            if is_done {
                return report;
            }
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let results: Vec<_> = if *fill {
                (first..(first + size).min(*players))
                    .map(|player| (player, scores.draw()))
                    .collect()
            } else {
                (0..*size)
                    .map(|_| (fastrand::u64(..*players), scores.draw()))
                    .collect()
            };
            if let Some(audit) = &self.audit {
                for &(player, score) in &results {
                    audit.record(player, score);
                }
            }
            let batch = match fill {
                true => Batch {
                    results: &results,
                    first_match: self.fill.first_match + first,
                    ended_at: self.fill.ended_at,
                },
                false => Batch::new(&results),
            };
            let first_try = Instant::now();
            let outcome = loop {
                let outcome = senders[0].send_batch(&batch).await;
                if outcome.is_err() {
                    senders.rotate_left(1);
                    sleep_until(Instant::now() + Duration::from_millis(100)).await;
                }
                if outcome.is_ok() || self.audit.is_none() || first_try.elapsed() > RETRY_FOR {
                    break outcome;
                }
                report.sent_again += 1;
            };
            match outcome {
                Ok(unranked) => {
                    report.stored += results.len() as u64;
                    report.unranked += unranked;
                    report.latency_ms.record(due.elapsed());
                }
                Err(error) => {
                    report.failed += results.len() as u64;
                    report.first_failure.get_or_insert(format!("{error:#}"));
                }
            }
        }
    }
}
