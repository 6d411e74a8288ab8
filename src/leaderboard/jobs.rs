//! A board's timed jobs, which every publisher runs. Each is safe to repeat, and to run in several processes at once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use super::{
    board::Leaderboard,
    moderation::{holds::release_lapsed_holds, redactions},
    ranking::{catch_up::catch_up, reconcile::reconcile},
    rules::clock::ClockWatch,
    seasons::{certify::resume_certifying, close::close_seasons_if_sure},
    transaction::WriteTransaction,
};
use crate::{
    board::Season,
    metrics::METRICS,
    store::{StoreError, ledger::tables::commits},
};

/// Commits stay in the log for one or two of these. A ranking that is further behind is built again.
const TRIM_EVERY: Duration = Duration::from_mins(1);
const COMMITS_PER_TRIM: u64 = 64;

pub struct BackgroundJobs {
    board: Arc<Leaderboard>,
    /// The seasons that were open at the last turn, whose rankings may have to be dropped.
    were_open: Vec<Season>,
    /// Without one, the clock is believed at once.
    clock_watch: Option<ClockWatch>,
}

impl BackgroundJobs {
    pub fn new(board: Arc<Leaderboard>) -> Self {
        Self {
            board,
            were_open: Vec::new(),
            clock_watch: None,
        }
    }

    /// Each job has a loop of its own, so that a long one delays no other.
    pub async fn run(mut self, every: Duration, reconcile_every: Duration) {
        let board = &*self.board.clone();
        self.clock_watch = Some(ClockWatch::new(Instant::now(), board.ledger_clock_ms()));
        let mending = async {
            let mut failures = FailureLog::new(board, "mend the ranking");
            loop {
                failures.note(self.mend().await);
                sleep(every).await;
            }
        };
        let closing = async {
            let mut failures = FailureLog::new(board, "close a season");
            let mut watch = ClockWatch::new(Instant::now(), board.now_ms());
            loop {
                failures.note(close_seasons_if_sure(board, &mut watch).await);
                sleep(every).await;
            }
        };
        let reconciling = async {
            let mut failures = FailureLog::new(board, "check the ranking");
            loop {
                sleep(reconcile_every.mul_f64(0.5 + fastrand::f64())).await;
                failures.note(reconcile(board).await.map(drop));
            }
        };
        tokio::join!(mending, closing, reconciling, keep_tidying(board));
    }

    /// Lifts holds that have lapsed, builds rankings that are lost, and drops those of archived seasons.
    pub async fn mend(&mut self) -> Result<(), StoreError> {
        let board = &self.board;
        let mut state = board.state().await?;
        let clock_ms = board.ledger_clock_ms();
        // A result that has been shown cannot be taken back, so a clock that may be ahead ends no delay.
        let is_clock_doubtful = self.clock_watch.as_mut().is_some_and(|watch| {
            watch.observe(Instant::now(), clock_ms);
            watch.has_just_stepped_ahead()
        });
        while !is_clock_doubtful
            && state
                .queues
                .next_release_ms
                .is_some_and(|time_ms| time_ms <= clock_ms)
        {
            state = release_lapsed_holds(board, clock_ms).await?;
        }
        if state.is_frozen(board.now_ms()) && !state.freeze.has_begun() {
            // Any commit records that a scheduled freeze has begun, after which no clock can undo it.
            state = WriteTransaction::begin(board).await?.commit().await?;
        }
        let in_review = METRICS
            .held_results
            .get_or_create_owned(&[("board", board.id.to_string())]);
        in_review.set(state.queues.in_review as f64);
        let open = board.open_seasons(&state);
        for season in self
            .were_open
            .iter()
            .filter(|season| !open.contains(season))
            .chain(&open)
        {
            catch_up(board, season, &state, usize::MAX).await?;
        }
        self.were_open = open;
        Ok(())
    }
}

async fn keep_tidying(board: &Leaderboard) {
    let mut trimming = FailureLog::new(board, "trim the log of commits");
    let mut resuming = FailureLog::new(board, "take up unsigned standings");
    let mut forgetting = FailureLog::new(board, "forget old bans and renames");
    let mut trim_up_to = 0;
    loop {
        trimming.note(
            trim_commits(board, trim_up_to)
                .await
                .map(|newest| trim_up_to = newest),
        );
        resuming.note(resume_certifying(board).await);
        sleep(TRIM_EVERY).await;
        forgetting.note(redactions::forget_old(board).await);
    }
}

/// Deletes the commits up to a position, a few at a time so that results do not wait. Returns the newest position.
async fn trim_commits(board: &Leaderboard, up_to: u64) -> Result<u64, StoreError> {
    let (mut ledger, state) = board.snapshot().await?;
    let oldest = commits::oldest_position(&mut ledger).await?;
    drop(ledger);
    let mut next = oldest.unwrap_or(u64::MAX);
    while next <= up_to {
        let began = Instant::now();
        next += COMMITS_PER_TRIM;
        WriteTransaction::tidy(board, |ledger| {
            commits::delete_up_to(ledger, up_to.min(next - 1))
        })
        .await?;
        sleep(began.elapsed()).await;
    }
    Ok(state.last_commit.position)
}

/// Logs a job's failure once, however often it repeats.
struct FailureLog<'a> {
    board: &'a Leaderboard,
    job: &'static str,
    last: Option<StoreError>,
}

impl<'a> FailureLog<'a> {
    fn new(board: &'a Leaderboard, job: &'static str) -> Self {
        Self {
            board,
            job,
            last: None,
        }
    }

    fn note(&mut self, outcome: Result<(), StoreError>) {
        let error = outcome.err();
        if let Some(StoreError::Refused(cause)) = &error
            && error != self.last
        {
            tracing::error!(board = %self.board.id, "cannot {}: {cause}", self.job);
        }
        self.last = error;
    }
}
