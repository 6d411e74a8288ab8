//! Decides who is let in, by rates for the whole gateway, for each address and for each token. It also decides when a
//! refused newcomer should return. The load tester's simulation runs this code with a clock of its own.

use std::{
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use dashmap::DashMap;
use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed, keyed::DashMapStateStore},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{
    address_usage::AddressKey,
    clock::Monotonic,
    limits::Limits,
    refusal::{Busy, Refusal},
    shed::HIGHEST_LEVEL,
};
use crate::token::{Holder, Role};

const LONGEST_HINT_MS: f64 = 60_000.0;
/// At most this many reads may be waiting for the ranking.
const READS_AT_ONCE: usize = 8192;
/// Callers without a token leave this many of them to those with one.
const READS_KEPT_FOR_TOKENS: usize = 2048;

/// The client that made a request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub address: IpAddr,
    /// The holder of the request's token, or `None` if it has none.
    pub holder: Option<Holder>,
}

impl Caller {
    /// Returns true if the caller's token exempts a read from shedding. The read is of `player`, or else of a page.
    pub fn has_priority_for(&self, player: Option<&str>) -> bool {
        self.holder
            .as_ref()
            .is_some_and(|holder| holder.role == Role::Overlay || Some(&*holder.subject) == player)
    }
}

/// The gateway's load at the moment when a newcomer arrives.
#[derive(Clone, Copy, Debug)]
pub struct GatewayStatus {
    pub viewers: usize,
    pub shed_level: u8,
    pub is_draining: bool,
}

/// One of the streams that a token may have open. Dropping it frees the slot.
pub struct TokenSlot {
    holder: Holder,
    slots_in_use: Arc<DashMap<Holder, usize>>,
}

impl TokenSlot {
    pub fn role(&self) -> Role {
        self.holder.role
    }
}

impl Drop for TokenSlot {
    fn drop(&mut self) {
        self.slots_in_use.remove_if_mut(&self.holder, |_, count| {
            *count -= 1;
            *count == 0
        });
    }
}

/// Gives each refused newcomer the next free time to retry, so that a crowd returns exactly as fast as it can be let
/// in.
#[derive(Default)]
struct RetryQueue {
    free_at_ms: f64,
}

impl RetryQueue {
    fn wait_ms(&mut self, now_ms: f64, per_second: f64, fraction: f64) -> f64 {
        let wait = (self.free_at_ms - now_ms).max(0.0);
        if wait >= LONGEST_HINT_MS {
            return LONGEST_HINT_MS * fraction;
        }
        self.free_at_ms = now_ms + wait + 1000.0 / per_second;
        wait
    }
}

type Direct<C> = RateLimiter<NotKeyed, InMemoryState, C, NoOpMiddleware<Duration>>;
type Keyed<K, C> = RateLimiter<K, DashMapStateStore<K>, C, NoOpMiddleware<Duration>>;

pub struct Admission<C: Clock<Instant = Duration> = Monotonic> {
    connects: Direct<C>,
    store_reads: Direct<C>,
    reads_in_flight: Arc<Semaphore>,
    address_connects: Keyed<IpAddr, C>,
    address_reads: Keyed<IpAddr, C>,
    token_reads: Keyed<Holder, C>,
    token_slots: Arc<DashMap<Holder, usize>>,
    retries: Mutex<RetryQueue>,
    limits: Limits,
    clock: C,
}

/// Returns a quota of `rate` a second, with a burst of that many `seconds`' worth.
fn quota(rate: NonZeroU32, seconds: u32) -> Quota {
    Quota::per_second(rate)
        .allow_burst(rate.saturating_mul(NonZeroU32::new(seconds).unwrap_or(NonZeroU32::MIN)))
}

/// Reduces an IPv6 address to its /64, since one subscriber has all of that.
fn subscriber_network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
    }
}

/// A limiter always refuses more than its burst at once, so a weight is capped at the rate.
fn capped_weight(weight: u32, rate: u32) -> NonZeroU32 {
    NonZeroU32::new(weight.min(rate)).unwrap_or(NonZeroU32::MIN)
}

