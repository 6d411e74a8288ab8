//! Socket features that only Linux has. Each has a fallback for other systems, which is correct but notices lag later
//! or costs more.

pub use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::{io, net, os::fd::AsRawFd, time::Duration};

    use mio::net::{TcpListener, TcpStream};
    use socket2::{SockRef, Socket};
    use tokio::io::{Interest, unix::AsyncFd};

    /// Accepts non-blocking sockets without registering them with the runtime, since most of them soon move to a shard.
    pub struct Listener(AsyncFd<TcpListener>);

    impl Listener {
        #[expect(unsafe_code)]
        pub fn new(listener: net::TcpListener) -> io::Result<Self> {
            // SAFETY: the listener owns its descriptor, and nothing here replaces or closes it.
            Ok(Self(unsafe {
                AsyncFd::register_with_interest(TcpListener::from_std(listener), Interest::READABLE)
            }?))
        }

        pub async fn accept(&self) -> io::Result<(net::TcpStream, net::SocketAddr)> {
            let (socket, peer) = self
                .0
                .async_io(Interest::READABLE, TcpListener::accept)
                .await?;
            Ok((socket.into(), peer))
        }
    }

    /// A read that does not fill its buffer has emptied the socket, and needs no second read to prove it.
    pub const SHORT_READ_MEANS_EMPTY: bool = true;

    /// Ends any accepted connection whose peer takes nothing for this long.
    pub fn drop_stalled_peers(listener: &Socket, after: Duration) -> io::Result<()> {
        listener.set_tcp_user_timeout(Some(after))
    }

    /// Returns how long ago a connection was made, provided that nothing has been sent on it yet.
    #[expect(unsafe_code)]
    pub fn connection_age(socket: &net::TcpStream) -> Duration {
        let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: `tcp_info` holds only integers, so zeros are valid, and the kernel writes at most `length` bytes.
        let info = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            libc::getsockopt(
                socket.as_raw_fd(),
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                (&raw mut info).cast(),
                &mut length,
            );
            info
        };
        Duration::from_millis(info.tcpi_last_data_sent.into())
    }

    /// Makes the socket refuse a send while an earlier one still waits, so that the gateway sees lag and frames do not
    /// pile up in the kernel.
    pub fn expose_lag(socket: &TcpStream) -> io::Result<()> {
        SockRef::from(socket).set_tcp_notsent_lowat(1)
    }

    pub fn send(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
        // Without MSG_EOR the kernel appends to a waiting packet, and ignores the limit that `expose_lag` sets.
        SockRef::from(socket).send_with_flags(bytes, libc::MSG_EOR | libc::MSG_NOSIGNAL)
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::{
        io::{self, Write},
        net,
        time::Duration,
    };

    use mio::net::TcpStream;
    use socket2::{SockRef, Socket};

    pub struct Listener(tokio::net::TcpListener);

    impl Listener {
        pub fn new(listener: net::TcpListener) -> io::Result<Self> {
            tokio::net::TcpListener::from_std(listener).map(Self)
        }

        pub async fn accept(&self) -> io::Result<(net::TcpStream, net::SocketAddr)> {
            let (socket, peer) = self.0.accept().await?;
            Ok((socket.into_std()?, peer))
        }
    }

    pub const SHORT_READ_MEANS_EMPTY: bool = false;

    pub fn drop_stalled_peers(_: &Socket, _: Duration) -> io::Result<()> {
        Ok(())
    }

    pub fn connection_age(_: &net::TcpStream) -> Duration {
        Duration::ZERO
    }

    pub fn expose_lag(socket: &TcpStream) -> io::Result<()> {
        SockRef::from(socket).set_send_buffer_size(16 << 10)
    }

    pub fn send(mut socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
        socket.write(bytes)
    }
}
