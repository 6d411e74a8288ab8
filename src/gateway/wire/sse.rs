//! The bytes of a server-sent event stream.

pub const HEADERS: [(&str, &str); 5] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-store, no-transform"),
    ("vary", "accept-encoding"),
    // Without it nginx holds frames back until its buffer fills.
    ("x-accel-buffering", "no"),
    ("access-control-allow-origin", "*"),
];

/// Opens the stream's one gzip member, which never ends: Chromium would ignore a second.
pub const GZIP_HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];

pub fn event(json: &[u8]) -> [&[u8]; 3] {
    [b"data: ", json, b"\n\n"]
}

/// Tells a plain `EventSource` how long to wait before it reconnects.
pub fn retry(wait_ms: u64) -> Vec<u8> {
    format!("retry: {wait_ms}\n\n").into_bytes()
}

/// An empty body ends the response.
pub fn chunk(body: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", body.len()).as_bytes(), body, b"\r\n"].concat()
}
