//! Turns the bytes of a response into frames, on either transport, compressed or not. No I/O.

use std::io::Cursor;

use anyhow::{Context, bail, ensure};
use flate2::{Decompress, FlushDecompress};
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Control, Data, OpCode},
};

/// Far above any real frame; a server that sends more is not a gateway.
const MAX_PENDING: usize = 4 << 20;

pub enum Item<'a> {
    Frame(&'a [u8]),
    Ping(&'a [u8]),
}

/// The server refused the request.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {status}: {detail:?}")]
pub struct Refused {
    pub status: u16,
    detail: String,
}

/// The server ended the stream in good order. Any other error of a stream that has begun is a fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Ended(pub String);

#[derive(Default)]
pub struct Decoder {
    unread: Vec<u8>,
    body: Option<Body>,
}

struct Body {
    framing: Framing,
    inflater: Option<Decompress>,
    text: Vec<u8>,
}

enum Framing {
    WebSocket,
    /// How much of the current chunk is still to come, with the line break after it.
    Chunks {
        left: usize,
    },
    UntilClose,
}

type Sink<'a> = dyn FnMut(Item) -> anyhow::Result<()> + 'a;

impl Decoder {
    pub fn has_begun(&self) -> bool {
        self.body.is_some()
    }

    pub fn push(&mut self, bytes: &[u8], sink: &mut Sink) -> anyhow::Result<()> {
        self.unread.extend_from_slice(bytes);
        let mut read = 0;
        loop {
            let step = match &mut self.body {
                Some(body) => body.step(&self.unread[read..], sink)?,
                None => self.head()?,
            };
            match step {
                0 => break,
                _ => read += step,
            }
        }
        self.unread.drain(..read);
        let text = self.body.as_ref().map_or(0, |body| body.text.len());
        ensure!(self.unread.len() + text < MAX_PENDING, "a frame is larger than {MAX_PENDING} bytes");
        Ok(())
    }

    /// Like each step below, returns how many bytes it used: none if it needs more.
    fn head(&mut self) -> anyhow::Result<usize> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let parsed = response.parse(&self.unread).context("the answer is not HTTP")?;
        let httparse::Status::Complete(length) = parsed else { return Ok(0) };
        let has = |name: &str, part: &str| {
            let mut named = response.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            named.any(|header| String::from_utf8_lossy(header.value).contains(part))
        };
        let (framing, inflater) = match response.code.unwrap_or_default() {
            101 => (Framing::WebSocket, has("sec-websocket-extensions", "deflate").then(|| Decompress::new(false))),
            200 if has("content-type", "text/event-stream") => (
                if has("transfer-encoding", "chunked") { Framing::Chunks { left: 0 } } else { Framing::UntilClose },
                has("content-encoding", "gzip").then(|| Decompress::new_gzip(15)),
            ),
            status => {
                let problem: serde_json::Value = serde_json::from_slice(&self.unread[length..]).unwrap_or_default();
                bail!(Refused { status, detail: problem["detail"].as_str().unwrap_or("not a stream").to_owned() })
            }
        };
        self.body = Some(Body { framing, inflater, text: Vec::new() });
        Ok(length)
    }
}

impl Body {
    fn step(&mut self, bytes: &[u8], sink: &mut Sink) -> anyhow::Result<usize> {
        match &mut self.framing {
            _ if bytes.is_empty() => Ok(0),
            Framing::WebSocket => self.websocket_frame(bytes, sink),
            Framing::UntilClose => self.events(bytes, sink).map(|()| bytes.len()),
            Framing::Chunks { left: left @ 0 } => {
                let parsed = httparse::parse_chunk_size(bytes).ok().context("a chunk has no size")?;
                let httparse::Status::Complete((length, size)) = parsed else { return Ok(0) };
                ensure!(size > 0, Ended("the server ended the stream".into()));
                *left = usize::try_from(size)?.saturating_add(2);
                Ok(length)
            }
            Framing::Chunks { left } => {
                let used = bytes.len().min(*left);
                let content = used.min(left.saturating_sub(2));
                *left -= used;
                self.events(&bytes[..content], sink).map(|()| used)
            }
        }
    }

