//! The settings of `grandstand serve`, merged and checked before anything is started.

mod board;
mod file;
mod gateway;
mod ledger;
mod merge;
mod seasons;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
pub use board::BoardConfig;
pub use file::File;
use file::Secret;
use gateway::{LimitsConfig, secret};
pub use ledger::{LedgerFlags, LedgerPlace, signing_key};
use serde::Deserialize;

use url::Url;

use super::parse_tick;
use crate::{
    api::Policy, board::BoardId, certificate, fleet::canary, ingest::SigningKey,
    store::redis::RedisUrl,
};

pub const DEFAULT_FILE: &str = "grandstand.toml";
const MAX_BOARDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Snapshots the boards each tick
    Publisher,
    /// Serves streams, pages and reads
    Gateway,
    /// Takes results and rulings
    Api,
    /// All three
    All,
}

#[derive(clap::Args)]
pub struct Flags {
    /// The configuration file [default: grandstand.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "GRANDSTAND_CONFIG")]
    config: Option<PathBuf>,
    /// Addresses for http:// and ws://; port 0 picks a free one [default: 127.0.0.1:8080]
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_LISTEN",
        value_delimiter = ','
    )]
    listen: Vec<SocketAddr>,
    /// Addresses for https:// and wss://
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_TLS_LISTEN",
        value_delimiter = ','
    )]
    tls_listen: Vec<SocketAddr>,
    /// The certificate chain, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "GRANDSTAND_TLS_CERT",
        hide_env_values = true
    )]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        env = "GRANDSTAND_TLS_KEY",
        hide_env_values = true
    )]
    tls_key: Option<PathBuf>,
    /// Addresses for /metrics and /admin [default: none]
    #[arg(
        long,
        value_name = "ADDR",
        env = "GRANDSTAND_ADMIN_LISTEN",
        value_delimiter = ','
    )]
    admin_listen: Vec<SocketAddr>,
    /// After SIGTERM, how long to go on accepting [default: 5s]
    #[arg(long, value_name = "TIME", env = "GRANDSTAND_DRAIN_DELAY")]
    drain_delay: Option<String>,
    /// How long to take to send the viewers away after that [default: 15s]
    #[arg(long, value_name = "TIME", env = "GRANDSTAND_DRAIN_WINDOW")]
    drain_window: Option<String>,
    /// What this process does [default: everything]
    #[arg(long, env = "GRANDSTAND_ROLES", value_delimiter = ',')]
    roles: Option<Vec<Role>>,
    /// How often boards are published [default: 1s]
    #[arg(long, env = "GRANDSTAND_TICK", value_parser = parse_tick)]
    tick: Option<Duration>,
    /// The Redis that holds the frame log and rankings, and by default the sorted sets
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_REDIS",
        hide_env_values = true
    )]
    redis: Option<Secret>,
    /// The Redis that holds the sorted sets, if it is another; it is only read
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_SOURCE_REDIS",
        hide_env_values = true
    )]
    source_redis: Option<Secret>,
    /// Replicas of the sorted sets, for ranks, "around me" and pages below the top 100
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_REPLICA_REDIS",
        hide_env_values = true
    )]
    replica_redis: Option<Secret>,
    #[command(flatten)]
    ledger: LedgerFlags,
    /// The start of every key that is written [default: grandstand:]
    #[arg(long, value_name = "TEXT", env = "GRANDSTAND_KEY_PREFIX")]
    key_prefix: Option<String>,
    /// Have publishers time a hidden board through these addresses, such as https://live.example.com
    #[arg(
        long,
        value_name = "URL",
        env = "GRANDSTAND_CANARY",
        value_delimiter = ',',
        hide_env_values = true
    )]
    canary: Vec<Secret>,
    /// Make a sorted set live as a board; may be repeated
    #[arg(long, value_name = "GAME/MODE=KEY", env = "GRANDSTAND_ZSET", value_parser = parse_zset)]
    zset: Vec<(BoardId, String)>,
}

