//! Writes scores to a sorted set. Each score is the time of its write, so that viewers can time its whole way.

use std::time::Duration;

use anyhow::{Context, ensure};
use grandstand::{
    gateway::clock::unix_ms,
    store::redis::{Link, RedisUrl, Wanted},
};
use redis::cmd;

const MEMBER_PREFIX: &str = "load-";
/// More than the top 100, so that within a tick no write replaces another.
const MEMBERS: u32 = 1000;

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
    /// Writes a second, at random moments.
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100))]
    writes: u32,
}

impl Options {
    pub fn is_on(&self) -> bool {
        self.redis.is_some()
    }
}

pub struct Writer {
    link: Link,
    key: String,
    mean_pause: Duration,
}

impl Writer {
    pub async fn connect(options: &Options) -> anyhow::Result<Option<Self>> {
        let Some((url, key)) = options.redis.as_ref().zip(options.zset.clone()) else { return Ok(None) };
        let link =
            Link::open("score writer", &RedisUrl::parse(url).context("--redis is not a usable URL")?, Wanted::Primary);
        let members: Vec<Vec<u8>> =
            link.query(&key, cmd("ZRANGE").arg(&key).arg(0).arg(MEMBERS)).await.context("--zset")?;
        let is_ours = members.iter().all(|member| member.starts_with(MEMBER_PREFIX.as_bytes()));
        ensure!(is_ours, "{key:?} holds real scores; give --zset a key of its own");
        // A full board from the start, so that a full frame has its real size.
        let fill: Vec<_> = (0..MEMBERS).map(|member| (unix_ms(), format!("{MEMBER_PREFIX}{member}"))).collect();
        link.query::<()>(&key, cmd("ZADD").arg(&key).arg("NX").arg(fill)).await.context("cannot write a score")?;
        Ok(Some(Self { link, key, mean_pause: Duration::from_secs(1) / options.writes }))
    }

    /// Returns only if a write fails.
    pub async fn run(self) -> anyhow::Error {
        for member in (0..MEMBERS).cycle() {
            tokio::time::sleep(self.mean_pause.mul_f64(2.0 * fastrand::f64())).await;
            let write = cmd("ZADD").arg(&self.key).arg(unix_ms()).arg(format!("{MEMBER_PREFIX}{member}")).take();
            if let Err(error) = self.link.query::<()>(&self.key, &write).await {
                return anyhow::Error::new(error).context("cannot write a score");
            }
        }
        unreachable!("a cycle never ends")
    }
}
