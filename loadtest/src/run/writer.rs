//! Writes scores to a sorted set, or as signed results. Each score is the time of its write, so that viewers can time its whole way.

use std::time::Duration;

use anyhow::{Context, ensure};
use grandstand::{
    gateway::clock::unix_ms,
    store::redis::{Link, RedisUrl, Wanted},
};
use redis::cmd;

use crate::{
    http::Client,
    result_sender::{PLAYER_PREFIX, ResultSender},
};

/// There are more members than the top 100 holds, so that within a tick no write replaces another.
const MEMBERS: u64 = 1000;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Writing scores")]
pub struct Options {
    /// Write scores to this Redis, and time them from ZADD to each viewer.
    #[arg(long, value_name = "URL", requires = "zset")]
    redis: Option<String>,
    /// The sorted set behind the board. It must be empty, or hold only the scores of an earlier run.
    #[arg(long, value_name = "KEY", requires = "redis")]
    zset: Option<String>,
    /// Send the scores as results with this key instead, to the first URL. The board must keep the best or the latest.
    #[arg(long, value_name = "ID=SECRET", conflicts_with = "redis")]
    signing_key: Option<String>,
    /// Writes a second, at random moments.
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    writes: u32,
}

impl Options {
    pub fn is_on(&self) -> bool {
        self.redis.is_some() || self.signing_key.is_some()
    }
}

pub struct Writer {
    destination: Destination,
    mean_pause: Duration,
}

enum Destination {
    SortedSet(Link, String),
    Results(Box<ResultSender>),
}

impl Writer {
    /// Returns `None` unless the options ask for writes. `client` is connected to the first URL.
    pub async fn connect(options: &Options, client: Client) -> anyhow::Result<Option<Self>> {
        // The board is filled first, so that a full frame has its real size.
        let destination = match (
            &options.signing_key,
            options.redis.as_ref().zip(options.zset.clone()),
        ) {
            (Some(key), _) => {
                let sender = ResultSender::connect(client, key).await?;
                sender
                    .send(
                        &(0..MEMBERS)
                            .map(|member| (member, unix_ms()))
                            .collect::<Vec<_>>(),
                    )
                    .await?;
                Destination::Results(sender.into())
            }
            (_, Some((url, key))) => Destination::SortedSet(fill_set(url, &key).await?, key),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            destination,
            mean_pause: Duration::from_secs(1) / options.writes,
        }))
    }

    /// Returns only if a write fails.
    pub async fn run(self) -> anyhow::Error {
        for member in (0..MEMBERS).cycle() {
            tokio::time::sleep(self.mean_pause.mul_f64(2.0 * fastrand::f64())).await;
            let written = match &self.destination {
                Destination::SortedSet(link, key) => {
                    let write = cmd("ZADD")
                        .arg(key)
                        .arg(unix_ms())
                        .arg(format!("{PLAYER_PREFIX}{member}"))
                        .take();
                    link.query::<()>(key, &write).await.map_err(Into::into)
                }
                Destination::Results(sender) => sender.send(&[(member, unix_ms())]).await.map(drop),
            };
            if let Err(error) = written {
                return error.context("cannot write a score");
            }
        }
        unreachable!("a cycle never ends")
    }
}

async fn fill_set(url: &str, key: &str) -> anyhow::Result<Link> {
    let link = Link::open(
        "score writer",
        &RedisUrl::parse(url).context("--redis is not a usable URL")?,
        Wanted::Primary,
    );
    let members: Vec<Vec<u8>> = link
        .query(key, cmd("ZRANGE").arg(key).arg(0).arg(MEMBERS))
        .await
        .context("--zset")?;
    let is_ours = members
        .iter()
        .all(|member| member.starts_with(PLAYER_PREFIX.as_bytes()));
    ensure!(
        is_ours,
        "{key:?} holds real scores; give --zset a key of its own"
    );
    let fill: Vec<_> = (0..MEMBERS)
        .map(|member| (unix_ms(), format!("{PLAYER_PREFIX}{member}")))
        .collect();
    link.query::<()>(key, cmd("ZADD").arg(key).arg("NX").arg(fill))
        .await
        .context("cannot write a score")?;
    Ok(link)
}
