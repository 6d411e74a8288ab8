//! Frames that only one viewer gets. They are not compressed, since that would cost a compressor run for each viewer.

use super::{deflate, encoding::Encoding, gzip::Checksum, sse, websocket};

/// The most bytes that one uncompressed block of deflate can have.
const LONGEST_STORED_BLOCK: usize = u16::MAX as usize;

/// Appends a frame to what a viewer is about to be sent.
pub fn append_personal(
    out: &mut Vec<u8>,
    json: &[u8],
    encoding: Encoding,
    checksum: &mut Checksum,
) {
    let Encoding::Sse { gzip, chunked } = encoding else {
        return websocket::append_text_frame(out, json);
    };
    let mut body = sse::event(json).concat();
    if gzip {
        checksum.append_text(&body);
        body = body
            .chunks(LONGEST_STORED_BLOCK)
            .map(deflate::stored)
            .collect::<Vec<_>>()
            .concat();
    }
    if chunked {
        sse::append_chunk(out, &body)
    } else {
        out.extend_from_slice(&body)
    }
}

/// Returns true for a gzip stream, where a personal frame enters the viewer's dictionary between the shared ones. On a
/// WebSocket, an uncompressed message bypasses the decompressor.
pub fn personal_frames_reset_the_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::Sse { gzip: true, .. })
}
