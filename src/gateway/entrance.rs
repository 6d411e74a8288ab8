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
    Busy, Caller, Conditions, Gateway, HIGHEST_LEVEL, Pass, Refusal, Seat, Target, ViewOptions,
    around::{Followed, Tracker, Wish},
    board::Board,
    census::{AddressKey, Census},
    clock::millis,
    fanout::{Occupant, RoomRoll},
    view::{Pool, ViewKey},
};
use crate::{board::Calendar, metrics::METRICS};

const SHORTEST_CENSUS_LIFE: Duration = Duration::from_millis(500);
/// A census also serves this many times as long as it took, so that counting a huge crowd takes little of the CPU.
const CENSUS_LIFE_FACTOR: u32 = 10;

/// A census, and when it is too old to use.
struct Recent<Place>(Mutex<Option<(Instant, Census<Place>)>>);

impl<Place> Default for Recent<Place> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Place> Recent<Place> {
    /// The lock is held during a count, so that a crowd of newcomers causes only one.
    async fn get(
        &self,
        count: impl Future<Output = Census<Place>>,
    ) -> MappedMutexGuard<'_, Census<Place>> {
        let mut recent = self.0.lock().await;
        let began = Instant::now();
        let current = match recent.take() {
            Some((expires_at, census)) if began < expires_at => (expires_at, census),
            _ => {
                let census = count.await;
                (
                    Instant::now() + SHORTEST_CENSUS_LIFE.max(began.elapsed() * CENSUS_LIFE_FACTOR),
                    census,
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
pub struct Censuses {
    streams: Recent<Occupant>,
    delayed_views: Recent<Arc<ViewKey>>,
    custom_views: Recent<Arc<ViewKey>>,
}

impl Censuses {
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
    ) -> Result<Seat, Refusal> {
        let board = self.board(&target.board)?;
        let moment = board.moment(target.season.as_ref(), options.delay).await?;
        let address = self.admission.address_key(caller.address);
        let conditions = Conditions {
            viewers: self.viewers(),
            shed_level: self.shed.level_for_newcomers(),
            is_draining: self.is_draining.load(Ordering::Relaxed),
        };
        // The rare paths are boxed, so that they do not make every newcomer's future larger.
        let (pass, shortage) = match self.admission.enter(caller, conditions) {
            Ok(pass) => (pass, None),
            Err(busy) if Box::pin(self.may_replace_a_viewer(address, busy)).await => {
                (self.admission.enter_as_replacement(caller)?, Some(busy))
            }
            Err(busy) => return Err(busy.into()),
        };
        let role = pass.as_ref().map(Pass::role);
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
        let followed =
            (!players.is_empty()).then(|| self.follow(&board, &key, caller, players, radius));
        Ok(Seat {
            audience,
            address: pass.is_none().then_some(address),
            pass,
            followed,
        })
    }

    fn follow(
        &self,
        board: &Arc<Board>,
        view: &ViewKey,
        caller: &Caller,
        players: &[&str],
        radius: usize,
    ) -> Followed {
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
        let is_spared = |asked: &str| view.role.is_some() && caller.is_spared_for(Some(asked));
        let wishes: Vec<_> = ids
            .iter()
            .zip(players)
            .map(|(id, asked)| Wish {
                id,
                asked,
                is_spared: is_spared(asked),
            })
            .collect();
        Followed::new(tracker, &wishes, radius, millis(view.options.delay))
    }

    async fn may_replace_a_viewer(&self, newcomer: AddressKey, busy: Busy) -> bool {
        let is_closed_by_admin = self.shed.levels().admin_level == Some(HIGHEST_LEVEL);
        matches!(busy, Busy::TooManyViewers | Busy::NewcomersShed)
            && !is_closed_by_admin
            && self
                .censuses
                .streams
                .get(self.count_streams())
                .await
                .has_place_for(newcomer)
    }

    /// Returns true if a viewer was sent away.
    async fn free_a_stream(&self, newcomer: AddressKey) -> bool {
        loop {
            let occupant = self
                .censuses
                .streams
                .get(self.count_streams())
                .await
                .take_place_for(newcomer);
            let Some(occupant) = occupant else {
                return false;
            };
            // The viewer may have left since the census.
            if self.fanout.evict(occupant).await {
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
        let census = match pool {
            Pool::Delayed => &self.censuses.delayed_views,
            Pool::Custom(None) => &self.censuses.custom_views,
            Pool::Custom(Some(_)) => return None,
        };
        loop {
            let key = census
                .get(self.count_views(pool))
                .await
                .take_place_for(newcomer)?;
            if let Some((audience, place)) = self.views.close(&key) {
                count_eviction(Busy::TooManyViews, self.fanout.evict_all(&audience).await);
                return place;
            }
        }
    }

    async fn count_streams(&self) -> Census<Occupant> {
        let rolls = self.fanout.roll_call(None).await;
        let occupants = rolls.into_iter().flat_map(|roll| roll.occupants);
        let count = move || Census::new(occupants.map(|occupant| (occupant, [occupant.address])));
        spawn_blocking(count)
            .await
            .expect("counting does not panic")
    }

    async fn count_views(&self, pool: Pool) -> Census<Arc<ViewKey>> {
        // Views that were opened and left again belong to nobody, and would otherwise stay until their next update.
        self.views.close_unwatched();
        let keys = self.views.keys_by_audience(pool);
        let rolls = self
            .fanout
            .roll_call(Some(Arc::new(keys.keys().copied().collect())))
            .await;
        spawn_blocking(move || census_of_views(keys, rolls))
            .await
            .expect("counting does not panic")
    }
}

/// An address loses the view with the fewest viewers first.
fn census_of_views(
    mut keys: HashMap<u64, Arc<ViewKey>>,
    rolls: Vec<RoomRoll>,
) -> Census<Arc<ViewKey>> {
    let mut addresses: HashMap<u64, Vec<AddressKey>> = HashMap::new();
    for roll in rolls {
        addresses
            .entry(roll.audience)
            .or_default()
            .extend(roll.occupants.iter().map(|occupant| occupant.address));
    }
    let mut views: Vec<_> = addresses
        .into_iter()
        .filter(|(_, addresses)| !addresses.is_empty())
        .collect();
    views.sort_unstable_by_key(|(audience, addresses)| (Reverse(addresses.len()), *audience));
    Census::new(views.into_iter().filter_map(|(audience, mut addresses)| {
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
