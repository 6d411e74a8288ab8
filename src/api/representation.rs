//! A body that many clients ask for. It is compressed only once, and a client that already has it
//! gets a 304.

use std::{io::Write, sync::OnceLock};

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::Response,
};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};

use crate::gateway::wire::accepts_gzip;

pub struct Representation {
    content_type: HeaderValue,
    etag: HeaderValue,
    body: Bytes,
    /// The compressed body, or `None` if compression does not make it smaller.
    gzip: OnceLock<Option<Bytes>>,
}

impl Representation {
    /// `tag` becomes a weak ETag: bodies with the same tag mean the same, though their bytes may
    /// differ.
    pub fn new(content_type: &str, tag: &str, body: impl Into<Bytes>) -> Self {
        let ascii = |text: &str| HeaderValue::from_str(text).expect("the text is our own");
        let etag = ascii(&format!("W/\"{tag}\""));
        Self {
            content_type: ascii(content_type),
            etag,
            body: body.into(),
            gzip: OnceLock::new(),
        }
    }

    /// Uses a hash of the body as its ETag.
    pub fn of_file(content_type: &str, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        Self::new(
            content_type,
            &format!("{:08x}", crc32fast::hash(&body)),
            body,
        )
    }

    pub fn respond(&self, request: &HeaderMap, cache_control: HeaderValue) -> Response {
        let client_has_it = self.client_has_it(request);
        let gzip = if !client_has_it && accepts_gzip(request) {
            self.gzip.get_or_init(|| gzip(&self.body)).as_ref()
        } else {
            None
        };
        let mut response = Response::new(if client_has_it {
            Body::empty()
        } else {
            gzip.unwrap_or(&self.body).clone().into()
        });
        // The capacity allows for the headers that middleware adds, because growing the map is
        // slow.
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(header::ETAG, self.etag.clone());
        headers.insert(header::CACHE_CONTROL, cache_control);
        headers.insert(
            header::VARY,
            const { HeaderValue::from_static("accept-encoding") },
        );
        if client_has_it {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
        } else {
            headers.insert(header::CONTENT_TYPE, self.content_type.clone());
            headers.insert(
                header::X_CONTENT_TYPE_OPTIONS,
                const { HeaderValue::from_static("nosniff") },
            );
            if gzip.is_some() {
                headers.insert(
                    header::CONTENT_ENCODING,
                    const { HeaderValue::from_static("gzip") },
                );
            }
        }
        *response.headers_mut() = headers;
        response
    }

    fn client_has_it(&self, request: &HeaderMap) -> bool {
        let opaque_tag = &self.etag.as_bytes()[2..];
        let lines = request.get_all(header::IF_NONE_MATCH).into_iter();
        let mut tags = lines
            .flat_map(|tags| tags.as_bytes().split(|&c| c == b','))
            .map(<[u8]>::trim_ascii);
        tags.any(|tag| tag.ends_with(opaque_tag) || tag == b"*")
    }
}

fn gzip(body: &[u8]) -> Option<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let compressed = encoder
        .write_all(body)
        .and_then(|()| encoder.finish())
        .expect("writing to a vector cannot fail");
    (compressed.len() < body.len()).then(|| compressed.into())
}
