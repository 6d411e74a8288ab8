//! The HTTP interface. Handlers parse a request, ask the gateway, and say what went wrong; no rule lives here.

mod admin;
mod body;
pub(crate) mod budget;
mod bundle;
mod openapi;
mod pages;
mod policy;
mod problem;
mod public;
mod representation;
mod request;
mod uploads;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use admin::Admin;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header},
    middleware::map_request_with_state,
    response::Response,
};
use openapi::{Operation, Routes};
pub use pages::demo_routes;
pub use policy::Policy;
pub use problem::Problem;
pub use public::scores::Desk;
use public::{boards, polls, routes::spectator_routes, scores};
use serde_json::json;
use tower_http::cors::{Any, CorsLayer};

use crate::{gateway::Gateway, net::Site};

/// Only a shutdown fails it. If a lost store did, a load balancer would drop every viewer at once.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn fail(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(crate) struct Public {
    pub(crate) gateway: Arc<Gateway>,
    policy: Policy,
    polls: polls::Cache,
    listed: boards::Listed,
}

pub(crate) type Shared = Arc<Public>;

fn probes<S: Clone + Send + Sync + 'static>(Readiness(is_failed): Readiness) -> Routes<S> {
    let ready = async move || match is_failed.load(Ordering::Relaxed) {
        true => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "draining")),
        false => Ok("ok\n"),
    };
    Routes::new()
        .add(
            Operation::get("/healthz", "health", "Whether the process serves"),
            async || "ok\n",
        )
        .add(
            Operation::get(
                "/readyz",
                "readiness",
                "Whether it takes newcomers: 503 during a drain",
            ),
            ready,
        )
}

fn with_problems<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    router
        .fallback(async |uri: Uri| {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("there is nothing at {}", uri.path()),
            )
        })
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("this address does not take {method}"),
            )
        })
}

fn schemes() -> serde_json::Value {
    let about = "`kid=ID;hmac-sha256=HEX`, over the path, a newline and the body";
    json!({
        "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" },
        "signature": { "type": "apiKey", "in": "header", "name": "X-Result-Signature", "description": about },
    })
}

/// All that a process without a gateway serves in public, over at most `room` connections.
pub fn desk_site(desk: &Arc<Desk>, readiness: Readiness, room: usize) -> Arc<Site> {
    Site::new(
        with_problems(scores::routes(probes(readiness), desk).finish("Grandstand", schemes())),
        None,
        room,
    )
}

/// `private` routes are served too, but not to pages of other origins.
pub fn public_site(
    gateway: Arc<Gateway>,
    desk: &Arc<Desk>,
    policy: Policy,
    readiness: Readiness,
    private: Router,
) -> Arc<Site> {
    let cors = CorsLayer::new()
        .allow_headers([
            header::AUTHORIZATION,
            header::CONTENT_TYPE,
            header::IF_NONE_MATCH,
        ])
        .expose_headers([header::ETAG, header::RETRY_AFTER])
        .max_age(Duration::from_hours(2));
    let shared = Arc::new(Public {
        gateway,
        policy,
        polls: polls::Cache::default(),
        listed: Default::default(),
    });
    let routes = scores::routes(spectator_routes(probes(readiness)), desk)
        .finish("Grandstand", schemes())
        .merge(pages::routes());
    let router = match shared.policy.allowed_origins.clone() {
        None => with_problems(routes).layer(cors.allow_origin(Any).vary([])),
        Some(origins) => with_problems(routes)
            .layer(map_request_with_state(shared.clone(), check_origin))
            .layer(cors.allow_origin(origins).vary([header::ORIGIN])),
    };
    Site::new(
        router.with_state(shared.clone()).merge(private),
        Some(shared),
        usize::MAX,
    )
}

impl Public {
    /// Answers a crowd's polls ahead of the router, which would cost more than the rest of the work together.
    pub(crate) async fn shortcut(
        &self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
    ) -> Option<Response> {
        if method != Method::GET || self.policy.allowed_origins.is_some() {
            return None;
        }
        let mut response = self.repeat_poll(uri, headers).await?;
        response.headers_mut().insert(
            header::ACCESS_CONTROL_ALLOW_ORIGIN,
            HeaderValue::from_static("*"),
        );
        response.headers_mut().insert(
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("etag"),
        );
        Some(response)
    }
}

async fn check_origin(State(shared): State<Shared>, request: Request) -> Result<Request, Problem> {
    shared
        .policy
        .check_origin(request.headers())
        .map(|()| request)
}
