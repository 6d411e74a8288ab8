//! The bytes of a server-sent event stream.

use std::io::Write;

pub const HEADERS: [(&str, &str); 5] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-store, no-transform"),
    ("vary", "accept-encoding"),
    // Without this header nginx buffers frames until its buffer is full.
    ("x-accel-buffering", "no"),
    ("access-control-allow-origin", "*"),
];

pub fn event(json: &[u8]) -> [&[u8]; 3] {
    [b"data: ", json, b"\n\n"]
}

/// Tells a plain `EventSource` how long to wait before it reconnects.
pub fn retry(wait_ms: u64) -> Vec<u8> {
    format!("retry: {wait_ms}\n\n").into_bytes()
}

/// Returns one chunk of a chunked response. An empty body ends the response.
pub fn chunk(body: &[u8]) -> Vec<u8> {
    let mut chunk = Vec::with_capacity(body.len() + 10);
    append_chunk(&mut chunk, body);
    chunk
}

pub fn append_chunk(out: &mut Vec<u8>, body: &[u8]) {
    write!(out, "{:x}\r\n", body.len()).expect("writing to a vector cannot fail");
    out.extend_from_slice(body);
    out.extend_from_slice(b"\r\n");
}
