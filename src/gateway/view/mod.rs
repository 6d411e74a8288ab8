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
pub use projection::Projection;

use super::{clock, fanout::Audience, feed::Feed, timeline::Moment};
use crate::{board::BoardId, frame::TOP};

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

type ViewKey = (BoardId, ViewOptions);

pub struct Views {
    open: DashMap<ViewKey, Arc<Audience>>,
    /// Default views are bounded by the number of boards, so only the others count.
    custom: AtomicUsize,
    max_custom: usize,
}

impl Views {
    pub fn new(max_custom: usize) -> Arc<Self> {
        Arc::new(Self { open: DashMap::new(), custom: AtomicUsize::new(0), max_custom })
    }

    /// Finds the view, or opens it at `moment`. `None` if there are too many.
    pub fn audience(self: &Arc<Self>, feed: &Feed, moment: &Moment, options: ViewOptions) -> Option<Arc<Audience>> {
        let vacancy = match self.open.entry((moment.snapshot.header.board.clone(), options)) {
            Entry::Occupied(view) => return Some(view.get().clone()),
            Entry::Vacant(vacancy) => vacancy,
        };
        if options != ViewOptions::default() {
            let one_more = |count| (count < self.max_custom).then_some(count + 1);
            self.custom.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        }
        let projection = Projection::new(options, moment, clock::now());
        let audience = Audience::new(projection.latest().clone());
        let key = vacancy.key().clone();
        vacancy.insert(audience.clone());
        tokio::spawn(self.clone().run(key, projection, feed.clone(), audience.clone()));
        Some(audience)
    }

    async fn run(self: Arc<Self>, key: ViewKey, mut projection: Projection, mut feed: Feed, audience: Arc<Audience>) {
        let delay = clock::millis(key.1.delay);
        while !self.close_if_unwatched(&key, &audience) {
            let now = clock::now();
            let moment = feed.at(now - delay).expect("a timeline never becomes empty");
            if let Some(update) = projection.advance(&moment, now) {
                audience.deliver(update).await;
                continue;
            }
            let heartbeat_at = projection.heartbeat_at();
            tokio::select! {
                () = feed.changed() => {}
                () = clock::sleep_until(moment.until.map_or(heartbeat_at, |until| heartbeat_at.min(until + delay))) => {}
            }
        }
    }

    fn close_if_unwatched(&self, key: &ViewKey, audience: &Arc<Audience>) -> bool {
        // The map and the view's task hold one reference each. Newcomers take theirs under the map's lock.
        let is_closed = self.open.remove_if(key, |_, _| Arc::strong_count(audience) == 2).is_some();
        if is_closed && key.1 != ViewOptions::default() {
            self.custom.fetch_sub(1, Ordering::Relaxed);
        }
        is_closed
    }
}
