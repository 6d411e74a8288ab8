//! The public HTTP interface. Handlers parse a request, ask the gateway, and say what went wrong; no rule lives here.

mod listener;
mod pages;
mod problem;
mod request;
mod socket;
mod stream;
mod top;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRef, State},
    http::{HeaderValue, Method, StatusCode, Uri, header},
    middleware::map_response,
    response::Response,
    routing::get,
};
pub use listener::{bind, serve};
use problem::Problem;
use serde_json::{Value, json};

use crate::gateway::Gateway;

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

fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .route("/v2/boards", get(boards))
        .route("/v2/boards/{game}/{mode}/{season}", get(stream::open))
        .route("/v2/games/{game}/modes/{mode}/seasons/{season}/top", get(top::read))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get("ok\n"))
        .merge(pages::routes())
        .fallback(async |uri: Uri| Problem::new(StatusCode::NOT_FOUND, format!("there is nothing at {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this address does not take {method}"))
        })
        .layer(map_response(async |mut response: Response| {
            // Boards are public, and any site may embed one.
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
            response
        }))
        .with_state(Shared { gateway, rendered_tops: Arc::default() })
}

async fn boards(State(gateway): State<Arc<Gateway>>) -> Json<Value> {
    let boards: Vec<Value> = gateway.boards().iter().map(|id| json!({ "id": id })).collect();
    Json(json!({ "boards": boards }))
}
