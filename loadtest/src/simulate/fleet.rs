//! The fleet that a simulation is asked about.

use std::time::Duration;

use grandstand::gateway::Limits;

use crate::costs::Costs;

/// The bytes of a packet's headers: Ethernet, IPv4, and TCP with timestamps.
const PACKET_HEADERS: f64 = 66.0;
const PACKET_PAYLOAD: f64 = 1448.0;

/// The settings of a fleet, apart from its number of gateways.
pub struct Fleet {
    pub viewers: usize,
    pub cores: f64,
    pub tick: Duration,
    pub costs: Costs,
    pub limits: Limits,
    pub lose: f64,
    pub detection: Duration,
    pub pinned: f64,
}

impl Fleet {
    pub fn lost_of(&self, gateways: usize) -> usize {
        // A little is subtracted, or rounding would make a third of nine come to four.
        ((gateways as f64 * self.lose - 1e-9).ceil() as usize).min(gateways - 1)
    }

    pub fn egress_bytes(&self, frames: f64, connects: f64) -> f64 {
        let in_packets = |bytes: f64| bytes + (bytes / PACKET_PAYLOAD).ceil() * PACKET_HEADERS;
        frames * in_packets(self.costs.bytes_per_frame)
            + connects * in_packets(self.costs.bytes_per_connect)
    }

    pub fn sweep_share(&self, gateways: usize) -> f64 {
        self.viewers as f64 / gateways as f64 * self.costs.cpu_us_per_frame
            / self.cores
            / self.tick.as_micros() as f64
    }
}