fn parse_zset(text: &str) -> anyhow::Result<(BoardId, String)> {
    let (board, key) = text
        .split_once('=')
        .context("expected a name for the board and then its key, as in g1/m03=lb:key")?;
    Ok((board.parse()?, key.to_owned()))
}

pub struct Config {
    /// Empty for a publisher that was given no address of its own.
    pub listen: Vec<SocketAddr>,
    pub tls: Option<Tls>,
    pub admin_listen: Vec<SocketAddr>,
    pub admin_token: Option<String>,
    pub token_secret: Option<String>,
    pub certificate_key: Option<Arc<certificate::Key>>,
    pub pseudonym_secret: Option<String>,
    pub policy: Policy,
    pub limits: LimitsConfig,
    pub drain_delay: Duration,
    pub drain_window: Duration,
    pub is_publisher: bool,
    pub is_gateway: bool,
    /// It has the role, and a board to take results for.
    pub is_api: bool,
    pub ledger: LedgerPlace,
    /// The ledger's folder, or where it would be.
    pub data: PathBuf,
    pub signing_keys: Vec<SigningKey>,
    pub reconcile_every: Duration,
    pub tick: Duration,
    pub redis: Option<RedisUrl>,
    pub source_redis: Option<RedisUrl>,
    pub replica_redis: Option<RedisUrl>,
    pub key_prefix: String,
    pub canary: Vec<Url>,
    pub boards: Vec<BoardConfig>,
}

pub struct Tls {
    pub listen: Vec<SocketAddr>,
    pub cert: PathBuf,
    pub key: PathBuf,
}

fn default_file() -> Option<PathBuf> {
    Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists())
}

/// Secrets have no flag, which other users of the machine could read.
fn variable(setting: &str) -> Option<Secret> {
    std::env::var(format!("GRANDSTAND_{}", setting.to_uppercase()))
        .ok()
        .filter(|value| !value.is_empty())
        .map(Secret)
}

/// The configuration file, for commands that need only a part of it.
pub struct Settings {
    pub file: File,
    /// What its paths are relative to.
    pub folder: PathBuf,
}

impl Settings {
    pub fn read(path: Option<PathBuf>) -> anyhow::Result<Self> {
        let path = path.or_else(default_file);
        let file = path
            .as_deref()
            .map(File::read)
            .transpose()?
            .unwrap_or_default();
        Ok(Self {
            file,
            folder: path
                .as_deref()
                .and_then(Path::parent)
                .unwrap_or(Path::new(""))
                .to_owned(),
        })
    }

    pub fn token_secret(&self) -> anyhow::Result<Option<String>> {
        secret(
            "token_secret",
            variable("token_secret"),
            self.file.token_secret.clone(),
        )
    }

    pub fn admin_token(&self) -> anyhow::Result<Option<String>> {
        secret(
            "admin_token",
            variable("admin_token"),
            self.file.admin_token.clone(),
        )
    }

    pub fn signing_keys(&self) -> anyhow::Result<Vec<SigningKey>> {
        ledger::signing_keys(&self.file.signing_keys)
    }
}

fn time(setting: &str, text: &str, longest: Duration) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)
        .ok()
        .filter(|time| *time <= longest);
    time.with_context(|| {
        format!(
            "{setting} must be a time up to {}, such as 10s",
            humantime::format_duration(longest)
        )
    })
}

fn site(Secret(text): &Secret) -> anyhow::Result<Url> {
    let is_site = |url: &Url| {
        ["http", "https", "ws", "wss"].contains(&url.scheme())
            && !url.path().contains("/v2/boards/")
    };
    Url::parse(text)
        .ok()
        .filter(is_site)
        .context("canary takes the address that viewers use, such as https://live.example.com")
}

impl Config {
    pub fn load(flags: Flags) -> anyhow::Result<Self> {
        let path = flags.config.clone().or_else(default_file);
        let settings = Settings::read(path.clone())?;
        if let Some(path) = &path {
            tracing::info!("using the settings in {}", path.display());
        }
        Self::merge(flags, settings)
    }