impl<C: Clock<Instant = Duration> + Clone> Admission<C> {
    pub fn new(limits: Limits, clock: C) -> Self {
        Self {
            connects: RateLimiter::direct_with_clock(quota(limits.connect_rate, 2), clock.clone()),
            store_reads: RateLimiter::direct_with_clock(
                quota(limits.read_budget, 1),
                clock.clone(),
            ),
            address_connects: RateLimiter::dashmap_with_clock(
                quota(limits.address_connect_rate, 10),
                clock.clone(),
            ),
            address_reads: RateLimiter::dashmap_with_clock(
                quota(limits.address_read_rate, 5),
                clock.clone(),
            ),
            token_reads: RateLimiter::dashmap_with_clock(
                quota(limits.token_read_rate, 3),
                clock.clone(),
            ),
            reads_in_flight: Arc::new(Semaphore::new(READS_AT_ONCE)),
            token_slots: Arc::default(),
            retries: Mutex::default(),
            limits,
            clock,
        }
    }

    fn is_exempt(&self, address: IpAddr) -> bool {
        self.limits
            .exempt_addresses
            .iter()
            .any(|range| range.contains(&address))
    }

    fn address_allows(
        &self,
        limiter: &Keyed<IpAddr, C>,
        address: IpAddr,
        count: NonZeroU32,
    ) -> bool {
        self.is_exempt(address)
            || limiter
                .check_key_n(&subscriber_network(address), count)
                .is_ok_and(|allowed| allowed.is_ok())
    }

    pub(super) fn address_key(&self, address: IpAddr) -> AddressKey {
        AddressKey::new(subscriber_network(address), self.is_exempt(address))
    }

    /// Lets a newcomer in. Returns one of its token's slots, if it has a token with any left.
    pub fn enter(&self, caller: &Caller, status: GatewayStatus) -> Result<Option<TokenSlot>, Busy> {
        let token_slot = caller
            .holder
            .as_ref()
            .and_then(|holder| self.token_slot(holder));
        if status.is_draining {
            return Err(Busy::Draining);
        }
        if status.viewers
            >= self
                .limits
                .stream_limit_for(token_slot.as_ref().map(TokenSlot::role))
        {
            return Err(Busy::TooManyViewers);
        }
        if token_slot.is_none() {
            if status.shed_level == HIGHEST_LEVEL {
                return Err(Busy::NewcomersShed);
            }
            self.connect(caller.address)?;
        }
        Ok(token_slot)
    }

    /// Lets in a newcomer for whom another viewer is evicted, and who therefore needs no room. The rates still apply.
    pub(super) fn enter_as_replacement(&self, caller: &Caller) -> Result<Option<TokenSlot>, Busy> {
        self.connect(caller.address)?;
        Ok(caller
            .holder
            .as_ref()
            .and_then(|holder| self.token_slot(holder)))
    }

    /// Returns `None` if all of the token's slots are in use. That limits the harm of a token that was shown on air.
    fn token_slot(&self, holder: &Holder) -> Option<TokenSlot> {
        let max_slots = if holder.role == Role::Overlay { 32 } else { 8 };
        let mut count = self.token_slots.entry(holder.clone()).or_default();
        (*count < max_slots).then(|| {
            *count += 1;
            TokenSlot {
                holder: holder.clone(),
                slots_in_use: self.token_slots.clone(),
            }
        })
    }

    /// The address is checked first, so that one address cannot use up the whole gateway's rate.
    fn connect(&self, address: IpAddr) -> Result<(), Busy> {
        if !self.address_allows(&self.address_connects, address, NonZeroU32::MIN) {
            return Err(Busy::AddressRate);
        }
        self.connects.check().map_err(|_| Busy::ConnectRate)
    }

    /// Counts a read of `player`, or of a page, against the rate of the caller's token or address. Returns true if the
    /// read has priority, which exempts it from shedding.
    pub fn read(
        &self,
        caller: &Caller,
        player: Option<&str>,
        weight: u32,
    ) -> Result<bool, Refusal> {
        if let Some(holder) = &caller.holder
            && caller.has_priority_for(player)
        {
            let weight = capped_weight(weight, self.limits.token_read_rate.get());
            return match self.token_reads.check_key_n(holder, weight) {
                Ok(Ok(())) => Ok(true),
                _ => Err(Refusal::TooOften("token")),
            };
        }
        let weight = capped_weight(weight, self.limits.address_read_rate.get());
        if self.address_allows(&self.address_reads, caller.address, weight) {
            Ok(false)
        } else {
            Err(Refusal::TooOften("address"))
        }
    }

