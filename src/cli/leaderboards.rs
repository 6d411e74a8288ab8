//! Opens the ledger, and gives each board that has no sorted set its `Leaderboard`.

use std::{collections::HashMap, path::Path, sync::Arc};

use anyhow::Context;

use super::config::{Config, LedgerPlace};
use crate::{
    board::{BoardId, Definition},
    leaderboard::Leaderboard,
    source::Source,
    store::{
        ledger::{
            Ledger, connect_postgres, copy_postgres_if_outdated, copy_sqlite_if_outdated,
            open_postgres, open_sqlite,
        },
        ranking::{MemoryRankings, RankingStore, RedisRankings},
        redis::{Link, Wanted},
    },
};

pub const LEDGER_FILE: &str = "ledger.sqlite";

fn unusable(path: &Path) -> String {
    format!("data: cannot use {}", path.display())
}

/// Creates the ledger if need be, and brings it up to this release's version.
pub async fn open_ledger(place: &LedgerPlace) -> anyhow::Result<Ledger> {
    match place {
        LedgerPlace::Folder(folder) => {
            let file = folder.join(LEDGER_FILE);
            crate::store::create_folder(folder).with_context(|| unusable(folder))?;
            open_sqlite(&file).await.with_context(|| unusable(&file))
        }
        LedgerPlace::Postgres(url) => open_postgres(url).await.context("postgres"),
    }
}

/// Opens the ledger without migrating it, since a server of an earlier release may still be using it. If it needs a
/// migration, a copy in `scratch` is migrated and opened instead.
pub async fn open_ledger_to_read(place: &LedgerPlace, scratch: &Path) -> anyhow::Result<Ledger> {
    let private = scratch.join("copy");
    crate::store::create_folder(&private).with_context(|| unusable(&private))?;
    let copy = private.join(LEDGER_FILE);
    let is_copied = match place {
        LedgerPlace::Folder(folder) => {
            let file = folder.join(LEDGER_FILE);
            copy_sqlite_if_outdated(&file, &copy).with_context(|| unusable(&file))?
        }
        LedgerPlace::Postgres(url) => copy_postgres_if_outdated(url, &copy)
            .await
            .context("postgres")?,
    };
    if !is_copied {
        return open_ledger(place).await;
    }
    tracing::info!(
        "the ledger is of an earlier release and stays as it is, so a copy of it is migrated"
    );
    open_sqlite(&copy).await.with_context(|| unusable(&copy))
}

#[derive(Clone)]
pub struct Leaderboards {
    /// The boards that this process publishes or takes results for.
    pub own: HashMap<BoardId, Arc<Leaderboard>>,
    /// The identity of the ledger that they are in.
    pub identity: Option<u64>,
    pub ledger: Ledger,
    key_prefix: String,
}

impl Leaderboards {
    pub fn none(key_prefix: String) -> Self {
        Self {
            own: HashMap::new(),
            identity: None,
            ledger: Ledger::none(),
            key_prefix,
        }
    }

    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let boards: Vec<_> = config
            .boards
            .iter()
            .filter(|board| board.has_ledger() && (config.is_publisher || config.is_api))
            .collect();
        let mut leaderboards = Self::none(config.key_prefix.clone());
        if let (true, LedgerPlace::Postgres(url)) = (boards.is_empty(), &config.ledger) {
            // A publisher backs bans and freezes up there. A gateway needs it only now and then, and starts while it is away.
            leaderboards.ledger = if config.is_publisher && config.redis.is_some() {
                open_ledger(&config.ledger).await?
            } else {
                connect_postgres(url).context("postgres")?
            };
        } else if !boards.is_empty() {
            leaderboards.ledger = open_ledger(&config.ledger).await?;
            leaderboards.identity = Some(leaderboards.ledger.identity().await?);
            let link = config
                .redis
                .as_ref()
                .map(|url| Link::open("rankings", url, Wanted::Primary));
            for board in boards {
                let leaderboard = leaderboards
                    .leaderboard(board, link.as_ref())
                    .signing_with(config.certificate_key.clone());
                leaderboard
                    .check()
                    .await
                    .with_context(|| format!("board {}", board.id))?;
                leaderboards
                    .own
                    .insert(board.id.clone(), Arc::new(leaderboard));
            }
        }
        Ok(leaderboards)
    }

    fn leaderboard(&self, board: &Definition, link: Option<&Link>) -> Leaderboard {
        let rankings: Arc<dyn RankingStore> = match link {
            Some(link) => Arc::new(RedisRankings::new(
                link.clone(),
                &self.key_prefix,
                &board.id,
            )),
            None => Arc::new(MemoryRankings::default()),
        };
        Leaderboard::new(
            board.id.clone(),
            board.rules(),
            self.ledger.clone(),
            rankings,
        )
    }

    /// Returns the board for a gateway to read. `link` leads to the frame log's Redis; without one, the board is this
    /// process's own.
    pub fn reader(&self, board: &Definition, link: Option<&Link>) -> Source {
        match (self.own.get(&board.id), link) {
            (Some(own), None) => own.source(),
            _ => Arc::new(self.leaderboard(board, link).read_only()).source(),
        }
    }
}
