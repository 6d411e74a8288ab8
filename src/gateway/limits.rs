//! How much a gateway takes on. Rates are per second.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use ipnet::IpNet;

use crate::token::Role;

/// At least this many file descriptors are kept back from viewers: a quarter for token holders, half for requests, and
/// a quarter for the stores.
const SPARE_DESCRIPTORS: usize = 512;
/// Under a very low limit a quarter would not cover the ledger's connections and the runtime's own descriptors.
const LEAST_FOR_STORES: usize = 48;
const CONNECTS_PER_CORE: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
/// These ranges are exempt from the limits per address by default. Otherwise a proxy that nobody listed as trusted
/// would make a whole audience one address.
const PRIVATE_RANGES: [&str; 7] = [
    "127.0.0.0/8",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "::1/128",
    "fc00::/7",
];

pub fn cores() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub viewers: usize,
    /// The most streams of viewers and of token holders together.
    pub streams: usize,
    /// The most sockets of streams and of requests together.
    pub sockets: usize,
    /// The most views with a season, `limit` or `frames` of their own. Views with only a `delay` have a higher limit.
    pub custom_views: usize,
    pub connect_rate: NonZeroU32,
    /// The rate of reads of the ranking for all callers without a token.
    pub read_budget: NonZeroU32,
    pub address_connect_rate: NonZeroU32,
    pub address_read_rate: NonZeroU32,
    pub token_read_rate: NonZeroU32,
    pub exempt_addresses: Vec<IpNet>,
    /// How long a client may take to send a request, or leave a connection idle.
    pub request_time: Duration,
    pub timeouts: Timeouts,
}

impl Limits {
    pub const REQUEST_TIME: Duration = Duration::from_secs(10);

    /// Returns how many streams may be open before a newcomer with this role is refused. The last slots are kept for
    /// overlays.
    pub fn stream_limit_for(&self, role: Option<Role>) -> usize {
        match role {
            None => self.viewers,
            Some(Role::Player) => self.streams - self.streams.saturating_sub(self.viewers) / 4,
            Some(Role::Overlay) => self.streams,
        }
    }

    /// Returns the defaults for a process that may open this many files.
    pub fn for_descriptors(descriptors: u64) -> Self {
        Self::for_machine(descriptors, cores().get() as u32)
    }

    pub fn for_machine(descriptors: u64, cores: u32) -> Self {
        let descriptors = usize::try_from(descriptors).unwrap_or(usize::MAX);
        let spare = SPARE_DESCRIPTORS.max(descriptors / 40).min(descriptors / 2);
        let rate = |rate| NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN);
        Self {
            viewers: descriptors - spare,
            streams: descriptors - spare + spare / 4,
            sockets: descriptors - (spare / 4).max(LEAST_FOR_STORES.min(spare / 2)),
            custom_views: 2000,
            connect_rate: CONNECTS_PER_CORE.saturating_mul(rate(cores)),
            read_budget: rate(2000),
            address_connect_rate: rate(500),
            address_read_rate: rate(200),
            token_read_rate: rate(10),
            exempt_addresses: PRIVATE_RANGES
                .map(|range| range.parse().expect("the range is valid"))
                .into(),
            request_time: Self::REQUEST_TIME,
            timeouts: Timeouts::default(),
        }
    }
}

/// How a gateway notices that a connected viewer lags or is gone.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub ping_every: Duration,
    /// An unanswered ping this old means that the viewer lags.
    pub pong_within: Duration,
    /// A viewer that takes or answers nothing for this long is closed.
    pub give_up_after: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            ping_every: seconds(15),
            pong_within: seconds(10),
            give_up_after: seconds(60),
        }
    }
}
