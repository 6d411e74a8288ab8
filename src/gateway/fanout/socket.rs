//! A viewer's non-blocking socket, with its TLS session and the encoding that it agreed to.

use std::{
    borrow::Cow,
    io::{self, ErrorKind, Read},
    net::Shutdown,
    time::Duration,
};

use mio::net::TcpStream;
use socket2::SockRef;

use crate::gateway::{
    platform,
    wire::{
        Encoding,
        tls::{MAX_PLAINTEXT, Session},
    },
};

pub struct ViewerSocket {
    socket: TcpStream,
    tls: Option<Box<Tls>>,
    pub encoding: Encoding,
}

struct Tls {
    session: Session,
    /// The rest of one TLS record. It is all the memory of its own that a stalled viewer can take.
    unsent: Vec<u8>,
    has_sent_close_notify: bool,
}

/// What one read brought.
pub struct Input<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Another read would find nothing, unless the peer has hung up.
    pub is_drained: bool,
    /// Nothing more may come after these bytes.
    pub is_end_of_stream: bool,
}

impl ViewerSocket {
    pub fn new(socket: TcpStream, tls: Option<Session>, encoding: Encoding) -> Self {
        let tls = tls.map(|session| {
            Box::new(Tls {
                session,
                unsent: Vec::new(),
                has_sent_close_notify: false,
            })
        });
        Self {
            socket,
            tls,
            encoding,
        }
    }

    /// Sends until all is sent or the socket is full. Returns how much of `bytes` was accepted, and how many bytes were
    /// written to the socket. With TLS the two differ.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<(usize, usize)> {
        let Some(tls) = &mut self.tls else {
            return send(&self.socket, bytes).map(|count| (count, count));
        };
        let mut taken = 0;
        let mut written = 0;
        loop {
            let count = send(&self.socket, &tls.unsent)?;
            written += count;
            tls.unsent = tls.unsent[count..].to_vec();
            let next = &bytes[taken..bytes.len().min(taken + MAX_PLAINTEXT)];
            if !tls.unsent.is_empty() || next.is_empty() {
                return Ok((taken, written));
            }
            tls.unsent = tls.session.seal(next)?;
            taken += next.len();
        }
    }

    /// Returns true if some bytes that `send` accepted have not reached the socket yet.
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.unsent.is_empty())
    }

    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Input<'a>> {
        let count = self.socket.read(buffer)?;
        let bytes = &buffer[..count];
        let is_drained = platform::SHORT_READ_MEANS_EMPTY && count < buffer.len();
        let Some(tls) = &mut self.tls else {
            return Ok(Input {
                bytes: bytes.into(),
                is_drained,
                is_end_of_stream: count == 0,
            });
        };
        let (text, is_still_open) = tls.session.open(bytes);
        Ok(Input {
            bytes: text.into(),
            is_drained,
            is_end_of_stream: count == 0 || !is_still_open,
        })
    }

    /// Ends the sending side. With TLS that may have to wait: call again once nothing is unsent.
    pub fn finish(&mut self) -> io::Result<()> {
        if let Some(tls) = self.tls.as_mut().filter(|tls| !tls.has_sent_close_notify) {
            tls.has_sent_close_notify = true;
            tls.unsent.extend(tls.session.close_notify()?);
            self.send(&[])?;
        }
        if self.has_unsent() {
            Ok(())
        } else {
            self.socket.shutdown(Shutdown::Write)
        }
    }

    /// Makes closing reset the connection, which frees the kernel's buffers at once. A plain close would keep trying to
    /// deliver them.
    pub fn reset_when_dropped(&self) {
        SockRef::from(&self.socket)
            .set_linger(Some(Duration::ZERO))
            .ok();
    }
}

/// Returns how much the socket took before it was full.
fn send(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    let mut sent = 0;
    while sent < bytes.len() {
        match platform::send(socket, &bytes[sent..]) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => sent += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    Ok(sent)
}
