//! `GET …/top`: a page of the top 100 from the gateway's memory, rendered once per tick however many poll it.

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

use super::{Problem, Shared, request::Query};
use crate::{
    board::{BoardId, Format, SeasonId, Ties},
    frame::{self, Row, TOP, Version},
    gateway::{Moment, Target, wire::accepts_gzip},
};

/// The cache is emptied when it holds this many different requests.
const MAX_CACHED: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Request {
    board: BoardId,
    offset: usize,
    limit: usize,
    delay: Duration,
}

struct Rendered {
    moment: Moment,
    etag: HeaderValue,
    json: Bytes,
    gzip: OnceLock<Bytes>,
}

#[derive(Default)]
pub struct Cache(DashMap<Request, Arc<Rendered>>);

impl Cache {
    fn get(&self, request: Request, moment: Moment) -> Arc<Rendered> {
        if let Some(cached) = self.0.get(&request).filter(|cached| cached.moment.shows_the_same_as(&moment)) {
            return cached.clone();
        }
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        let rendered = Arc::new(render(&request, moment));
        self.0.insert(request, rendered.clone());
        rendered
    }
}

#[derive(Serialize)]
struct Page<'a> {
    season: &'a SeasonId,
    version: Version,
    as_of: u64,
    state: frame::State,
    title: &'a str,
    format: Format,
    decimals: u8,
    entries: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    rank: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<usize>,
    #[serde(flatten)]
    row: &'a Row,
}

fn render(request: &Request, moment: Moment) -> Rendered {
    let (snapshot, header) = (&moment.snapshot, &moment.snapshot.header);
    let mut place = 0;
    let entries = snapshot.rows.iter().zip(1..).map(|(row, rank)| {
        if !row.tied {
            place = rank;
        }
        Entry { rank, place: (header.ties == Ties::Shared).then_some(place), row }
    });
    let page = Page {
        season: &header.season,
        version: snapshot.version,
        as_of: moment.as_of,
        state: moment.state,
        title: &header.title,
        format: header.format,
        decimals: header.decimals,
        entries: entries.skip(request.offset).take(request.limit).collect(),
    };
    let json = serde_json::to_vec(&page).expect("a page has only string keys").into();
    // Weak, because `as_of` moves on while the board stays the same.
    let etag = format!("W/\"{}-{:08x}-{}\"", snapshot.version, snapshot.checksum(), moment.state);
    Rendered { etag: etag.try_into().expect("an ETag is ASCII"), json, gzip: OnceLock::new(), moment }
}

fn gzip(json: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(json).and_then(|()| encoder.finish()).expect("writing to a vector cannot fail").into()
}

pub async fn read(State(shared): State<Shared>, target: Target, parts: Parts) -> Result<Response, Problem> {
    let query = Query::parse(&parts.uri, &["limit", "offset", "delay", "token"])?;
    let (limit, offset, delay) = (query.limit()?, query.number("offset", 0..=TOP - 1, 0)?, query.delay()?);
    let moment = shared.gateway.moment(&target, delay).await?;
    let page = shared.rendered_tops.get(Request { board: target.board, offset, limit, delay }, moment);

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
