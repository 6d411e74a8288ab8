//! Turns the links that people copy into the address of a board's stream.

use url::Url;

#[derive(Debug, thiserror::Error)]
#[error(
    "expected a board's page (http://HOST/watch/GAME/MODE) or its stream (ws://HOST/v2/boards/GAME/MODE/SEASON)"
)]
pub struct InvalidAddress;

/// A stream's address stays as it is. A page's link becomes the WebSocket address of the stream
/// that it shows.
pub fn stream_url(text: &str) -> Result<Url, InvalidAddress> {
    let mut url = Url::parse(text).map_err(|_| InvalidAddress)?;
    if !["http", "https", "ws", "wss"].contains(&url.scheme()) {
        return Err(InvalidAddress);
    }
    let segments: Vec<&str> = url.path().trim_end_matches('/').split('/').collect();
    match segments[..] {
        [.., "v2", "boards", _, _, _] => {}
        [ref prefix @ .., "watch", game, mode] => {
            let (for_the_page, for_the_stream): (Vec<_>, Vec<_>) = url
                .query_pairs()
                .into_owned()
                .partition(|(name, _)| ["season", "transport", "pin", "theme"].contains(&&**name));
            let season = for_the_page
                .iter()
                .find(|(name, _)| name == "season")
                .map_or("current", |(_, season)| season);
            url.set_path(&format!(
                "{}/v2/boards/{game}/{mode}/{season}",
                prefix.join("/")
            ));
            url.query_pairs_mut().clear().extend_pairs(for_the_stream);
            url.set_scheme(&url.scheme().replace("http", "ws"))
                .map_err(|()| InvalidAddress)?;
        }
        _ => return Err(InvalidAddress),
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_link_keeps_its_prefix_and_query() {
        let url = stream_url("https://example.com/live/watch/g/m/?delay=5").unwrap();
        assert_eq!(
            url.as_str(),
            "wss://example.com/live/v2/boards/g/m/current?delay=5"
        );
        let url =
            stream_url("http://host/watch/g/m?transport=sse&pin=p1&season=all&limit=3").unwrap();
        assert_eq!(url.as_str(), "ws://host/v2/boards/g/m/all?limit=3");
    }

    #[test]
    fn other_links_are_refused() {
        for text in [
            "localhost:8080/watch/g/m",
            "http://localhost/",
            "ws://localhost/v2/boards/g/m",
            "g/m",
        ] {
            assert!(stream_url(text).is_err(), "{text}");
        }
    }
}
