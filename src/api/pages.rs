//! The files of `web/`. A release build holds them; a debug build reads them from the checkout when it starts.

mod wrong_link;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, HeaderValue, header, request::Parts},
    response::Response,
    routing::{MethodRouter, any, get},
};
use rust_embed::Embed;

use super::{Problem, Shared, bundle::bundle, representation::Representation};
use crate::board::BoardId;

/// Styles and images are free, since OBS injects the one and organisers name the other.
const POLICY: &str = "script-src 'self'; object-src 'none'; base-uri 'none'";
/// It holds the admin token, so it loads and sends nothing elsewhere, and no page may frame it.
const CONSOLE_POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Embed)]
#[folder = "web"]
struct Web;

pub fn routes() -> Router<Shared> {
    let of_a_board = |name| {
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
        .route("/watch/{game}/{mode}", of_a_board("watch.html"))
        .route("/overlay-builder/{game}/{mode}", of_a_board("builder.html"))
        // OBS loads a page once. It must get one that waits for its board, even if no publisher has started yet.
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

fn assets<S: Clone + Send + Sync + 'static>(is_wanted: fn(&str) -> bool) -> Router<S> {
    let names = Web::iter().filter(|name| is_wanted(name) && !name.ends_with(".html"));
    names.fold(Router::new(), |router, name| {
        router.route(&format!("/{name}"), file(&name))
    })
}

fn file<S: Clone + Send + Sync + 'static>(name: &str) -> MethodRouter<S> {
    let file = load(name);
    get(async move |request: HeaderMap| respond(&file, &request))
}

fn load(name: &str) -> Arc<Representation> {
    let file = Web::get(name).expect("the file is in web/");
    let kind = if name.ends_with(".d.ts") {
        "text/plain"
    } else {
        file.metadata.mimetype()
    };
    let content_type = if kind.starts_with("text/") {
        &format!("{kind}; charset=utf-8")
    } else {
        kind
    };
    let body = if name.ends_with(".js") || name.ends_with(".css") {
        bundle(name, &text_of).into()
    } else {
        file.data.to_vec()
    };
    Arc::new(Representation::of_file(content_type, body))
}

fn text_of(name: &str) -> String {
    String::from_utf8_lossy(&Web::get(name).expect("the file is in web/").data).into_owned()
}

fn respond(file: &Representation, request: &HeaderMap) -> Response {
    let mut response = file.respond(request, HeaderValue::from_static("public, max-age=60"));
    response.headers_mut().extend([
        // A page's address may hold a token.
        (
            header::REFERRER_POLICY,
            HeaderValue::from_static("strict-origin"),
        ),
        (
            header::CONTENT_SECURITY_POLICY,
            HeaderValue::from_static(POLICY),
        ),
    ]);
    response
}
