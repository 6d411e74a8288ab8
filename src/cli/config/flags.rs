//! The flags of `grandstand serve`. Their comments are the text of `--help`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;

use super::{ledger::LedgerFlags, role::Role, secret::Secret, tick::parse_tick};
use crate::board::BoardId;

#[derive(clap::Args)]
pub struct Flags {
    /// The configuration file [default: grandstand.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// Addresses for http:// and ws://; port 0 picks a free one [default: 127.0.0.1:8080]
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_LISTEN",
        value_delimiter = ','
    )]
    pub(super) listen: Vec<SocketAddr>,
    /// Addresses for https:// and wss://
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_TLS_LISTEN",
        value_delimiter = ','
    )]
    pub(super) tls_listen: Vec<SocketAddr>,
    /// The certificate chain, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "GRANDSTAND_TLS_CERT",
        hide_env_values = true
    )]
    pub(super) tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "GRANDSTAND_TLS_KEY",
        hide_env_values = true
    )]
    pub(super) tls_key: Option<PathBuf>,
    /// Addresses for /metrics and /admin [default: none]
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_ADMIN_LISTEN",
        value_delimiter = ','
    )]
    pub(super) admin_listen: Vec<SocketAddr>,
    /// After SIGTERM, how long to go on accepting [default: 5s]
    #[arg(long, value_name = "TIME", env = "GRANDSTAND_DRAIN_DELAY")]
    pub(super) drain_delay: Option<String>,
    /// How long to take to send the viewers away after that [default: 15s]
    #[arg(long, value_name = "TIME", env = "GRANDSTAND_DRAIN_WINDOW")]
    pub(super) drain_window: Option<String>,
    /// What this process does [default: everything]
    #[arg(long, env = "GRANDSTAND_ROLES", value_delimiter = ',')]
    pub(super) roles: Option<Vec<Role>>,
    /// How often boards are published [default: 1s]
    #[arg(long, env = "GRANDSTAND_TICK", value_parser = parse_tick)]
    pub(super) tick: Option<Duration>,
    /// The Redis that holds the frame log and rankings, and by default the sorted sets
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_REDIS",
        hide_env_values = true
    )]
    pub(super) redis: Option<Secret>,
    /// The Redis that holds the sorted sets, if it is another; it is only read
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_SOURCE_REDIS",
        hide_env_values = true
    )]
    pub(super) source_redis: Option<Secret>,
    /// Replicas of the sorted sets, for ranks, "around me" and pages below the top 100
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_REPLICA_REDIS",
        hide_env_values = true
    )]
    pub(super) replica_redis: Option<Secret>,
    #[command(flatten)]
    pub(super) ledger: LedgerFlags,
    /// The start of every key that is written [default: grandstand:]
    #[arg(long, value_name = "TEXT", env = "GRANDSTAND_KEY_PREFIX")]
    pub(super) key_prefix: Option<String>,
    /// Have publishers time a hidden board through these addresses, such as https://live.example.com
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_CANARY",
        value_delimiter = ',',
        hide_env_values = true
    )]
    pub(super) canary: Vec<Secret>,
    /// Make a sorted set live as a board; may be repeated
    #[arg(long, value_name = "GAME/MODE=KEY", env = "GRANDSTAND_ZSET", value_parser = parse_zset)]
    pub(super) zset: Vec<(BoardId, String)>,
}

fn parse_zset(text: &str) -> anyhow::Result<(BoardId, String)> {
    let (board, key) = text
        .split_once('=')
        .context("expected a name for the board and then its key, as in g1/m03=lb:key")?;
    Ok((board.parse()?, key.to_owned()))
}
