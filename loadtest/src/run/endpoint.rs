//! Where a viewer connects, and the request that it sends: the same as a browser's.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, ensure};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use url::{Position, Url};

/// Linux searches slowly for a free port once half of its range, about 14,000, is taken.
const VIEWERS_PER_SOURCE: usize = 4000;

pub struct Endpoint {
    pub url: Url,
    pub only_full_frames: bool,
    pub delay: Duration,
    /// The load tester writes the scores, and each is the time of its write.
    pub scores_are_times: bool,
    address: SocketAddr,
}

impl Endpoint {
    pub async fn resolve(url: &Url) -> anyhow::Result<Self> {
        ensure!(["ws", "http"].contains(&url.scheme()), "{} is not supported; use ws:// or http://", url.scheme());
        let host = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
        let addresses: Vec<SocketAddr> =
            lookup_host(&host).await.with_context(|| format!("cannot resolve {host}"))?.collect();
        // `localhost` often has two addresses, of which a server listens on one.
        let first_to_answer = TcpStream::connect(&addresses[..]).await.and_then(|socket| socket.peer_addr());
        Ok(Self::new(url.clone(), first_to_answer.with_context(|| format!("cannot connect to {host}"))?))
    }

    fn new(url: Url, address: SocketAddr) -> Self {
        let parameter = |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let only_full_frames = parameter("frames").is_some_and(|frames| frames == "full");
        let delay = Duration::from_secs(parameter("delay").and_then(|seconds| seconds.parse().ok()).unwrap_or(0));
        Self { url, only_full_frames, delay, scores_are_times: false, address }
    }

    /// The same board with no diffs and no compression, to check rebuilt boards against.
    pub fn with_full_frames(&self) -> Self {
        let mut url = self.url.clone();
        let kept = self.url.query_pairs().filter(|(name, _)| name != "frames" && name != "compress");
        url.query_pairs_mut().clear().extend_pairs(kept).append_pair("frames", "full").append_pair("compress", "off");
        Self::new(url, self.address)
    }

    pub fn is_same_stream(&self, other: &Self) -> bool {
        (self.url.scheme(), &self.url[Position::BeforePath..])
            == (other.url.scheme(), &other.url[Position::BeforePath..])
    }

    pub fn request(&self) -> String {
        let transport = if self.url.scheme() == "ws" {
            format!(
                "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\
                 Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits",
                generate_key()
            )
        } else {
            "Accept: text/event-stream\r\nAccept-Encoding: gzip".to_owned()
        };
        let target = &self.url[Position::BeforePath..Position::AfterQuery];
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: grandstand-load\r\n{transport}\r\n\r\n")
    }

    pub async fn connect(&self, viewer: usize) -> io::Result<TcpStream> {
        let socket = if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_nodelay(true)?;
        // A reset leaves no port waiting, so that one run can follow another.
        socket.set_zero_linger()?;
        #[cfg(target_os = "linux")]
        if self.address.is_ipv4() && self.address.ip().is_loopback() {
            nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::IpBindAddressNoPort, &true)?;
            let source = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + (viewer / VIEWERS_PER_SOURCE) as u32);
            socket.bind((source, 0).into())?;
        }
        socket.connect(self.address).await
    }
}
