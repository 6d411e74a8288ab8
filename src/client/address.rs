//! Sets options in the address of a stream.

use url::Url;

/// Asks for compact frames, unless the address already says which it wants.
pub fn with_compact_frames(mut url: Url) -> Url {
    if url.query_pairs().all(|(name, _)| name != "frames") {
        url.query_pairs_mut().append_pair("frames", "compact");
    }
    url
}
