//! A view is one way of watching a board. All of its viewers get the same updates, each encoded once.
//!
//! A view moves on only when its last update has been offered to everyone, so an overloaded gateway sends fewer,
//! merged diffs and never builds a backlog.

mod projection;
mod shared_frames;

use std::{collections::HashMap, sync::Arc, time::Duration};

use dashmap::{DashMap, Entry};
use futures_util::future::OptionFuture;
pub use projection::Projection;
pub use shared_frames::SharedFrames;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    around::SweepContext,
    board::Board,
    clock::{self, Millis},
    fanout::{Audience, Broadcast},
    feed::Feed,
    shed::Shed,
    timeline::Moment,
    wire::FrameKind,
};
use crate::{
    board::{BoardId, SeasonId},
    frame::{Absence, State, TOP},
    metrics::METRICS,
    token::Role,
};

/// How many times as many delayed views there may be as custom ones.
const DELAYED_PER_CUSTOM: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ViewOptions {
    pub limit: usize,
    pub frames: FrameKind,
    pub delay: Duration,
}

impl ViewOptions {
    /// Our own client asks for compact frames, so those count as a default too.
    fn has_default_rows(&self) -> bool {
        self.limit == TOP && self.frames != FrameKind::Full
    }
}

impl Default for ViewOptions {
    fn default() -> Self {
        Self {
            limit: TOP,
            frames: FrameKind::Diff,
            delay: Duration::ZERO,
        }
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

/// The kinds of view that have a limit each. Default views are bounded by the number of boards, and have none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    /// Viewers' views of the whole top at some delay. A crowd picks hundreds of these for each board.
    Delayed,
    /// All other views, for viewers, players and overlays apart.
    Custom(Option<Role>),
}

impl ViewKey {
    pub fn pool(&self) -> Option<Pool> {
        let has_default_rows = self.options.has_default_rows();
        let is_delayed = !self.options.delay.is_zero();
        if has_default_rows && is_delayed && self.role.is_none() {
            Some(Pool::Delayed)
        } else if has_default_rows && !is_delayed && self.season.is_none() {
            None
        } else {
            Some(Pool::Custom(self.role))
        }
    }
}

/// A view's audience, and its place in its pool.
type OpenView = (Arc<Audience>, Option<OwnedSemaphorePermit>);

pub struct Views {
    open: DashMap<ViewKey, OpenView>,
    delayed: Arc<Semaphore>,
    custom: [Arc<Semaphore>; 3],
    shed: Arc<Shed>,
}

/// The map and the view's task hold one reference each. Newcomers take theirs under the map's lock.
fn is_unwatched(audience: &Arc<Audience>) -> bool {
    Arc::strong_count(audience) == 2
}

impl Views {
    pub fn new(max_custom: usize, shed: Arc<Shed>) -> Arc<Self> {
        let pool = |size: usize| Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS)));
        let delayed = pool(max_custom.saturating_mul(DELAYED_PER_CUSTOM));
        Arc::new(Self {
            open: DashMap::new(),
            delayed,
            custom: [max_custom; 3].map(pool),
            shed,
        })
    }

    fn free_slot(&self, pool: Pool) -> Option<OwnedSemaphorePermit> {
        let slots = match pool {
            Pool::Delayed => &self.delayed,
            Pool::Custom(role) => &self.custom[role.map_or(0, |role| 1 + role as usize)],
        };
        slots.clone().try_acquire_owned().ok()
    }

    /// Returns why "around me" is off for a view, if it is.
    fn around_me_off(&self, key: &ViewKey, board: &Board, moment: &Moment) -> Option<Absence> {
        if board.has_only_frozen_top(moment) {
            return Some(Absence::Frozen);
        }
        (key.role.is_none() && self.shed.levels().level > 0).then_some(Absence::Shed)
    }

    /// Finds the view, or opens it at `moment`, in the `freed` place if one is given. `None` if there are too many.
    pub fn audience(
        self: &Arc<Self>,
        key: &ViewKey,
        board: &Arc<Board>,
        moment: &Moment,
        freed: Option<OwnedSemaphorePermit>,
    ) -> Option<Arc<Audience>> {
        let vacancy = match self.open.entry(key.clone()) {
            Entry::Occupied(view) => return Some(view.get().0.clone()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let slot = match key.pool() {
            Some(pool) => Some(freed.or_else(|| self.free_slot(pool))?),
            None => None,
        };
        let off = self.around_me_off(key, board, moment);
        let mut projection = Projection::new(key.options, moment, off.is_none(), clock::now());
        if key.options.has_default_rows() && !key.options.delay.is_zero() {
            projection = projection.sharing(board.shared_frames(&key.season, key.options.frames));
        }
        let broadcast = Broadcast {
            update: projection.latest().clone(),
            context: SweepContext::new(moment.clone(), key.options, off).into(),
        };
        let audience = Audience::new(broadcast, key.role == Some(Role::Overlay));
        tokio::spawn(self.clone().run(
            key.clone(),
            board.clone(),
            projection,
            moment.clone(),
            audience.clone(),
        ));
        vacancy.insert((audience.clone(), slot));
        Some(audience)
    }

    pub fn keys_by_audience(&self, pool: Pool) -> HashMap<u64, Arc<ViewKey>> {
        let of_pool = self
            .open
            .iter()
            .filter(|view| view.key().pool() == Some(pool));
        of_pool
            .map(|view| (view.0.id(), Arc::new(view.key().clone())))
            .collect()
    }

    /// Lets nobody else join the view. It goes on until its viewers have left.
    pub fn close(&self, key: &ViewKey) -> Option<OpenView> {
        self.open.remove(key).map(|(_, view)| view)
    }

    pub fn close_unwatched(&self) {
        self.open.retain(|_, (audience, _)| !is_unwatched(audience));
    }

    async fn run(
        self: Arc<Self>,
        key: ViewKey,
        board: Arc<Board>,
        mut projection: Projection,
        mut moment: Moment,
        audience: Arc<Audience>,
    ) {
        let (mut feed, mut levels, mut last_sweep) =
            (board.feed().clone(), self.shed.subscribe(), 0);
        let mut season_log = None;
        while !self.close_if_unwatched(&key, &audience) {
            let fresh = board.moment(key.season.as_ref(), key.options.delay).await;
            let fresh = fresh.unwrap_or_else(|_| Moment {
                state: State::Stale,
                until: None,
                ..moment.clone()
            });
            let is_new_tick = !std::mem::replace(&mut moment, fresh).shows_the_same_as(&moment);
            season_log = season_log.or_else(|| board.followed_season_log(key.season.as_ref()?));
            let now = clock::now();
            let off = self.around_me_off(&key, &board, &moment);
            let has_update = projection.advance(&moment, off.is_none(), now).is_some();
            // Followed players can move while the top stands still.
            if has_update || is_new_tick {
                let context = SweepContext::new(moment.clone(), key.options, off).into();
                if audience
                    .deliver(Broadcast {
                        update: projection.latest().clone(),
                        context,
                    })
                    .await
                {
                    let took = clock::now() - now;
                    METRICS.sweep.observe(took as f64 / 1000.0);
                    // One slow sweep may be a hiccup of the machine; two in a row are load.
                    self.shed.record_sweep_time(
                        took.min(std::mem::replace(&mut last_sweep, took)),
                        moment.tick_ms,
                    );
                }
            }
            // Only an update can have another behind it. A moment that is made afresh for each look always seems new.
            if has_update {
                continue;
            }
            let next_moment_at = moment.until.map_or(Millis::MAX, |until| {
                until + clock::millis(key.options.delay)
            });
            tokio::select! {
                () = feed.changed() => {}
                Some(()) = OptionFuture::from(season_log.as_mut().map(Feed::changed)) => {}
                _ = levels.changed() => {}
                () = clock::sleep_until(next_moment_at.min(projection.heartbeat_at())) => {}
            }
        }
    }

    /// Returns true once the view's task is all that is left of it.
    fn close_if_unwatched(&self, key: &ViewKey, audience: &Arc<Audience>) -> bool {
        self.open.remove_if(key, |_, (open, _)| {
            Arc::ptr_eq(open, audience) && is_unwatched(audience)
        });
        Arc::strong_count(audience) == 1
    }
}
