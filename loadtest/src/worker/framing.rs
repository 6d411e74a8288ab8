//! Cuts the bytes of one response into messages, on either transport. It decompresses nothing and does no I/O.

use std::io::Cursor;

use anyhow::{Context, bail, ensure};
use grandstand::gateway::wire::FLUSH_MARK;
use memchr::memmem;
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Control, Data, OpCode},
};

/// This is far above any real frame, so a server that sends more is not a gateway.
pub const MAX_MESSAGE: usize = 4 << 20;
const GZIP_HEADER_LENGTH: usize = 10;
const PLAYER_FRAME_JSON: &[u8] = br#"{"type":"around"#;
const PLAYER_FRAME_EVENT: &[u8] = br#"data: {"type":"around"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    /// Compressed JSON without its closing flush mark, as WebSocket sends it.
    DeflatedJson,
    Events,
    DeflatedEvents,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Message(Encoding, &'a [u8]),
    /// The JSON of a frame about a followed player, and whether it came inside a gzip stream.
    PlayerFrame(&'a [u8], bool),
    Ping(&'a [u8]),
}

/// The server refused the stream or ended it in good order. Any other error is a fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StreamEnded(pub String);

type Sink<'a> = dyn FnMut(Item) -> anyhow::Result<()> + 'a;

/// Holds bytes only while a message is incomplete.
#[derive(Default)]
pub struct Framing {
    unread: Vec<u8>,
    body: Option<Body>,
}

enum Body {
    WebSocket {
        may_deflate: bool,
    },
    /// `chunk_left` counts the line break after the chunk too.
    Sse {
        chunk_left: Option<usize>,
        events: Events,
    },
}

struct Events {
    unread: Vec<u8>,
    is_gzip: bool,
    has_begun: bool,
}

/// Calls `step` until it uses nothing, and keeps the rest for next time. Each step says how many bytes it used.
fn feed(
    unread: &mut Vec<u8>,
    bytes: &[u8],
    mut step: impl FnMut(&[u8]) -> anyhow::Result<usize>,
) -> anyhow::Result<()> {
    let mut joined = std::mem::take(unread);
    let mut rest = if joined.is_empty() {
        bytes
    } else {
        joined.extend_from_slice(bytes);
        &joined
    };
    while !rest.is_empty()
        && let used @ 1.. = step(rest)?
    {
        rest = &rest[used..];
    }
    ensure!(
        rest.len() < MAX_MESSAGE,
        "a frame is larger than {MAX_MESSAGE} bytes"
    );
    *unread = rest.to_vec();
    Ok(())
}

impl Framing {
    pub fn push(&mut self, bytes: &[u8], sink: &mut Sink) -> anyhow::Result<()> {
        feed(&mut self.unread, bytes, |bytes| match &mut self.body {
            None => head(bytes, &mut self.body)
                .map_err(|error| StreamEnded(format!("{error:#}")).into()),
            Some(Body::WebSocket { may_deflate }) => websocket_frame(bytes, *may_deflate, sink),
            Some(Body::Sse {
                chunk_left: None,
                events,
            }) => events.push(bytes, sink).map(|()| bytes.len()),
            Some(Body::Sse {
                chunk_left: Some(left @ 0),
                ..
            }) => {
                let parsed = httparse::parse_chunk_size(bytes)
                    .ok()
                    .context("a chunk has no size")?;
                let httparse::Status::Complete((length, size)) = parsed else {
                    return Ok(0);
                };
                ensure!(size > 0, StreamEnded("the server ended the stream".into()));
                *left = usize::try_from(size)?.saturating_add(2);
                Ok(length)
            }
            Some(Body::Sse {
                chunk_left: Some(left),
                events,
            }) => {
                let used = bytes.len().min(*left);
                let content = used.min(left.saturating_sub(2));
                *left -= used;
                events.push(&bytes[..content], sink).map(|()| used)
            }
        })
    }
}

fn head(bytes: &[u8], body: &mut Option<Body>) -> anyhow::Result<usize> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) =
        response.parse(bytes).context("the answer is not HTTP")?
    else {
        return Ok(0);
    };
    let has = |name: &str, part: &str| {
        let mut named = response
            .headers
            .iter()
            .filter(|header| header.name.eq_ignore_ascii_case(name));
        named.any(|header| memmem::find(header.value, part.as_bytes()).is_some())
    };
    *body = Some(match response.code.unwrap_or_default() {
        101 => Body::WebSocket {
            may_deflate: has("sec-websocket-extensions", "deflate"),
        },
        200 if has("content-type", "text/event-stream") => Body::Sse {
            chunk_left: has("transfer-encoding", "chunked").then_some(0),
            events: Events {
                unread: Vec::new(),
                is_gzip: has("content-encoding", "gzip"),
                has_begun: false,
            },
        },
        status => bail!("the server answered {status} and no stream"),
    });
    Ok(length)
}

