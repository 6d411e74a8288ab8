//! The task that makes a board's `Tracker` read once a tick, as far as a freeze and the shed level allow.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::{
    around::{ReadRound, ReadScope, TICKS_PER_READ_NEAR_OVERLOAD, Tracker},
    board::Board,
    shed::Shed,
};
use crate::{board::SeasonId, frame::Absence, source::Source, store::StoreError};

pub struct TrackerTask {
    pub tracker: Arc<Tracker>,
    pub board: Arc<Board>,
    /// `None` follows the current season across rollovers.
    pub season: Option<SeasonId>,
    pub shed: Arc<Shed>,
}

impl TrackerTask {
    /// Returns once the tracker has no players left and nothing else refers to it.
    pub async fn run(self) {
        let Self {
            tracker,
            board,
            season,
            ..
        } = &self;
        let mut feed = board.feed().clone();
        let mut redacted_up_to = None;
        let mut source = board.source();
        for tick_number in 0.. {
            let previous_source = std::mem::replace(&mut source, board.source());
            if !Arc::ptr_eq(&previous_source, &source) {
                tracker.stop_reusing_rows();
            }
            tracker.redact(&feed.redactions_since(&mut redacted_up_to));
            tracker.forget_old();
            self.read_once(&source, tick_number).await;
            if !tracker.has_players() && board.remove_tracker_if_unused(season, tracker) {
                return;
            }
            // A board that is no longer published has no ticks, and its tracker must still end.
            while timeout(Duration::from_mins(1), feed.changed())
                .await
                .is_err()
            {
                tracker.forget_old();
                if !tracker.has_players() {
                    break;
                }
            }
            tracker.redact(&feed.redactions_since(&mut redacted_up_to));
            // Halfway through the tick the sweeps are over, and what is read then is fresh for the next ones.
            sleep(feed.tick() / 2).await;
        }
    }

    async fn read_once(&self, source: &Source, tick_number: u64) {
        let Self {
            tracker,
            board,
            shed,
            ..
        } = self;
        let Ok(moment) = board.moment(self.season.as_ref(), Duration::ZERO).await else {
            return;
        };
        // A merged board has only its top 100, which viewers get from the board itself.
        if !moment.snapshot.header.regions.is_empty() {
            return;
        }
        let Some(season) = board.season_of(&moment) else {
            return;
        };
        if board.has_only_frozen_top(&moment) {
            return tracker.stop_reading(Absence::Frozen);
        }
        let scope = if shed.levels().level > 0 {
            tracker.stop_reading(Absence::Shed);
            ReadScope::PriorityPlayers
        } else if shed.is_near_overload()
            && !tick_number.is_multiple_of(TICKS_PER_READ_NEAR_OVERLOAD)
        {
            ReadScope::PriorityPages
        } else {
            ReadScope::Everyone
        };
        let report = |outcome: Result<Duration, StoreError>| match outcome {
            Ok(took) => shed.record_read_time(took),
            Err(error) => drop(board.report_read_error(error)),
        };
        let round = ReadRound {
            source,
            season: &season,
            scope,
            tick_ms: moment.tick_ms,
            as_of: &|| board.feed().store_time().unwrap_or(moment.as_of),
            report: &report,
        };
        tracker.read(&round).await;
    }
}
