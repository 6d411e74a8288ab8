//! `grandstand-load results`: sends signed results as a fleet of game servers would, and times the answers.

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
use grandstand::{
    cli::config::signing_key,
    client::stream_url,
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

#[derive(clap::Args)]
pub struct Options {
    /// A board's page, at each address that takes results. The board must hold no real players.
    #[arg(required = true, value_name = "URL", value_parser = stream_url)]
    urls: Vec<Url>,
    /// The key to sign with.
    #[arg(long, value_name = "ID=SECRET", env = "GRANDSTAND_SIGNING_KEYS", hide_env_values = true)]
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
        let key = signing_key(key.rsplit(',').next().unwrap_or_default()).context("--signing-key")?;
        // A process that only takes results has no top to show.
        let top = client.get_json(&format!("{}/top", client.endpoint.season_path())).await?.unwrap_or_default();
        let is_ours =
            |entry: &serde_json::Value| entry["player_id"].as_str().is_some_and(|id| id.starts_with(PLAYER_PREFIX));
        ensure!(
            top["entries"].as_array().is_none_or(|entries| entries.iter().all(is_ours)),
            "the board holds real players; give the test a board of its own"
        );
        Ok(Self { client, key: key.into() })
    }

    /// Each result is a player's number and a score. Returns how many were answered without a rank.
    pub async fn send(&mut self, results: &[(u64, u64)]) -> anyhow::Result<u64> {
        let (now, is_batch) = (humantime::format_rfc3339_millis(SystemTime::now()).to_string(), results.len() > 1);
        let mut body = String::with_capacity(200 * results.len());
        for (player, score) in results {
            let match_id = fastrand::u64(..);
            write!(
                body,
                r#",{{"match_id":"{match_id:016x}","player_id":"{PLAYER_PREFIX}{player}","name":"Player {player}","score":{score},"ended_at":"{now}","signed_at":"{now}"}}"#
            )?;
        }
        let body = if is_batch { format!("[{}]", &body[1..]) } else { body.split_off(1) };
        let (prefix, path) = self.client.endpoint.board_path();
        let path = format!("{path}/scores{}", if is_batch { "/batch" } else { "" });
        let request =
            Request::post(format!("{prefix}{path}")).header(SIGNATURE_HEADER, self.key.sign(&path, body.as_bytes()));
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
    ensure!(options.duration <= Duration::from_hours(7 * 24), "--duration is limited to 7 days");
    grandstand::cli::raise_descriptor_limit()?;
    let (tls, mut sites) = (tls_settings(options.ca.as_deref())?, Vec::new());
    for url in &options.urls {
        for endpoint in endpoints(url).await? {
            let mut signer = Signer::connect(Client::new(endpoint, tls.clone()), &options.signing_key).await?;
            signer.send(&[(0, 0)]).await?;
            sites.push(signer);
        }
    }
    let (options, drawn, began) = (Arc::new(options), Arc::new(AtomicU64::new(0)), Instant::now());
    let senders = sites.iter().cycle().take(options.connections.into()).map(|site| {
        let signer = Signer { client: Client::new(site.client.endpoint.clone(), tls.clone()), key: site.key.clone() };
        keep_sending(signer, options.clone(), drawn.clone(), began)
    });
    let mut report = Report::default();
    for part in senders.collect::<JoinSet<_>>().join_all().await {
        (report.stored, report.unranked, report.failed) =
            (report.stored + part.stored, report.unranked + part.unranked, report.failed + part.failed);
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
    options.json.as_ref().map_or(Ok(()), |path| write_json(path, &report))?;
    report.first_failure.map_or(Ok(()), |cause| anyhow::bail!("{} results failed: {cause}", grouped(report.failed)))
}

async fn keep_sending(mut signer: Signer, options: Arc<Options>, drawn: Arc<AtomicU64>, began: Instant) -> Report {
    let (Options { players, batch, rate, duration, fill, .. }, mut report) = (&*options, Report::default());
    loop {
        let first = drawn.fetch_add(*batch, Ordering::Relaxed);
        let due =
            rate.map_or_else(Instant::now, |rate| began + Duration::from_secs_f64(first as f64 / f64::from(rate)));
        if if *fill { first >= *players } else { due.max(Instant::now()) - began >= *duration } {
            return report;
        }
        if due > Instant::now() {
            sleep_until(due).await;
        }
        let numbers = first..if *fill { (first + batch).min(*players) } else { first + batch };
        let results: Vec<_> = numbers
            .map(|number| (if *fill { number } else { fastrand::u64(..*players) }, fastrand::u64(..1_000_000)))
            .collect();
        match signer.send(&results).await {
            Ok(unranked) => {
                (report.stored, report.unranked) = (report.stored + results.len() as u64, report.unranked + unranked)
            }
            Err(error) => {
                report.failed += results.len() as u64;
                report.first_failure.get_or_insert(format!("{error:#}"));
                sleep_until(Instant::now() + Duration::from_millis(100)).await;
                continue;
            }
        }
        report.latency_ms.record(due.elapsed());
    }
}
