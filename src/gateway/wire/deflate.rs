//! Raw deflate, with one compressor and one decompressor per thread instead of per connection.

use std::cell::RefCell;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

/// How far back deflate can refer.
pub const WINDOW: usize = 32 << 10;
/// The end of every flushed block. WebSocket leaves it out.
pub const FLUSH_MARK: [u8; 4] = [0, 0, 0xFF, 0xFF];

thread_local! {
    // A frame is compressed once for all viewers, so the best level is worth its time.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::best(), false));
    static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(false));
}

/// Returns blocks that continue any stream whose output so far ends with `dictionary`.
pub fn compress(dictionary: &[u8], text: &[u8]) -> Vec<u8> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        if !dictionary.is_empty() {
            let reachable = &dictionary[dictionary.len().saturating_sub(WINDOW)..];
            compressor
                .set_dictionary(reachable)
                .expect("a raw stream takes a dictionary after a reset");
        }
        // The capacity is above deflate's worst case, so that one call finishes.
        let mut blocks = Vec::with_capacity(text.len() + text.len() / 4 + 64);
        compressor
            .compress_vec(text, &mut blocks, FlushCompress::Sync)
            .expect("a reset compressor takes any input");
        blocks
    })
}

/// Returns a block that contains a short text uncompressed, which needs no run of the compressor.
pub fn stored(text: &[u8]) -> Vec<u8> {
    let length = u16::try_from(text.len()).expect("only short texts are stored");
    [
        &[0][..],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        text,
    ]
    .concat()
}

/// Returns up to `limit` bytes of one message that was compressed on its own, or `None` if it is not valid deflate.
pub fn decompress(message: &[u8], limit: usize) -> Option<Vec<u8>> {
    DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor.reset(false);
        let mut text = Vec::with_capacity(limit);
        decompressor
            .decompress_vec(
                &[message, &FLUSH_MARK].concat(),
                &mut text,
                FlushDecompress::Sync,
            )
            .ok()?;
        Some(text)
    })
}
