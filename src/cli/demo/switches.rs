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
    fleet::Report,
    store::control::ControlStore,
};

const REPORT_EVERY: Duration = Duration::from_millis(250);
const DRAIN_WINDOW: Duration = Duration::from_millis(500);
/// A restart takes this long, so that a person can see it.
const DOWNTIME: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Command {
    publishers: Option<[bool; 2]>,
    shedding: Option<bool>,
    restart: bool,
}

#[derive(Serialize)]
struct Status {
    publishers: [bool; 2],
    shedding: bool,
    viewers: usize,
    restarts: u32,
}

type Request = (Command, oneshot::Sender<Status>);

pub struct Switches(flume::Receiver<Request>);

impl Switches {
    pub fn new() -> (Self, Router) {
        let (requests, inbox) = flume::bounded(16);
        let read = async |State(requests)| send_command(requests, Command::default()).await;
        // Only JSON is accepted, which a browser does not let a page of another site send here.
        let write = async |State(requests), command: Result<Json<Command>, JsonRejection>| {
            send_command(
                requests,
                command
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

    /// Carries out commands from the control room. Like `serve`, it also sends reports and follows
    /// the shed level.
    pub async fn run(self, mut node: Node, control: &dyn ControlStore) -> anyhow::Result<()> {
        let mut restarts = 0;
        loop {
            if let Ok(Ok((command, reply))) = timeout(REPORT_EVERY, self.0.recv_async()).await {
                node.set_publishers(command.publishers.unwrap_or(node.publishers()));
                if let Some(shedding) = command.shedding {
                    control.set_admin_level(shedding.then_some(1)).await?;
                }
                let shedding = control.admin_level().await? > Some(0);
                reply
                    .send(Status {
                        publishers: node.publishers(),
                        shedding,
                        viewers: node.gateway.viewers(),
                        restarts,
                    })
                    .ok();
                if command.restart {
                    node.restart_gateway(DRAIN_WINDOW, DOWNTIME).await?;
                    restarts += 1;
                }
            }
            node.gateway.set_admin_level(control.admin_level().await?);
            report(&node, control).await;
        }
    }
}

/// Reports the node's parts as if they were separate processes, for the console.
async fn report(node: &Node, control: &dyn ControlStore) {
    let gateway = Report {
        name: "Gateway".to_owned(),
        takes_results: true,
        ..Report::default()
    };
    gateway.send(control, Some(&node.gateway)).await;
    for (name, is_running) in ["Publisher A", "Publisher B"]
        .into_iter()
        .zip(node.publishers())
    {
        if is_running {
            let publisher = Report {
                name: name.to_owned(),
                publishers: 1,
                publishes: node.gateway.boards().len(),
                ..Report::default()
            };
            publisher.send(control, None).await;
        }
    }
}

async fn send_command(
    requests: flume::Sender<Request>,
    command: Command,
) -> Result<Json<Status>, Problem> {
    let (reply, status) = oneshot::channel();
    requests.send_async((command, reply)).await.ok();
    status
        .await
        .map(Json)
        .map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the demo is ending"))
}
