//! Serves the files of `web/`. A release build embeds them, and a debug build reads them when it
//! starts.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, HeaderValue, header},
    response::Response,
    routing::{MethodRouter, get},
};
use rust_embed::Embed;

use super::bundle::bundle;
use crate::api::representation::Representation;

/// The content security policy. It allows any style and image, because OBS injects styles and
/// organisers link to their own images.
pub const POLICY: &str = "script-src 'self'; object-src 'none'; base-uri 'none'";

#[derive(Embed)]
#[folder = "web"]
struct Web;

pub fn assets<S: Clone + Send + Sync + 'static>(is_wanted: fn(&str) -> bool) -> Router<S> {
    let names = Web::iter().filter(|name| is_wanted(name) && !name.ends_with(".html"));
    names.fold(Router::new(), |router, name| {
        router.route(&format!("/{name}"), file(&name))
    })
}

pub fn file<S: Clone + Send + Sync + 'static>(name: &str) -> MethodRouter<S> {
    let file = load(name);
    get(async move |request: HeaderMap| respond(&file, &request))
}

pub fn load(name: &str) -> Arc<Representation> {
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

pub fn text_of(name: &str) -> String {
    String::from_utf8_lossy(&Web::get(name).expect("the file is in web/").data).into_owned()
}

pub fn respond(file: &Representation, request: &HeaderMap) -> Response {
    let mut response = file.respond(request, HeaderValue::from_static("public, max-age=60"));
    response.headers_mut().extend([
        // A page's address may contain a token, which must not be sent to other sites.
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
