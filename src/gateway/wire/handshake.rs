//! Reads a stream request's headers, and writes what comes before the first frame.

use hyper::{
    HeaderMap, Version,
    header::{self, HeaderName},
};
use tokio_tungstenite::tungstenite::{
    handshake::derive_accept_key, protocol::frame::coding::CloseCode,
};

use super::{
    deflate,
    encoding::{Compression, Encoding},
    extensions,
    gzip::{self, Checksum, ChecksumPart},
    sse, websocket,
};
use crate::{
    frame::{Bye, Frame},
    gateway::refusal::Busy,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    #[error(
        "a WebSocket request needs HTTP/1.1 with \"Upgrade: websocket\" and \"Connection: upgrade\"; \
         a proxy in between may be dropping them"
    )]
    NoUpgrade,
    #[error("a WebSocket request needs a Host header")]
    NoHost,
    #[error("Sec-WebSocket-Version must be 13")]
    WrongVersion,
    #[error("Sec-WebSocket-Key must be 16 bytes in base64")]
    BadKey,
}

/// The response up to the first frame.
#[derive(Default)]
pub struct Preamble {
    pub bytes: Vec<u8>,
    /// The checksum of an event stream's text so far.
    pub checksum: Checksum,
}

pub struct Handshake {
    pub encoding: Encoding,
    /// The header lines that accept a WebSocket.
    upgrade_headers: String,
}

impl Handshake {
    /// Agrees to a WebSocket if the request asks for one, and otherwise to SSE.
    pub fn new(
        version: Version,
        headers: &HeaderMap,
        may_compress: bool,
    ) -> Result<Self, HandshakeError> {
        let has =
            |name, token: &str| items(headers, name).any(|item| item.eq_ignore_ascii_case(token));
        let asks_for_upgrade = has(header::UPGRADE, "websocket");
        if !asks_for_upgrade && !headers.contains_key(header::SEC_WEBSOCKET_KEY) {
            let gzip = may_compress && accepts_gzip(headers);
            let encoding = Encoding::Sse {
                gzip,
                chunked: version == Version::HTTP_11,
            };
            return Ok(Self {
                encoding,
                upgrade_headers: String::new(),
            });
        }

        if !asks_for_upgrade || !has(header::CONNECTION, "upgrade") || version != Version::HTTP_11 {
            return Err(HandshakeError::NoUpgrade);
        }
        if !headers.contains_key(header::HOST) {
            return Err(HandshakeError::NoHost);
        }
        if !has(header::SEC_WEBSOCKET_VERSION, "13") {
            return Err(HandshakeError::WrongVersion);
        }
        let key = headers
            .get(header::SEC_WEBSOCKET_KEY)
            .map_or(&[][..], |key| key.as_bytes());
        if !data_encoding::BASE64
            .decode(key)
            .is_ok_and(|nonce| nonce.len() == 16)
        {
            return Err(HandshakeError::BadKey);
        }

        let user_agent = headers
            .get(header::USER_AGENT)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let agreement = if may_compress && !extensions::has_broken_compression(user_agent) {
            extensions::negotiate(items(headers, header::SEC_WEBSOCKET_EXTENSIONS))
        } else {
            None
        };
        let mut upgrade_headers = format!("sec-websocket-accept: {}\r\n", derive_accept_key(key));
        if let Some(agreement) = &agreement {
            upgrade_headers.extend(["sec-websocket-extensions: ", &agreement.answer, "\r\n"]);
        }
        let compression = agreement.map_or(Compression::Off, |agreement| agreement.compression);
        Ok(Self {
            encoding: Encoding::WebSocket(compression),
            upgrade_headers,
        })
    }

    /// Returns the response up to the first frame. It tells a plain `EventSource` that loses the stream to reconnect
    /// after `retry_ms`.
    pub fn preamble(&self, retry_ms: u64) -> Preamble {
        match self.encoding {
            Encoding::WebSocket(_) => Preamble {
                bytes: self.switching_protocols(),
                checksum: Checksum::default(),
            },
            Encoding::Sse { gzip, chunked } => {
                let text = sse::retry(retry_ms);
                let checksum = Checksum::of(&text);
                let body = if gzip {
                    [&gzip::HEADER[..], &deflate::stored(&text)].concat()
                } else {
                    text
                };
                Preamble {
                    bytes: event_stream(gzip, chunked, &body),
                    checksum,
                }
            }
        }
    }

    /// Returns a whole response that refuses the viewer and says when to come back.
    ///
    /// The connection is accepted first, because a page cannot see why a handshake was refused, and an `EventSource`
    /// never retries after that.
    pub fn refusal_response(&self, busy: Busy, retry_ms: u64) -> Vec<u8> {
        let preamble = self.preamble(retry_ms);
        [
            preamble.bytes,
            bye_and_close(self.encoding, preamble.checksum, busy, retry_ms),
        ]
        .concat()
    }

    fn switching_protocols(&self) -> Vec<u8> {
        let status =
            "HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: upgrade\r\n";
        [status, &self.upgrade_headers, "\r\n"]
            .concat()
            .into_bytes()
    }
}

/// Returns a `bye` frame and the end of the stream. It refers to no earlier frame, so it may follow any. A gzip stream
/// needs the `checksum` of all that came before.
pub fn bye_and_close(
    encoding: Encoding,
    mut checksum: Checksum,
    busy: Busy,
    retry_ms: u64,
) -> Vec<u8> {
    let json = Frame::Bye(Bye {
        reason: busy.reason().to_owned(),
        retry_ms,
    })
    .to_json();
    match encoding {
        Encoding::WebSocket(_) => {
            let code = if busy == Busy::Draining {
                CloseCode::Restart
            } else {
                CloseCode::Again
            };
            [
                websocket::text_frame(&json),
                websocket::close_frame(Some(code), busy.reason()),
            ]
            .concat()
        }
        Encoding::Sse { gzip, chunked } => {
            let text = [sse::retry(retry_ms), sse::event(&json).concat()].concat();
            checksum.append(ChecksumPart::of(&text));
            let body = if gzip {
                [deflate::stored(&text), checksum.trailer()].concat()
            } else {
                text
            };
            if chunked {
                [sse::chunk(&body), sse::chunk(b"")].concat()
            } else {
                body
            }
        }
    }
}

fn event_stream(gzip: bool, chunked: bool, body: &[u8]) -> Vec<u8> {
    let mut head = "HTTP/1.1 200 OK\r\nconnection: close\r\n".to_owned();
    let agreed = [
        gzip.then_some(("content-encoding", "gzip")),
        chunked.then_some(("transfer-encoding", "chunked")),
    ];
    for (name, value) in sse::HEADERS.into_iter().chain(agreed.into_iter().flatten()) {
        head.extend([name, ": ", value, "\r\n"]);
    }
    head.push_str("\r\n");
    [
        head.into_bytes(),
        if chunked {
            sse::chunk(body)
        } else {
            body.to_vec()
        },
    ]
    .concat()
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    items(headers, header::ACCEPT_ENCODING).any(|item| {
        let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
        let is_refused = weight
            .trim()
            .strip_prefix("q=")
            .is_some_and(|weight| weight.parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

/// Returns the items of a comma-separated header, over all of its lines.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}
