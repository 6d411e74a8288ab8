//! A frame for viewers that are new or behind. It refers to no earlier frame, and is not part of the chain.
//!
//! Only the encodings that viewers ask for are kept, and the JSON is written afresh for each. While a crowd connects,
//! each of hundreds of views has a full frame, and its JSON is several times as large as its compressed bytes.

use std::sync::OnceLock;

use bytes::Bytes;

use super::{
    encoding::{Compression, Encoding},
    gzip::ChecksumPart,
    sse,
    wire_bytes::WireBytes,
};

/// Each method is given a function that writes the frame's JSON, which must be the same every time.
#[derive(Default)]
pub struct CatchUpFrame {
    json: OnceLock<Bytes>,
    /// For WebSocket and then for SSE: the uncompressed bytes and the compressed ones.
    encodings: [[OnceLock<WireBytes>; 2]; 2],
    checksum_part: OnceLock<ChecksumPart>,
}

impl CatchUpFrame {
    pub fn json(&self, to_json: impl FnOnce() -> Vec<u8>) -> &Bytes {
        self.json.get_or_init(|| to_json().into())
    }

    pub fn bytes(
        &self,
        encoding: Encoding,
        with_ping: bool,
        to_json: impl FnOnce() -> Vec<u8>,
    ) -> &Bytes {
        let is_compressed = encoding.compression() != Compression::Off;
        let encode = || WireBytes::new(encoding, &to_json(), is_compressed.then(Vec::new));
        self.encodings[usize::from(encoding.is_sse())][usize::from(is_compressed)]
            .get_or_init(encode)
            .get(encoding, with_ping)
    }

    pub fn checksum_part(&self, to_json: impl FnOnce() -> Vec<u8>) -> ChecksumPart {
        *self
            .checksum_part
            .get_or_init(|| ChecksumPart::of(&sse::event(&to_json()).concat()))
    }
}
