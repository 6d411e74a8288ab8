mod postgres;
mod site;

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use grandstand::{
    certificate::Key,
    cli::config::File,
    ingest::{Book, Fault, Intake, Keeper, Receipt, Submission, Thresholds, Verdict, parse_json},
    store::{
        ledger::{Ledger, PostgresLedger, PostgresUrl, SqliteLedger},
        ranking::{Index, MemoryIndex, RedisIndex},
        redis::{Link, RedisUrl, Wanted},
    },
};
pub use postgres::Postgres;
pub use serde_json::{Value, json};
pub use site::*;
use tempfile::TempDir;

pub use crate::servers::*;

/// Makes `NAME::embedded` and `NAME::scaled_out` of an `async fn NAME(Stores)`.
#[macro_export]
macro_rules! on_both_back_ends {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                super::$name($crate::support::Stores::embedded()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn scaled_out() {
                super::$name($crate::support::Stores::scaled_out()).await;
            }
        }
    )*};
}

pub struct Stores {
    pub servers: Option<(Postgres, Redis)>,
    pub folder: TempDir,
    /// For the boards of `desk`.
    pub thresholds: Thresholds,
}

impl Stores {
    pub fn embedded() -> Self {
        Self {
            servers: None,
            folder: tempfile::tempdir().unwrap(),
            thresholds: Thresholds::default(),
        }
    }

    pub fn scaled_out() -> Self {
        Self {
            servers: Some((Postgres::start(), Redis::start("enable-debug-command yes"))),
            ..Self::embedded()
        }
    }

    pub async fn ledger(&self) -> Arc<dyn Ledger> {
        let Some((postgres, _)) = &self.servers else {
            return Arc::new(SqliteLedger::open(&self.folder.path().join("ledger")).unwrap());
        };
        let ledger = PostgresLedger::new(&PostgresUrl::parse(&postgres.url()).unwrap()).unwrap();
        ledger.migrate().await.unwrap();
        Arc::new(ledger)
    }

    /// A board with these settings, in this process and on a clock that the test sets.
    pub async fn desk(&self, id: &str, settings: &str, clock: &Clock) -> Desk {
        let board = File::parse(&format!("[[board]]\nid = '{id}'\n{settings}"))
            .unwrap()
            .board
            .remove(0);
        let index: Arc<dyn Index> = match &self.servers {
            Some((_, redis)) => Arc::new(RedisIndex::new(
                Link::open(
                    "test",
                    &RedisUrl::parse(&redis.url()).unwrap(),
                    Wanted::Primary,
                ),
                "",
                &board.id,
            )),
            None => Arc::new(MemoryIndex::default()),
        };
        let time = clock.0.clone();
        let book = Book::new(
            board.id.clone(),
            grandstand::board::Definition::new(board).unwrap().rules(),
            self.ledger().await,
            index.clone(),
        );
        let book = Arc::new(
            book.signing_with(Some(Key::parse(&Key::generate().unwrap()).unwrap().into()))
                .with_thresholds(self.thresholds)
                .with_clock(Arc::new(move || time.load(Ordering::Relaxed))),
        );
        Desk {
            intake: Intake::start(book.clone()),
            keeper: Keeper::new(book.clone()),
            book,
            index,
        }
    }
}

#[derive(Clone)]
pub struct Clock(Arc<AtomicI64>);

pub fn ms(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

pub fn time(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap().to_string()
}

impl Clock {
    pub fn at(time: &str) -> Self {
        Self(Arc::new(ms(time).into()))
    }

    pub fn now(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, ms: i64) {
        self.0.store(ms, Ordering::Relaxed);
    }
}

pub struct Desk {
    pub book: Arc<Book>,
    pub index: Arc<dyn Index>,
    intake: Intake,
    keeper: Keeper,
}

impl Desk {
    pub async fn submit_all(&self, results: &[Value]) -> Vec<Result<Receipt, Fault>> {
        let check = |(result, followers): (&Value, usize)| {
            parse_json::<Submission>(result.to_string().as_bytes())
                .unwrap()
                .check(&self.book.rules, self.book.now_ms(), followers)
                .unwrap()
        };
        self.intake
            .submit(
                results
                    .iter()
                    .zip((0..results.len()).rev())
                    .map(check)
                    .collect(),
            )
            .await
            .unwrap()
    }

    pub async fn submit(&self, result: Value) -> Result<Receipt, Fault> {
        self.submit_all(&[result]).await.remove(0)
    }

    pub async fn rule(&self, ruling: Value) -> Result<Verdict, Fault> {
        self.book
            .rule(parse_json(ruling.to_string().as_bytes())?)
            .await
            .map(|ruled| ruled.verdict)
    }

    /// Brings the rankings up to the ledger.
    pub async fn mend(&mut self) {
        self.keeper.mend().await.unwrap();
    }

    /// What publishers do each second.
    pub async fn keep(&mut self) {
        self.mend().await;
        self.book.close_seasons().await.unwrap();
    }

    /// Its state, and its players in order.
    pub async fn season(&self, id: &str) -> String {
        let (source, season) = (
            self.book.source(),
            self.book.rules.find_season(&id.parse().unwrap()).unwrap(),
        );
        let state = source.ranking.prepare(&season).await.unwrap();
        source
            .page(&season, 0, 100)
            .await
            .unwrap()
            .rows
            .iter()
            .fold(state.to_string(), |text, row| {
                format!("{text} {}", row.player_id)
            })
    }
}
