//! The open views, and the task that keeps each one up to date.

use std::{collections::HashMap, sync::Arc};

use dashmap::{DashMap, Entry};
use futures_util::future::OptionFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    key::{Pool, ViewKey},
    projection::Projection,
};
use crate::{
    frame::{Absence, State},
    gateway::{
        around::SweepContext,
        board::Board,
        clock::{self, Millis},
        fanout::{Audience, Broadcast},
        feed::Feed,
        shed::Shed,
        timeline::Moment,
    },
    metrics::METRICS,
    token::Role,
};

/// The limit on delayed views is this many times the limit on custom ones.
const DELAYED_PER_CUSTOM: usize = 5;

/// A view's audience, and its slot in its pool.
type OpenView = (Arc<Audience>, Option<OwnedSemaphorePermit>);

pub struct Views {
    open: DashMap<ViewKey, OpenView>,
    delayed: Arc<Semaphore>,
    custom: [Arc<Semaphore>; 3],
    shed: Arc<Shed>,
}

/// Returns true if the only references are those of the map and of the view's task. Newcomers take theirs under the
/// map's lock.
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
    fn why_around_me_is_off(
        &self,
        key: &ViewKey,
        board: &Board,
        moment: &Moment,
    ) -> Option<Absence> {
        if board.has_only_frozen_top(moment) {
            return Some(Absence::Frozen);
        }
        (key.role.is_none() && self.shed.levels().level > 0).then_some(Absence::Shed)
    }

    /// Returns the view's audience. A new view is opened at `moment`, in the `freed` slot if one is given. It returns
    /// `None` if the view's pool is full.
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
        let off_reason = self.why_around_me_is_off(key, board, moment);
        let mut projection =
            Projection::new(key.options, moment, off_reason.is_none(), clock::now());
        if key.options.has_default_rows() && !key.options.delay.is_zero() {
            projection = projection.sharing(board.shared_frames(&key.season, key.options.frames));
        }
        let broadcast = Broadcast {
            update: projection.latest().clone(),
            context: SweepContext::new(moment.clone(), key.options, off_reason).into(),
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
        let mut feed = board.feed().clone();
        let mut levels = self.shed.subscribe();
        let mut last_sweep = 0;
        let mut season_log = None;
        while !self.close_if_unwatched(&key, &audience) {
            let fresh = board.moment(key.season.as_ref(), key.options.delay).await;
            let fresh = fresh.unwrap_or_else(|_| Moment {
                state: State::Stale,
                until: None,
                ..moment.clone()
            });
            let is_new_tick = !fresh.shows_the_same_as(&moment);
            moment = fresh;
            season_log = season_log.or_else(|| board.followed_season_log(key.season.as_ref()?));
            let now = clock::now();
            let off_reason = self.why_around_me_is_off(&key, &board, &moment);
            let has_update = projection
                .advance(&moment, off_reason.is_none(), now)
                .is_some();
            // Pinned players can move while the top 100 stays the same.
            if has_update || is_new_tick {
                let context = SweepContext::new(moment.clone(), key.options, off_reason).into();
                if audience
                    .deliver(Broadcast {
                        update: projection.latest().clone(),
                        context,
                    })
                    .await
                {
                    let took = clock::now() - now;
                    METRICS.sweep.observe(took as f64 / 1000.0);
                    // One slow sweep may be a pause of the machine, so the faster of the last two is reported.
                    self.shed
                        .record_sweep_time(took.min(last_sweep), moment.tick_ms);
                    last_sweep = took;
                }
            }
            // Another update may be due at once. A new tick alone is no reason to loop, since an empty or past board
            // seems new each time it is fetched.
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
