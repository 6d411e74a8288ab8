//! A board's `review` setting: the limits past which a result waits for an admin.

use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::duration::parse_duration;
use crate::board::{order::Order, review::Review, units};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReviewSettings {
    score_limit: Option<f64>,
    per_minute_limit: Option<f64>,
    lead_limit_percent: Option<u32>,
    release_after: Option<String>,
}

impl ReviewSettings {
    pub fn check(&self, order: Order, decimals: u8) -> anyhow::Result<Review> {
        let in_units = |setting, limit: Option<f64>| {
            let parse = |limit: f64| {
                units::parse(&limit.to_string(), decimals)
                    .map_err(|inexact| anyhow::anyhow!("{setting} {inexact}"))
            };
            limit.map(parse).transpose()
        };
        ensure!(
            self.per_minute_limit.is_none() || order == Order::Desc,
            "per_minute_limit is for boards on which more is better"
        );
        ensure!(
            self.release_after.is_none() || self.lead_limit_percent.is_some(),
            "release_after needs lead_limit_percent, whose holds it lifts"
        );
        let release_after = self
            .release_after
            .as_ref()
            .map(|text| parse_duration("release_after", text, Duration::from_hours(30 * 24)));
        Ok(Review {
            score_limit: in_units("score_limit", self.score_limit)?,
            per_minute_limit: in_units("per_minute_limit", self.per_minute_limit)?,
            lead_limit_percent: self.lead_limit_percent,
            release_after: release_after.transpose()?,
        })
    }
}
