//! A viewer's non-blocking socket, with what its handshakes agreed.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    time::Duration,
};

use mio::net::TcpStream;
use rustls::ServerConnection;
use socket2::SockRef;

use crate::gateway::{platform, wire::Encoding};

/// The most that is encrypted ahead of the socket, and so all that a stalled viewer can hold of its own.
const TLS_RECORD: usize = 16 << 10;

pub struct Conduit {
    socket: TcpStream,
    tls: Option<Box<ServerConnection>>,
    pub encoding: Encoding,
}

/// Writes with the flags that keep lag visible.
struct Sender<'a>(&'a TcpStream);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        platform::send(self.0, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Conduit {
    pub fn new(socket: TcpStream, tls: Option<Box<ServerConnection>>, encoding: Encoding) -> Self {
        Self { socket, tls, encoding }
    }

    /// Goes on until all is sent or the socket is full. Returns how much of `bytes` was taken, and how much was
    /// written to the socket.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<(usize, usize)> {
        let (mut taken, mut written) = (0, 0);
        loop {
            let rest = &bytes[taken..];
            let step = match &mut self.tls {
                Some(tls) if tls.wants_write() => tls.write_tls(&mut Sender(&self.socket)).map(|count| (0, count)),
                _ if rest.is_empty() => break,
                Some(tls) => tls.writer().write(&rest[..rest.len().min(TLS_RECORD)]).map(|count| (count, 0)),
                None => platform::send(&self.socket, rest).map(|count| (count, count)),
            };
            match step {
                Ok((0, 0)) => return Err(ErrorKind::WriteZero.into()),
                Ok((more_taken, more_written)) => (taken, written) = (taken + more_taken, written + more_written),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok((taken, written))
    }

    /// Something that was taken has not reached the socket yet.
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(buffer) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if tls.read_tls(&mut self.socket)? == 0 {
                        return Ok(0);
                    }
                    tls.process_new_packets().map_err(io::Error::other)?;
                }
                read => return read,
            }
        }
    }

    pub fn short_read_means_empty(&self) -> bool {
        platform::SHORT_READ_MEANS_EMPTY && self.tls.is_none()
    }

    /// Ends the sending side. With TLS that may have to wait: call again once nothing is unsent.
    pub fn finish(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            self.send(&[])?;
        }
        if self.has_unsent() { Ok(()) } else { self.socket.shutdown(Shutdown::Write) }
    }

    /// A reset frees the kernel's buffers at once; a plain close would keep trying to deliver them.
    pub fn reset_when_dropped(&self) {
        SockRef::from(&self.socket).set_linger(Some(Duration::ZERO)).ok();
    }
}
