//! The admin listener: metrics, probes and the console's page for anyone who can reach it, and `/admin` for those with the token.

mod fleet;
pub(super) mod rulings;
mod tokens;

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    Json,
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::{
    Desk, Problem, Readiness, body::LimitedBody, budget::KeptUntilSent, openapi::Operation, pages,
    policy::bearer, probes, with_problems,
};
use crate::{
    fleet::directory::Directory,
    gateway::{Gateway, HIGHEST_LEVEL, Levels},
    metrics::METRICS,
    net::{Site, connection::Peer},
    store::{StoreError, control::ControlStore, frame_log::FrameLog},
};

/// Half of the least number of descriptors that are kept back from the public listener. More connections wait their turn.
const MOST_CONNECTIONS: usize = 64;
const MAX_RULING_BYTES: usize = 32 << 20;
const MAX_ORDER_BYTES: usize = 4096;
const OPEN_METRICS: &str = "application/openmetrics-text";

pub struct Admin {
    /// Without one, nothing under `/admin` works.
    pub token: Option<String>,
    pub log: Arc<dyn FrameLog>,
    pub control: Arc<dyn ControlStore>,
    pub gateway: Option<Arc<Gateway>>,
    pub desk: Arc<Desk>,
    pub boards: Arc<Directory>,
    /// Where viewers are served, if this process knows.
    pub site: Option<String>,
    pub token_secret: Option<String>,
}

impl Admin {
    pub fn site(self, readiness: Readiness) -> Arc<Site> {
        let admin = Arc::new(self);
        let guarded =
            |method, path, id, summary| Operation::new(method, path, id, summary).needs("admin");
        let set = guarded(
            Method::PUT,
            "/admin/shed",
            "setShed",
            "Set the whole fleet's shed level",
        )
        .takes::<Order>();
        let token = guarded(
            Method::POST,
            "/admin/tokens",
            "overlayToken",
            "Make a token for an overlay",
        );
        let router = rulings::routes(probes(readiness))
            .add(
                Operation::get("/metrics", "metrics", "Metrics for Prometheus")
                    .answers_text(OPEN_METRICS),
                metrics,
            )
            .add(
                guarded(
                    Method::GET,
                    "/admin/shed",
                    "shed",
                    "This process's shed level",
                )
                .answers::<Levels>(),
                shed,
            )
            .add(set.answers::<Levels>(), set_shed)
            .add(
                guarded(
                    Method::GET,
                    "/admin/fleet",
                    "fleet",
                    "Every process and board",
                )
                .answers::<fleet::Fleet>(),
                fleet::fleet,
            )
            .add(
                token
                    .takes::<tokens::TokenOrder>()
                    .answers::<tokens::Token>(),
                tokens::overlay_token,
            )
            .finish(
                "Grandstand admin",
                json!({ "admin": { "type": "http", "scheme": "bearer" } }),
            )
            .merge(pages::console_routes());
        let router = with_problems(router)
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(admin.clone(), guard));
        Site::new(router.with_state(admin), None, MOST_CONNECTIONS)
    }
}

/// Lets only an admin through to `/admin`, reads the body, and keeps the connection open until the answer is sent.
async fn guard(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    /// What is made of a large body is many times its size, so only one is worked on at a time.
    static LARGE_BODY_TURN: Mutex<()> = Mutex::const_new(());

    if !request.uri().path().starts_with("/admin") {
        return Ok(next.run(request).await);
    }
    authorize(&admin, request.headers())?;
    let (head, body) = request.into_parts();
    head.extensions
        .get::<Peer>()
        .expect("every connection adds it")
        .ticket
        .begin_work()
        .await;
    let most_bytes = if head.uri.path().starts_with("/admin/boards/") {
        MAX_RULING_BYTES
    } else {
        MAX_ORDER_BYTES
    };
    let (body, charge) = LimitedBody::new(body, most_bytes)?
        .read_from_admin()
        .await?;
    let turn = if charge.is_some() {
        Some(LARGE_BODY_TURN.lock().await)
    } else {
        None
    };
    let kept = KeptUntilSent(Arc::new((charge, turn)));
    // A task of its own, so that a client that hangs up cannot end the turn while its sheet is still being read.
    let work = tokio::spawn(async move {
        kept.attach_to(next.run(Request::from_parts(head, body.into())).await)
    });
    work.await.map_err(Problem::unavailable)
}

fn authorize(admin: &Admin, headers: &HeaderMap) -> Result<(), Problem> {
    if is_from_elsewhere(headers) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "/admin takes no request from a page of another origin",
        ));
    }
    let expected = admin
        .token
        .as_ref()
        .ok_or_else(|| Problem::unauthorized("set admin_token to use /admin"))?;
    let given = bearer(headers).unwrap_or_default();
    let matches = verify_slices_are_equal(given.as_bytes(), expected.as_bytes());
    matches.map_err(|_| {
        Problem::unauthorized("send the admin_token as \"Authorization: Bearer TOKEN\"")
    })
}

/// A browser's own word comes first, since a proxy may have rewritten `Host`.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    let text = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    match text("sec-fetch-site") {
        Some(site) => site != "same-origin" && site != "none",
        None => text("origin").is_some_and(|origin| {
            origin
                .split_once("://")
                .is_none_or(|(_, host)| Some(host) != text("host"))
        }),
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    if let Some(gateway) = &admin.gateway {
        gateway.measure();
    }
    (
        [(
            header::CONTENT_TYPE,
            format!("{OPEN_METRICS}; version=1.0.0; charset=utf-8"),
        )],
        METRICS.text(),
    )
}

fn unavailable(error: StoreError) -> Problem {
    Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("the fleet's level is kept in the frame log: {error}"),
    )
}

async fn shed(State(admin): State<Arc<Admin>>) -> Result<Json<Levels>, Problem> {
    if let Some(gateway) = &admin.gateway {
        return Ok(Json(gateway.shed_levels()));
    }
    let admin_level = admin.control.admin_level().await.map_err(unavailable)?;
    Ok(Json(Levels {
        level: admin_level.unwrap_or(0),
        admin_level,
        automatic_level: 0,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["level"]))]
struct Order {
    /// 1 or 2 is a floor, 0 turns shedding off, and null leaves it to each gateway.
    // Required, though it may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schemars(range(max = HIGHEST_LEVEL))]
    level: Option<u8>,
}

/// Takes any content type, so that a plain `curl -d` works.
async fn set_shed(State(admin): State<Arc<Admin>>, body: Bytes) -> Result<Json<Levels>, Problem> {
    let order = serde_json::from_slice::<Order>(&body)
        .ok()
        .filter(|order| order.level <= Some(HIGHEST_LEVEL));
    let Order { level } = order.ok_or_else(|| {
        Problem::bad_request("send {\"level\": 0, 1 or 2}, or {\"level\": null} for automatic")
    })?;
    admin
        .control
        .set_admin_level(level)
        .await
        .map_err(unavailable)?;
    if let Some(gateway) = &admin.gateway {
        gateway.set_admin_level(level);
    }
    shed(State(admin)).await
}
