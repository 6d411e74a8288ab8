//! A view is one way of watching a board. All of its viewers get the same updates, each encoded once.
//!
//! A view moves on only when its last update has been offered to everyone, so an overloaded gateway sends fewer,
//! merged diffs and never builds a backlog.

mod projection;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use dashmap::{DashMap, Entry};
use futures_util::future::OptionFuture;
pub use projection::Projection;

use super::{
    board::Board,
    clock::{self, Millis},
    fanout::Audience,
    feed::Feed,
    shed::Shed,
    timeline::Moment,
};
use crate::{
    board::{BoardId, SeasonId},
    frame::{State, TOP},
    metrics::METRICS,
    token::Role,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ViewOptions {
    pub limit: usize,
    pub only_full_frames: bool,
    pub delay: Duration,
}

impl Default for ViewOptions {
    fn default() -> Self {
        Self { limit: TOP, only_full_frames: false, delay: Duration::ZERO }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ViewKey {
    pub board: BoardId,
    /// `None` follows the rollover.
    pub season: Option<SeasonId>,
    pub options: ViewOptions,
    /// Token holders have views of their own, which are never shed and never wait for the crowd's sweep.
    pub role: Option<Role>,
}

impl ViewKey {
    fn is_custom(&self) -> bool {
        self.season.is_some() || self.options != ViewOptions::default()
    }
}

pub struct Views {
    open: DashMap<ViewKey, Arc<Audience>>,
    /// Default views are bounded by the number of boards, so only the others count: for viewers, players and
    /// overlays apart.
    custom: [AtomicUsize; 3],
    max_custom: usize,
    shed: Arc<Shed>,
}

impl Views {
    pub fn new(max_custom: usize, shed: Arc<Shed>) -> Arc<Self> {
        Arc::new(Self { open: DashMap::new(), custom: Default::default(), max_custom, shed })
    }

    fn custom(&self, role: Option<Role>) -> &AtomicUsize {
        &self.custom[role.map_or(0, |role| 1 + role as usize)]
    }

    fn allows_around_me(&self, key: &ViewKey, board: &Board, moment: &Moment) -> bool {
        (key.role.is_some() || self.shed.levels().level == 0) && !board.is_held(moment)
    }

    /// Finds the view, or opens it at `moment`. `None` if there are too many.
    pub fn audience(self: &Arc<Self>, key: ViewKey, board: Arc<Board>, moment: Moment) -> Option<Arc<Audience>> {
        let vacancy = match self.open.entry(key) {
            Entry::Occupied(view) => return Some(view.get().clone()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let key = vacancy.key().clone();
        if key.is_custom() {
            let one_more = |count| (count < self.max_custom).then_some(count + 1);
            self.custom(key.role).fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        }
        let projection =
            Projection::new(key.options, &moment, self.allows_around_me(&key, &board, &moment), clock::now());
        let audience = Audience::new(projection.latest().clone(), key.role == Some(Role::Overlay));
        vacancy.insert(audience.clone());
        tokio::spawn(self.clone().run(key, board, projection, moment, audience.clone()));
        Some(audience)
    }

    async fn run(
        self: Arc<Self>,
        key: ViewKey,
        board: Arc<Board>,
        mut projection: Projection,
        mut moment: Moment,
        audience: Arc<Audience>,
    ) {
        let (mut feed, mut levels, mut last_sweep) = (board.feed().clone(), self.shed.subscribe(), 0);
        let mut lane = None;
        while !self.close_if_unwatched(&key, &audience) {
            let fresh = board.moment(key.season.as_ref(), key.options.delay).await;
            moment = fresh.unwrap_or(Moment { state: State::Stale, until: None, ..moment });
            lane = lane.or_else(|| board.followed_lane(key.season.as_ref()?));
            let now = clock::now();
            if let Some(update) = projection.advance(&moment, self.allows_around_me(&key, &board, &moment), now) {
                audience.deliver(update).await;
                let took = clock::now() - now;
                METRICS.sweep.observe(took as f64 / 1000.0);
                // One slow sweep may be a hiccup of the machine; two in a row are load.
                self.shed.note_sweep(took.min(std::mem::replace(&mut last_sweep, took)), moment.tick_ms);
                continue;
            }
            let next_moment_at = moment.until.map_or(Millis::MAX, |until| until + clock::millis(key.options.delay));
            tokio::select! {
                () = feed.changed() => {}
                Some(()) = OptionFuture::from(lane.as_mut().map(Feed::changed)) => {}
                _ = levels.changed() => {}
                () = clock::sleep_until(next_moment_at.min(projection.heartbeat_at())) => {}
            }
        }
    }

    fn close_if_unwatched(&self, key: &ViewKey, audience: &Arc<Audience>) -> bool {
        // The map and the view's task hold one reference each. Newcomers take theirs under the map's lock.
        let is_closed = self.open.remove_if(key, |_, _| Arc::strong_count(audience) == 2).is_some();
        if is_closed && key.is_custom() {
            self.custom(key.role).fetch_sub(1, Ordering::Relaxed);
        }
        is_closed
    }
}
