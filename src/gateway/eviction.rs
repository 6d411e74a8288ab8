//! Makes room for a newcomer when the gateway is full, by closing a stream or a view of the address that has the most.
//!
//! Nothing is counted by address while there is room. A count is made when a newcomer finds none, and reused for a
//! while.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{MappedMutexGuard, Mutex, MutexGuard, OwnedSemaphorePermit},
    task::spawn_blocking,
};

use super::{
    address_usage::{AddressKey, AddressUsage},
    fanout::{Fanout, ViewerHandle, ViewerList},
    refusal::Busy,
    view::{Pool, ViewKey, Views},
};
use crate::metrics::METRICS;

const MIN_COUNT_LIFETIME: Duration = Duration::from_millis(500);
/// A count is also reused for this many times as long as it took, so that counting a huge crowd takes little of the
/// CPU.
const COUNT_LIFETIME_FACTOR: u32 = 10;

/// The latest count, and when it expires.
struct CachedUsage<Slot>(Mutex<Option<(Instant, AddressUsage<Slot>)>>);

impl<Slot> Default for CachedUsage<Slot> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Slot> CachedUsage<Slot> {
    /// The lock is held during a count, so that a crowd of newcomers causes only one.
    async fn get(
        &self,
        count: impl Future<Output = AddressUsage<Slot>>,
    ) -> MappedMutexGuard<'_, AddressUsage<Slot>> {
        let mut cached = self.0.lock().await;
        let began = Instant::now();
        let current = match cached.take() {
            Some((expires_at, usage)) if began < expires_at => (expires_at, usage),
            _ => {
                let usage = count.await;
                (
                    Instant::now()
                        + MIN_COUNT_LIFETIME.max(began.elapsed() * COUNT_LIFETIME_FACTOR),
                    usage,
                )
            }
        };
        MutexGuard::map(cached, |cached| &mut cached.insert(current).1)
    }

    fn forget_old(&self) {
        if let Ok(mut cached) = self.0.try_lock() {
            cached.take_if(|(expires_at, _)| *expires_at <= Instant::now());
        }
    }
}

pub struct Evictor {
    fanout: Arc<Fanout>,
    views: Arc<Views>,
    streams: CachedUsage<ViewerHandle>,
    delayed_views: CachedUsage<Arc<ViewKey>>,
    custom_views: CachedUsage<Arc<ViewKey>>,
}

impl Evictor {
    pub fn new(fanout: Arc<Fanout>, views: Arc<Views>) -> Self {
        Self {
            fanout,
            views,
            streams: CachedUsage::default(),
            delayed_views: CachedUsage::default(),
            custom_views: CachedUsage::default(),
        }
    }

    pub fn forget_old(&self) {
        self.streams.forget_old();
        self.delayed_views.forget_old();
        self.custom_views.forget_old();
    }

    /// Returns true if `free_a_stream` would probably succeed.
    pub async fn can_free_a_stream(&self, newcomer: AddressKey) -> bool {
        self.streams
            .get(self.count_streams())
            .await
            .has_slot_for(newcomer)
    }

    /// Returns true if a viewer was sent away.
    pub async fn free_a_stream(&self, newcomer: AddressKey) -> bool {
        loop {
            let handle = self
                .streams
                .get(self.count_streams())
                .await
                .take_slot_for(newcomer);
            let Some(handle) = handle else {
                return false;
            };
            // The viewer may have left since the count.
            if self.fanout.evict(handle).await {
                count_eviction(Busy::TooManyViewers, 1);
                return true;
            }
        }
    }

    /// Closes a view, evicts its viewers, and returns its slot in the pool.
    pub async fn free_a_view(
        &self,
        newcomer: AddressKey,
        pool: Option<Pool>,
    ) -> Option<OwnedSemaphorePermit> {
        let pool = pool?;
        let usage = match pool {
            Pool::Delayed => &self.delayed_views,
            Pool::Custom(None) => &self.custom_views,
            Pool::Custom(Some(_)) => return None,
        };
        loop {
            let key = usage
                .get(self.count_views(pool))
                .await
                .take_slot_for(newcomer)?;
            if let Some((audience, slot)) = self.views.close(&key) {
                count_eviction(Busy::TooManyViews, self.fanout.evict_all(&audience).await);
                return slot;
            }
        }
    }

    async fn count_streams(&self) -> AddressUsage<ViewerHandle> {
        let lists = self.fanout.list_viewers(None).await;
        let viewers = lists.into_iter().flat_map(|list| list.viewers);
        let count = move || AddressUsage::new(viewers.map(|handle| (handle, [handle.address])));
        spawn_blocking(count)
            .await
            .expect("counting does not panic")
    }

    async fn count_views(&self, pool: Pool) -> AddressUsage<Arc<ViewKey>> {
        // Views that were opened and left again belong to nobody, and would otherwise stay until their next update.
        self.views.close_unwatched();
        let keys = self.views.keys_by_audience(pool);
        let lists = self
            .fanout
            .list_viewers(Some(Arc::new(keys.keys().copied().collect())))
            .await;
        spawn_blocking(move || usage_of_views(keys, lists))
            .await
            .expect("counting does not panic")
    }
}

/// An address loses the view with the fewest viewers first.
fn usage_of_views(
    mut keys: HashMap<u64, Arc<ViewKey>>,
    lists: Vec<ViewerList>,
) -> AddressUsage<Arc<ViewKey>> {
    let mut addresses: HashMap<u64, Vec<AddressKey>> = HashMap::new();
    for list in lists {
        addresses
            .entry(list.audience)
            .or_default()
            .extend(list.viewers.iter().map(|handle| handle.address));
    }
    let mut views: Vec<_> = addresses
        .into_iter()
        .filter(|(_, addresses)| !addresses.is_empty())
        .collect();
    views.sort_unstable_by_key(|(audience, addresses)| (Reverse(addresses.len()), *audience));
    AddressUsage::new(views.into_iter().filter_map(|(audience, mut addresses)| {
        addresses.sort_unstable();
        addresses.dedup();
        Some((keys.remove(&audience)?, addresses))
    }))
}

/// Counts evictions as refusals, so that the alert on refused newcomers also fires while viewers are evicted for them.
fn count_eviction(busy: Busy, viewers: usize) {
    METRICS
        .turn_aways
        .get_or_create(&[("reason", busy.reason())])
        .inc_by(viewers as u64);
}
