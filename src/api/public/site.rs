//! Puts the public listener's routes together.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, Uri, header},
    middleware::map_request_with_state,
    response::Response,
};
use serde_json::json;
use tower_http::cors::{Any, CorsLayer};

use super::{
    polls,
    routes::spectator_routes,
    scores,
    state::{PublicState, Shared},
};
use crate::{
    api::{
        pages,
        policy::Policy,
        probes::{Readiness, probes},
        problem::{Problem, with_problems},
    },
    gateway::Gateway,
    leaderboard::submit::ResultService,
    net::{FastPath, Handlers, Site},
};

fn security_schemes() -> serde_json::Value {
    let about = "`kid=ID;hmac-sha256=HEX`, over the path, a newline and the body";
    json!({
        "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" },
        "signature": { "type": "apiKey", "in": "header", "name": "X-Result-Signature", "description": about },
    })
}

/// Returns the public site of a process that takes results but is not a gateway.
pub fn results_site(
    results: &Arc<ResultService>,
    readiness: Readiness,
    max_connections: usize,
) -> Arc<Site> {
    let router =
        scores::routes(probes(readiness), results).finish("Grandstand", security_schemes());
    Site::new(with_problems(router).into(), max_connections)
}

/// Returns a gateway's public site. The routes in `same_origin_routes` get no CORS headers, so
/// pages of other origins cannot use them.
pub fn public_site(
    gateway: Arc<Gateway>,
    results: &Arc<ResultService>,
    policy: Policy,
    readiness: Readiness,
    same_origin_routes: Router,
) -> Arc<Site> {
    let cors = CorsLayer::new()
        .allow_headers([
            header::AUTHORIZATION,
            header::CONTENT_TYPE,
            header::IF_NONE_MATCH,
        ])
        .expose_headers([header::ETAG, header::RETRY_AFTER])
        .max_age(Duration::from_hours(2));
    let shared = Arc::new(PublicState {
        gateway,
        policy,
        polls: Default::default(),
        board_list: Default::default(),
    });
    let routes = scores::routes(spectator_routes(probes(readiness)), results)
        .finish("Grandstand", security_schemes())
        .merge(pages::routes());
    let router = match shared.policy.allowed_origins.clone() {
        None => with_problems(routes).layer(cors.allow_origin(Any).vary([])),
        Some(origins) => with_problems(routes)
            .layer(map_request_with_state(shared.clone(), check_origin))
            .layer(cors.allow_origin(origins).vary([header::ORIGIN])),
    };

    let handlers = Handlers {
        router: router.with_state(shared.clone()).merge(same_origin_routes),
        gateway: Some(shared.gateway.clone()),
        fast_path: Some(shared),
    };
    Site::new(handlers, usize::MAX)
}

/// Answers repeated polls from the cache. Routing such a request would cost more than all the rest
/// of its work.
#[async_trait]
impl FastPath for PublicState {
    async fn answer(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Option<Response> {
        if method != Method::GET || self.policy.allowed_origins.is_some() {
            return None;
        }
        let mut response = polls::answer_from_cache(self, uri, headers).await?;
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