fn websocket_frame(bytes: &[u8], may_deflate: bool, sink: &mut Sink) -> anyhow::Result<usize> {
    let mut cursor = Cursor::new(bytes);
    let Some((header, length)) = FrameHeader::parse(&mut cursor)? else {
        return Ok(0);
    };
    let start = cursor.position() as usize;
    let Some(payload) = bytes[start..].get(..usize::try_from(length)?) else {
        return Ok(0);
    };
    ensure!(header.is_final, "the server fragmented a message");
    ensure!(
        may_deflate || !header.rsv1,
        "a frame is compressed without agreement"
    );
    sink(match header.opcode {
        OpCode::Data(Data::Text) if !header.rsv1 && payload.starts_with(PLAYER_FRAME_JSON) => {
            Item::PlayerFrame(payload, false)
        }
        OpCode::Data(Data::Text) => Item::Message(
            if header.rsv1 {
                Encoding::DeflatedJson
            } else {
                Encoding::Json
            },
            payload,
        ),
        OpCode::Control(Control::Ping) => Item::Ping(payload),
        OpCode::Control(Control::Close) => {
            bail!(StreamEnded("the server closed the connection".into()))
        }
        opcode => bail!("the server sent a {opcode} frame"),
    })?;
    Ok(start + payload.len())
}

impl Events {
    fn push(&mut self, bytes: &[u8], sink: &mut Sink) -> anyhow::Result<()> {
        feed(&mut self.unread, bytes, |bytes| {
            if self.is_gzip && !self.has_begun {
                self.has_begun = bytes.len() >= GZIP_HEADER_LENGTH;
                ensure!(
                    !self.has_begun || bytes.starts_with(&[0x1F, 0x8B, 8, 0]),
                    "the stream is not plain gzip"
                );
                return Ok(if self.has_begun {
                    GZIP_HEADER_LENGTH
                } else {
                    0
                });
            }
            let (encoding, length, text) = match bytes {
                // The gateway sends `retry:`, `bye` and players' frames as a stored block with no flush after it.
                [0, low, high, _, _, rest @ ..]
                    if self.is_gzip
                        && (rest.starts_with(b"retry:")
                            || rest.starts_with(PLAYER_FRAME_EVENT)) =>
                {
                    let text = rest.get(..u16::from_le_bytes([*low, *high]).into());
                    (Encoding::Events, text.map(|text| 5 + text.len()), 5)
                }
                _ if self.is_gzip => (
                    Encoding::DeflatedEvents,
                    memmem::find(bytes, &FLUSH_MARK).map(|at| at + 4),
                    0,
                ),
                _ => (
                    Encoding::Events,
                    memmem::find(bytes, b"\n\n").map(|at| at + 2),
                    0,
                ),
            };
            let Some(message) = length.map(|length| &bytes[text..length]) else {
                return Ok(0);
            };
            if encoding == Encoding::Events && message.starts_with(PLAYER_FRAME_EVENT) {
                sink(Item::PlayerFrame(&message[b"data:".len()..], self.is_gzip))?;
                return Ok(text + message.len());
            }
            // Each viewer gets a `retry:` of its own, which would make its state unlike any other.
            if encoding == Encoding::DeflatedEvents || memmem::find(message, b"data:").is_some() {
                sink(Item::Message(encoding, message))?;
            }
            Ok(text + message.len())
        })
    }
}

pub fn pong(payload: &[u8]) -> Vec<u8> {
    let mask = fastrand::u32(..).to_ne_bytes();
    let header = FrameHeader {
        opcode: OpCode::Control(Control::Pong),
        mask: Some(mask),
        ..FrameHeader::default()
    };
    let mut frame = Vec::new();
    header
        .format(payload.len() as u64, &mut frame)
        .expect("writing to a vector cannot fail");
    frame.extend(
        payload
            .iter()
            .zip(mask.iter().cycle())
            .map(|(byte, key)| byte ^ key),
    );
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_give_the_same_messages_however_they_are_split() {
        let chunked = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n\
            a\r\nretry: 5\n\n\r\n6\r\ndata:a\r\nb\r\nb\n\ndata:c\n\n\r\n";
        let gzip = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip\r\n\r\n\
            \x1F\x8B\x08\0\0\0\0\0\0\xFF\0\x0A\0\xF5\xFFretry: 5\n\nab\0\0\xFF\xFF\0\x10\0\xEF\xFFretry:5\ndata:c\n\n";
        let websocket = b"HTTP/1.1 101 x\r\nsec-websocket-extensions: permessage-deflate\r\n\r\n\xC1\x02ab\x81\x01c";
        type Message<'a> = (Encoding, &'a [u8]);
        let cases: [(&[u8], [Message; 2]); 3] = [
            (
                chunked,
                [
                    (Encoding::Events, b"data:ab\n\n"),
                    (Encoding::Events, b"data:c\n\n"),
                ],
            ),
            (
                gzip,
                [
                    (Encoding::DeflatedEvents, b"ab\0\0\xFF\xFF"),
                    (Encoding::Events, b"retry:5\ndata:c\n\n"),
                ],
            ),
            (
                websocket,
                [(Encoding::DeflatedJson, b"ab"), (Encoding::Json, b"c")],
            ),
        ];
        for ((response, expected), piece) in cases
            .into_iter()
            .flat_map(|case| (1..200).map(move |piece| (case, piece)))
        {
            let (mut framing, mut expected) = (Framing::default(), expected.into_iter());
            let mut check = |item: Item| {
                assert_eq!(
                    Some(item),
                    expected
                        .next()
                        .map(|(encoding, bytes)| Item::Message(encoding, bytes))
                );
                Ok(())
            };
            response
                .chunks(piece)
                .for_each(|bytes| framing.push(bytes, &mut check).unwrap());
            assert_eq!(expected.next(), None);
        }
    }
}
