//! One board of results, with its stores and what this process remembers of them.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use parking_lot::Mutex;

use super::{
    moderation::true_rows::TrueRowsCache,
    ranking::{cursor::SeenCursors, histograms::BoundsCache, standing_batches::StandingBatches},
    rules::{clock::board_time, closing::SeasonAt, thresholds::Thresholds},
};
use crate::{
    board::{BoardId, BoardState, CountingRules, Rules, Season},
    certificate,
    store::{
        StoreError,
        ledger::{Ledger, Transaction},
        ranking::RankingStore,
    },
};

/// How many viewers' reads of the ledger run at once, so that results never wait behind a crowd.
const VIEWERS_READS: usize = 3;

/// Returns milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

pub struct Leaderboard {
    pub id: BoardId,
    pub rules: Arc<Rules>,
    pub(super) ledger: Ledger,
    pub(super) rankings: Arc<dyn RankingStore>,
    pub(super) thresholds: Thresholds,
    pub(super) certificate_key: Option<Arc<certificate::Key>>,
    /// Only a process that publishes or takes results writes to the rankings.
    pub(super) writes_rankings: bool,
    counting_rules: CountingRules,
    /// It is the ledger's clock, unless a test has set another.
    clock: Clock,
    last_commit_ms: AtomicI64,
    /// This process's writers take turns here, so that a board that is locked ties up one connection at most.
    pub(super) write_turn: tokio::sync::Mutex<()>,
    pub(super) viewers_reads: tokio::sync::Semaphore,
    /// The state as the last tick or count of players found it.
    pub(super) seen_state: Mutex<Option<Arc<BoardState>>>,
    pub(super) seen_cursors: SeenCursors,
    pub(super) bounds: Arc<BoundsCache>,
    pub(super) standing_batches: Arc<StandingBatches>,
    pub(super) true_rows: TrueRowsCache,
}

impl Leaderboard {
    pub fn new(
        id: BoardId,
        rules: impl Into<Arc<Rules>>,
        ledger: Ledger,
        rankings: Arc<dyn RankingStore>,
    ) -> Self {
        let rules = rules.into();
        let bounds = Arc::<BoundsCache>::default();
        let timekeeper = ledger.clone();
        Self {
            standing_batches: Arc::new(StandingBatches::new(
                id.clone(),
                ledger.clone(),
                bounds.clone(),
            )),
            counting_rules: CountingRules::of(&rules),
            id,
            rules,
            ledger,
            rankings,
            thresholds: Thresholds::default(),
            certificate_key: None,
            writes_rankings: true,
            clock: Arc::new(move || timekeeper.now_ms()),
            last_commit_ms: AtomicI64::new(0),
            write_turn: tokio::sync::Mutex::default(),
            viewers_reads: tokio::sync::Semaphore::new(VIEWERS_READS),
            seen_state: Mutex::default(),
            seen_cursors: SeenCursors::default(),
            bounds,
            true_rows: TrueRowsCache::default(),
        }
    }

    pub fn read_only(self) -> Self {
        Self {
            writes_rankings: false,
            ..self
        }
    }

    /// Without a key, certified standings stay provisional.
    pub fn signing_with(self, certificate_key: Option<Arc<certificate::Key>>) -> Self {
        Self {
            certificate_key,
            ..self
        }
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn with_thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds, ..self }
    }

    /// This is behind `now_ms` while the board waits for a clock that has stepped back.
    pub fn ledger_clock_ms(&self) -> i64 {
        (self.clock)()
    }

    pub fn now_ms(&self) -> i64 {
        board_time(
            self.ledger_clock_ms(),
            self.last_commit_ms.load(Ordering::Relaxed),
        )
    }

    /// Fails if the stored results were counted under other rules.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.state().await.map(drop)
    }

    pub(super) async fn state(&self) -> Result<BoardState, StoreError> {
        self.adopt(self.ledger.board_state(&self.id).await?)
    }

    /// Begins a transaction that sees the board at one instant.
    pub(super) async fn snapshot(&self) -> Result<(Transaction, BoardState), StoreError> {
        let (transaction, state) = self.ledger.read(&self.id).await?;
        Ok((transaction, self.adopt(state)?))
    }

    /// Every state that is read from the ledger goes through here.
    pub(super) fn adopt(&self, mut state: BoardState) -> Result<BoardState, StoreError> {
        state
            .adopt_rules(&self.counting_rules)
            .map_err(StoreError::Refused)?;
        self.last_commit_ms
            .store(state.committed_at_ms, Ordering::Relaxed);
        Ok(state)
    }

    pub(super) fn open_seasons(&self, state: &BoardState) -> Vec<Season> {
        state
            .seasons
            .open()
            .filter_map(|(id, _)| self.rules.find_season(id))
            .collect()
    }

    pub(super) fn season_at<'a>(
        &'a self,
        state: &'a BoardState,
        season: &'a Season,
    ) -> SeasonAt<'a> {
        SeasonAt {
            season,
            rules: &self.rules,
            state,
            now_ms: self.now_ms(),
        }
    }

    pub(super) fn is_closed(&self, state: &BoardState, season: &Season) -> bool {
        state.seasons.is_closed(season, &self.rules, self.now_ms())
    }

    pub(super) fn is_archived(&self, state: &BoardState, season: &Season) -> bool {
        state
            .seasons
            .is_archived(season, &self.rules, self.now_ms())
    }
}
