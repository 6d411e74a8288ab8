//! One stream and the gateways that serve it. It stands in for their load balancer.

use std::time::{Duration, Instant};

use super::history::Histories;
use crate::endpoint::Endpoint;

/// How long a gateway that refused a connection is passed over.
const DOWN_FOR: Duration = Duration::from_secs(1);

pub struct Stream {
    pub gateways: Vec<Gateway>,
    pub histories: Histories,
    pub has_only_full_frames: bool,
    /// The server's own board has come.
    pub is_checked: bool,
    turn: usize,
}

pub struct Gateway {
    pub endpoint: Endpoint,
    /// What to take from a version's age to get its latency.
    pub allowance_ms: i64,
    down_until: Instant,
}

impl Stream {
    pub fn new(endpoints: Vec<Endpoint>) -> Self {
        let has_only_full_frames = endpoints[0].has_only_full_frames();
        let gateway = |endpoint: Endpoint| Gateway {
            allowance_ms: endpoint.delay().as_millis() as i64 - endpoint.clock_offset_ms,
            down_until: Instant::now(),
            endpoint,
        };
        let turn = fastrand::usize(..endpoints.len());
        Self {
            gateways: endpoints.into_iter().map(gateway).collect(),
            histories: Histories::default(),
            has_only_full_frames,
            is_checked: false,
            turn,
        }
    }

    /// The next one that is up, or else any.
    pub fn next_gateway(&mut self, now: Instant) -> usize {
        let count = self.gateways.len();
        let mut in_turn = (1..=count).map(|step| (self.turn + step) % count);
        self.turn = in_turn
            .find(|&next| self.gateways[next].down_until <= now)
            .unwrap_or((self.turn + 1) % count);
        self.turn
    }

    /// Says whether another is up, to which a load balancer would send the viewer at once.
    pub fn mark_down(&mut self, gateway: usize, now: Instant) -> bool {
        self.gateways[gateway].down_until = now + DOWN_FOR;
        self.gateways.iter().any(|other| other.down_until <= now)
    }
}
