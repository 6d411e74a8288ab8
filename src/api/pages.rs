//! The files of `web/`, compiled into the binary.

use axum::{
    Router,
    extract::{Path, State, rejection::PathRejection},
    http::header,
    response::{IntoResponse, Response},
    routing::get,
};

use super::{Problem, Shared};
use crate::board::BoardId;

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const FILES: [(&str, &str, &str); 7] = [
    ("/", HTML, include_str!("../../web/index.html")),
    ("/client.js", SCRIPT, include_str!("../../web/client.js")),
    ("/assets/index.js", SCRIPT, include_str!("../../web/assets/index.js")),
    ("/assets/watch.js", SCRIPT, include_str!("../../web/assets/watch.js")),
    ("/assets/standings.js", SCRIPT, include_str!("../../web/assets/standings.js")),
    ("/assets/style.css", STYLE, include_str!("../../web/assets/style.css")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../web/assets/icon.svg")),
];

pub fn routes() -> Router<Shared> {
    let pages = Router::new().route("/watch/{game}/{mode}", get(watch));
    FILES.into_iter().fold(pages, |router, (path, kind, body)| router.route(path, get(async move || file(kind, body))))
}

async fn watch(
    State(shared): State<Shared>,
    path: Result<Path<(String, String)>, PathRejection>,
) -> Result<Response, Problem> {
    let Path((game, mode)) = path?;
    shared.gateway.check_board(&BoardId::new(&game, &mode)?)?;
    Ok(file(HTML, include_str!("../../web/watch.html")))
}

fn file(content_type: &'static str, body: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "public, max-age=60"),
        // A page's address may hold a token.
        (header::REFERRER_POLICY, "strict-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "script-src 'self'; object-src 'none'; base-uri 'none'"),
    ];
    (headers, body).into_response()
}
