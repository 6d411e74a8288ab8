//! Puts the admin listener's routes together.

use std::sync::Arc;

use axum::{
    extract::{DefaultBodyLimit, State},
    http::{Method, header},
    middleware::from_fn_with_state,
    response::IntoResponse,
};
use serde_json::json;

use super::{fleet, guard::guard, rulings, shed, state::Admin, tokens};
use crate::{
    api::{
        openapi::Operation,
        pages,
        probes::{Readiness, probes},
        problem::with_problems,
    },
    fleet::status::Fleet,
    gateway::Levels,
    metrics::METRICS,
    net::Site,
};

/// This is half of the fewest descriptors that the public listener leaves free. Further connections
/// wait.
const MAX_CONNECTIONS: usize = 64;
const OPEN_METRICS: &str = "application/openmetrics-text";

pub fn admin_site(admin: Admin, readiness: Readiness) -> Arc<Site> {
    let admin = Arc::new(admin);
    let guarded =
        |method, path, id, summary| Operation::new(method, path, id, summary).needs("admin");
    let get_metrics =
        Operation::get("/metrics", "metrics", "Metrics for Prometheus").answers_text(OPEN_METRICS);
    let get_shed = guarded(
        Method::GET,
        "/admin/shed",
        "shed",
        "This process's shed level",
    )
    .answers::<Levels>();
    let put_shed = guarded(
        Method::PUT,
        "/admin/shed",
        "setShed",
        "Set the whole fleet's shed level",
    )
    .takes::<shed::ShedRequest>()
    .answers::<Levels>();
    let get_fleet = guarded(
        Method::GET,
        "/admin/fleet",
        "fleet",
        "Every process and board",
    )
    .answers::<Fleet>();
    let post_token = guarded(
        Method::POST,
        "/admin/tokens",
        "overlayToken",
        "Make a token for an overlay",
    )
    .takes::<tokens::TokenRequest>()
    .answers::<tokens::Token>();
    let security_schemes = json!({ "admin": { "type": "http", "scheme": "bearer" } });
    let router = rulings::routes(probes(readiness))
        .add(get_metrics, metrics)
        .add(get_shed, shed::shed)
        .add(put_shed, shed::set_shed)
        .add(get_fleet, fleet::fleet)
        .add(post_token, tokens::overlay_token)
        .finish("Grandstand admin", security_schemes)
        .merge(pages::console_routes());
    let router = with_problems(router)
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(admin.clone(), guard));
    Site::new(router.with_state(admin).into(), MAX_CONNECTIONS)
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
