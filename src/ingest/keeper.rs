//! A board's timed jobs, which every publisher runs. Each is safe to repeat, and to run in several processes at once.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Book, clock::ClockWatch, head::Head};
use crate::{
    board::{Season, SeasonId},
    metrics::METRICS,
    store::StoreError,
};

/// Commits stay in the log for one or two of these. A ranking that is further behind is built again.
const TRIM_EVERY: Duration = Duration::from_mins(1);
const SORT_FOR: Duration = Duration::from_secs(1);
const COMMITS_PER_TRIM: u64 = 64;

pub struct Keeper {
    book: Arc<Book>,
    was_open: Vec<Season>,
}

impl Keeper {
    pub fn new(book: Arc<Book>) -> Self {
        Self {
            book,
            was_open: Vec::new(),
        }
    }

    /// Each job has its own turn, so that a long one delays no other.
    pub async fn run(mut self, every: Duration, reconcile_every: Duration) {
        let (book, mut trim_up_to) = (&*self.book.clone(), 0);
        let (mut mending, mut closing, mut trimming, mut resuming, mut forgetting, mut checking) =
            Default::default();
        tokio::join!(
            async {
                let mut watch = None;
                loop {
                    Job::report(
                        &mut mending,
                        book,
                        "mend the ranking",
                        self.mend_watching(&mut watch).await,
                    );
                    sleep(every).await;
                }
            },
            async {
                let mut watch = ClockWatch::new(std::time::Instant::now(), book.now_ms());
                loop {
                    Job::report(
                        &mut closing,
                        book,
                        "close a season",
                        book.close_seasons_if_sure(&mut watch).await,
                    );
                    sleep(every).await;
                }
            },
            async {
                loop {
                    let trimmed = book
                        .trim(trim_up_to)
                        .await
                        .map(|position| trim_up_to = position);
                    Job::report(&mut trimming, book, "trim the log of commits", trimmed);
                    Job::report(
                        &mut resuming,
                        book,
                        "take up unsigned standings",
                        book.resume_certifying().await,
                    );
                    sleep(TRIM_EVERY).await;
                    Job::report(
                        &mut forgetting,
                        book,
                        "forget old bans and renames",
                        book.forget_old_redactions().await,
                    );
                }
            },
            async {
                loop {
                    sleep(reconcile_every.mul_f64(0.5 + fastrand::f64())).await;
                    Job::report(
                        &mut checking,
                        book,
                        "check the ranking",
                        book.reconcile().await.map(drop),
                    );
                }
            },
        );
    }

    /// Lifts holds that have lapsed, builds rankings that are lost, and drops those of archived seasons.
    pub async fn mend(&mut self) -> Result<(), StoreError> {
        self.mend_watching(&mut None).await
    }

    async fn mend_watching(&mut self, watch: &mut Option<ClockWatch>) -> Result<(), StoreError> {
        let book = &self.book;
        let mut head = book.head().await?;
        // A result that has been shown cannot be taken back, so a clock that may be ahead ends no delay.
        let clock_ms = book.ledger_clock_ms();
        let read_at = std::time::Instant::now();
        let watch = watch.get_or_insert_with(|| ClockWatch::new(read_at, clock_ms));
        watch.observe(read_at, clock_ms);
        while !watch.has_just_stepped_ahead()
            && head
                .next_release_ms
                .is_some_and(|time_ms| time_ms <= clock_ms)
        {
            book.release(clock_ms).await?;
            head = book.head().await?;
        }
        if head.is_frozen(book.now_ms()) && !head.freeze_has_begun {
            // Any commit records that a scheduled freeze has begun, after which no clock can undo it.
            let (commit, begun) = book.draft().await?.commit().await?;
            book.spread(&commit, &begun).await?;
            head = begun;
        }
        METRICS
            .held_results
            .get_or_create(&[("board", book.id.to_string())])
            .set(head.held as f64);
        let open = book.open_seasons(&head);
        for season in self
            .was_open
            .iter()
            .filter(|season| !open.contains(season))
            .chain(&open)
        {
            book.catch_up(season, &head, usize::MAX).await?;
        }
        self.was_open = open;
        Ok(())
    }
}

