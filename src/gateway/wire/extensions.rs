//! Chooses among a client's offers of permessage-deflate (RFC 7692).

use super::encoding::Compression;

pub struct Agreement {
    pub compression: Compression,
    /// The value of our `Sec-WebSocket-Extensions` header.
    pub answer: String,
}

/// Accepts the first offer that shared frames can satisfy.
pub fn negotiate<'a>(mut offers: impl Iterator<Item = &'a str>) -> Option<Agreement> {
    offers.find_map(accept)
}

fn accept(offer: &str) -> Option<Agreement> {
    let mut parts = offer.split(';').map(str::trim);
    if parts.next() != Some("permessage-deflate") {
        return None;
    }
    // Clients must compress each message on its own, so that no connection needs a decompressor.
    let mut answer = "permessage-deflate; client_no_context_takeover".to_owned();
    let mut compression = Compression::Chained;
    let mut seen = Vec::new();
    for parameter in parts {
        let (name, value) = match parameter.split_once('=') {
            Some((name, value)) => (name.trim(), Some(value.trim().trim_matches('"'))),
            None => (parameter, None),
        };
        if seen.contains(&name) {
            return None;
        }
        seen.push(name);
        match (name, value) {
            ("server_no_context_takeover", None) => {
                compression = Compression::Unchained;
                answer.push_str("; server_no_context_takeover");
            }
            // Frames are compressed once, for the largest window, so a smaller one declines the offer.
            ("server_max_window_bits", Some("15")) => {
                answer.push_str("; server_max_window_bits=15")
            }
            ("client_no_context_takeover", None)
            | (
                "client_max_window_bits",
                None | Some("8" | "9" | "10" | "11" | "12" | "13" | "14" | "15"),
            ) => {}
            _ => return None,
        }
    }
    Some(Agreement {
        compression,
        answer,
    })
}

/// Safari 15, and every browser on iOS 15, offers compression and then fails on it.
pub fn has_broken_compression(user_agent: &str) -> bool {
    user_agent.contains(" Safari/")
        && (user_agent.contains(" Version/15.") || user_agent.contains(" OS 15_"))
}
