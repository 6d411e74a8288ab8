//! Seats a newcomer. When there is no room, it takes the place of a stream or a view of the address that holds most.
//!
//! Nothing is counted by address while there is room. A census is taken when a newcomer finds none, and serves for a while.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use tokio::{
    sync::{MappedMutexGuard, Mutex, MutexGuard, OwnedSemaphorePermit},
    task::spawn_blocking,
};

use super::{
    Busy, Caller, Gateway, GatewayStatus, HIGHEST_LEVEL, Refusal, Subscription, Target, TokenSlot,
    ViewOptions,
    address_usage::{AddressKey, AddressUsage},
    around::{PinRequest, Pins, Tracker},
    board::Board,
    clock::millis,
    fanout::{ViewerHandle, ViewerList},
    view::{Pool, ViewKey},
};
use crate::{board::Calendar, metrics::METRICS};

const SHORTEST_CENSUS_LIFE: Duration = Duration::from_millis(500);
/// A census also serves this many times as long as it took, so that counting a huge crowd takes little of the CPU.
const CENSUS_LIFE_FACTOR: u32 = 10;

/// A census, and when it is too old to use.
struct Recent<Slot>(Mutex<Option<(Instant, AddressUsage<Slot>)>>);

impl<Slot> Default for Recent<Slot> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Slot> Recent<Slot> {
    /// The lock is held during a count, so that a crowd of newcomers causes only one.
    async fn get(
        &self,
        count: impl Future<Output = AddressUsage<Slot>>,
    ) -> MappedMutexGuard<'_, AddressUsage<Slot>> {
        let mut recent = self.0.lock().await;
        let began = Instant::now();
        let current = match recent.take() {
            Some((expires_at, usage)) if began < expires_at => (expires_at, usage),
            _ => {
                let usage = count.await;
                (
                    Instant::now() + SHORTEST_CENSUS_LIFE.max(began.elapsed() * CENSUS_LIFE_FACTOR),
                    usage,
                )
            }
        };
        MutexGuard::map(recent, |recent| &mut recent.insert(current).1)
    }

    fn forget_old(&self) {
        if let Ok(mut recent) = self.0.try_lock() {
            recent.take_if(|(expires_at, _)| *expires_at <= Instant::now());
        }
    }
}

#[derive(Default)]
pub struct Evictor {
    streams: Recent<ViewerHandle>,
    delayed_views: Recent<Arc<ViewKey>>,
    custom_views: Recent<Arc<ViewKey>>,
}

impl Evictor {
    pub fn forget_old(&self) {
        self.streams.forget_old();
        self.delayed_views.forget_old();
        self.custom_views.forget_old();
    }
}

impl Gateway {
    /// The viewer is to follow `players`, each with `radius` neighbours on both sides.
    pub async fn admit(
        &self,
        target: &Target,
        caller: &Caller,
        options: ViewOptions,
        (players, radius): (&[&str], usize),
    ) -> Result<Subscription, Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), options.delay).await?;
        let address = self.admission.address_key(caller.address);
        let status = GatewayStatus {
            viewers: self.viewers(),
            shed_level: self.shed.level_for_newcomers(),
            is_draining: self.is_draining.load(Ordering::Relaxed),
        };
        // The rare paths are boxed, so that they do not make every newcomer's future larger.
        let (token_slot, shortage) = match self.admission.enter(caller, status) {
            Ok(token_slot) => (token_slot, None),
            Err(busy) if Box::pin(self.may_replace_a_viewer(address, busy)).await => {
                (self.admission.enter_as_replacement(caller)?, Some(busy))
            }
            Err(busy) => return Err(busy.into()),
        };
        let role = token_slot.as_ref().map(TokenSlot::role);
        // A season that never ends is always the current one, so both names share a view.
        let is_endless = board.source().rules.calendars().eq([&Calendar::AllTime]);
        let season = if is_endless {
            None
        } else {
            target.season.clone()
        };
        let key = ViewKey {
            board: board.id.clone(),
            season,
            options,
            role,
        };
        let audience = match self.views.audience(&key, &board, &moment, None) {
            Some(audience) => audience,
            None => {
                let freed = Box::pin(self.free_a_view(address, key.pool())).await;
                self.views
                    .audience(&key, &board, &moment, freed)
                    .ok_or(Busy::TooManyViews)?
            }
        };
        if let Some(busy) = shortage
            && !Box::pin(self.free_a_stream(address)).await
        {
            return Err(busy.into());
        }
        let pins =
            (!players.is_empty()).then(|| self.follow(&board, &key, caller, players, radius));
        Ok(Subscription {
            audience,
            address: token_slot.is_none().then_some(address),
            token_slot,
            pins,
        })
    }

    fn follow(
        &self,
        board: &Arc<Board>,
        view: &ViewKey,
        caller: &Caller,
        players: &[&str],
        radius: usize,
    ) -> Pins {
        let tracker = board.tracker(&view.season, || {
            let tracker = Arc::new(Tracker::new(self.around_budget.clone()));
            tokio::spawn(tracker.clone().run(
                board.clone(),
                view.season.clone(),
                self.shed.clone(),
            ));
            tracker
        });
        let ranking = &board.source().ranking;
        let ids: Vec<Box<str>> = players
            .iter()
            .map(|asked| ranking.shown_id(asked))
            .collect();
        // A stream past its token's number counts as a viewer's, and has no role.
        let has_priority =
            |asked: &str| view.role.is_some() && caller.has_priority_for(Some(asked));
        let requests: Vec<_> = ids
            .iter()
            .zip(players)
            .map(|(id, asked)| PinRequest {
                id,
                asked,
                has_priority: has_priority(asked),
            })
            .collect();
        Pins::new(tracker, &requests, radius, millis(view.options.delay))
    }

    async fn may_replace_a_viewer(&self, newcomer: AddressKey, busy: Busy) -> bool {
        let is_closed_by_admin = self.shed.levels().admin_level == Some(HIGHEST_LEVEL);
        matches!(busy, Busy::TooManyViewers | Busy::NewcomersShed)
            && !is_closed_by_admin
            && self
                .evictor
                .streams
                .get(self.count_streams())
                .await
                .has_slot_for(newcomer)
    }

    /// Returns true if a viewer was sent away.
    async fn free_a_stream(&self, newcomer: AddressKey) -> bool {
        loop {
            let handle = self
                .evictor
                .streams
                .get(self.count_streams())
                .await
                .take_slot_for(newcomer);
            let Some(handle) = handle else {
                return false;
            };
            // The viewer may have left since the census.
            if self.fanout.evict(handle).await {
                count_eviction(Busy::TooManyViewers, 1);
                return true;
            }
        }
    }

    /// Closes a view, and returns its place in the pool.
    async fn free_a_view(
        &self,
        newcomer: AddressKey,
        pool: Option<Pool>,
    ) -> Option<OwnedSemaphorePermit> {
        let pool = pool?;
        let usage = match pool {
            Pool::Delayed => &self.evictor.delayed_views,
            Pool::Custom(None) => &self.evictor.custom_views,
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
        spawn_blocking(move || census_of_views(keys, lists))
            .await
            .expect("counting does not panic")
    }
}

/// An address loses the view with the fewest viewers first.
fn census_of_views(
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

/// The alert on newcomers who are turned away must also fire while others make room for them.
fn count_eviction(busy: Busy, viewers: usize) {
    METRICS
        .turn_aways
        .get_or_create(&[("reason", busy.reason())])
        .inc_by(viewers as u64);
}
