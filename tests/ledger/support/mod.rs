mod postgres;
mod site;

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

#[allow(unused_imports, reason = "tests/services uses only some")]
pub use grandstand::leaderboard::{
    moderation::{overview, review_queue},
    ranking::{lift_cuts, reconcile},
    seasons::close_seasons,
};
use grandstand::{
    certificate::Key,
    cli::config::File,
    leaderboard::{
        BackgroundJobs, Fault, Leaderboard, Receipt, Submission, Thresholds, Verdict,
        moderation::rule, parse_json, submit::ResultQueue,
    },
    store::{
        ledger::{Ledger, PostgresUrl, open_postgres, open_sqlite},
        ranking::{MemoryRankings, RankingStore, RedisRankings},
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

            #[cfg_attr(not(feature = "redis-tests"), ignore = "needs servers that tests/run installs")]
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
    /// For the boards of `in_process`.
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

    pub async fn ledger(&self) -> Ledger {
        match &self.servers {
            Some((postgres, _)) => open_postgres(&PostgresUrl::parse(&postgres.url()).unwrap())
                .await
                .unwrap(),
            None => open_sqlite(&self.folder.path().join("ledger"))
                .await
                .unwrap(),
        }
    }

    /// Returns the rows of a query as `psql` prints them. `file` is that of SQLite, within the folder.
    pub fn select(&self, file: &str, sql: &str) -> String {
        use rusqlite::types::Value::{Integer, Real, Text};
        if let Some((postgres, _)) = &self.servers {
            return postgres.select(sql);
        }
        let connection = rusqlite::Connection::open(self.folder.path().join(file)).unwrap();
        let mut statement = connection.prepare(sql).unwrap();
        let columns = statement.column_count();
        let line = |row: &rusqlite::Row| {
            let cell = |column| match row.get_unwrap(column) {
                Integer(number) => number.to_string(),
                Real(number) => number.to_string(),
                Text(text) => text,
                _ => String::new(),
            };
            Ok((0..columns).map(cell).collect::<Vec<_>>().join("|"))
        };
        let lines = statement.query_map([], line).unwrap().map(Result::unwrap);
        lines.collect::<Vec<_>>().join("\n")
    }

    /// A board with these settings, in this process and on a clock that the test sets.
    pub async fn in_process(&self, id: &str, settings: &str, clock: &Clock) -> InProcess {
        self.in_process_on(self.ledger().await, id, settings, clock)
    }

    pub fn in_process_on(
        &self,
        ledger: Ledger,
        id: &str,
        settings: &str,
        clock: &Clock,
    ) -> InProcess {
        let board = File::parse(&format!("[[board]]\nid = '{id}'\n{settings}"))
            .unwrap()
            .board
            .remove(0);
        let rankings: Arc<dyn RankingStore> = match &self.servers {
            Some((_, redis)) => Arc::new(RedisRankings::new(
                Link::open(
                    "test",
                    &RedisUrl::parse(&redis.url()).unwrap(),
                    Wanted::Primary,
                ),
                "",
                &board.id,
            )),
            None => Arc::new(MemoryRankings::default()),
        };
        let clock = clock.clone();
        let leaderboard = Leaderboard::new(
            board.id.clone(),
            grandstand::board::Definition::new(board).unwrap().rules(),
            ledger,
            rankings.clone(),
        );
        let leaderboard = Arc::new(
            leaderboard
                .signing_with(Some(Key::parse(&Key::generate().unwrap()).unwrap().into()))
                .with_thresholds(self.thresholds)
                .with_clock(Arc::new(move || {
                    clock.now() + clock.error_ms.load(Ordering::Relaxed)
                })),
        );
        InProcess {
            queue: ResultQueue::start(leaderboard.clone()),
            jobs: BackgroundJobs::new(leaderboard.clone()),
            board: leaderboard,
            rankings,
        }
    }
}

#[derive(Clone)]
pub struct Clock {
    now_ms: Arc<AtomicI64>,
    /// How far ahead of that the boards see it.
    error_ms: Arc<AtomicI64>,
}

pub fn ms(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

pub fn time(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap().to_string()
}

impl Clock {
    pub fn at(time: &str) -> Self {
        Self {
            now_ms: Arc::new(ms(time).into()),
            error_ms: Arc::default(),
        }
    }

    pub fn now(&self) -> i64 {
        self.now_ms.load(Ordering::Relaxed)
    }

    pub fn set(&self, ms: i64) {
        self.now_ms.store(ms, Ordering::Relaxed);
    }

    pub fn skew(&self, error_ms: i64) {
        self.error_ms.store(error_ms, Ordering::Relaxed);
    }
}

pub struct InProcess {
    pub board: Arc<Leaderboard>,
    pub rankings: Arc<dyn RankingStore>,
    queue: ResultQueue,
    jobs: BackgroundJobs,
}

impl InProcess {
    pub async fn submit_all(&self, results: &[Value]) -> Vec<Result<Receipt, Fault>> {
        let check = |(result, followers): (&Value, usize)| {
            parse_json::<Submission>(result.to_string().as_bytes())
                .unwrap()
                .check(&self.board.rules, self.board.now_ms(), followers)
                .unwrap()
        };
        self.queue
            .submit(
                results
                    .iter()
                    .zip((0..results.len()).rev())
                    .map(check)
                    .collect(),
                None,
            )
            .await
            .unwrap()
    }

    pub async fn submit(&self, result: Value) -> Result<Receipt, Fault> {
        self.submit_all(&[result]).await.remove(0)
    }

    pub async fn rule(&self, ruling: Value) -> Result<Verdict, Fault> {
        rule(&self.board, parse_json(ruling.to_string().as_bytes())?)
            .await
            .map(|ruled| ruled.verdict)
    }

    /// Brings the rankings up to the ledger.
    pub async fn mend(&mut self) {
        self.jobs.mend().await.unwrap();
    }

    /// What publishers do each second.
    pub async fn run_jobs(&mut self) {
        self.mend().await;
        close_seasons(&self.board).await.unwrap();
    }

    /// Its state, and its players in order.
    pub async fn season(&self, id: &str) -> String {
        let (source, season) = (
            self.board.source(),
            self.board.rules.find_season(&id.parse().unwrap()).unwrap(),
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
