//! HTTP and WebSocket by hand, sharing no code with the gateway, so that tests can also send what is wrong.

use std::{collections::HashMap, io, net::SocketAddr};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpSocket,
    time::timeout,
};

use super::DEADLINE;

/// With the sample key of RFC 6455, section 1.3.
pub const UPGRADE: &str = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

pub struct Response {
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub struct Socket(BufReader<Box<dyn Duplex>>);

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(DEADLINE, work)
        .await
        .expect("the server sent nothing")
}

impl Socket {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::connect_from(
            if address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }
            .unwrap(),
            address,
        )
        .await
    }

    /// From the loopback address 127.0.0.`host`.
    pub async fn connect_as(host: u8, address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, host], 0).into()).unwrap();
        Self::connect_from(socket, address).await
    }

    /// With a tiny receive buffer, as a stand-in for a link that holds little.
    pub async fn connect_narrow(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        Self::connect_from(socket, address).await
    }

    async fn connect_from(socket: TcpSocket, address: SocketAddr) -> Self {
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(Box::new(
            socket.connect(address).await.unwrap(),
        )))
    }

    /// Goes on with TLS, trusting only this identity.
    pub async fn secured(self, identity: &super::Identity) -> io::Result<Self> {
        let stream = identity
            .connector()
            .connect("localhost".try_into().unwrap(), self.0.into_inner())
            .await?;
        Ok(Self(BufReader::new(Box::new(stream))))
    }

    pub async fn send(&mut self, bytes: &[u8]) {
        self.try_send(bytes).await.unwrap();
    }

    pub async fn try_send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await?;
        self.0.flush().await
    }

    pub async fn finish(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    pub async fn request(&mut self, target: &str, headers: &str) -> Response {
        self.send(format!("GET {target} HTTP/1.1\r\nHost: test\r\n{headers}\r\n").as_bytes())
            .await;
        self.response().await
    }

    pub async fn response(&mut self) -> Response {
        let status = self
            .line()
            .await
            .split(' ')
            .nth(1)
            .expect("a status line")
            .parse()
            .unwrap();
        let mut headers = HashMap::new();
        while let Some((name, value)) = self.line().await.split_once(": ") {
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        let length = headers
            .get("content-length")
            .filter(|_| status != 304)
            .map_or(0, |length| length.parse().unwrap());
        Response {
            status,
            headers,
            body: self.bytes(length).await,
        }
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        in_time(self.0.read_line(&mut line)).await.unwrap();
        line.trim_end().to_owned()
    }

    async fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        in_time(self.0.read_exact(&mut bytes)).await.unwrap();
        bytes
    }

    pub async fn chunk(&mut self) -> Vec<u8> {
        let size = usize::from_str_radix(&self.line().await, 16).unwrap();
        let chunk = self.bytes(size).await;
        assert_eq!(self.bytes(2).await, b"\r\n");
        chunk
    }

    /// A WebSocket frame's first byte and its payload.
    pub async fn frame(&mut self) -> (u8, Vec<u8>) {
        let [first, second] = self.bytes(2).await[..] else {
            unreachable!()
        };
        assert!(second < 128, "a server must not mask");
        let (extra, least) = match second {
            126 => (2, 126),
            127 => (8, 65_536),
            _ => return (first, self.bytes(second.into()).await),
        };
        let length = self
            .bytes(extra)
            .await
            .iter()
            .fold(0, |length, &byte| length << 8 | usize::from(byte));
        assert!(length >= least, "a length must take its shortest form");
        (first, self.bytes(length).await)
    }

    /// All that comes before the server closes. An error if it resets the connection instead.
    pub async fn rest(&mut self) -> io::Result<Vec<u8>> {
        let mut rest = Vec::new();
        in_time(self.0.read_to_end(&mut rest)).await.map(|_| rest)
    }
}

/// A client's frame.
pub fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    let key = [0x37, 0xFA, 0x21, 0x3D];
    let mut frame = vec![first];
    match payload.len() {
        length @ ..126 => frame.push(0x80 | length as u8),
        length => frame.extend([0xFE, (length >> 8) as u8, length as u8]),
    }
    frame.extend(key);
    frame.extend(
        payload
            .iter()
            .zip(key.iter().cycle())
            .map(|(byte, key)| byte ^ key),
    );
    frame
}
