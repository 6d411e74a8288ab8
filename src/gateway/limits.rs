//! How much a gateway takes on. Rates are per second.

use std::{num::NonZeroU32, time::Duration};

use ipnet::IpNet;

use super::Timeouts;
use crate::token::Role;

/// The least number of descriptors kept back from viewers: a quarter for token holders, half for requests, and a quarter for the stores.
const SPARE_DESCRIPTORS: usize = 512;
const CONNECTS_PER_CORE: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
/// A proxy that nobody listed as trusted would otherwise make a whole audience one address.
const PRIVATE_RANGES: [&str; 7] = [
    "127.0.0.0/8",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "::1/128",
    "fc00::/7",
];

#[derive(Clone, Debug)]
pub struct Limits {
    pub viewers: usize,
    /// Those of viewers and of token holders together.
    pub streams: usize,
    /// Streams and requests together.
    pub sockets: usize,
    /// Views with a season, `limit` or `frames` of their own. There is more room for those with only a `delay`.
    pub custom_views: usize,
    pub connect_rate: NonZeroU32,
    /// Reads of the ranking for callers without a token.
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

    /// How many streams may be open for one more of this kind to be let in. The last places are the overlays' alone.
    pub fn stream_limit_for(&self, role: Option<Role>) -> usize {
        match role {
            None => self.viewers,
            Some(Role::Player) => self.streams - self.streams.saturating_sub(self.viewers) / 4,
            Some(Role::Overlay) => self.streams,
        }
    }

    /// The defaults for this process, if it may open this many files.
    pub fn for_descriptors(descriptors: u64) -> Self {
        Self::for_machine(descriptors, super::cores().get() as u32)
    }

    pub fn for_machine(descriptors: u64, cores: u32) -> Self {
        let descriptors = usize::try_from(descriptors).unwrap_or(usize::MAX);
        let spare = SPARE_DESCRIPTORS.max(descriptors / 40).min(descriptors / 2);
        let rate = |rate| NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN);
        Self {
            viewers: descriptors - spare,
            streams: descriptors - spare + spare / 4,
            sockets: descriptors - spare / 4,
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
