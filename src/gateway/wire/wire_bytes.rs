//! Turns a frame's JSON into the bytes that are written to a socket.

use bytes::Bytes;

use super::{deflate, encoding::Encoding, sse, websocket};

/// A WebSocket frame without and with a ping behind it, or an event without and with its chunk framing.
pub struct WireBytes {
    bare: Bytes,
    wrapped: Bytes,
}

impl WireBytes {
    /// With a `dictionary`, even an empty one, the frame is compressed. It has the JSON of earlier frames, the oldest
    /// first.
    pub fn new(encoding: Encoding, json: &[u8], dictionary: Option<Vec<&[u8]>>) -> Self {
        if encoding.is_sse() {
            sse_bytes(json, dictionary)
        } else {
            websocket_bytes(json, dictionary)
        }
    }

    /// `with_ping` has no effect on SSE.
    pub fn get(&self, encoding: Encoding, with_ping: bool) -> &Bytes {
        let is_wrapped = match encoding {
            Encoding::WebSocket(_) => with_ping,
            Encoding::Sse { chunked, .. } => chunked,
        };
        if is_wrapped {
            &self.wrapped
        } else {
            &self.bare
        }
    }
}

fn websocket_bytes(json: &[u8], dictionary: Option<Vec<&[u8]>>) -> WireBytes {
    let frame = match dictionary {
        Some(earlier) => websocket::compressed_frame(&deflate::compress(&earlier.concat(), json)),
        None => websocket::text_frame(json),
    };
    let wrapped = Bytes::from([&frame[..], &websocket::ping_frame()].concat());
    WireBytes {
        bare: wrapped.slice(..frame.len()),
        wrapped,
    }
}

fn sse_bytes(json: &[u8], dictionary: Option<Vec<&[u8]>>) -> WireBytes {
    let mut body = sse::event(json).concat();
    if let Some(earlier) = dictionary {
        let events: Vec<&[u8]> = earlier.into_iter().flat_map(sse::event).collect();
        body = deflate::compress(&events.concat(), &body);
    }
    let wrapped = Bytes::from(sse::chunk(&body));
    // A chunk ends with a line break, and the body is just before that.
    WireBytes {
        bare: wrapped.slice(wrapped.len() - 2 - body.len()..wrapped.len() - 2),
        wrapped,
    }
}
