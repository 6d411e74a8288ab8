//! Reads the ranking for the followed players of one board, within the gateway's budget.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::ready, stream};
use parking_lot::{Mutex, RwLock};

use super::{
    budget::{READS_PER_LOOKUP, ReadBudget},
    players::ReadScope,
    read_plan::{Lookup, PageRead, due_lookups, due_reads},
    state::{LookupResult, ReadResult, TrackerState},
};
use crate::{
    board::{Season, Ties},
    frame::{Absence, Redaction, Tick},
    gateway::clock::{self, Millis},
    metrics::METRICS,
    source::Source,
    store::StoreError,
};

const READS_AT_ONCE: usize = 8;
/// While no more rows can be stored, a player who has not been read for this many ticks is shed.
const TICKS_TO_KEEP_WHEN_FULL: Millis = 30;
const FORGET_EVERY: Millis = 5000;

/// Follows the players of one board, in its current season or in a named one.
pub struct Tracker {
    pub(super) state: RwLock<TrackerState>,
    pub(super) budget: Arc<ReadBudget>,
    last_forgot_at: Mutex<Millis>,
    /// How many stored rows the budget counts for this tracker.
    rows_in_budget: Mutex<usize>,
}

/// What one tick's reads need.
pub struct ReadRound<'a> {
    pub source: &'a Source,
    pub season: &'a Season,
    pub scope: ReadScope,
    pub tick_ms: u64,
    /// Returns the time by the store's clock.
    pub as_of: &'a (dyn Fn() -> u64 + Sync),
    /// Receives each read's error, or its duration divided by its cost in the budget.
    pub report: &'a (dyn Fn(Result<Duration, StoreError>) + Sync),
}

impl ReadRound<'_> {
    /// While reads fail, a player's rank is shown for as long as a board stays live without a publisher.
    fn max_age(&self) -> Millis {
        (Tick::UNTIL_STALE * self.tick_ms).cast_signed()
    }
}

impl Tracker {
    pub fn new(budget: Arc<ReadBudget>) -> Self {
        Self {
            state: RwLock::default(),
            budget,
            last_forgot_at: Mutex::new(clock::now()),
            rows_in_budget: Mutex::new(0),
        }
    }

    pub fn has_players(&self) -> bool {
        !self.state.read().players.is_empty()
    }

    pub fn redact(&self, redactions: &[Redaction]) {
        for redaction in redactions {
            self.state.write().redact(redaction, clock::now());
        }
    }

    /// Makes later reads decode every row again, as they must after the board's settings have changed.
    pub fn stop_reusing_rows(&self) {
        self.state.write().store.stop_reusing_all();
    }

    /// Records why players are no longer read. Shedding leaves the players with priority alone.
    pub fn stop_reading(&self, reason: Absence) {
        self.state.write().stop_reading(reason, clock::now());
    }

    /// Reads as much as the budget allows and a tick has time for. What is left comes first in the next round.
    pub async fn read(&self, round: &ReadRound<'_>) {
        let began = clock::now();
        let tick = round.tick_ms.cast_signed();
        self.state.write().set_season(&round.season.id, began);
        if self.budget.is_full() {
            let too_old = began - TICKS_TO_KEEP_WHEN_FULL * tick;
            self.state.write().shed_players_unread_since(too_old, began);
        }
        let may_read = |cost: u32, has_priority: bool, deadline: Millis| {
            let is_allowed = clock::now() < deadline && self.budget.try_spend(cost, has_priority);
            if is_allowed {
                METRICS.count_read("followed");
            }
            ready(is_allowed)
        };

        // Lookups get only half of the time, since players who are missing can keep a slow ranking busy for ever.
        let time_for_each = tick.max(1000) / 2;
        let limit = self.budget.lookups_per_tick(round.tick_ms);
        let lookups = due_lookups(
            &self.state.read().players,
            round.scope,
            tick * 3 / 2,
            limit,
            began,
        );
        let deadline = began + time_for_each;
        stream::iter(&lookups)
            .filter(|lookup| may_read(READS_PER_LOOKUP, lookup.has_priority, deadline))
            .for_each_concurrent(READS_AT_ONCE, |lookup| self.look_up(round, lookup))
            .await;

        let reads = {
            let state = self.state.read();
            due_reads(&state.players, &state.pages, round.scope, clock::now())
        };
        let deadline = (began + 2 * time_for_each).max(clock::now() + time_for_each);
        stream::iter(&reads)
            .filter(|read| {
                may_read(
                    ReadBudget::cost_of_page(read.indexes.len()),
                    read.has_priority,
                    deadline,
                )
            })
            .for_each_concurrent(READS_AT_ONCE, |read| self.read_page(round, read))
            .await;
        self.count_stored_rows();
    }

