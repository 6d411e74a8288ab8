//! Connects a view with the shards that have its viewers.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering},
};

use parking_lot::Mutex;

use crate::gateway::{around::SweepContext, wire::Update};

/// What a view offers to its viewers in one sweep.
#[derive(Clone)]
pub struct Broadcast {
    pub update: Arc<Update>,
    /// The frames about pinned players are made from this.
    pub context: Arc<SweepContext>,
}

/// A request to offer a broadcast to all of an audience's viewers on one shard.
pub struct Sweep {
    pub audience: u64,
    pub broadcast: Broadcast,
    /// Dropping it tells the view that the shard has finished.
    pub done: flume::Sender<()>,
}

/// A shard, as an audience sees it.
pub trait Sweeper: Send + Sync {
    fn request_sweep(&self, sweep: Sweep);
}

/// The viewers of one view, on whichever shards they are.
pub struct Audience {
    id: u64,
    /// Overlays are swept before all other viewers.
    pub(super) is_overlay: bool,
    /// How many of its viewers follow players.
    pub(super) viewers_with_pins: AtomicUsize,
    /// Both are under one lock, so that a shard gets every update after the one at which it subscribed.
    latest_and_shards: Mutex<(Broadcast, Vec<Arc<dyn Sweeper>>)>,
}

impl Audience {
    pub fn new(first: Broadcast, is_overlay: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            id,
            is_overlay,
            viewers_with_pins: AtomicUsize::new(0),
            latest_and_shards: Mutex::new((first, Vec::new())),
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Returns true once every viewer has been offered the broadcast, or false at once if it has nothing for any of
    /// them.
    pub async fn deliver(&self, broadcast: Broadcast) -> bool {
        let (done, all_done) = flume::bounded(0);
        {
            let (latest, shards) = &mut *self.latest_and_shards.lock();
            let has_update = !Arc::ptr_eq(&latest.update, &broadcast.update);
            *latest = broadcast;
            if !has_update && self.viewers_with_pins.load(Ordering::Relaxed) == 0 {
                return false;
            }
            for shard in shards {
                shard.request_sweep(Sweep {
                    audience: self.id,
                    broadcast: latest.clone(),
                    done: done.clone(),
                });
            }
        }
        drop(done);
        all_done.recv_async().await.ok();
        true
    }

    /// Returns the newest context, unless that belongs to a later update than this one.
    pub(super) fn context_for(&self, update: &Arc<Update>) -> Option<Arc<SweepContext>> {
        let (latest, _) = &*self.latest_and_shards.lock();
        Arc::ptr_eq(&latest.update, update).then(|| latest.context.clone())
    }

    pub(super) fn subscribe(&self, shard: Arc<dyn Sweeper>) -> Broadcast {
        let (latest, shards) = &mut *self.latest_and_shards.lock();
        shards.push(shard);
        latest.clone()
    }

    pub(super) fn unsubscribe(&self, shard: &dyn Sweeper) {
        self.latest_and_shards
            .lock()
            .1
            .retain(|subscribed| !std::ptr::addr_eq(&**subscribed, shard));
    }
}
