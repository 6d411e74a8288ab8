//! Checks every request under `/admin` for the admin token, and reads its body within limits.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    middleware::Next,
    response::Response,
};
use tokio::sync::Mutex;

use super::state::Admin;
use crate::{
    api::{body::LimitedBody, policy::bearer, problem::Problem},
    net::{KeptUntilSent, Peer},
};

const MAX_RULING_BYTES: usize = 32 << 20;
const MAX_OTHER_BYTES: usize = 4096;

/// The connection of an authorized request is not closed for another until its response has been
/// sent.
pub async fn guard(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    /// Parsing a large body takes many times its size in memory, so only one is handled at a time.
    static LARGE_BODY_LOCK: Mutex<()> = Mutex::const_new(());

    if !request.uri().path().starts_with("/admin") {
        return Ok(next.run(request).await);
    }
    authorize(&admin, request.headers())?;
    let (head, body) = request.into_parts();
    head.extensions
        .get::<Peer>()
        .expect("every connection adds it")
        .connection
        .begin_work()
        .await;
    let max_bytes = if head.uri.path().starts_with("/admin/boards/") {
        MAX_RULING_BYTES
    } else {
        MAX_OTHER_BYTES
    };
    let (body, charge) = LimitedBody::new(body, max_bytes)?.read_from_admin().await?;
    let lock = if charge.is_some() {
        Some(LARGE_BODY_LOCK.lock().await)
    } else {
        None
    };
    let kept = KeptUntilSent(Arc::new((charge, lock)));
    // The handler runs in its own task, so that a client that disconnects cannot release the lock
    // while its sheet is still being parsed.
    let work = tokio::spawn(async move {
        kept.attach_to(next.run(Request::from_parts(head, body.into())).await)
    });
    work.await.map_err(Problem::unavailable)
}

fn authorize(admin: &Admin, headers: &HeaderMap) -> Result<(), Problem> {
    if is_cross_origin(headers) {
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

/// `Sec-Fetch-Site` is preferred to comparing `Origin` with `Host`, because a proxy may have
/// rewritten `Host`.
fn is_cross_origin(headers: &HeaderMap) -> bool {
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