    pub fn merge(flags: Flags, settings: Settings) -> anyhow::Result<Self> {
        let (token_secret, admin_token, signing_keys) = (
            settings.token_secret()?,
            settings.admin_token()?,
            settings.signing_keys()?,
        );
        let Settings { file, ref folder } = settings;
        let (policy, ledger) = (
            gateway::policy(&file, token_secret.as_deref(), folder)?,
            flags.ledger.place(&file, folder)?,
        );
        let (roles, boards) = (
            flags.roles.or(file.roles),
            merge_boards(file.board, flags.zset)?,
        );
        let has = |role| {
            roles
                .as_ref()
                .is_none_or(|roles| roles.contains(&role) || roles.contains(&Role::All))
        };
        let is_api = has(Role::Api) && boards.iter().any(BoardConfig::has_ledger);
        let listens = has(Role::Gateway) || is_api;
        let time_or = |setting, text: Option<String>, default_seconds, most_hours| {
            text.map_or(Ok(Duration::from_secs(default_seconds)), |text| {
                time(setting, &text, Duration::from_hours(most_hours))
            })
        };
        let file_tick = file
            .tick
            .as_deref()
            .map(parse_tick)
            .transpose()
            .map_err(|error| anyhow!("tick: {error}"))?;
        let url = |setting: &str, flag: Option<Secret>, written| {
            flag.or(written)
                .map(|Secret(text)| RedisUrl::parse(&text))
                .transpose()
                .context(format!("{setting} is not a usable URL"))
        };
        // Publishers often share a file with a gateway on the same machine, and must not take its ports.
        let addresses = |flag: Vec<SocketAddr>, written| {
            if flag.is_empty() && listens {
                written
            } else {
                flag
            }
        };
        let (mut listen, tls_listen) = (
            addresses(flags.listen, file.listen),
            addresses(flags.tls_listen, file.tls_listen),
        );
        if listens && listen.is_empty() && tls_listen.is_empty() {
            listen.push(([127, 0, 0, 1], 8080).into());
        }
        let path = |flag: Option<PathBuf>, written: Option<PathBuf>| {
            flag.or(written.map(|path| folder.join(path)))
        };
        let tls = match (
            tls_listen.is_empty(),
            path(flags.tls_cert, file.tls_cert),
            path(flags.tls_key, file.tls_key),
        ) {
            (false, Some(cert), Some(key)) => Some(Tls {
                listen: tls_listen,
                cert,
                key,
            }),
            (true, None, None) => None,
            (true, ..) if !listens => None,
            _ => bail!("tls_listen, tls_cert and tls_key go together; set all three"),
        };
        let config = Self {
            listen,
            tls,
            admin_listen: addresses(flags.admin_listen, file.admin_listen),
            admin_token,
            token_secret,
            certificate_key: variable("certificate_key")
                .or(file.certificate_key)
                .map(|Secret(text)| certificate::Key::parse(&text).map(Arc::new))
                .transpose()
                .context("certificate_key")?,
            pseudonym_secret: secret(
                "pseudonym_secret",
                variable("pseudonym_secret"),
                file.pseudonym_secret,
            )?,
            policy,
            limits: file.limits,
            drain_delay: time_or("drain_delay", flags.drain_delay.or(file.drain_delay), 5, 1)?,
            drain_window: time_or(
                "drain_window",
                flags.drain_window.or(file.drain_window),
                15,
                1,
            )?,
            is_publisher: has(Role::Publisher),
            is_gateway: has(Role::Gateway),
            is_api,
            data: if let LedgerPlace::Folder(data) = &ledger {
                data.clone()
            } else {
                folder.join(ledger::DEFAULT_DATA)
            },
            ledger,
            signing_keys,
            reconcile_every: time_or("reconcile_every", file.reconcile_every, 600, 24)?,
            tick: flags.tick.or(file_tick).unwrap_or(Duration::from_secs(1)),
            redis: url("redis", flags.redis, file.redis)?,
            source_redis: url("source_redis", flags.source_redis, file.source_redis)?,
            replica_redis: url("replica_redis", flags.replica_redis, file.replica_redis)?,
            key_prefix: flags
                .key_prefix
                .or(file.key_prefix)
                .unwrap_or_else(|| "grandstand:".to_owned()),
            canary: if flags.canary.is_empty() {
                file.canary
            } else {
                flags.canary
            }
            .iter()
            .map(site)
            .collect::<Result<_, _>>()?,
            boards,
        };
        config.check()?;
        Ok(config)
    }

