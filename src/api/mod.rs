//! The public HTTP interface. Handlers parse a request, ask the gateway, and say what went wrong; no rule lives here.

mod excerpt;
mod listener;
mod pages;
mod players;
mod problem;
mod request;
mod socket;
mod stream;
mod top;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{FromRef, State},
    http::{Method, StatusCode, Uri, header},
    routing::get,
};
pub use listener::{bind, serve};
use problem::Problem;
use serde_json::{Value, json};
use tower_http::cors::{Any, CorsLayer};

use crate::gateway::{Gateway, clock};

#[derive(Clone)]
struct Shared {
    gateway: Arc<Gateway>,
    rendered_tops: Arc<top::Cache>,
}

impl FromRef<Shared> for Arc<Gateway> {
    fn from_ref(shared: &Shared) -> Self {
        shared.gateway.clone()
    }
}

/// The season's part of a path.
const SEASON: &str = "/v2/games/{game}/modes/{mode}/seasons/{season}";
const SEASONS_LISTED: usize = 8;

/// All that a process without a gateway serves.
pub fn probes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get("ok\n"))
}

fn router(gateway: Arc<Gateway>) -> Router {
    probes()
        .route("/v2/boards", get(boards))
        .route("/v2/boards/{game}/{mode}/{season}", get(stream::open))
        .route(&format!("{SEASON}/top"), get(top::read))
        .route(&format!("{SEASON}/players/{{player}}/rank"), get(players::rank))
        .route(&format!("{SEASON}/players/{{player}}/around"), get(players::around))
        .merge(pages::routes())
        .fallback(async |uri: Uri| Problem::new(StatusCode::NOT_FOUND, format!("there is nothing at {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this address does not take {method}"))
        })
        .layer(cors())
        .with_state(Shared { gateway, rendered_tops: Arc::default() })
}

/// Boards are public, and any site may embed one.
fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_headers([header::AUTHORIZATION, header::IF_NONE_MATCH])
        .expose_headers([header::ETAG, header::RETRY_AFTER])
        .max_age(Duration::from_hours(2))
        .vary([])
}

async fn boards(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let listing = gateway.boards().into_iter().map(|source| {
        let seasons = source.rules.calendar.backwards(clock::unix_ms()).take(SEASONS_LISTED).map(|season| season.id);
        json!({ "id": source.id, "title": source.rules.title, "seasons": seasons.collect::<Vec<_>>() })
    });
    Json(json!({ "boards": listing.collect::<Vec<_>>() }))
}
