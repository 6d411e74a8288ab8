//! Answers a link that leads to no page. A nearly correct link is redirected. Otherwise a browser
//! gets an error page, broadcast software gets a page with nothing visible, and any other client
//! gets a problem.

use std::sync::LazyLock;

use axum::{
    http::{HeaderName, Method, StatusCode, header, request::Parts},
    response::{Html, IntoResponse, Redirect, Response},
};

use super::files::{POLICY, text_of};
use crate::api::problem::Problem;

const BOARD_PAGES: [&str; 3] = ["watch", "overlay", "overlay-builder"];
const API_SECTIONS: [&str; 6] = [
    "v2",
    "admin",
    "healthz",
    "readyz",
    "metrics",
    "openapi.json",
];

static ERROR_PAGE: LazyLock<String> = LazyLock::new(|| text_of("wrong-link.html"));
static BLANK_OVERLAY: LazyLock<String> = LazyLock::new(|| text_of("wrong-overlay-link.html"));

/// Redirects a board's page that has a stray slash or capital letter, and otherwise says that
/// nothing is there.
pub async fn redirect_or_not_found(request: Parts) -> Response {
    if is_read(&request)
        && let [section, game, mode] = segments(&request).collect::<Vec<_>>()[..]
        && let Some(section) = BOARD_PAGES
            .iter()
            .find(|known| known.eq_ignore_ascii_case(section))
    {
        return redirect(&request, &format!("{section}/{game}/{mode}"));
    }
    not_found(request).await
}

pub async fn not_found(request: Parts) -> Response {
    let path = request.uri.path();
    let problem = Problem::new(StatusCode::NOT_FOUND, format!("there is nothing at {path}"));
    explain(&request, problem, &format!("There is no page at {path}"))
}

/// `page` is a path from the site's root. The query is kept, because dropping a `delay` would show
/// results too early.
pub fn redirect(request: &Parts, page: &str) -> Response {
    let query = request
        .uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    Redirect::permanent(&format!("{}{page}{query}", relative_root(request))).into_response()
}

/// A browser gets `cause` in a page with the status of `problem`, and any other client gets
/// `problem`.
pub fn explain(request: &Parts, problem: Problem, cause: &str) -> Response {
    let is_api = segments(request)
        .next()
        .is_some_and(|section| API_SECTIONS.contains(&section));
    if is_api || !is_read(request) || !header_has(request, header::ACCEPT, "text/html") {
        return problem.into_response();
    }
    let is_on_air = header_has(request, header::USER_AGENT, " OBS/")
        || segments(request).take(2).any(resembles_overlay);
    let template = if is_on_air {
        &BLANK_OVERLAY
    } else {
        &ERROR_PAGE
    };
    let page = template
        .replace("{root}", &relative_root(request))
        .replace("{cause}", &escape_html(cause));
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "strict-origin"),
    ];
    (problem.status, headers, Html(page)).into_response()
}

fn is_read(request: &Parts) -> bool {
    [Method::GET, Method::HEAD].contains(&request.method)
}

fn segments(request: &Parts) -> impl Iterator<Item = &str> {
    request
        .uri
        .path()
        .split('/')
        .filter(|segment| !segment.is_empty())
}

fn header_has(request: &Parts, name: HeaderName, part: &str) -> bool {
    request
        .headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|text| text.contains(part))
}

/// Returns the path from the request's page to the site's root. It is relative, because a proxy may
/// serve the site under a prefix.
fn relative_root(request: &Parts) -> String {
    let depth = request.uri.path().matches('/').count().saturating_sub(1);
    format!("./{}", "../".repeat(depth))
}

/// Returns true for a likely misspelling of "overlay": with more text after it, with letters
/// swapped, or with one letter added, missing or wrong.
fn resembles_overlay(segment: &str) -> bool {
    let segment = segment.to_ascii_lowercase();
    let letters_found = "overlay"
        .chars()
        .filter(|&letter| segment.contains(letter))
        .count();
    let is_mistyped = letters_found >= 6 && segment.len() <= 8;
    is_mistyped || (segment.starts_with("overlay") && !segment.contains("buil"))
}

fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