/// The last failure of a job, so that the log has it once.
#[derive(Default)]
struct Job(Option<StoreError>);

impl Job {
    fn report(&mut self, book: &Book, what: &str, outcome: Result<(), StoreError>) {
        let error = outcome.err();
        if let Some(StoreError::Refused(cause)) = error.as_ref().filter(|_| error != self.0) {
            tracing::error!(board = %book.id, "cannot {what}: {cause}");
        }
        self.0 = error;
    }
}

impl Book {
    /// Archives and signatures last, so they wait while a clock that may be wrong is all that makes one of them due.
    async fn close_seasons_if_sure(&self, watch: &mut ClockWatch) -> Result<(), StoreError> {
        let head = self.head().await?;
        watch.observe(std::time::Instant::now(), self.now_ms());
        let closed_at_ms =
            |id: &SeasonId| Some(head.closed_at_ms(&self.rules.find_season(id)?, &self.rules));
        let closings = head
            .open
            .keys()
            .filter(|id| !head.finished.contains_key(id))
            .filter_map(closed_at_ms);
        let settling_ms = self.rules.settling.as_millis() as i64;
        let signings = head
            .uncertified
            .keys()
            .filter_map(closed_at_ms)
            .map(|closed_ms| closed_ms + settling_ms);
        // A result that ended after a deadline shows that its sender's clock has passed it too. Whoever imports old
        // seasons is waiting to see them final.
        let confirmed_ms = head.newest_ms.max(head.imported_at_ms);
        let is_doubtful =
            |deadline_ms: i64| watch.doubts(deadline_ms) && confirmed_ms < Some(deadline_ms);
        if closings.chain(signings).any(is_doubtful) {
            return Ok(());
        }
        self.close_seasons_as_of(head).await
    }

    /// Archives and certifies closed seasons, and spends up to a second on tiers that the settings have changed.
    pub async fn close_seasons(&self) -> Result<(), StoreError> {
        self.close_seasons_as_of(self.head().await?).await
    }

    async fn close_seasons_as_of(&self, mut head: Head) -> Result<(), StoreError> {
        let began = Instant::now();
        while began.elapsed() < SORT_FOR && self.sort_a_little(&head).await? {
            head = self.head().await?;
        }
        // Before the archive, so that the count is compared with the ranking that viewers saw.
        if self.certify_seasons(&head).await? {
            head = self.head().await?;
        }
        let open_before = head.open.len();
        for season in self.open_seasons(&head) {
            let is_counted = head
                .uncertified
                .get(&season.id)
                .is_none_or(|seen| seen.is_counted());
            if let Some(&open) = head
                .open
                .get(&season.id)
                .filter(|_| is_counted && head.is_closed(&season, &self.rules, self.now_ms()))
            {
                self.archive(&season, open).await?;
                head = self.head().await?;
                self.nudge(&season, &head).await?;
            }
        }
        if head.open.len() < open_before {
            self.certify_seasons(&head).await.map(drop)
        } else {
            Ok(())
        }
    }

    /// Removes the commits up to a position, a few at a time so that results do not wait. Returns the newest position.
    async fn trim(&self, up_to: u64) -> Result<u64, StoreError> {
        let (Head { mark, .. }, range) = (
            self.head().await?,
            self.keys.commit(0)..self.keys.commit(up_to + 1),
        );
        while let Some((first, _)) =
            { self.snapshot().await?.0.scan(range.clone(), 1).await?.pop() }
        {
            let (end, began) = (
                (self.keys.number_in(&first).cast_unsigned() + COMMITS_PER_TRIM).min(up_to + 1),
                Instant::now(),
            );
            let writes = crate::store::ledger::Writes {
                clear: vec![first..self.keys.commit(end)],
                ..Default::default()
            };
            self.ledger.write(&self.id).await?.commit(writes).await?;
            sleep(began.elapsed()).await;
        }
        Ok(mark.position)
    }
}
