//! The settings of `grandstand serve`, merged and checked before anything is started.

mod file;
mod flags;
mod ledger;
mod limits;
mod policy;
mod role;
mod secret;
mod settings;
mod tick;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
pub use file::File;
pub use flags::Flags;
pub use ledger::{LedgerFlags, LedgerPlace, signing_key};
use limits::LimitsConfig;
use role::Role;
use secret::Secret;
use settings::default_file;
pub use settings::{DEFAULT_FILE, Settings};
pub use tick::parse_tick;
use url::Url;

use crate::{
    api::Policy,
    board::{BoardId, BoardSettings, Definition, Kind, parse_duration},
    certificate,
    fleet::canary,
    leaderboard::submit::SigningKey,
    store::redis::RedisUrl,
};

const MAX_BOARDS: usize = 10_000;

pub struct Config {
    /// This is empty for a publisher that was given no address by a flag.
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
    /// True if the process has the `api` role and a board of results.
    pub is_api: bool,
    pub ledger: LedgerPlace,
    /// The data folder. It has the ledger, unless that is in PostgreSQL.
    pub data: PathBuf,
    pub signing_keys: Vec<SigningKey>,
    pub reconcile_every: Duration,
    pub tick: Duration,
    pub redis: Option<RedisUrl>,
    pub source_redis: Option<RedisUrl>,
    pub replica_redis: Option<RedisUrl>,
    pub key_prefix: String,
    pub canary: Vec<Url>,
    pub boards: Vec<Definition>,
}

pub struct Tls {
    pub listen: Vec<SocketAddr>,
    pub cert: PathBuf,
    pub key: PathBuf,
}

fn canary_site(Secret(text): &Secret) -> anyhow::Result<Url> {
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
        let token_secret = settings.token_secret()?;
        let admin_token = settings.admin_token()?;
        let signing_keys = settings.signing_keys()?;
        let Settings { file, ref folder } = settings;
        let policy = policy::policy(&file, token_secret.as_deref(), folder)?;
        let ledger = flags.ledger.place(&file, folder)?;
        let boards = define_boards(file.board, flags.zset)?;
        let roles = flags.roles.or(file.roles);
        let has = |role| {
            roles
                .as_ref()
                .is_none_or(|roles| roles.contains(&role) || roles.contains(&Role::All))
        };
        let is_api = has(Role::Api) && boards.iter().any(Definition::has_ledger);
        let listens = has(Role::Gateway) || is_api;
        let time_or = |setting, text: Option<String>, default_seconds, most_hours| {
            text.map_or(Ok(Duration::from_secs(default_seconds)), |text| {
                parse_duration(setting, &text, Duration::from_hours(most_hours))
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
        // Publishers often share a file with a gateway on the same machine, and must not take its
        // ports.
        let addresses = |flag: Vec<SocketAddr>, written| {
            if flag.is_empty() && listens {
                written
            } else {
                flag
            }
        };
        let mut listen = addresses(flags.listen, file.listen);
        let tls_listen = addresses(flags.tls_listen, file.tls_listen);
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
        let canary = if flags.canary.is_empty() {
            file.canary
        } else {
            flags.canary
        };
        let config = Self {
            listen,
            tls,
            admin_listen: addresses(flags.admin_listen, file.admin_listen),
            admin_token,
            token_secret,
            certificate_key: secret::from_environment("certificate_key")
                .or(file.certificate_key)
                .map(|Secret(text)| certificate::Key::parse(&text).map(Arc::new))
                .transpose()
                .context("certificate_key")?,
            pseudonym_secret: secret::resolve("pseudonym_secret", file.pseudonym_secret)?,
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
            canary: canary.iter().map(canary_site).collect::<Result<_, _>>()?,
            boards,
        };
        config.check()?;
        Ok(config)
    }

    pub fn has_attached_boards(&self) -> bool {
        self.boards.iter().any(Definition::is_attached)
    }

    pub fn has_redis(&self) -> bool {
        self.redis.is_some() || self.source_redis.is_some()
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
            self.has_redis() || (self.is_publisher && !self.has_attached_boards()),
            "no Redis is set; give one with --redis redis://HOST:PORT"
        );
        ensure!(
            self.redis.is_some() || (self.is_publisher && self.is_gateway),
            "roles in separate processes share their frames through Redis; give one with --redis redis://HOST:PORT"
        );
        ensure!(
            matches!(self.ledger, LedgerPlace::Postgres(_))
                || self.is_publisher == self.is_api
                || !self.boards.iter().any(Definition::has_ledger),
            "a publisher and an api in separate processes share their ledger through PostgreSQL; give one with --postgres"
        );
        for board in &self.boards {
            self.check_secrets_of(board)?;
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
        Ok(())
    }

    /// Checks that this process has the secrets that it needs for a board.
    fn check_secrets_of(&self, board: &Definition) -> anyhow::Result<()> {
        match board.kind() {
            Kind::Results(results) if self.is_api => {
                for key in results.signing_keys.iter().flatten() {
                    ensure!(
                        self.signing_keys.iter().any(|known| known.id == *key),
                        "board {}: the key {key} is not among signing_keys",
                        board.id
                    );
                }
            }
            Kind::Merged(merge) if self.is_publisher && merge.pseudonyms => ensure!(
                self.pseudonym_secret.is_some(),
                "pseudonyms needs pseudonym_secret, which must be the same in every region"
            ),
            _ => {}
        }
        Ok(())
    }
}

/// Checks the file's boards. Each `--zset` adds a board, or replaces the key of one that is in the
/// file.
fn define_boards(
    written: Vec<BoardSettings>,
    zsets: Vec<(BoardId, String)>,
) -> anyhow::Result<Vec<Definition>> {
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
            .or_insert_with(|| BoardSettings::new(id))
            .zset = Some(key.into());
    }
    boards.into_values().map(Definition::new).collect()
}

#[cfg(test)]
mod tests;