    /// Each read of the ranking holds one permit while it waits.
    pub(super) fn reads_in_flight(&self) -> Arc<Semaphore> {
        self.reads_in_flight.clone()
    }

    /// Returns true if a caller without a token may read the ranking now.
    pub fn budget_allows_reads(&self, count: u32) -> bool {
        self.reads_in_flight.available_permits() > READS_KEPT_FOR_TOKENS
            && self
                .store_reads
                .check_n(capped_weight(count, self.limits.read_budget.get()))
                .is_ok_and(|allowed| allowed.is_ok())
    }

    pub fn retry_ms(&self, busy: Busy) -> u64 {
        let now_ms = self.clock.now().as_millis() as f64;
        let rate = self.limits.connect_rate.get().into();
        let queued = || self.retries.lock().wait_ms(now_ms, rate, fastrand::f64()) as u64;
        match busy {
            Busy::ConnectRate | Busy::Draining => queued() + fastrand::u64(250..1250),
            // This caller does not join the queue, where it would delay everyone else.
            Busy::AddressRate => fastrand::u64(2000..20_000),
            _ => queued() + fastrand::u64(1000..6000),
        }
    }

    /// The limiters remember every key until told to forget those that are back at their full allowance.
    pub fn forget_idle(&self) {
        for limiter in [&self.address_connects, &self.address_reads] {
            limiter.retain_recent();
            limiter.shrink_to_fit();
        }
        self.token_reads.retain_recent();
        self.token_reads.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_is_spread_over_the_time_that_it_takes_to_admit_and_no_further_than_a_minute() {
        let mut queue = RetryQueue::default();
        let waits: Vec<f64> = (0..100_000)
            .map(|_| queue.wait_ms(7.0, 1000.0, 0.5))
            .collect();
        assert_eq!(
            [waits[0], waits[9000], waits[59_999], waits[99_999]],
            [0.0, 9000.0, 59_999.0, 30_000.0]
        );
        assert_eq!(queue.wait_ms(70_000.0, 1000.0, 0.5), 0.0);
    }

    #[test]
    fn addresses_are_limited_apart_by_subscriber_unless_exempt() {
        let admission = Admission::new(
            Limits {
                address_connect_rate: NonZeroU32::MIN,
                ..Limits::for_descriptors(1000)
            },
            Monotonic,
        );
        let admitted = |address: &str| {
            (0..50)
                .filter(|_| admission.connect(address.parse().unwrap()).is_ok())
                .count()
        };
        let addresses = [
            "192.0.2.1",
            "192.0.2.2",
            "2001:db8::1",
            "2001:db8::2",
            "2001:db8:0:1::1",
            "10.1.2.3",
        ];
        // The burst is ten seconds' worth; a slow machine may earn one more.
        assert_eq!(
            addresses.map(|address| admitted(address) / 10),
            [1, 1, 1, 0, 1, 5]
        );
    }

    #[test]
    fn viewers_cannot_take_the_last_permits_for_a_slow_ranking() {
        let limits = Limits {
            read_budget: NonZeroU32::new(50_000).unwrap(),
            ..Limits::for_descriptors(1000)
        };
        let admission = Admission::new(limits, Monotonic);
        let permits = admission.reads_in_flight();
        while admission.budget_allows_reads(1) {
            permits.try_acquire().unwrap().forget();
        }
        assert_eq!(permits.available_permits(), READS_KEPT_FOR_TOKENS);
    }

    #[test]
    fn a_tokens_slots_come_back() {
        let admission = Admission::new(Limits::for_descriptors(1000), Monotonic);
        let holder = Holder {
            role: Role::Player,
            subject: "p1".into(),
        };
        let token_slots: Vec<TokenSlot> =
            std::iter::from_fn(|| admission.token_slot(&holder)).collect();
        assert_eq!(token_slots.len(), 8);
        drop(token_slots);
        assert!(admission.token_slots.is_empty());
    }
}
