//! The demo's switches, which break parts of the running system. `serve` has none of them.

use std::time::Duration;

use axum::{
    Json, Router,
    extract::{State, rejection::JsonRejection},
    http::StatusCode,
    routing::get,
};
use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, time::timeout};

use crate::{
    api::{self, Problem},
    cli::node::Node,
    store::control::ControlStore,
};

const REPORT_EVERY: Duration = Duration::from_millis(250);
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
            carry_out(
                requests,
                order
                    .map_err(|wrong| Problem::new(wrong.status(), wrong.body_text()))?
                    .0,
            )
            .await
        };
        let routes = Router::new()
            .route("/demo/controls", get(read).post(write))
            .with_state(requests);
        (Self(inbox), routes.merge(api::demo_routes()))
    }

    /// It also does for the console what `serve` does: it reports, and follows the shed level.
    pub async fn obey(self, mut node: Node, control: &dyn ControlStore) -> anyhow::Result<()> {
        let mut restarts = 0;
        loop {
            if let Ok(Ok((order, reply))) = timeout(REPORT_EVERY, self.0.recv_async()).await {
                node.set_publishers(order.publishers.unwrap_or(node.publishers()));
                if let Some(shedding) = order.shedding {
                    control.set_admin_level(shedding.then_some(1)).await?;
                }
                let shedding = control.admin_level().await? > Some(0);
                reply
                    .send(Report {
                        publishers: node.publishers(),
                        shedding,
                        viewers: node.gateway.viewers(),
                        restarts,
                    })
                    .ok();
                if order.restart {
                    node.restart_gateway(DRAIN_WINDOW, DOWNTIME).await?;
                    restarts += 1;
                }
            }
            node.gateway.set_admin_level(control.admin_level().await?);
            let named = |name: &str| crate::fleet::Report {
                name: name.to_owned(),
                ..crate::fleet::Report::default()
            };
            crate::fleet::Report {
                takes_results: true,
                ..named("Gateway")
            }
            .send(control, Some(&node.gateway))
            .await;
            for (name, _) in ["Publisher A", "Publisher B"]
                .into_iter()
                .zip(node.publishers())
                .filter(|(_, is_running)| *is_running)
            {
                crate::fleet::Report {
                    publishers: 1,
                    publishes: node.gateway.boards().len(),
                    ..named(name)
                }
                .send(control, None)
                .await;
            }
        }
    }
}

async fn carry_out(
    requests: flume::Sender<Request>,
    order: Order,
) -> Result<Json<Report>, Problem> {
    let (reply, report) = oneshot::channel();
    requests.send_async((order, reply)).await.ok();
    report
        .await
        .map(Json)
        .map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the demo is ending"))
}
