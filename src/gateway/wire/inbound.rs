//! Reads what a WebSocket client sends. Viewers have nothing to say, so messages are checked and then dropped.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{CloseCode, Control, Data, OpCode},
};

use super::deflate;

/// The limit applies to each message, both as sent and after decompression.
const MAX_MESSAGE: usize = 4096;
const MAX_CONTROL_PAYLOAD: u64 = 125;

#[derive(Debug, PartialEq, Eq)]
pub enum Received {
    Ping(Vec<u8>),
    Pong(Vec<u8>),
    /// Part or all of a message.
    Data,
    /// The client closed, or broke a rule. The fields are the code and reason of the close frame to answer with.
    End(Option<CloseCode>, &'static str),
}

/// Keeps the start of a frame or a message until the rest has arrived.
#[derive(Default)]
pub struct Inbound {
    unread: Vec<u8>,
    /// How many bytes at the start of `unread` have been parsed.
    consumed: usize,
    message: Option<Message>,
}

struct Message {
    is_text: bool,
    is_compressed: bool,
    payload: Vec<u8>,
}

type Violation = (CloseCode, &'static str);

const TOO_BIG: Violation = (CloseCode::Size, "messages are limited to 4096 bytes");
const NOT_UTF8: Violation = (CloseCode::Invalid, "text must be UTF-8");

fn require(condition: bool, rule: &'static str) -> Result<(), Violation> {
    if condition {
        Ok(())
    } else {
        Err((CloseCode::Protocol, rule))
    }
}

impl Inbound {
    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// Returns true if nothing is half-read, so that the connection need not keep this value.
    pub fn is_idle(&self) -> bool {
        self.unread.is_empty() && self.message.is_none()
    }

    /// Returns the next whole frame. Do not call it again after `End`.
    pub fn next(&mut self, may_be_compressed: bool) -> Option<Received> {
        let received = self
            .frame(may_be_compressed)
            .unwrap_or_else(|(code, reason)| Some(Received::End(Some(code), reason)));
        if received.is_none() {
            self.unread.drain(..std::mem::take(&mut self.consumed));
        }
        received
    }

    fn frame(&mut self, may_be_compressed: bool) -> Result<Option<Received>, Violation> {
        let unread = &self.unread[self.consumed..];
        let mut cursor = Cursor::new(unread);
        let parsed =
            FrameHeader::parse(&mut cursor).map_err(|_| (CloseCode::Protocol, "unknown opcode"))?;
        let Some((header, length)) = parsed else {
            return Ok(None);
        };
        let start = cursor.position() as usize;
        require(
            start == header.len(length),
            "a length must take its shortest form",
        )?;
        let mask = header
            .mask
            .ok_or((CloseCode::Protocol, "frames from a client must be masked"))?;
        self.check(&header, length, may_be_compressed)?;

        let Some(masked) = unread.get(start..start + length as usize) else {
            return Ok(None);
        };
        let payload: Vec<u8> = masked
            .iter()
            .zip(mask.iter().cycle())
            .map(|(byte, key)| byte ^ key)
            .collect();
        self.consumed += start + payload.len();
        Ok(Some(match header.opcode {
            OpCode::Control(Control::Ping) => Received::Ping(payload),
            OpCode::Control(Control::Pong) => Received::Pong(payload),
            OpCode::Control(_) => Received::End(close_code(&payload)?, ""),
            OpCode::Data(kind) => {
                let first = Message {
                    is_text: kind == Data::Text,
                    is_compressed: header.rsv1,
                    payload: Vec::new(),
                };
                self.message.get_or_insert(first).payload.extend(payload);
                if header.is_final
                    && let Some(message) = self.message.take()
                {
                    message.check()?;
                }
                Received::Data
            }
        }))
    }

    /// Checks all that the header alone shows, so that a frame which is too large is refused before its payload
    /// arrives.
    fn check(
        &self,
        header: &FrameHeader,
        length: u64,
        may_be_compressed: bool,
    ) -> Result<(), Violation> {
        let opens_message = matches!(header.opcode, OpCode::Data(Data::Text | Data::Binary));
        let rsv1_is_allowed = may_be_compressed && opens_message;
        require(
            !header.rsv2 && !header.rsv3 && (!header.rsv1 || rsv1_is_allowed),
            "a reserved bit is set",
        )?;
        if let OpCode::Control(_) = header.opcode {
            return require(
                header.is_final && length <= MAX_CONTROL_PAYLOAD,
                "a control frame is split or too long",
            );
        }
        require(
            opens_message == self.message.is_none(),
            "fragments are out of order",
        )?;
        let room = MAX_MESSAGE
            - self
                .message
                .as_ref()
                .map_or(0, |message| message.payload.len());
        if length > room as u64 {
            Err(TOO_BIG)
        } else {
            Ok(())
        }
    }
}

impl Message {
    fn check(mut self) -> Result<(), Violation> {
        if self.is_compressed {
            let undecodable = (CloseCode::Invalid, "a compressed message does not decode");
            self.payload =
                deflate::decompress(&self.payload, MAX_MESSAGE + 1).ok_or(undecodable)?;
        }
        if self.payload.len() > MAX_MESSAGE {
            return Err(TOO_BIG);
        }
        if self.is_text && str::from_utf8(&self.payload).is_err() {
            Err(NOT_UTF8)
        } else {
            Ok(())
        }
    }
}

fn close_code(payload: &[u8]) -> Result<Option<CloseCode>, Violation> {
    let Some((code, reason)) = payload.split_first_chunk() else {
        return require(payload.is_empty(), "a close code takes two bytes").map(|()| None);
    };
    let code = u16::from_be_bytes(*code);
    require(
        matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999),
        "this close code may not be sent",
    )?;
    str::from_utf8(reason).map_err(|_| NOT_UTF8)?;
    Ok(Some(code.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn read_in_pieces(bytes: &[u8], piece: usize) -> Vec<Received> {
        let mut inbound = Inbound::default();
        let mut all = Vec::new();
        for piece in bytes.chunks(piece) {
            inbound.push(piece);
            while let Some(received) = inbound.next(true) {
                all.push(received);
                if let Some(Received::End(..)) = all.last() {
                    return all;
                }
            }
        }
        all
    }

    fn any_frame() -> impl Strategy<Value = Vec<u8>> {
        let first = prop_oneof![9 => prop::sample::select(vec![0x89, 0x8A, 0x82, 0x02, 0x80, 0xC2]), 1 => any::<u8>()];
        (first, prop::collection::vec(any::<u8>(), 4..20))
            .prop_map(|(first, rest)| [&[first, 0x80 | (rest.len() as u8 - 4)], &rest[..]].concat())
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn how_input_is_split_changes_nothing(frames in prop::collection::vec(any_frame(), 1..8), piece in 1..30usize) {
            let bytes = frames.concat();
            prop_assert_eq!(read_in_pieces(&bytes, piece), read_in_pieces(&bytes, bytes.len()));
        }
    }
}
