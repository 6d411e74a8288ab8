//! Opens the ledger, and gives each board that has no sorted set its book.

use std::{collections::HashMap, path::Path, sync::Arc};

use anyhow::Context;

use super::config::{Config, LedgerPlace};
use crate::{
    board::{BoardId, Definition},
    ingest::{self, Book},
    source::Source,
    store::{
        ledger::{Ledger, NoLedger, PostgresLedger, SqliteLedger},
        ranking::{Index, MemoryIndex, RedisIndex},
        redis::{Link, Wanted},
    },
};

pub const LEDGER_FILE: &str = "ledger.sqlite";

/// Creates it if need be, and brings it up to this release's version.
pub async fn open_ledger(place: &LedgerPlace) -> anyhow::Result<Arc<dyn Ledger>> {
    match place {
        LedgerPlace::Folder(folder) => {
            let unusable = |path: &Path| format!("data: cannot use {}", path.display());
            let file = folder.join(LEDGER_FILE);
            crate::store::create_folder(folder).with_context(|| unusable(folder))?;
            Ok(Arc::new(
                SqliteLedger::open(&file).with_context(|| unusable(&file))?,
            ))
        }
        LedgerPlace::Postgres(url) => {
            let ledger = PostgresLedger::new(url).context("postgres")?;
            ledger.migrate().await.context("postgres")?;
            Ok(Arc::new(ledger))
        }
    }
}

#[derive(Clone)]
pub struct Books {
    /// Those that this process publishes or takes results for.
    pub own: HashMap<BoardId, Arc<Book>>,
    /// Of the ledger that they are in.
    pub identity: Option<u64>,
    pub ledger: Arc<dyn Ledger>,
    key_prefix: String,
}

impl Books {
    pub fn none(key_prefix: String) -> Self {
        Self {
            own: HashMap::new(),
            identity: None,
            ledger: Arc::new(NoLedger),
            key_prefix,
        }
    }

    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let boards: Vec<_> = config
            .boards
            .iter()
            .filter(|board| board.has_ledger() && (config.is_publisher || config.is_api))
            .collect();
        let mut books = Self::none(config.key_prefix.clone());
        if let (true, LedgerPlace::Postgres(url)) = (boards.is_empty(), &config.ledger) {
            // A publisher backs its orders up there. A gateway needs it only now and then, and starts while it is away.
            books.ledger = if config.is_publisher && config.redis.is_some() {
                open_ledger(&config.ledger).await?
            } else {
                Arc::new(PostgresLedger::new(url).context("postgres")?)
            };
        } else if !boards.is_empty() {
            books.ledger = open_ledger(&config.ledger).await?;
            books.identity = Some(ingest::identity(&*books.ledger).await?);
            let link = config
                .redis
                .as_ref()
                .map(|url| Link::open("rankings", url, Wanted::Primary));
            for board in boards {
                let book = books
                    .book(board, link.as_ref())?
                    .signing_with(config.certificate_key.clone());
                book.check()
                    .await
                    .with_context(|| format!("board {}", board.id))?;
                books.own.insert(board.id.clone(), Arc::new(book));
            }
        }
        Ok(books)
    }

    fn book(&self, board: &Definition, link: Option<&Link>) -> anyhow::Result<Book> {
        let index: Arc<dyn Index> = match link {
            Some(link) => Arc::new(RedisIndex::new(link.clone(), &self.key_prefix, &board.id)),
            None => Arc::new(MemoryIndex::default()),
        };
        Ok(Book::new(
            board.id.clone(),
            board.rules(),
            self.ledger.clone(),
            index,
        ))
    }

    /// For a gateway. `link` leads to the frame log's Redis; without one, the board is this process's own.
    pub fn reader(&self, board: &Definition, link: Option<&Link>) -> anyhow::Result<Source> {
        match self.own.get(&board.id).filter(|_| link.is_none()) {
            Some(book) => Ok(book.source()),
            None => Ok(Arc::new(self.book(board, link)?.read_only()).source()),
        }
    }
}
