//! The `[limits]` section.

use std::{net::IpAddr, num::NonZeroU32};

use anyhow::ensure;
use ipnet::IpNet;
use serde::Deserialize;

use crate::gateway::Limits;

const DEFAULT_RESULT_RATE: NonZeroU32 = NonZeroU32::new(200_000).unwrap();
/// The default `read_budget` without Redis. The default with Redis is lower, to spare a game's own
/// server.
const READ_BUDGET_WITHOUT_REDIS: NonZeroU32 = NonZeroU32::new(50_000).unwrap();

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LimitsConfig {
    viewers: Option<NonZeroU32>,
    views: Option<u32>,
    connect_rate: Option<NonZeroU32>,
    read_budget: Option<NonZeroU32>,
    address_connect_rate: Option<NonZeroU32>,
    address_read_rate: Option<NonZeroU32>,
    token_read_rate: Option<NonZeroU32>,
    exempt_addresses: Option<Vec<Range>>,
    result_rate: Option<NonZeroU32>,
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Range(IpNet);

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| {
            format!("{text:?} must be an IP address, or a range such as \"10.0.0.0/8\"")
        })
    }
}

pub fn ranges(listed: &[Range]) -> Vec<IpNet> {
    listed.iter().map(|range| range.0).collect()
}

impl LimitsConfig {
    pub fn result_rate(&self) -> NonZeroU32 {
        self.result_rate.unwrap_or(DEFAULT_RESULT_RATE)
    }

    pub fn limits(&self, descriptors: u64, has_redis: bool) -> anyhow::Result<Limits> {
        let default = Limits::for_descriptors(descriptors);
        let viewers = self
            .viewers
            .map_or(default.viewers, |viewers| viewers.get() as usize);
        ensure!(
            viewers <= default.viewers,
            "limits.viewers is {viewers}, but the limit of {descriptors} open files leaves room for {}; raise it (ulimit -Hn)",
            default.viewers
        );
        Ok(Limits {
            viewers,
            custom_views: self
                .views
                .map_or(default.custom_views, |views| views as usize),
            connect_rate: self.connect_rate.unwrap_or(default.connect_rate),
            read_budget: self.read_budget.unwrap_or(if has_redis {
                default.read_budget
            } else {
                READ_BUDGET_WITHOUT_REDIS
            }),
            address_connect_rate: self
                .address_connect_rate
                .unwrap_or(default.address_connect_rate),
            address_read_rate: self.address_read_rate.unwrap_or(default.address_read_rate),
            token_read_rate: self.token_read_rate.unwrap_or(default.token_read_rate),
            exempt_addresses: self
                .exempt_addresses
                .as_deref()
                .map_or(default.exempt_addresses.clone(), ranges),
            ..default
        })
    }
}
