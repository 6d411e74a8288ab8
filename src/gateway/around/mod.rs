//! "Around me" on the stream: each viewer is told where the players that it follows stand.
//!
//! People follow players near the top, so the ranking is read by pages that all viewers share. Once a tick the tracker
//! looks up the players whose rank it does not know, and reads the pages that have any. During a sweep each viewer's
//! frames are made from those pages, as they were as long ago as its delay.

mod budget;
mod context;
mod followed;
mod page;
mod rows;
#[cfg(test)]
mod tests;
mod tracked;

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use budget::READS_PER_LOOKUP;
pub use budget::ReadBudget;
pub use context::SweepContext;
pub use followed::{PinRequest, Pins};
use futures_util::{StreamExt, future::ready, stream};
use parking_lot::{Mutex, RwLock};
pub use tracked::ReadScope;
use tracked::{LookedUp, Lookup, PageRead, Tracked};

use super::{
    board::Board,
    clock::{self, Millis},
    shed::Shed,
};
use crate::{
    board::{Season, SeasonId, Ties},
    frame::{Absence, Redaction, Tick},
    metrics::METRICS,
    source::Source,
    store::StoreError,
};

const READS_AT_ONCE: usize = 8;
/// Under strain, viewers' players are read only once in this many ticks.
const STRAINED_EVERY: u64 = 4;
/// While no more rows can be stored, a place that has not been read for this many ticks is given up.
const TICKS_TO_KEEP_WHEN_FULL: Millis = 30;
const FORGET_EVERY: Millis = 5000;

/// Follows the players of one board, in its current season or in a named one.
pub struct Tracker {
    tracked: RwLock<Tracked>,
    budget: Arc<ReadBudget>,
    /// When old history was last forgotten, and how many rows the budget has been told of.
    upkeep: Mutex<(Millis, usize)>,
}

/// One tick's reads.
pub struct ReadRound<'a> {
    pub source: &'a Source,
    pub season: &'a Season,
    pub scope: ReadScope,
    pub tick_ms: u64,
    /// The store's clock.
    pub as_of: &'a (dyn Fn() -> u64 + Sync),
    /// It is told how long each read took, for each read of the budget that it counts as.
    pub report: &'a (dyn Fn(Result<Duration, StoreError>) + Sync),
}

impl Tracker {
    pub fn new(budget: Arc<ReadBudget>) -> Self {
        Self {
            tracked: RwLock::default(),
            budget,
            upkeep: Mutex::new((clock::now(), 0)),
        }
    }

    pub fn redact(&self, redactions: &[Redaction]) {
        redactions
            .iter()
            .for_each(|redaction| self.tracked.write().redact(redaction, clock::now()));
    }

    /// Returns once the tracker has had no players for a while and nobody else holds it.
    pub(super) async fn run(
        self: Arc<Self>,
        board: Arc<Board>,
        season: Option<SeasonId>,
        shed: Arc<Shed>,
    ) {
        let mut feed = board.feed().clone();
        let mut redacted_up_to = None;
        let mut source = board.source();
        for turn in 0.. {
            if !Arc::ptr_eq(&std::mem::replace(&mut source, board.source()), &source) {
                self.tracked.write().store.retire_all();
            }
            self.redact(&feed.redactions_since(&mut redacted_up_to));
            self.read_for_a_tick(&board, &source, season.as_ref(), &shed, turn)
                .await;
            let is_idle = self.tracked.read().players.is_empty();
            if is_idle && board.retire_tracker(&season, &self) {
                return;
            }
            // A board that is no longer published has no ticks, and its tracker must still end.
            while tokio::time::timeout(Duration::from_mins(1), feed.changed())
                .await
                .is_err()
            {
                self.forget_old();
                if self.tracked.read().players.is_empty() {
                    break;
                }
            }
            self.redact(&feed.redactions_since(&mut redacted_up_to));
            // Halfway through the tick the sweeps are over, and what is read is fresh for the next one.
            tokio::time::sleep(feed.tick() / 2).await;
        }
    }

    async fn read_for_a_tick(
        &self,
        board: &Board,
        source: &Source,
        season: Option<&SeasonId>,
        shed: &Shed,
        turn: u64,
    ) {
        self.forget_old();
        let Ok(moment) = board.moment(season, Duration::ZERO).await else {
            return;
        };
        let header = &moment.snapshot.header;
        // A merged board has only its top, which viewers take from the moment.
        let (Some(season), true) = (board.season_of(&moment), header.regions.is_empty()) else {
            return;
        };
        if board.has_only_frozen_top(&moment) {
            return self
                .tracked
                .write()
                .stop_reading(Absence::Frozen, clock::now());
        }
        let is_shed = shed.levels().level > 0;
        if is_shed {
            self.tracked
                .write()
                .stop_reading(Absence::Shed, clock::now());
        }
        let scope = if is_shed {
            ReadScope::TokenHolders
        } else if shed.is_strained() && !turn.is_multiple_of(STRAINED_EVERY) {
            ReadScope::TokenHoldersPages
        } else {
            ReadScope::Everyone
        };
        let report = |outcome: Result<Duration, StoreError>| match outcome {
            Ok(took) => shed.record_read_time(took),
            Err(error) => drop(board.report_read_error(error)),
        };
        self.read(&ReadRound {
            source,
            season: &season,
            scope,
            tick_ms: moment.tick_ms,
            as_of: &|| board.feed().store_time().unwrap_or(moment.as_of),
            report: &report,
        })
        .await;
    }