    fn websocket_frame(&mut self, bytes: &[u8], sink: &mut Sink) -> anyhow::Result<usize> {
        let mut cursor = Cursor::new(bytes);
        let Some((header, length)) = FrameHeader::parse(&mut cursor)? else { return Ok(0) };
        let start = cursor.position() as usize;
        let Some(payload) = bytes[start..].get(..usize::try_from(length)?) else { return Ok(0) };
        ensure!(header.is_final, "the server fragmented a message");
        match header.opcode {
            OpCode::Data(Data::Text) if header.rsv1 => {
                let inflater = self.inflater.as_mut().context("a frame is compressed without agreement")?;
                self.text.clear();
                inflate(inflater, &[payload, &[0, 0, 0xFF, 0xFF]].concat(), &mut self.text)?;
                sink(Item::Frame(&self.text))?;
            }
            OpCode::Data(Data::Text) => sink(Item::Frame(payload))?,
            OpCode::Control(Control::Ping) => sink(Item::Ping(payload))?,
            OpCode::Control(Control::Close) => bail!(Ended("the server closed the connection".into())),
            opcode => bail!("the server sent a {opcode} frame"),
        }
        Ok(start + payload.len())
    }

    fn events(&mut self, bytes: &[u8], sink: &mut Sink) -> anyhow::Result<()> {
        match &mut self.inflater {
            Some(inflater) => inflate(inflater, bytes, &mut self.text)?,
            None => self.text.extend_from_slice(bytes),
        }
        let whole_lines = self.text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines = self.text[..whole_lines].split(|&byte| byte == b'\n');
        lines.filter_map(|line| line.strip_prefix(b"data:")).try_for_each(|json| sink(Item::Frame(json)))?;
        self.text.drain(..whole_lines);
        Ok(())
    }
}

fn inflate(inflater: &mut Decompress, mut input: &[u8], text: &mut Vec<u8>) -> anyhow::Result<()> {
    loop {
        text.reserve(1024);
        let before = inflater.total_in();
        let status = inflater.decompress_vec(input, text, FlushDecompress::Sync)?;
        ensure!(status != flate2::Status::StreamEnd, "the compressed stream ended");
        ensure!(text.len() < MAX_PENDING, "a frame is larger than {MAX_PENDING} bytes");
        input = &input[(inflater.total_in() - before) as usize..];
        if input.is_empty() && text.len() < text.capacity() {
            return Ok(());
        }
    }
}

pub fn pong(payload: &[u8]) -> Vec<u8> {
    let mask = fastrand::u32(..).to_ne_bytes();
    let header = FrameHeader { opcode: OpCode::Control(Control::Pong), mask: Some(mask), ..FrameHeader::default() };
    let mut frame = Vec::new();
    header.format(payload.len() as u64, &mut frame).expect("writing to a vector cannot fail");
    frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, key)| byte ^ key));
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_decode_however_they_are_split() {
        let chunked = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n\
            a\r\nretry: 5\n\n\r\n7\r\ndata:He\r\n11\r\nllo\n\ndata:Hello\n\n\r\n";
        // The two messages of RFC 7692, section 7.2.3.2: the second refers back to the first.
        let deflated = b"HTTP/1.1 101 x\r\nsec-websocket-extensions: permessage-deflate\r\n\r\n\
            \xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00";
        for (response, piece) in [&chunked[..], deflated].into_iter().flat_map(|r| (1..99).map(move |piece| (r, piece)))
        {
            let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
            let mut keep = |item: Item| {
                let (Item::Frame(bytes) | Item::Ping(bytes)) = item;
                frames.push(bytes.to_vec());
                Ok(())
            };
            response.chunks(piece).for_each(|bytes| decoder.push(bytes, &mut keep).unwrap());
            assert_eq!(frames, [b"Hello"; 2]);
        }
    }
}
