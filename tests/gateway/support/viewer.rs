use flate2::{Decompress, FlushDecompress};
use grandstand::{
    client::{BoardFollower, PinnedPlayers, Surroundings},
    frame::{Frame, FullFrame},
};

use super::{STREAM, Socket, Stage, UPGRADE, masked};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Ws,
    WsDeflate,
    WsNoTakeover,
    Sse,
    SseGzip,
}

impl Transport {
    pub const ALL: [Self; 5] = [
        Self::Ws,
        Self::WsDeflate,
        Self::WsNoTakeover,
        Self::Sse,
        Self::SseGzip,
    ];

    pub fn is_sse(self) -> bool {
        matches!(self, Self::Sse | Self::SseGzip)
    }

    pub fn headers(self) -> String {
        let offer = "Sec-WebSocket-Extensions: permessage-deflate";
        match self {
            Self::Ws => UPGRADE.to_owned(),
            Self::WsDeflate => format!("{UPGRADE}{offer}; client_max_window_bits\r\n"),
            Self::WsNoTakeover => format!("{UPGRADE}{offer}; server_no_context_takeover\r\n"),
            Self::Sse => String::new(),
            Self::SseGzip => "Accept-Encoding: br, gzip\r\n".to_owned(),
        }
    }
}

/// Panics on any frame that does not decode or does not follow from the one before.
pub struct Viewer {
    pub socket: Socket,
    pub answers_pings: bool,
    pub pings: Vec<Vec<u8>>,
    /// The size of the last frame's payload on the wire.
    pub last_size: usize,
    transport: Transport,
    inflater: Decompress,
    follower: BoardFollower,
    followed: PinnedPlayers,
}

impl Viewer {
    pub async fn connect(stage: &Stage, transport: Transport, query: &str) -> Self {
        Self::over(Socket::connect(stage.node.address).await, transport, query).await
    }

    pub async fn over(mut socket: Socket, transport: Transport, query: &str) -> Self {
        let response = socket
            .request(&format!("{STREAM}{query}"), &transport.headers())
            .await;
        assert_eq!(response.status, if transport.is_sse() { 200 } else { 101 });
        let agreed = response
            .header("content-encoding")
            .or(response.header("sec-websocket-extensions"));
        assert_eq!(
            agreed.is_some(),
            !matches!(transport, Transport::Ws | Transport::Sse)
        );
        let inflater = if transport.is_sse() {
            Decompress::new_gzip(15)
        } else {
            Decompress::new(false)
        };
        let (follower, followed) = Default::default();
        Self {
            socket,
            answers_pings: true,
            pings: Vec::new(),
            last_size: 0,
            transport,
            inflater,
            follower,
            followed,
        }
    }

    pub fn board(&self) -> &FullFrame {
        self.follower.board().unwrap()
    }

    pub async fn next(&mut self) -> Frame {
        let json = loop {
            if let Some(json) = if self.transport.is_sse() {
                self.event().await
            } else {
                self.message().await
            } {
                break json;
            }
        };
        let frame = serde_json::from_slice(&json)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&json)));
        self.follower.apply(&frame).unwrap();
        self.followed.apply(&frame).unwrap();
        frame
    }

    /// Reads until the board satisfies `is_wanted`, and returns the frames on the way.
    pub async fn until(&mut self, is_wanted: impl Fn(&FullFrame) -> bool) -> Vec<Frame> {
        let read = async {
            let mut frames = Vec::new();
            while !self.follower.board().is_some_and(&is_wanted) {
                frames.push(self.next().await);
            }
            frames
        };
        tokio::time::timeout(super::DEADLINE, read)
            .await
            .expect("the board never came")
    }

    /// Reads until what is around the followed player with this number satisfies `is_wanted`.
    pub async fn until_around(
        &mut self,
        player: usize,
        is_wanted: impl Fn(&Surroundings) -> bool,
    ) -> Surroundings {
        let read = async {
            loop {
                match self
                    .follower
                    .board()
                    .and_then(|board| self.followed.get(player, board))
                {
                    Some(around) if is_wanted(&around) => return around,
                    _ => self.next().await,
                };
            }
        };
        tokio::time::timeout(super::DEADLINE, read)
            .await
            .expect("the player's place never came")
    }

    /// The board after each of the next frames.
    pub async fn boards(&mut self, count: usize) -> Vec<FullFrame> {
        let mut boards = Vec::new();
        for _ in 0..count {
            self.next().await;
            boards.push(self.board().clone());
        }
        boards
    }

    /// Puts a pong, which is not compressed, among the frames.
    pub async fn ping(&mut self) {
        if !self.transport.is_sse() {
            self.socket.send(&masked(0x89, b"mix")).await;
        }
    }

    async fn event(&mut self) -> Option<Vec<u8>> {
        let mut text = self.socket.chunk().await;
        self.last_size = text.len();
        if self.transport == Transport::SseGzip {
            text = self.inflate(&text);
        }
        let lines = text
            .strip_suffix(b"\n\n")
            .expect("a chunk ends with a whole event");
        let line = lines.rsplit(|&byte| byte == b'\n').next().unwrap();
        (!line.starts_with(b"retry: ")).then(|| line.strip_prefix(b"data: ").unwrap().to_vec())
    }

    async fn message(&mut self) -> Option<Vec<u8>> {
        let (first, payload) = self.socket.frame().await;
        match first {
            0x89 if self.answers_pings => self.socket.send(&masked(0x8A, &payload)).await,
            0x89 | 0x8A => {}
            0x81 | 0xC1 => {
                self.last_size = payload.len();
                if self.transport == Transport::WsNoTakeover {
                    self.inflater.reset(false);
                }
                assert!(first == 0x81 || self.transport != Transport::Ws);
                return Some(if first == 0x81 {
                    payload
                } else {
                    self.inflate(&[&payload[..], &[0, 0, 255, 255]].concat())
                });
            }
            _ => panic!("unexpected frame {first:#x}: {payload:?}"),
        }
        self.pings.extend((first == 0x89).then_some(payload));
        None
    }

    fn inflate(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(1 << 18);
        self.inflater
            .decompress_vec(bytes, &mut text, FlushDecompress::Sync)
            .unwrap();
        text
    }
}
