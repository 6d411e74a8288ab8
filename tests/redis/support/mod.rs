mod acl;
mod network;
mod rollover;
mod server;
mod service;
mod spectator;
mod stand_in;

use std::time::Duration;

pub use acl::{as_user, documented_acl};
pub use network::Network;
#[allow(unused_imports, reason = "only tests/redis waits for rollovers")]
pub use rollover::before_a_rollover;
pub use server::Redis;
pub use service::{SEASON, Service, startup_error};
pub use spectator::{Spectator, scores};
#[allow(unused_imports, reason = "only tests/services refuses commands")]
pub use stand_in::refusal;
pub use stand_in::stand_in;

pub use crate::common::*;

/// The sorted set of the board `g1/m03`.
pub const KEY: &str = "lb:key";

/// Two publishers and two gateways, each a process, with a viewer on each gateway.
pub struct Fleet {
    pub publishers: Vec<Service>,
    pub gateways: Vec<Service>,
    pub viewers: Vec<Spectator>,
}

impl Fleet {
    pub async fn start(url: &str, tick: &str) -> Self {
        let publishers = vec![Service::publisher(url, tick), Service::publisher(url, tick)];
        let gateways = vec![Service::gateway(url), Service::gateway(url)];
        let mut viewers = Vec::new();
        for gateway in &gateways {
            viewers.push(gateway.spectator("g1/m03/current").await);
        }
        Self {
            publishers,
            gateways,
            viewers,
        }
    }

    /// Call the moment that Redis serves again. Each viewer, still on its first connection, must soon show `truth`.
    pub async fn recovers_to(&self, truth: &[(String, f64)]) {
        let since = Stopwatch::start();
        for viewer in &self.viewers {
            viewer.shows(truth).await;
        }
        for gateway in &self.gateways {
            let rank = format!("{SEASON}/players/{}/rank", truth[0].0);
            eventually("reads work again", async || {
                gateway.get(&rank).await.json()["rank"] == 1
            })
            .await;
        }
        println!("recovered in {:?}", since.elapsed());
        assert!(
            since.elapsed() < Duration::from_secs(5),
            "recovery took {:?}",
            since.elapsed()
        );
    }

    /// Call the moment that the fault begins.
    pub async fn goes_stale_within(&self, limit: Duration) {
        let since = Stopwatch::start();
        for viewer in &self.viewers {
            viewer
                .until("it is stale", |board| {
                    board.state == grandstand::frame::State::Stale
                })
                .await;
        }
        // Less than a tick of slack, for the frame's way to this test.
        assert!(
            since.elapsed() < limit + Duration::from_millis(900),
            "stale only after {:?}",
            since.elapsed()
        );
    }
}
