//! The WebSocket frames that the gateway sends (RFC 6455).

use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{CloseCode, Control, Data, OpCode},
};

use super::deflate::FLUSH_MARK;

/// This payload distinguishes the answer to our ping from a pong that a client sends unasked.
pub const PING_PAYLOAD: &[u8] = b"g";

fn append_frame(out: &mut Vec<u8>, opcode: OpCode, is_compressed: bool, payload: &[u8]) {
    let header = FrameHeader {
        opcode,
        rsv1: is_compressed,
        ..FrameHeader::default()
    };
    let length = payload.len() as u64;
    out.reserve(header.len(length) + payload.len());
    header
        .format(length, out)
        .expect("writing to a vector cannot fail");
    out.extend_from_slice(payload);
}

fn frame(opcode: OpCode, is_compressed: bool, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_frame(&mut bytes, opcode, is_compressed, payload);
    bytes
}

pub fn append_text_frame(out: &mut Vec<u8>, json: &[u8]) {
    append_frame(out, OpCode::Data(Data::Text), false, json);
}

pub fn text_frame(json: &[u8]) -> Vec<u8> {
    frame(OpCode::Data(Data::Text), false, json)
}

pub fn compressed_frame(blocks: &[u8]) -> Vec<u8> {
    frame(
        OpCode::Data(Data::Text),
        true,
        blocks
            .strip_suffix(&FLUSH_MARK)
            .expect("the blocks were flushed"),
    )
}

pub fn ping_frame() -> Vec<u8> {
    frame(OpCode::Control(Control::Ping), false, PING_PAYLOAD)
}

pub fn pong_frame(payload: &[u8]) -> Vec<u8> {
    frame(OpCode::Control(Control::Pong), false, payload)
}

pub fn close_frame(code: Option<CloseCode>, reason: &str) -> Vec<u8> {
    let payload = code.map(|code| [&u16::from(code).to_be_bytes(), reason.as_bytes()].concat());
    frame(
        OpCode::Control(Control::Close),
        false,
        &payload.unwrap_or_default(),
    )
}
