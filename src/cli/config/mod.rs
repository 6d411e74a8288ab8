//! The settings of `grandstand serve`, merged and checked before anything is started.

mod board;
mod file;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
pub use board::BoardConfig;
use file::{File, Secret};
use serde::Deserialize;

use super::parse_tick;
use crate::{board::BoardId, store::redis::RedisUrl};

pub const DEFAULT_FILE: &str = "grandstand.toml";
const MAX_BOARDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Snapshots the boards each tick
    Publisher,
    /// Serves streams, pages and reads
    Gateway,
    /// Takes results; attached boards have none
    Api,
}

#[derive(clap::Args)]
pub struct Flags {
    /// The configuration file [default: grandstand.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    config: Option<PathBuf>,
    /// The address to serve on; port 0 picks a free one [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "GRANDSTAND_LISTEN")]
    listen: Option<SocketAddr>,
    /// What this process does [default: everything]
    #[arg(long, env = "GRANDSTAND_ROLES", value_delimiter = ',')]
    roles: Option<Vec<Role>>,
    /// How often boards are published [default: 1s]
    #[arg(long, env = "GRANDSTAND_TICK", value_parser = parse_tick)]
    tick: Option<Duration>,
    /// The Redis that holds the frame log, and by default the sorted sets
    #[arg(long, value_name = "URL", env = "GRANDSTAND_REDIS", hide_env_values = true)]
    redis: Option<Secret>,
    /// The Redis that holds the sorted sets, if it is another; it is only read
    #[arg(long, value_name = "URL", env = "GRANDSTAND_SOURCE_REDIS", hide_env_values = true)]
    source_redis: Option<Secret>,
    /// Replicas of the sorted sets, for ranks, "around me" and pages below the top 100
    #[arg(long, value_name = "URL", env = "GRANDSTAND_REPLICA_REDIS", hide_env_values = true)]
    replica_redis: Option<Secret>,
    /// The start of every key that is written [default: grandstand:]
    #[arg(long, value_name = "TEXT", env = "GRANDSTAND_KEY_PREFIX")]
    key_prefix: Option<String>,
    /// Make a sorted set live as a board; may be repeated
    #[arg(long, value_name = "GAME/MODE=KEY", env = "GRANDSTAND_ZSET", value_parser = parse_zset)]
    zset: Vec<(BoardId, String)>,
}

fn parse_zset(text: &str) -> anyhow::Result<(BoardId, String)> {
    let (board, key) =
        text.split_once('=').context("expected a name for the board and then its key, as in g1/m03=lb:key")?;
    Ok((board.parse()?, key.to_owned()))
}

pub struct Config {
    /// `None` for a publisher that was given no address of its own.
    pub listen: Option<SocketAddr>,
    pub is_publisher: bool,
    pub is_gateway: bool,
    pub tick: Duration,
    pub redis: Option<RedisUrl>,
    pub source_redis: Option<RedisUrl>,
    pub replica_redis: Option<RedisUrl>,
    pub key_prefix: String,
    pub boards: Vec<BoardConfig>,
}

impl Config {
    pub fn load(flags: Flags) -> anyhow::Result<Self> {
        let path = flags.config.clone().or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists()));
        let file = path.as_deref().map(File::read).transpose()?;
        if let Some(path) = path {
            tracing::info!("using the settings in {}", path.display());
        }
        Self::merge(flags, file.unwrap_or_default())
    }

    fn merge(flags: Flags, file: File) -> anyhow::Result<Self> {
        let roles = flags.roles.or(file.roles);
        let has = |role| roles.as_ref().is_none_or(|roles| roles.contains(&role));
        let file_tick = file.tick.as_deref().map(parse_tick).transpose().map_err(|error| anyhow!("tick: {error}"))?;
        let url = |setting: &str, flag: Option<Secret>, written: Option<Secret>| {
            // An empty variable is how many tools say "not set".
            let text = flag.filter(|Secret(text)| !text.is_empty()).or(written);
            text.map(|Secret(text)| RedisUrl::parse(&text))
                .transpose()
                .context(format!("{setting} is not a usable URL"))
        };
        // Publishers often share a file with a gateway on the same machine, and must not take its port.
        let gateway_address = file.listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 8080)));
        let config = Self {
            listen: flags.listen.or(has(Role::Gateway).then_some(gateway_address)),
            is_publisher: has(Role::Publisher),
            is_gateway: has(Role::Gateway),
            tick: flags.tick.or(file_tick).unwrap_or(Duration::from_secs(1)),
            redis: url("redis", flags.redis, file.redis)?,
            source_redis: url("source_redis", flags.source_redis, file.source_redis)?,
            replica_redis: url("replica_redis", flags.replica_redis, file.replica_redis)?,
            key_prefix: flags.key_prefix.or(file.key_prefix).unwrap_or_else(|| "grandstand:".to_owned()),
            boards: merge_boards(file.board, flags.zset)?,
        };
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(self.is_publisher || self.is_gateway, "roles must include publisher or gateway");
        ensure!(
            self.redis.is_some() || self.source_redis.is_some(),
            "no Redis is set; give one with --redis redis://HOST:PORT, or try `grandstand demo`, which needs none"
        );
        ensure!(
            self.redis.is_some() || (self.is_publisher && self.is_gateway),
            "roles in separate processes share their frames through Redis; give one with --redis redis://HOST:PORT"
        );
        ensure!(
            !self.is_publisher || !self.boards.is_empty(),
            "there is no board to publish; add --zset GAME/MODE=KEY or a [[board]], or use --roles gateway"
        );
        ensure!(
            self.boards.len() <= MAX_BOARDS,
            "a process takes at most {MAX_BOARDS} boards; split them among publishers"
        );
        ensure!(
            !self.key_prefix.contains("{}"),
            "key_prefix must not contain {{}}, which turns off Cluster's hash tags"
        );
        self.boards.iter().try_for_each(|board| board.source(&[]).map(drop))
    }
}

/// `--zset` adds a board, or gives one of the file's another key.
fn merge_boards(written: Vec<BoardConfig>, zsets: Vec<(BoardId, String)>) -> anyhow::Result<Vec<BoardConfig>> {
    let mut boards = BTreeMap::new();
    for board in written {
        let id = board.id.clone();
        ensure!(boards.insert(id.clone(), board).is_none(), "two [[board]] sections have the id {id}");
    }
    let mut flagged = BTreeSet::new();
    for (id, key) in zsets {
        ensure!(flagged.insert(id.clone()), "--zset names the board {id} twice");
        boards.entry(id.clone()).or_insert_with(|| BoardConfig::new(id)).zset = Some(key);
    }
    Ok(boards.into_values().collect())
}

#[cfg(test)]
mod tests;
