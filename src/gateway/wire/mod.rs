//! The bytes of both transports: handshakes, framing, compression and what clients send. No sockets and no clock.

mod deflate;
mod encoded_frame;
mod extensions;
mod gzip;
mod handshake;
mod inbound;
mod personal;
mod sse;
pub mod tls;
mod update;
mod view_state;
mod websocket;

pub use deflate::{FLUSH_MARK, WINDOW};
pub use encoded_frame::EncodedFrame;
pub use gzip::Checksum;
pub use handshake::{Handshake, HandshakeError, Preamble, accepts_gzip, bye_and_close};
pub use inbound::{Inbound, Received};
pub use personal::{append_personal, personal_frames_reset_the_dictionary};
pub use sse::HEADERS as SSE_HEADERS;
pub use update::{Update, Variant};
pub use view_state::{FrameKind, ViewState};
pub use websocket::{PING_PAYLOAD, close_frame, pong_frame};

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
