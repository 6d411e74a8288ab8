//! One gateway's stream: where it is, and the request that a browser would send it.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use futures_util::future::join_all;
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use url::{Position, Url};

const CONNECT_WAIT: Duration = Duration::from_secs(10);

/// What one viewer adds to the address of its stream.
#[derive(Default)]
pub struct ViewerOptions {
    pub delay: Duration,
    pub pin: Option<Box<str>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: Url,
    pub address: SocketAddr,
    /// How far the clock that dates its versions is ahead of this machine's.
    pub clock_offset_ms: i64,
}

impl Endpoint {
    pub fn new(url: Url, address: SocketAddr) -> Self {
        Self {
            url,
            address,
            clock_offset_ms: 0,
        }
    }

    pub fn parameter(&self, wanted: &str) -> Option<String> {
        self.url
            .query_pairs()
            .find(|(name, _)| name == wanted)
            .map(|(_, value)| value.into_owned())
    }

    pub fn has_only_full_frames(&self) -> bool {
        self.parameter("frames")
            .is_some_and(|frames| frames == "full")
    }

    pub fn delay(&self) -> Duration {
        Duration::from_secs(
            self.parameter("delay")
                .and_then(|seconds| seconds.parse().ok())
                .unwrap_or(0),
        )
    }

    pub fn has_tls(&self) -> bool {
        ["wss", "https"].contains(&self.url.scheme())
    }

    pub fn server_name(&self) -> anyhow::Result<ServerName<'static>> {
        let host = self
            .url
            .host_str()
            .unwrap_or_default()
            .trim_matches(['[', ']']);
        ServerName::try_from(host.to_owned())
            .with_context(|| format!("{host} cannot be a name in a certificate"))
    }

    pub fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub fn target(&self) -> &str {
        &self.url[Position::BeforePath..Position::AfterQuery]
    }

    /// Returns the scheme, path and query. Gateways that agree on these can stand in for each other.
    pub fn stream(&self) -> (&str, &str) {
        (self.url.scheme(), self.target())
    }

    /// Returns the path's prefix before `/v2/`, the game, the mode and the season.
    fn parts(&self) -> [&str; 4] {
        let mut segments = self.url.path().trim_end_matches('/').rsplitn(6, '/');
        let [season, mode, game, _, _, prefix] =
            std::array::from_fn(|_| segments.next().unwrap_or_default());
        [prefix, game, mode, season]
    }

    pub fn clock_path(&self) -> String {
        format!("{}/v2/clock", self.parts()[0])
    }

    /// Returns any prefix that a proxy needs, and the board's path, which is what a signature covers.
    pub fn board_path(&self) -> (&str, String) {
        let [prefix, game, mode, _] = self.parts();
        (prefix, format!("/v2/games/{game}/modes/{mode}"))
    }

    pub fn season_path(&self) -> String {
        let (prefix, path) = self.board_path();
        format!("{prefix}{path}/seasons/{}", self.parts()[3])
    }

    /// Returns the same stream with no diffs and no compression, to check rebuilt boards against.
    pub fn with_full_frames(&self) -> Self {
        let mut url = self.url.clone();
        let kept = self
            .url
            .query_pairs()
            .filter(|(name, _)| !["frames", "compress", "player", "radius"].contains(&&**name));
        url.query_pairs_mut()
            .clear()
            .extend_pairs(kept)
            .append_pair("frames", "full")
            .append_pair("compress", "off");
        Self { url, ..*self }
    }

    pub fn with_viewer_options(&self, ViewerOptions { delay, pin }: &ViewerOptions) -> Self {
        let mut url = self.url.clone();
        if !delay.is_zero() {
            url.query_pairs_mut()
                .append_pair("delay", &delay.as_secs().to_string());
        }
        if let Some(pin) = pin {
            url.query_pairs_mut().append_pair("player", pin);
        }
        Self { url, ..*self }
    }

    pub fn request(&self) -> Vec<u8> {
        let transport = if self.url.scheme().starts_with("ws") {
            format!(
                "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\
                 Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits",
                generate_key()
            )
        } else {
            "Accept: text/event-stream\r\nAccept-Encoding: gzip".to_owned()
        };
        let (target, host) = (self.target(), self.host());
        format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: grandstand-load\r\n{transport}\r\n\r\n").into()
    }
}

/// Returns an endpoint for each address of the URL's host that answers.
pub async fn resolve(url: &Url) -> anyhow::Result<Vec<Endpoint>> {
    let host = format!(
        "{}:{}",
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or(80)
    );
    let addresses = lookup_host(&host)
        .await
        .with_context(|| format!("cannot resolve {host}"))?;
    let attempts = join_all(addresses.map(async |address| {
        anyhow::Ok(
            timeout(CONNECT_WAIT, TcpStream::connect(address))
                .await??
                .peer_addr()?,
        )
    }));
    // `localhost` often has two addresses, of which a server listens on one.
    let (answering, failing): (Vec<_>, Vec<_>) =
        attempts.await.into_iter().partition(Result::is_ok);
    let mut results = answering.into_iter().chain(failing);
    let first = results
        .next()
        .context("it has no address")
        .flatten()
        .with_context(|| format!("cannot connect to {host}"))?;
    let others = results
        .flatten()
        .filter(|other| other.is_ipv4() == first.is_ipv4() && *other != first);
    Ok([first]
        .into_iter()
        .chain(others)
        .map(|address| Endpoint::new(url.clone(), address))
        .collect())
}
