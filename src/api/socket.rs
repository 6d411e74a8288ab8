//! An accepted socket that joins the async runtime only if it ever has to wait.
//!
//! In a storm each request is already there when its connection is accepted. Such a socket goes straight to a shard,
//! without the two system calls and the heap fragments that a passing registration costs.

use std::{
    io::{self, ErrorKind, IoSlice, Read},
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// Exactly one field is set, unless registering failed and closed the socket.
pub struct LazySocket {
    bare: Option<std::net::TcpStream>,
    registered: Option<TcpStream>,
}

impl LazySocket {
    /// `socket` must be non-blocking.
    pub fn new(socket: std::net::TcpStream) -> Self {
        Self { bare: Some(socket), registered: None }
    }

    pub fn into_std(self) -> io::Result<std::net::TcpStream> {
        self.bare.map_or_else(|| self.registered.ok_or(ErrorKind::NotConnected)?.into_std(), Ok)
    }

    pub async fn first_byte(&mut self) -> io::Result<()> {
        match self.try_now(|socket| socket.peek(&mut [0])) {
            Some(peeked) => peeked.map(drop),
            None => self.registered()?.readable().await,
        }
    }

    /// `None` if the runtime is needed.
    fn try_now<T>(&self, operation: impl FnOnce(&std::net::TcpStream) -> io::Result<T>) -> Option<io::Result<T>> {
        let would_block =
            |result: &io::Result<T>| result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.bare.as_ref().map(operation).filter(|result| !would_block(result))
    }

    fn registered(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if let Some(socket) = self.bare.take() {
            self.registered = Some(TcpStream::from_std(socket)?);
        }
        Ok(Pin::new(self.registered.as_mut().ok_or(ErrorKind::NotConnected)?))
    }
}

impl AsyncRead for LazySocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        match self.try_now(|mut socket| socket.read(buffer.initialize_unfilled())) {
            Some(read) => Poll::Ready(read.map(|count| buffer.advance(count))),
            None => self.registered()?.poll_read(context, buffer),
        }
    }
}

// Only plain HTTP writes here. It may go on for many requests, so it takes its fair turns in the runtime.
impl AsyncWrite for LazySocket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.registered()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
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
