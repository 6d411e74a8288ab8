//! One viewer's non-blocking socket, with or without TLS.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use mio::net::TcpStream;
use rustls::ClientConnection;
use socket2::{Domain, Socket, Type};

pub struct ViewerSocket {
    pub tcp: TcpStream,
    tls: Option<Box<ClientConnection>>,
    unsent: Vec<u8>,
}

/// Returns `None` in place of an error that only says that the socket is not ready.
fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::WouldBlock | ErrorKind::NotConnected
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl ViewerSocket {
    /// Starts to connect. With a tiny receive buffer, the server soon notices a viewer that has stalled.
    pub fn dial(
        address: SocketAddr,
        source: Option<IpAddr>,
        has_tiny_buffer: bool,
        tls: Option<ClientConnection>,
    ) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        // Closing with a reset leaves no port in TIME_WAIT, so that one run can follow another.
        socket.set_linger(Some(Duration::ZERO))?;
        if has_tiny_buffer {
            socket.set_recv_buffer_size(1)?;
        }
        if let Some(source) = source {
            // If the port is chosen at `connect` and not at `bind`, it can be used once for each gateway.
            #[cfg(target_os = "linux")]
            nix::sys::socket::setsockopt(
                &socket,
                nix::sys::socket::sockopt::IpBindAddressNoPort,
                &true,
            )?;
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        match socket.connect(&address.into()) {
            Err(error) if !is_in_progress(&error) => Err(error),
            _ => Ok(Self {
                tcp: TcpStream::from_std(socket.into()),
                tls: tls.map(Box::new),
                unsent: Vec::new(),
            }),
        }
    }

    /// Sends what the socket takes of `bytes` and of what could not be sent before.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.writer().write_all(bytes)?;
            while tls.wants_write() && unless_blocked(tls.write_tls(&mut self.tcp))?.is_some() {}
        } else if !(bytes.is_empty() && self.unsent.is_empty()) {
            self.unsent.extend_from_slice(bytes);
            let sent = unless_blocked(self.tcp.write(&self.unsent))?.unwrap_or(0);
            self.unsent = self.unsent[sent..].to_vec();
        }
        Ok(())
    }

    /// Gives `take` all that has arrived, and counts the bytes that it took on the wire.
    pub fn receive(
        &mut self,
        buffer: &mut [u8],
        wire_bytes: &mut u64,
        mut take: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        while let Some(count) = unless_blocked(self.tcp.read(buffer))? {
            if count == 0 {
                return Err(io::Error::from(ErrorKind::ConnectionReset).into());
            }
            *wire_bytes += count as u64;
            match &mut self.tls {
                None => take(&buffer[..count])?,
                Some(tls) => decrypt(tls, &buffer[..count], &mut take)?,
            }
            // Stopping here saves a system call for each frame. If the peer has closed too, the poll event says so.
            if cfg!(target_os = "linux") && count < buffer.len() {
                break;
            }
        }
        Ok(())
    }
}

fn decrypt(
    tls: &mut ClientConnection,
    mut records: &[u8],
    take: &mut impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    use io::BufRead;

    while tls.read_tls(&mut records)? > 0 {
        // A handshake that fails is a connection that failed. A record that fails later is a fault in the stream.
        let is_handshaking = tls.is_handshaking();
        match tls.process_new_packets() {
            Err(error) if is_handshaking || matches!(error, rustls::Error::AlertReceived(_)) => {
                return Err(io::Error::other(error).into());
            }
            processed => processed?,
        };
        let mut reader = tls.reader();
        while let Some(text) = unless_blocked(reader.fill_buf())?.filter(|text| !text.is_empty()) {
            let length = text.len();
            take(text)?;
            reader.consume(length);
        }
        if records.is_empty() {
            break;
        }
    }
    Ok(())
}

fn is_in_progress(error: &io::Error) -> bool {
    #[cfg(unix)]
    return error.raw_os_error() == Some(nix::errno::Errno::EINPROGRESS as i32);
    #[cfg(not(unix))]
    return error.kind() == ErrorKind::WouldBlock;
}
