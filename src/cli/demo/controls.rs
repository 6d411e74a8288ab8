//! The demo's switches, which break parts of the running system. `serve` has none of them.

use std::{io, time::Duration};

use axum::{
    Json, Router,
    extract::{State, rejection::JsonRejection},
    http::StatusCode,
    routing::get,
};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::{
    api::{self, Problem},
    cli::Node,
};

const DRAIN_WINDOW: Duration = Duration::from_millis(500);
/// Long enough to be seen.
const DOWNTIME: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Order {
    publishers: Option<[bool; 2]>,
    shedding: Option<bool>,
    restart: bool,
}

#[derive(Serialize)]
struct Report {
    publishers: [bool; 2],
    shedding: bool,
    viewers: usize,
    restarts: u32,
}

type Request = (Order, oneshot::Sender<Report>);

pub struct Controls(flume::Receiver<Request>);

impl Controls {
    pub fn new() -> (Self, Router) {
        let (requests, inbox) = flume::bounded(16);
        let read = async |State(requests)| carry_out(requests, Order::default()).await;
        // Only JSON is taken, which a page of another site cannot send here.
        let write = async |State(requests), order: Result<Json<Order>, JsonRejection>| {
            carry_out(requests, order.map_err(|wrong| Problem::new(wrong.status(), wrong.body_text()))?.0).await
        };
        let routes = Router::new().route("/demo/controls", get(read).post(write)).with_state(requests);
        (Self(inbox), routes.merge(api::demo_routes()))
    }

    pub async fn obey(self, mut node: Node) -> io::Result<()> {
        let (mut shedding, mut restarts) = (false, 0);
        while let Ok((order, reply)) = self.0.recv_async().await {
            node.set_publishers(order.publishers.unwrap_or(node.publishers()));
            shedding = order.shedding.unwrap_or(shedding);
            reply
                .send(Report { publishers: node.publishers(), shedding, viewers: node.gateway.viewers(), restarts })
                .ok();
            if order.restart {
                node.restart_gateway(DRAIN_WINDOW, DOWNTIME).await?;
                restarts += 1;
            }
            node.gateway.set_admin_level(shedding.then_some(1));
        }
        Ok(())
    }
}

async fn carry_out(requests: flume::Sender<Request>, order: Order) -> Result<Json<Report>, Problem> {
    let (reply, report) = oneshot::channel();
    requests.send_async((order, reply)).await.ok();
    report.await.map(Json).map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the demo is ending"))
}
