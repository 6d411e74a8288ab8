//! What a run is to do: its viewers, their streams, and the disruptions.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    endpoint::{Endpoint, ViewerOptions},
    numbers::parse_share,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub endpoints: Vec<Endpoint>,
    /// Local addresses to connect from, in turn. Empty leaves that to the system.
    pub sources: Vec<IpAddr>,
    pub authority: Option<PathBuf>,
    pub viewers: usize,
    pub ramp: Duration,
    pub disruptions: Disruptions,
    /// The load tester writes the scores, and each is the time of its write.
    pub scores_are_times: bool,
    /// The viewers follow these players in turn, one each.
    pub pins: Vec<String>,
    /// The viewers take each delay from 0 to this many seconds in turn.
    pub longest_delay: u64,
}

impl Plan {
    /// Neighbours share a gateway, so that a worker has few different streams of bytes to decode.
    pub fn endpoint_of(&self, viewer: usize) -> usize {
        viewer * self.endpoints.len() / self.viewers
    }

    pub fn viewer_options(&self, viewer: usize) -> ViewerOptions {
        let pin = viewer
            .checked_rem(self.pins.len())
            .map(|turn| self.pins[turn].as_str().into());
        ViewerOptions {
            delay: Duration::from_secs(viewer as u64 % (self.longest_delay + 1)),
            pin,
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Viewers who misbehave")]
pub struct Disruptions {
    /// This share of the viewers stops reading for --stall, reads for half as long, and so on.
    #[arg(long, value_name = "SHARE", default_value = "0%", value_parser = parse_share)]
    pub slow: f64,
    #[arg(long, default_value = "20s", value_parser = humantime::parse_duration)]
    pub stall: Duration,
    /// Each second this many viewers leave, and as many arrive.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub churn: u32,
    /// This share of the viewers is cut off at once, and returns with the browser client's backoff.
    #[arg(long, value_name = "SHARE", default_value = "0%", value_parser = parse_share)]
    pub storm: f64,
    /// The time between storms. The first comes after half of it.
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    pub storm_every: Duration,
}

/// The stages of a run, which the leading process announces to its workers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Gathering,
    /// Traffic and latency count, and churn and storms go on.
    Measuring,
    /// Viewers who were cut off last are given time to return.
    Settling,
}
