//! The bytes of both transports: handshakes, framing, compression and what clients send. No sockets and no clock.

mod catch_up_frame;
mod deflate;
mod encoded_frame;
mod encoding;
mod extensions;
mod gzip;
mod handshake;
mod inbound;
mod personal;
mod shared_frames;
mod sse;
pub mod tls;
mod update;
mod view_state;
mod websocket;
mod wire_bytes;

pub use deflate::{FLUSH_MARK, WINDOW};
pub use encoded_frame::EncodedFrame;
pub use encoding::{Compression, Encoding};
pub use gzip::Checksum;
pub use handshake::{Handshake, HandshakeError, Preamble, accepts_gzip, bye_and_close};
pub use inbound::{Inbound, Received};
pub use personal::{append_personal, personal_frames_reset_the_dictionary};
pub use shared_frames::{FrameInputs, SharedFrames};
pub use sse::HEADERS as SSE_HEADERS;
pub use update::{Update, Variant};
pub use view_state::{FrameKind, ViewState};
pub use websocket::{PING_PAYLOAD, close_frame, pong_frame};
