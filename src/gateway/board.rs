//! One board as a gateway knows it: its feed for the current season, and its ranking for the seasons before.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use super::{
    Busy, Refusal,
    clock::{self, Millis},
    feed::Feed,
    timeline::Moment,
};
use crate::{
    board::{BoardId, Season, SeasonId},
    frame::{Header, Snapshot, State, TOP, Version},
    store::{StoreError, frame_log::FrameLog, ranking::Source},
};

/// No publisher follows a past season, and a game may still correct it, so it is read again this often.
const PAST_SEASON_LIFE: Millis = 5000;

pub struct Board {
    pub id: BoardId,
    source: RwLock<Arc<Source>>,
    log: Arc<dyn FrameLog>,
    /// Started by the first call to `feed`.
    feed: OnceLock<Feed>,
    /// Locked across a read, so that a crowd makes one.
    past: tokio::sync::Mutex<HashMap<SeasonId, (Millis, Option<Moment>)>>,
    last_refusal: Mutex<String>,
}

impl Board {
    pub fn new(source: Source, log: Arc<dyn FrameLog>) -> Self {
        let (id, source) = (source.id.clone(), RwLock::new(Arc::new(source)));
        Self { id, source, log, feed: OnceLock::new(), past: Default::default(), last_refusal: Mutex::default() }
    }

    pub fn source(&self) -> Arc<Source> {
        self.source.read().clone()
    }

    pub fn set_source(&self, source: Source) {
        *self.source.write() = Arc::new(source);
    }

    pub fn feed(&self) -> &Feed {
        self.feed.get_or_init(|| Feed::start(self.log.clone(), self.id.clone()))
    }

    pub fn followed(&self) -> Option<&Feed> {
        self.feed.get()
    }

    /// A season, or else the current one, as it was `delay` ago.
    pub async fn moment(&self, season: Option<&SeasonId>, delay: Duration) -> Result<Moment, Refusal> {
        let shown = self.feed().moment(delay).await.ok_or(Busy::NotPublished)?;
        let Some(asked) = season.filter(|&asked| *asked != shown.snapshot.header.season) else { return Ok(shown) };

        let source = self.source();
        let live = self.feed().moment(Duration::ZERO).await.ok_or(Busy::NotPublished)?;
        let calendar = &source.rules.calendar;
        let current = calendar.current(live.as_of);
        let Some(season) = calendar.find(asked).filter(|season| source.rules.offers(season, &current)) else {
            return Err(Refusal::UnknownSeason { board: self.id.clone(), asked: asked.clone(), current: current.id });
        };
        let header = Arc::new(Header::new(self.id.clone(), asked.clone(), &source.rules));
        let delayed_ms = live.as_of.saturating_sub(delay.as_millis() as u64);
        if season.start < calendar.current(delayed_ms).start {
            self.past(&source, &season, header, &shown).await
        } else {
            Ok(Moment::nothing_yet(header, shown.tick_ms, shown.until))
        }
    }

    async fn past(
        &self,
        source: &Source,
        season: &Season,
        header: Arc<Header>,
        shown: &Moment,
    ) -> Result<Moment, Refusal> {
        let mut past = self.past.lock().await;
        past.retain(|_, (read_at, _)| clock::now() - *read_at < PAST_SEASON_LIFE);
        if !past.contains_key(&season.id) {
            let window = source.page(season, 0, TOP).await.map_err(|error| self.unreadable(error)).ok();
            let moment = window.map(|window| {
                let version = Version(season.end.as_millisecond().try_into().unwrap_or(1));
                let snapshot = Arc::new(Snapshot { header, version, rows: window.rows });
                Moment { snapshot, as_of: clock::unix_ms(), state: State::Final, tick_ms: shown.tick_ms, until: None }
            });
            past.insert(season.id.clone(), (clock::now(), moment));
        }
        past[&season.id].1.clone().ok_or(Refusal::Busy(Busy::Unreadable))
    }

    /// The cause names hosts and keys, so it goes to the log, once, and not to the client.
    pub fn unreadable(&self, error: StoreError) -> Busy {
        if let StoreError::Refused(cause) = error
            && std::mem::replace(&mut *self.last_refusal.lock(), cause.clone()) != cause
        {
            tracing::error!(board = %self.id, "cannot read the ranking: {cause}");
        }
        Busy::Unreadable
    }
}
