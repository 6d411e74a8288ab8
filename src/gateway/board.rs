//! One board as a gateway knows it: its feed for the current season, and its ranking for the seasons before.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use super::{
    around::Tracker,
    clock::{self, Millis},
    feed::Feed,
    refusal::{Busy, Refusal},
    timeline::Moment,
    wire::{FrameKind, SharedFrames},
};
use crate::{
    board::{BoardId, Calendar, Origin, Rules, Season, SeasonId},
    frame::{Header, MAX_DELAY, Snapshot, State, TOP, Version},
    source::Source,
    store::{StoreError, frame_log::FrameLog},
};

/// No publisher follows a past season, and a game may still correct it, so it is read again this often.
const PAST_SEASON_MAX_AGE: Millis = 5000;

/// Views with the same season and kind of frames can share their encoded frames.
type SharedFramesKey = (Option<SeasonId>, FrameKind);

pub struct Board {
    pub id: BoardId,
    source: RwLock<Arc<Source>>,
    log: Arc<dyn FrameLog>,
    /// The feed is started by the first call to `feed`.
    feed: OnceLock<Feed>,
    /// The feeds of seasons that have a log of their own, each with the store's time at which it is no longer needed.
    season_logs: Mutex<HashMap<SeasonId, (i64, Feed)>>,
    /// The tops of past seasons, with when each was read. The lock stays held during a read, so that a crowd causes
    /// only one.
    past_seasons: tokio::sync::Mutex<HashMap<SeasonId, (Millis, Option<Moment>)>>,
    last_logged_error: Mutex<String>,
    /// In this map and the next, a season of `None` means the current one, across rollovers.
    shared_frames: Mutex<HashMap<SharedFramesKey, Weak<SharedFrames>>>,
    trackers: Mutex<HashMap<Option<SeasonId>, Weak<Tracker>>>,
}

fn upgrade_or_insert<K: Eq + Hash, V>(
    all: &mut HashMap<K, Weak<V>>,
    key: K,
    new: impl FnOnce() -> Arc<V>,
) -> Arc<V> {
    all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
        let value = new();
        all.retain(|_, other| other.strong_count() > 0);
        all.insert(key, Arc::downgrade(&value));
        value
    })
}

impl Board {
    pub fn new(source: Source, log: Arc<dyn FrameLog>) -> Self {
        let id = source.id.clone();
        let source = RwLock::new(Arc::new(source));
        Self {
            id,
            source,
            log,
            feed: OnceLock::new(),
            season_logs: Mutex::default(),
            past_seasons: Default::default(),
            last_logged_error: Mutex::default(),
            shared_frames: Mutex::default(),
            trackers: Mutex::default(),
        }
    }

    pub fn source(&self) -> Arc<Source> {
        self.source.read().clone()
    }

    pub fn set_source(&self, source: Source) {
        *self.source.write() = Arc::new(source);
    }

    pub fn feed(&self) -> &Feed {
        self.feed
            .get_or_init(|| Feed::start(self.log.clone(), self.id.clone()))
    }

    pub fn feed_if_started(&self) -> Option<&Feed> {
        self.feed.get()
    }

    pub fn shared_frames(&self, season: &Option<SeasonId>, frames: FrameKind) -> Arc<SharedFrames> {
        upgrade_or_insert(
            &mut self.shared_frames.lock(),
            (season.clone(), frames),
            Arc::default,
        )
    }

    pub fn tracker(
        &self,
        season: &Option<SeasonId>,
        start: impl FnOnce() -> Arc<Tracker>,
    ) -> Arc<Tracker> {
        upgrade_or_insert(&mut self.trackers.lock(), season.clone(), start)
    }

    /// Returns true if nothing else refers to the tracker. It is then removed, so nobody can get it again and its task
    /// may end.
    pub fn remove_tracker_if_unused(
        &self,
        season: &Option<SeasonId>,
        tracker: &Arc<Tracker>,
    ) -> bool {
        let mut trackers = self.trackers.lock();
        Arc::strong_count(tracker) == 1 && trackers.remove(season).is_some()
    }

    /// Returns the season that a moment shows. Reads use this season, so that they agree with the stream at a rollover.
    pub fn season_of(&self, moment: &Moment) -> Option<Season> {
        let rules = &self.source().rules;
        let id = &moment.snapshot.header.season;
        let current = rules.calendar.current(moment.as_of);
        if current.id == *id {
            Some(current)
        } else {
            rules.find_season(id)
        }
    }