    async fn look_up(&self, round: &ReadRound<'_>, lookup: &Lookup) {
        let began = Instant::now();
        let outcome = match locate(round, &lookup.text).await {
            Ok(result) => {
                let as_of = (round.as_of)();
                self.state
                    .write()
                    .record_lookup(lookup, result, as_of, clock::now());
                Ok(began.elapsed())
            }
            Err(error) => {
                self.state
                    .write()
                    .record_failed_lookup(lookup, round.max_age(), clock::now());
                Err(error)
            }
        };
        (round.report)(outcome);
    }

    async fn read_page(&self, round: &ReadRound<'_>, read: &PageRead) {
        let outcome = self.try_read_page(round, read).await;
        if outcome.is_err() {
            self.state
                .write()
                .record_failed_read(read, round.max_age(), clock::now());
        }
        (round.report)(outcome);
        // A ranking in memory never makes this task wait, and other tasks need the thread too.
        tokio::task::yield_now().await;
    }

    async fn try_read_page(
        &self,
        round: &ReadRound<'_>,
        read: &PageRead,
    ) -> Result<Duration, StoreError> {
        let ReadRound { source, season, .. } = round;
        let began = Instant::now();
        let offset = read.indexes.start;
        let count = read.indexes.len();
        let fetched = source.ranking.lazy_rows(season, offset, count).await?;
        let mut first_place = None;
        if source.rules.ties == Ties::Shared && fetched.count() > 0 {
            let first = fetched.row(0)?;
            first_place = Some(source.place_of(season, offset, &first).await?);
        }
        let took = began.elapsed() / ReadBudget::cost_of_page(count);
        let result = ReadResult {
            rows: &*fetched,
            first_place,
            as_of: (round.as_of)(),
        };
        self.state
            .write()
            .record_read(read, round.scope, &result, clock::now())?;
        Ok(took)
    }

    /// Drops old history, unless that was done a moment ago.
    pub fn forget_old(&self) {
        let now = clock::now();
        let mut last_forgot_at = self.last_forgot_at.lock();
        if now - *last_forgot_at >= FORGET_EVERY {
            *last_forgot_at = now;
            self.state
                .write()
                .forget_old(now, self.budget.has_room_for_all_history());
            self.count_stored_rows();
        }
    }

    fn count_stored_rows(&self) {
        let count = self.state.read().store.count();
        let counted = std::mem::replace(&mut *self.rows_in_budget.lock(), count);
        self.budget
            .stored_rows
            .fetch_add(count.wrapping_sub(counted), Ordering::Relaxed);
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.budget
            .stored_rows
            .fetch_sub(*self.rows_in_budget.get_mut(), Ordering::Relaxed);
    }
}

async fn locate(round: &ReadRound<'_>, player_id: &str) -> Result<LookupResult, StoreError> {
    let ReadRound { source, season, .. } = round;
    if let Some(located) = source.ranking.locate(season, player_id).await? {
        return Ok(LookupResult::Index(located.index));
    }
    if source.rules.exact_top.is_none() {
        return Ok(LookupResult::NotFound);
    }
    Ok(match source.players(season, &[player_id]).await?.pop() {
        Some(placed) if placed.estimate.is_some() => LookupResult::Estimated((&placed).into()),
        Some(placed) => LookupResult::Index(placed.index),
        None => LookupResult::NotFound,
    })
}
