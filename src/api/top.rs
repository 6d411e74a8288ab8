//! `GET …/top`: a page of the board. The top 100 comes from memory, rendered once a tick however many poll it.

use std::{
    io::Write,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    extract::State,
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use dashmap::DashMap;
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;

use super::{
    Problem, Shared,
    excerpt::{Entry, Label, entries},
    request::Query,
};
use crate::{
    board::Format,
    frame::{Header, Snapshot, TOP},
    gateway::{Excerpt, Moment, Target, wire::accepts_gzip},
};

/// More than a sorted set can hold.
const MAX_OFFSET: usize = u32::MAX as usize - TOP;
/// The cache is emptied when it holds this many different requests.
const MAX_CACHED: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Request {
    target: Target,
    offset: usize,
    limit: usize,
    delay: Duration,
}

struct Rendered {
    etag: HeaderValue,
    json: Bytes,
    gzip: OnceLock<Bytes>,
}

#[derive(Default)]
pub struct Cache(DashMap<Request, (Moment, Arc<Rendered>)>);

impl Cache {
    fn get(&self, request: Request, moment: Moment) -> Arc<Rendered> {
        if let Some(cached) = self.0.get(&request).filter(|cached| cached.0.shows_the_same_as(&moment)) {
            return cached.1.clone();
        }
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        let rendered = Arc::new(render(Excerpt::of_moment(&moment, request.offset, request.limit)));
        self.0.insert(request, (moment, rendered.clone()));
        rendered
    }
}

fn render(excerpt: Excerpt) -> Rendered {
    let Header { title, format, decimals, .. } = &*excerpt.header;
    let page =
        Page { label: Label::of(&excerpt), title, format: *format, decimals: *decimals, entries: entries(&excerpt) };
    let json = serde_json::to_vec(&page).expect("a page has only string keys").into();
    let Excerpt { header, version, state, window, .. } = excerpt;
    let checksum = Snapshot { header, version, rows: window.rows }.checksum();
    // Weak, because `as_of` moves on while the board stays the same.
    let etag = format!("W/\"{version}-{checksum:08x}-{}-{state}\"", window.first_place);
    Rendered { etag: etag.try_into().expect("an ETag is ASCII"), json, gzip: OnceLock::new() }
}

#[derive(Serialize)]
struct Page<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    title: &'a str,
    format: Format,
    decimals: u8,
    entries: Vec<Entry<'a>>,
}

fn gzip(json: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(json).and_then(|()| encoder.finish()).expect("writing to a vector cannot fail").into()
}

pub async fn read(State(shared): State<Shared>, target: Target, parts: Parts) -> Result<Response, Problem> {
    let query = Query::parse(&parts.uri, &["limit", "offset", "delay", "token"])?;
    let (limit, offset, delay) = (query.limit()?, query.number("offset", 0..=MAX_OFFSET, 0)?, query.delay()?);
    let moment = shared.gateway.moment(&target, delay).await?;
    let page = if offset + limit <= TOP || moment.snapshot.rows.len() < TOP {
        shared.rendered_tops.get(Request { target, offset, limit, delay }, moment)
    } else if delay.is_zero() {
        let caller = shared.policy.caller(&parts, &query, false)?;
        Arc::new(render(shared.gateway.page(&target, &caller, offset, limit).await?))
    } else {
        return Err(Problem::bad_request(format!(
            "only the top {TOP} has a history: with delay, offset + limit must be at most {TOP}"
        )));
    };

    let validators = [
        (header::ETAG, page.etag.clone()),
        (header::CACHE_CONTROL, HeaderValue::from_static("public, max-age=2, stale-while-revalidate=2")),
        (header::VARY, HeaderValue::from_static("accept-encoding")),
    ];
    let opaque_tag = page.etag.as_bytes().strip_prefix(b"W/").unwrap_or_default();
    let held =
        parts.headers.get_all(header::IF_NONE_MATCH).iter().flat_map(|tags| tags.as_bytes().split(|&c| c == b','));
    if held.map(<[u8]>::trim_ascii).any(|tag| tag.ends_with(opaque_tag) || tag == b"*") {
        return Ok((StatusCode::NOT_MODIFIED, validators).into_response());
    }
    let content_type = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    if accepts_gzip(&parts.headers) {
        let encoding = [(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))];
        return Ok(
            (validators, content_type, encoding, page.gzip.get_or_init(|| gzip(&page.json)).clone()).into_response()
        );
    }
    Ok((validators, content_type, page.json.clone()).into_response())
}