    /// Returns the top of a season, or else of the current one, as it was `delay` ago.
    pub async fn moment(
        &self,
        season: Option<&SeasonId>,
        delay: Duration,
    ) -> Result<Moment, Refusal> {
        let shown = self.feed().moment(delay).await.ok_or(Busy::NotPublished)?;
        let Some(asked) = season.filter(|&asked| *asked != shown.snapshot.header.season) else {
            return Ok(shown);
        };

        let source = self.source();
        let live = self
            .feed()
            .moment(Duration::ZERO)
            .await
            .ok_or(Busy::NotPublished)?;
        let current = source.rules.calendar.current(live.as_of);
        let offered = |calendar: &Calendar| {
            calendar
                .find(asked)
                .filter(|season| source.rules.offers(season, live.as_of))
        };
        let Some(season) = source
            .rules
            .calendars()
            .find_map(offered)
            .or((*asked == current.id).then(|| current.clone()))
        else {
            return Err(Refusal::UnknownSeason {
                board: self.id.clone(),
                asked: asked.clone(),
                current: current.id,
            });
        };
        if let Some(season_log) = self.season_log(&source.rules, &season, &live) {
            return Ok(season_log.moment(delay).await.ok_or(Busy::NotPublished)?);
        }
        let header = Arc::new(Header::new(self.id.clone(), asked.clone(), &source.rules));
        let delayed_ms = live.as_of.saturating_sub(delay.as_millis() as u64);
        if season.id != current.id && season.end.as_millisecond() <= delayed_ms.cast_signed() {
            // This rare path is boxed, so that it does not make the task of every view and request larger.
            let moment = Box::pin(self.read_past_season(&source, &season, header, &live)).await?;
            // A past season has no history, so a delayed viewer cannot be shown how it was before a recent correction.
            let is_newer = |age_ms: i64| !delay.is_zero() && age_ms < clock::millis(delay);
            if source
                .ranking
                .ledger_reads()
                .and_then(|ledger| ledger.amended_ms_ago(&season))
                .is_some_and(is_newer)
            {
                Err(Busy::ChangedWithinDelay.into())
            } else {
                Ok(moment)
            }
        } else {
            Ok(Moment::before_first_board(
                header,
                shown.tick_ms,
                shown.until,
            ))
        }
    }

    /// Returns the feed of a season that has a log of its own. It has one for as long as even a delayed viewer can see
    /// it change.
    fn season_log(&self, rules: &Rules, season: &Season, live: &Moment) -> Option<Feed> {
        let Origin::Results { grace, .. } = rules.origin else {
            return None;
        };
        let until_ms = season.end.as_millisecond() + clock::millis(grace + MAX_DELAY);
        let now_ms = live.as_of.cast_signed();
        let mut season_logs = self.season_logs.lock();
        season_logs.retain(|_, (until_ms, _)| now_ms < *until_ms);
        if now_ms >= until_ms || season.id == live.snapshot.header.season {
            return None;
        }
        let start = || {
            (
                until_ms,
                Feed::start(self.log.clone(), self.id.season_log(&season.id)),
            )
        };
        let (_, feed) = season_logs.entry(season.id.clone()).or_insert_with(start);
        Some(feed.clone())
    }

    /// Returns true for an attached board that is frozen. Only its top 100 can be shown, since its sorted set keeps
    /// changing.
    pub fn has_only_frozen_top(&self, moment: &Moment) -> bool {
        let header = &moment.snapshot.header;
        header.regions.is_empty()
            && [moment.state, header.state].contains(&State::Frozen)
            && !self.source.read().rules.has_ledger()
    }

    /// Returns sample boards from the minutes before `newest`, which is the moment of `delay` ago, and then the board
    /// of `newest` itself.
    pub fn history(&self, newest: &Moment, delay: Duration) -> Vec<Arc<Snapshot>> {
        // Around a rollover, a season is first in the board's log and then in a log of its own.
        let feeds = [self.feed().clone()]
            .into_iter()
            .chain(self.followed_season_log(&newest.snapshot.header.season));
        feeds
            .map(|feed| feed.history(&newest.snapshot, delay))
            .max_by_key(Vec::len)
            .unwrap_or_default()
    }

    pub fn followed_season_log(&self, season: &SeasonId) -> Option<Feed> {
        Some(self.season_logs.lock().get(season)?.1.clone())
    }

    async fn read_past_season(
        &self,
        source: &Source,
        season: &Season,
        header: Arc<Header>,
        live: &Moment,
    ) -> Result<Moment, Refusal> {
        let mut past_seasons = self.past_seasons.lock().await;
        // A ledger's ban must show in a past season as soon as in the current one.
        let max_age = if source.rules.has_ledger() {
            live.tick_ms.cast_signed() / 2
        } else {
            PAST_SEASON_MAX_AGE
        };
        past_seasons.retain(|_, (read_at, _)| clock::now() - *read_at < max_age);
        if !past_seasons.contains_key(&season.id) {
            let read = async {
                let state = source.ranking.prepare(season).await?;
                let state = if source.rules.has_ledger() || state == State::Frozen {
                    state
                } else {
                    State::Final
                };
                Ok((state, source.page(season, 0, TOP).await?))
            };
            let moment = read
                .await
                .map_err(|error| self.report_read_error(error))
                .ok()
                .map(|(state, window)| {
                    let version = Version(season.end.as_millisecond().try_into().unwrap_or(1));
                    let snapshot = Arc::new(Snapshot {
                        header,
                        version,
                        rows: window.rows,
                    });
                    Moment {
                        snapshot,
                        as_of: self.feed().store_time().unwrap_or(live.as_of),
                        state,
                        tick_ms: live.tick_ms,
                        until: None,
                    }
                });
            past_seasons.insert(season.id.clone(), (clock::now(), moment));
        }
        past_seasons[&season.id]
            .1
            .clone()
            .ok_or(Refusal::Busy(Busy::Unreadable))
    }

    /// Logs the cause of a failed read once, and returns a refusal without it, because the cause names hosts and keys.
    pub fn report_read_error(&self, error: StoreError) -> Busy {
        if let StoreError::Refused(cause) = error
            && std::mem::replace(&mut *self.last_logged_error.lock(), cause.clone()) != cause
        {
            tracing::error!(board = %self.id, "cannot read the ranking: {cause}");
        }
        Busy::Unreadable
    }
}
