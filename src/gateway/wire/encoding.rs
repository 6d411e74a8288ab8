//! The transports, and the kinds of compression that each can have.

/// What a connection agreed to in its handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    WebSocket(Compression),
    Sse { gzip: bool, chunked: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Off,
    /// Each frame decodes on its own.
    Unchained,
    /// A frame may refer to the frames before it.
    Chained,
}

impl Encoding {
    pub fn is_sse(self) -> bool {
        matches!(self, Self::Sse { .. })
    }

    pub fn compression(self) -> Compression {
        match self {
            Self::WebSocket(compression) => compression,
            Self::Sse { gzip: true, .. } => Compression::Chained,
            Self::Sse { gzip: false, .. } => Compression::Off,
        }
    }
}
