//! An accepted socket that joins the async runtime only if it ever has to wait.
//!
//! In a storm each request is already there when its connection is accepted. Such a socket goes straight to a shard,
//! without the two system calls and the heap fragments that a passing registration costs.

use std::{
    io::{self, ErrorKind, IoSlice, Read},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::conversations::Ticket;

/// A client that sends more than this without an answer has made the buffers of hyper or rustls grow.
const LARGE_INPUT: usize = 4 << 10;

pub struct LazySocket {
    /// Either this or `registered` is set, unless registering failed and closed the socket.
    bare: Option<std::net::TcpStream>,
    registered: Option<TcpStream>,
    /// Bytes that were read too early, which the next read returns.
    given_back: Vec<u8>,
    read_since_write: usize,
    /// Taken when the connection is marked as large.
    ticket: Option<Ticket>,
}

impl LazySocket {
    /// `socket` must be non-blocking.
    pub fn new(socket: std::net::TcpStream, ticket: Ticket) -> Self {
        Self {
            bare: Some(socket),
            registered: None,
            given_back: Vec::new(),
            read_since_write: 0,
            ticket: Some(ticket),
        }
    }

    pub fn give_back(&mut self, bytes: Vec<u8>) {
        self.given_back = bytes;
    }

    fn count_input(&mut self, bytes: usize) {
        self.read_since_write = self.read_since_write.saturating_add(bytes);
        if self.read_since_write > LARGE_INPUT
            && let Some(ticket) = self.ticket.take()
        {
            ticket.mark_large();
        }
    }

    pub fn into_std(self) -> io::Result<std::net::TcpStream> {
        self.bare.map_or_else(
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

    /// `None` if the runtime is needed.
    fn try_now<T>(
        &self,
        operation: impl FnOnce(&std::net::TcpStream) -> io::Result<T>,
    ) -> Option<io::Result<T>> {
        let would_block = |result: &io::Result<T>| {
            result
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        self.bare
            .as_ref()
            .map(operation)
            .filter(|result| !would_block(result))
    }

    fn registered(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if let Some(socket) = self.bare.take() {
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
        if !self.given_back.is_empty() {
            let count = self.given_back.len().min(buffer.remaining());
            buffer.put_slice(&self.given_back[..count]);
            self.given_back = self.given_back[count..].to_vec();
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

// Only plain HTTP writes here. It may go on for many requests, so it takes its fair turns in the runtime.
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
