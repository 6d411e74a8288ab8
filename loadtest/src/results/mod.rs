//! `grandstand-load results`: sends signed results as a fleet of game servers would, and times the answers.

mod audit;

use std::{
    fmt::Write,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use audit::Audit;
use futures_util::future::OptionFuture;
use grandstand::{
    board::stream_url,
    cli::config::signing_key,
    ingest::{MAX_BATCH, SIGNATURE_HEADER, SigningKey},
};
use hyper::Request;
use serde::Serialize;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use url::Url;

use crate::{
    grouped,
    http::{Client, read_body, tls_settings},
    report::Spread,
    run::endpoints,
    write_json,
};

pub const PLAYER_PREFIX: &str = "load-";
/// How long `--check` goes on sending one request.
const PATIENCE: Duration = Duration::from_mins(2);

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

/// Results with their ids and time, which stay the same if they are sent again.
struct Batch<'a> {
    /// Each is a player's number and a score.
    results: &'a [(u64, u64)],
    first_match: u64,
    ended_at: SystemTime,
}

impl<'a> Batch<'a> {
    fn new(results: &'a [(u64, u64)]) -> Self {
        Self {
            results,
            first_match: fastrand::u64(..1 << 63),
            ended_at: SystemTime::now(),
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
    /// Each has one request out at a time.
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
    /// Send each result until it is acknowledged, and hold the board at this page against them. It must be empty, and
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
    /// Stored, but answered without a rank.
    unranked: u64,
    failed: u64,
    sent_again: u64,
    first_failure: Option<String>,
    per_second: f64,
    latency_ms: Spread,
}

/// Sends results to one board.
pub struct Signer {
    client: Client,
    key: Arc<SigningKey>,
}

impl Signer {
    /// Refuses a board whose top has players that are not a load test's.
    pub async fn connect(mut client: Client, key: &str) -> anyhow::Result<Self> {
        let key =
            signing_key(key.rsplit(',').next().unwrap_or_default()).context("--signing-key")?;
        // A process that only takes results has no top to show.
        let top = client
            .get_json(&format!("{}/top", client.endpoint.season_path()))
            .await?
            .unwrap_or_default();
        let is_ours = |entry: &serde_json::Value| {
            entry["player_id"]
                .as_str()
                .is_some_and(|id| id.starts_with(PLAYER_PREFIX))
        };
        ensure!(
            top["entries"]
                .as_array()
                .is_none_or(|entries| entries.iter().all(is_ours)),
            "the board holds real players; give the test a board of its own"
        );
        Ok(Self {
            client,
            key: key.into(),
        })
    }

    /// Each result is a player's number and a score. Returns how many were answered without a rank.
    pub async fn send(&mut self, results: &[(u64, u64)]) -> anyhow::Result<u64> {
        self.send_batch(&Batch::new(results)).await
    }

    async fn send_batch(
        &mut self,
        &Batch {
            results,
            first_match,
            ended_at,
        }: &Batch<'_>,
    ) -> anyhow::Result<u64> {
        let [now, ended_at] = [SystemTime::now(), ended_at]
            .map(|time| humantime::format_rfc3339_millis(time).to_string());
        let is_batch = results.len() > 1;
        let mut body = String::with_capacity(200 * results.len());
        for ((player, score), match_id) in results.iter().zip(first_match..) {
            write!(
                body,
                r#",{{"match_id":"{match_id:016x}","player_id":"{PLAYER_PREFIX}{player}","name":"Player {player}","score":{score},"ended_at":"{ended_at}","signed_at":"{now}"}}"#
            )?;
        }
        let body = if is_batch {
            format!("[{}]", &body[1..])
        } else {
            body.split_off(1)
        };
        let (prefix, path) = self.client.endpoint.board_path();
        let path = format!("{path}/scores{}", if is_batch { "/batch" } else { "" });
        let request = Request::post(format!("{prefix}{path}"))
            .header(SIGNATURE_HEADER, self.key.sign(&path, body.as_bytes()));
        let response = self.client.send(request, body.into()).await?;
        let (status, answer) = (response.status(), read_body(response).await?);
        let count = |text| memchr::memmem::find_iter(&answer, text).count();
        if !status.is_success() || count(r#""status":"RANKED""#) != results.len() {
            let from = memchr::memmem::find(&answer, b"\"detail\"").unwrap_or(0);
            anyhow::bail!(
                "the server answered {status}: {:.200}",
                grandstand::frame::printable(&String::from_utf8_lossy(&answer[from..]))
            );
        }
        Ok(count(r#""rank":null"#) as u64)
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    ensure!(
        options.duration <= Duration::from_hours(7 * 24),
        "--duration is limited to 7 days"
    );
    grandstand::cli::raise_descriptor_limit()?;
    let (tls, mut sites) = (tls_settings(options.ca.as_deref())?, Vec::new());
    for url in &options.urls {
        for endpoint in endpoints(url).await? {
            let mut signer =
                Signer::connect(Client::new(endpoint, tls.clone()), &options.signing_key).await?;
            signer.send(&[(0, 0)]).await?;
            sites.push(signer);
        }
    }
    let gateway = match &options.check {
        Some(url) => endpoints(url).await?.pop(),
        None => None,
    };
    let audit = gateway.as_ref().map(|_| Audit::new(options.players));
    let run = Arc::new(Run {
        options,
        audit,
        drawn: 0.into(),
        began: Instant::now(),
        fill: Batch::new(&[]),
    });
    let (
        Run {
            options,
            audit,
            began,
            ..
        },
        reader,
    ) = (&*run, || {
        gateway
            .clone()
            .map(|endpoint| Client::new(endpoint, tls.clone()))
    });
    let senders = (0..options.connections.into()).map(|first| {
        let signer = |site: &Signer| Signer {
            client: Client::new(site.client.endpoint.clone(), tls.clone()),
            key: site.key.clone(),
        };
        run.clone().keep_sending(
            sites
                .iter()
                .cycle()
                .skip(first)
                .take(sites.len())
                .map(signer)
                .collect(),
        )
    });
    let watching = OptionFuture::from(
        audit
            .as_ref()
            .zip(reader())
            .map(|(audit, client)| audit.watch(client)),
    );
    let parts = tokio::select! {
        parts = senders.collect::<JoinSet<_>>().join_all() => parts,
        Some(Err(wrong)) = watching => return Err(wrong),
    };
    let mut report = Report::default();
    for part in parts {
        report.sent_again += part.sent_again;
        (report.stored, report.unranked, report.failed) = (
            report.stored + part.stored,
            report.unranked + part.unranked,
            report.failed + part.failed,
        );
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
    let Some((audit, client)) = audit.as_ref().zip(reader()) else {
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
    /// It sends to the first of `signers`, and turns to the next after a failure.
    async fn keep_sending(self: Arc<Self>, mut signers: Vec<Signer>) -> Report {
        let (
            Options {
                players,
                batch: size,
                rate,
                duration,
                fill,
                scores,
                ..
            },
            mut report,
        ) = (&self.options, Report::default());
        loop {
            let first = self.drawn.fetch_add(*size, Ordering::Relaxed);
            let due = rate.map_or_else(Instant::now, |rate| {
                self.began + Duration::from_secs_f64(first as f64 / f64::from(rate))
            });
            if if *fill {
                first >= *players
            } else {
                due.max(Instant::now()) - self.began >= *duration
            } {
                return report;
            }
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let numbers = first..if *fill {
                (first + size).min(*players)
            } else {
                first + size
            };
            let results: Vec<_> = numbers
                .map(|number| {
                    (
                        if *fill {
                            number
                        } else {
                            fastrand::u64(..*players)
                        },
                        scores.draw(),
                    )
                })
                .collect();
            self.audit.iter().for_each(|audit| {
                results
                    .iter()
                    .for_each(|&(player, score)| audit.note(player, score))
            });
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
                let outcome = signers[0].send_batch(&batch).await;
                if outcome.is_err() {
                    signers.rotate_left(1);
                    sleep_until(Instant::now() + Duration::from_millis(100)).await;
                }
                if outcome.is_ok() || self.audit.is_none() || first_try.elapsed() > PATIENCE {
                    break outcome;
                }
                report.sent_again += 1;
            };
            match outcome {
                Ok(unranked) => {
                    (report.stored, report.unranked) = (
                        report.stored + results.len() as u64,
                        report.unranked + unranked,
                    );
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
