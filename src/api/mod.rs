//! The HTTP interface. Handlers parse a request, ask the gateway, and say what went wrong; no rule lives here.

mod admin;
mod connection;
mod conversations;
mod excerpt;
mod listener;
mod pages;
mod players;
mod policy;
mod problem;
mod request;
mod socket;
mod stream;
mod tls;
mod top;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use admin::Admin;
use axum::{
    Json, Router,
    extract::{Request, State},
    http::{Method, StatusCode, Uri, header},
    middleware::map_request_with_state,
    routing::get,
};
pub use listener::{Site, bind};
pub use policy::Policy;
use problem::Problem;
use serde_json::{Value, json};
pub use tls::Certificates;
use tower_http::cors::{Any, CorsLayer};

use crate::gateway::{Gateway, clock};

/// The season's part of a path.
const SEASON: &str = "/v2/games/{game}/modes/{mode}/seasons/{season}";
const SEASONS_LISTED: usize = 8;

/// Only a shutdown fails it. If a lost store did, a load balancer would drop every viewer at once.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn fail(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Public {
    gateway: Arc<Gateway>,
    policy: Policy,
    rendered_tops: top::Cache,
}

type Shared = Arc<Public>;

fn probes<S: Clone + Send + Sync + 'static>(Readiness(is_failed): Readiness) -> Router<S> {
    let ready = async move || match is_failed.load(Ordering::Relaxed) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        false => (StatusCode::OK, "ok\n"),
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready))
}

fn with_problems<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    router
        .fallback(async |uri: Uri| Problem::new(StatusCode::NOT_FOUND, format!("there is nothing at {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this address does not take {method}"))
        })
}

/// All that a process without a gateway serves in public.
pub fn probe_site(readiness: Readiness) -> Arc<Site> {
    Site::new(with_problems(probes(readiness)), None)
}

pub fn public_site(gateway: Arc<Gateway>, policy: Policy, readiness: Readiness) -> Arc<Site> {
    let cors = CorsLayer::new()
        .allow_headers([header::AUTHORIZATION, header::IF_NONE_MATCH])
        .expose_headers([header::ETAG, header::RETRY_AFTER])
        .max_age(Duration::from_hours(2));
    let shared = Arc::new(Public { gateway: gateway.clone(), policy, rendered_tops: top::Cache::default() });
    let routes = probes(readiness)
        .route("/v2/boards", get(boards))
        .route("/v2/boards/{game}/{mode}/{season}", get(stream::open))
        .route(&format!("{SEASON}/top"), get(top::read))
        .route(&format!("{SEASON}/players/{{player}}/rank"), get(players::rank))
        .route(&format!("{SEASON}/players/{{player}}/around"), get(players::around))
        .merge(pages::routes());
    let router = match shared.policy.allowed_origins.clone() {
        None => with_problems(routes).layer(cors.allow_origin(Any).vary([])),
        Some(origins) => with_problems(routes)
            .layer(map_request_with_state(shared.clone(), check_origin))
            .layer(cors.allow_origin(origins).vary([header::ORIGIN])),
    };
    Site::new(router.with_state(shared), Some(gateway))
}

async fn check_origin(State(shared): State<Shared>, request: Request) -> Result<Request, Problem> {
    shared.policy.check_origin(request.headers()).map(|()| request)
}

async fn boards(State(shared): State<Shared>) -> Json<Value> {
    let now_ms = clock::unix_ms();
    let listing = shared.gateway.boards().into_iter().map(|source| {
        let current = source.rules.calendar.current(now_ms);
        let offered =
            source.rules.calendar.backwards(now_ms).take_while(|season| source.rules.offers(season, &current));
        let seasons = offered.take(SEASONS_LISTED).map(|season| season.id);
        json!({ "id": source.id, "title": source.rules.title, "seasons": seasons.collect::<Vec<_>>() })
    });
    Json(json!({ "boards": listing.collect::<Vec<_>>() }))
}
