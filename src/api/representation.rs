//! A body that many clients ask for: compressed once, and not sent to those who hold it.

use std::{io::Write, sync::OnceLock};

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};

use crate::gateway::wire::accepts_gzip;

pub struct Representation {
    content_type: HeaderValue,
    etag: HeaderValue,
    body: Bytes,
    /// `None` inside if compression does not make it smaller.
    gzip: OnceLock<Option<Bytes>>,
}

impl Representation {
    /// Bodies with the same `tag` mean the same, though their bytes may differ.
    pub fn new(content_type: &str, tag: &str, body: impl Into<Bytes>) -> Self {
        let ascii = |text: &str| HeaderValue::from_str(text).expect("the text is our own");
        let etag = ascii(&format!("W/\"{tag}\""));
        Self { content_type: ascii(content_type), etag, body: body.into(), gzip: OnceLock::new() }
    }

    pub fn respond(&self, request: &HeaderMap, cache_control: &'static str) -> Response {
        let validators = [
            (header::ETAG, self.etag.clone()),
            (header::CACHE_CONTROL, HeaderValue::from_static(cache_control)),
            (header::VARY, HeaderValue::from_static("accept-encoding")),
        ];
        if self.is_held(request) {
            return (StatusCode::NOT_MODIFIED, validators).into_response();
        }
        let content = [
            (header::CONTENT_TYPE, self.content_type.clone()),
            (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        ];
        if accepts_gzip(request)
            && let Some(gzip) = self.gzip.get_or_init(|| gzip(&self.body))
        {
            let encoding = [(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))];
            return (validators, content, encoding, gzip.clone()).into_response();
        }
        (validators, content, self.body.clone()).into_response()
    }

    fn is_held(&self, request: &HeaderMap) -> bool {
        let opaque_tag = &self.etag.as_bytes()[2..];
        let lines = request.get_all(header::IF_NONE_MATCH).into_iter();
        let mut held = lines.flat_map(|tags| tags.as_bytes().split(|&c| c == b',')).map(<[u8]>::trim_ascii);
        held.any(|tag| tag.ends_with(opaque_tag) || tag == b"*")
    }
}

fn gzip(body: &[u8]) -> Option<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let packed = encoder.write_all(body).and_then(|()| encoder.finish()).expect("writing to a vector cannot fail");
    (packed.len() < body.len()).then(|| packed.into())
}