    /// Reads as much as the budget allows and a tick has time for. What is left has waited longest in the next round.
    pub async fn read(&self, round: &ReadRound<'_>) {
        let (began, tick) = (clock::now(), round.tick_ms.cast_signed());
        self.tracked.write().set_season(&round.season.id, began);
        if self.budget.is_full() {
            self.tracked
                .write()
                .give_up_places(began - TICKS_TO_KEEP_WHEN_FULL * tick, began);
        }
        let may_read = |reads: u32, has_priority: bool, deadline: Millis| {
            let is_allowed = clock::now() < deadline && self.budget.allows(reads, has_priority);
            if is_allowed {
                METRICS.count_read("followed");
            }
            ready(is_allowed)
        };

        let most = self.budget.lookups_per_tick(round.tick_ms);
        let lookups = self
            .tracked
            .read()
            .due_lookups(round.scope, tick * 3 / 2, most, began);
        // Pages have time of their own, since players who are missing can keep a slow ranking busy for ever.
        let time_for_each = tick.max(1000) / 2;
        let deadline = began + time_for_each;
        let lookups = stream::iter(&lookups)
            .filter(|lookup| may_read(READS_PER_LOOKUP, lookup.has_priority, deadline));
        lookups
            .for_each_concurrent(READS_AT_ONCE, |lookup| self.look_up(round, lookup))
            .await;

        let reads = self.tracked.read().due_reads(round.scope, clock::now());
        let deadline = (began + 2 * time_for_each).max(clock::now() + time_for_each);
        let reads = stream::iter(&reads).filter(|read| {
            may_read(
                ReadBudget::reads_for(read.indexes.len()),
                read.has_priority,
                deadline,
            )
        });
        reads
            .for_each_concurrent(READS_AT_ONCE, |read| self.read_page(round, read))
            .await;
        self.count_stored_rows();
    }

    async fn look_up(&self, round: &ReadRound<'_>, lookup: &Lookup) {
        let (ReadRound { source, season, .. }, began) = (round, Instant::now());
        let found = async {
            if let Some(located) = source.ranking.locate(season, &lookup.text).await? {
                return Ok(LookedUp::At(located.index));
            }
            let below = if source.rules.exact_top.is_some() {
                source.players(season, &[&lookup.text]).await?.pop()
            } else {
                None
            };
            Ok(match below {
                Some(placed) if placed.estimate.is_some() => LookedUp::Estimated((&placed).into()),
                Some(placed) => LookedUp::At(placed.index),
                None => LookedUp::NotFound,
            })
        };
        let outcome = found.await.map(|found| {
            self.tracked
                .write()
                .record_lookup(lookup, found, (round.as_of)(), clock::now());
            began.elapsed()
        });
        if outcome.is_err() {
            self.tracked
                .write()
                .record_failed_lookup(lookup, round.timeouts(), clock::now());
        }
        (round.report)(outcome);
    }

    async fn read_page(&self, round: &ReadRound<'_>, read: &PageRead) {
        let (ReadRound { source, season, .. }, began) = (round, Instant::now());
        let (offset, count) = (read.indexes.start, read.indexes.len());
        let outcome = async {
            let stretch = source.ranking.lazy_rows(season, offset, count).await?;
            let mut first_place = None;
            if source.rules.ties == Ties::Shared && stretch.count() > 0 {
                let first = stretch.row(0)?;
                first_place = Some(source.place_of(season, offset, &first).await?);
            }
            let took = began.elapsed() / ReadBudget::reads_for(count);
            self.tracked.write().record_read(
                (read, round.scope),
                &*stretch,
                first_place,
                (round.as_of)(),
                clock::now(),
            )?;
            Ok(took)
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            self.tracked
                .write()
                .record_failed_read(read, round.timeouts(), clock::now());
        }
        (round.report)(outcome);
        // A ranking in memory never makes this task wait, and others need the thread too.
        tokio::task::yield_now().await;
    }

    pub fn forget_old(&self) {
        let now = clock::now();
        if now - self.upkeep.lock().0 >= FORGET_EVERY {
            self.upkeep.lock().0 = now;
            self.tracked
                .write()
                .forget_old(now, self.budget.has_room_for_all_history());
            self.count_stored_rows();
        }
    }

    fn count_stored_rows(&self) {
        let count = self.tracked.read().store.count();
        let counted = std::mem::replace(&mut self.upkeep.lock().1, count);
        self.budget
            .stored_rows
            .fetch_add(count.wrapping_sub(counted), Ordering::Relaxed);
    }
}

impl ReadRound<'_> {
    /// A place that cannot be confirmed stands for as long as a board that is not heard of stays live.
    fn timeouts(&self) -> Millis {
        (Tick::UNTIL_STALE * self.tick_ms).cast_signed()
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.budget
            .stored_rows
            .fetch_sub(self.upkeep.get_mut().1, Ordering::Relaxed);
    }
}
