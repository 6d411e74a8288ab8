//! The socket under a TLS connection that may be handed to the fan-out.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::lazy_socket::LazySocket;
use crate::gateway::wire::tls::record_length;

/// Keeps a copy of a TLS record that has only partly arrived. The fan-out needs those bytes when it
/// takes over the connection, and rustls does not return its own copy.
pub struct RecordTracker {
    pub socket: LazySocket,
    pub unfinished: Vec<u8>,
}

impl AsyncRead for RecordTracker {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let Self { socket, unfinished } = &mut *self;
        let before = buffer.filled().len();
        ready!(Pin::new(socket).poll_read(context, buffer))?;
        unfinished.extend_from_slice(&buffer.filled()[before..]);
        let mut whole = 0;
        while let Some(length) =
            record_length(&unfinished[whole..]).filter(|length| whole + length <= unfinished.len())
        {
            whole += length;
        }
        *unfinished = unfinished[whole..].to_vec();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for RecordTracker {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
