//! The routes of the web pages and their assets.

mod bundle;
mod files;
mod wrong_link;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, HeaderValue, header, request::Parts},
    routing::{any, get},
};
use files::{assets, file, load, respond};

use super::{problem::Problem, public::state::Shared};
use crate::board::BoardId;

/// The console has the admin token, so it may not load from or send to other sites, and no page may
/// frame it.
const CONSOLE_POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<Shared> {
    let board_page = |name| {
        let page = load(name);
        get(
            async move |State(shared): State<Shared>,
                        board: Result<BoardId, Problem>,
                        request: Parts| {
                match board.and_then(|board| Ok(shared.gateway.source(&board)?)) {
                    Ok(_) => respond(&page, &request.headers),
                    Err(problem) => wrong_link::explain(
                        &request,
                        problem,
                        &format!("There is no board at {}", request.uri.path()),
                    ),
                }
            },
        )
    };
    let pages = Router::new()
        .route("/", file("index.html"))
        .route("/watch/{game}/{mode}", board_page("watch.html"))
        .route("/overlay-builder/{game}/{mode}", board_page("builder.html"))
        // OBS loads a page only once, so the overlay is served even for an unknown board, and waits
        // for it.
        .route("/overlay/{game}/{mode}", file("overlay.html"))
        .route("/{*unknown}", any(wrong_link::redirect_or_not_found));
    pages.merge(assets(|name| {
        !name.starts_with("demo/") && !name.starts_with("console/")
    }))
}

/// The organiser's console, at `/`.
pub fn console_routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = load("console/index.html");
    let page = get(async move |request: HeaderMap| {
        let mut response = respond(&page, &request);
        response.headers_mut().insert(
            header::CONTENT_SECURITY_POLICY,
            HeaderValue::from_static(CONSOLE_POLICY),
        );
        response
    });
    assets(|name| name.starts_with("console/") || name.starts_with("assets/"))
        .route("/", page)
        .route("/{*unknown}", any(wrong_link::not_found))
}

/// The demo's control room, at `/demo/`.
pub fn demo_routes() -> Router {
    assets(|name| name.starts_with("demo/"))
        .route("/demo/", file("demo/index.html"))
        .route(
            "/demo",
            get(async |request: Parts| wrong_link::redirect(&request, "demo/")),
        )
}
