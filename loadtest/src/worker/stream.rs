//! One stream and the gateways that serve it. It stands in for their load balancer.

use std::time::{Duration, Instant};

use super::decoder::SharedDecoder;
use crate::endpoint::Endpoint;

/// How long a gateway that refused a connection is passed over.
const DOWN_FOR: Duration = Duration::from_secs(1);

pub struct Stream {
    pub gateways: Vec<Gateway>,
    pub decoder: SharedDecoder,
    pub has_only_full_frames: bool,
    /// This is true once the reference viewer has had a board.
    pub is_checked: bool,
    turn: usize,
}

pub struct Gateway {
    pub endpoint: Endpoint,
    /// This is subtracted from a version's age to get its latency: the URL's delay, less the clock's offset.
    pub latency_offset_ms: i64,
    down_until: Instant,
}

impl Stream {
    pub fn new(endpoints: Vec<Endpoint>) -> Self {
        let has_only_full_frames = endpoints[0].has_only_full_frames();
        let gateway = |endpoint: Endpoint| Gateway {
            latency_offset_ms: endpoint.delay().as_millis() as i64 - endpoint.clock_offset_ms,
            down_until: Instant::now(),
            endpoint,
        };
        let turn = fastrand::usize(..endpoints.len());
        Self {
            gateways: endpoints.into_iter().map(gateway).collect(),
            decoder: SharedDecoder::default(),
            has_only_full_frames,
            is_checked: false,
            turn,
        }
    }

    /// Returns the next gateway that is up, or the next one if all are down.
    pub fn next_gateway(&mut self, now: Instant) -> usize {
        let count = self.gateways.len();
        let mut in_turn = (1..=count).map(|step| (self.turn + step) % count);
        self.turn = in_turn
            .find(|&next| self.gateways[next].down_until <= now)
            .unwrap_or((self.turn + 1) % count);
        self.turn
    }

    /// Returns true if another gateway is up, to which a load balancer would send the viewer at once.
    pub fn mark_down(&mut self, gateway: usize, now: Instant) -> bool {
        self.gateways[gateway].down_until = now + DOWN_FOR;
        self.gateways.iter().any(|other| other.down_until <= now)
    }
}
