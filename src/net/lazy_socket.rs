//! An accepted socket that is registered with the async runtime only if it ever has to wait.
//!
//! In a reconnect storm, each request has already arrived when its connection is accepted. Such a
//! socket goes straight to the fan-out, which saves the two system calls and the heap fragmentation
//! of a brief registration.

use std::{
    io::{self, ErrorKind, IoSlice, Read},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::http_connections::ConnectionHandle;

/// A client that sends more than this without an answer has made the buffers of hyper or rustls
/// grow.
const LARGE_INPUT: usize = 4 << 10;

pub struct LazySocket {
    /// Either this or `registered` is set, unless registering failed and closed the socket.
    unregistered: Option<std::net::TcpStream>,
    registered: Option<TcpStream>,
    /// Bytes that were read too early, which the next read returns.
    unread_bytes: Vec<u8>,
    read_since_write: usize,
    /// This is `None` once the connection has been marked as large.
    connection: Option<ConnectionHandle>,
}

impl LazySocket {
    /// `socket` must be non-blocking.
    pub fn new(socket: std::net::TcpStream, connection: ConnectionHandle) -> Self {
        Self {
            unregistered: Some(socket),
            registered: None,
            unread_bytes: Vec::new(),
            read_since_write: 0,
            connection: Some(connection),
        }
    }

    pub fn unread(&mut self, bytes: Vec<u8>) {
        self.unread_bytes = bytes;
    }

    fn count_input(&mut self, bytes: usize) {
        self.read_since_write = self.read_since_write.saturating_add(bytes);
        if self.read_since_write > LARGE_INPUT
            && let Some(connection) = self.connection.take()
        {
            connection.mark_large();
        }
    }

    pub fn into_std(self) -> io::Result<std::net::TcpStream> {
        self.unregistered.map_or_else(
            || self.registered.ok_or(ErrorKind::NotConnected)?.into_std(),
            Ok,
        )
    }

    pub async fn first_byte(&mut self) -> io::Result<()> {
        match self.try_now(|socket| socket.peek(&mut [0])) {
            Some(peeked) => peeked.map(drop),
            None => self.registered()?.readable().await,
        }
    }

    /// Runs `operation` on the unregistered socket. Returns `None` if it would block or the socket
    /// is registered.
    fn try_now<T>(
        &self,
        operation: impl FnOnce(&std::net::TcpStream) -> io::Result<T>,
    ) -> Option<io::Result<T>> {
        let would_block = |result: &io::Result<T>| {
            result
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        self.unregistered
            .as_ref()
            .map(operation)
            .filter(|result| !would_block(result))
    }

    fn registered(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if let Some(socket) = self.unregistered.take() {
            self.registered = Some(TcpStream::from_std(socket)?);
        }
        Ok(Pin::new(
            self.registered.as_mut().ok_or(ErrorKind::NotConnected)?,
        ))
    }
}

impl AsyncRead for LazySocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if !self.unread_bytes.is_empty() {
            let count = self.unread_bytes.len().min(buffer.remaining());
            buffer.put_slice(&self.unread_bytes[..count]);
            self.unread_bytes = self.unread_bytes[count..].to_vec();
            return Poll::Ready(Ok(()));
        }
        let before = buffer.filled().len();
        match self.try_now(|mut socket| socket.read(buffer.initialize_unfilled())) {
            Some(read) => buffer.advance(read?),
            None => ready!(self.registered()?.poll_read(context, buffer))?,
        }
        self.count_input(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

// Writes always go through the runtime. Only HTTP responses are written here, and a connection with
// many requests must yield to other tasks.
impl AsyncWrite for LazySocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.read_since_write = 0;
        self.registered()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.read_since_write = 0;
        self.registered()?.poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.registered()?.poll_shutdown(context)
    }
}