    pub fn has_attached_boards(&self) -> bool {
        self.boards.iter().any(|board| board.zset.is_some())
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.is_publisher || self.is_gateway || self.is_api,
            "roles must include publisher or gateway, unless a board has no zset"
        );
        ensure!(
            !self.is_publisher || !self.boards.is_empty(),
            "there is no board to publish; add --zset GAME/MODE=KEY or a [[board]], as `grandstand init` writes, or try `grandstand demo`"
        );
        ensure!(
            self.redis.is_some()
                || self.source_redis.is_some()
                || !self.has_attached_boards() && self.is_publisher,
            "no Redis is set; give one with --redis redis://HOST:PORT"
        );
        ensure!(
            self.redis.is_some() || (self.is_publisher && self.is_gateway),
            "roles in separate processes share their frames through Redis; give one with --redis redis://HOST:PORT"
        );
        ensure!(
            matches!(self.ledger, LedgerPlace::Postgres(_))
                || self.is_publisher == self.is_api
                || !self.boards.iter().any(BoardConfig::has_ledger),
            "a publisher and an api in separate processes share their ledger through PostgreSQL; give one with --postgres"
        );
        for (board, key) in self
            .boards
            .iter()
            .filter(|_| self.is_api)
            .flat_map(|board| board.keys.iter().flatten().map(move |key| (board, key)))
        {
            ensure!(
                !board.has_ledger() || self.signing_keys.iter().any(|known| known.id == *key),
                "board {}: the key {key} is not among signing_keys",
                board.id
            );
        }
        ensure!(
            self.reconcile_every >= Duration::from_secs(1),
            "reconcile_every must be 1s or more"
        );
        ensure!(
            self.boards.len() <= MAX_BOARDS,
            "a process takes at most {MAX_BOARDS} boards; split them among publishers"
        );
        ensure!(
            !self.key_prefix.contains("{}"),
            "key_prefix must not contain {{}}, which turns off Cluster's hash tags"
        );
        ensure!(
            self.pseudonym_secret.is_some()
                || !self.is_publisher
                || self.boards.iter().all(|board| !board.pseudonyms),
            "pseudonyms needs pseudonym_secret, which must be the same in every region"
        );
        let reserved = canary::board_id();
        ensure!(
            self.boards.iter().all(|board| board.id != reserved),
            "the board id {reserved} is the canary's"
        );
        let sets = self
            .source_redis
            .as_ref()
            .or(self.redis.as_ref())
            .map(RedisUrl::database);
        ensure!(
            self.replica_redis
                .as_ref()
                .is_none_or(|replica| Some(replica.database()) == sets),
            "replica_redis must name the same database as its primary, as in redis://HOST:6379/2"
        );
        self.boards
            .iter()
            .try_for_each(|board| board.rules().map(drop))
    }
}

/// `--zset` adds a board, or gives one of the file's another key.
fn merge_boards(
    written: Vec<BoardConfig>,
    zsets: Vec<(BoardId, String)>,
) -> anyhow::Result<Vec<BoardConfig>> {
    let mut boards = BTreeMap::new();
    for board in written {
        let id = board.id.clone();
        ensure!(
            boards.insert(id.clone(), board).is_none(),
            "two [[board]] sections have the id {id}"
        );
    }
    let mut flagged = BTreeSet::new();
    for (id, key) in zsets {
        ensure!(
            flagged.insert(id.clone()),
            "--zset names the board {id} twice"
        );
        boards
            .entry(id.clone())
            .or_insert_with(|| BoardConfig::new(id))
            .zset = Some(key.into());
    }
    Ok(boards.into_values().collect())
}

#[cfg(test)]
mod tests;
