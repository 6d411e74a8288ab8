//! Accepts connections, and keeps those that are still speaking HTTP from using up the process's
//! descriptors.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use ipnet::IpNet;
use socket2::{Domain, Socket, Type};
use tokio::time::sleep;

use super::{
    certificates::Certificates, connection, handlers::Handlers, http_connections::HttpConnections,
    peer::Origin,
};
use crate::gateway::{
    Timeouts,
    platform::{self, Listener},
};

/// The kernel lowers this to its own maximum.
const BACKLOG: i32 = 65_535;
const ACCEPTS_PER_TURN: u8 = 32;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// An HTTP connection takes up to about 30 KB. Those with larger buffers have a limit of their own.
const MAX_HTTP_CONNECTIONS: usize = 10_000;

/// Opens a listening socket. Accepted sockets inherit its options, which saves system calls for
/// each. An IPv6 address also accepts IPv4, unless `is_only_v6` is true.
pub fn bind(address: SocketAddr, is_only_v6: bool) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(is_only_v6)?;
    }
    // On Windows this option would let another program take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    platform::drop_stalled_peers(&socket, Timeouts::default().give_up_after)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// The routes that one or more listeners serve, and the HTTP connections that they have open.
pub struct Site {
    handlers: Arc<Handlers>,
    connections: Arc<HttpConnections>,
    max_connections: usize,
}

impl Site {
    /// At most `max_connections` speak HTTP at once. Streams do not count.
    pub fn new(handlers: Handlers, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            handlers: Arc::new(handlers),
            connections: Arc::default(),
            max_connections: max_connections.min(MAX_HTTP_CONNECTIONS),
        })
    }

    pub async fn serve(self: Arc<Self>, listener: Listener, tls: Option<Arc<Certificates>>) {
        self.serve_behind(Vec::new(), listener, tls).await;
    }

    /// Accepts connections for ever. Peers in `balancers` may start with a PROXY header.
    pub async fn serve_behind(
        self: Arc<Self>,
        balancers: Vec<IpNet>,
        listener: Listener,
        tls: Option<Arc<Certificates>>,
    ) {
        let mut is_failing = false;
        for turn in (0..ACCEPTS_PER_TURN).cycle() {
            if turn == 0 {
                // In a reconnect storm, new connections wait in the kernel's backlog until the
                // gateway has taken over the earlier ones.
                tokio::task::yield_now().await;
                if let Some(gateway) = &self.handlers.gateway {
                    gateway.wait_until_uncongested().await;
                }
            }
            match listener.accept().await {
                Ok((socket, peer)) => {
                    is_failing = false;
                    let tls = tls.as_ref().map(|certificates| certificates.acceptor());
                    let was_full = self.connections.make_room(|| self.room()).await;
                    let age = if was_full {
                        platform::connection_age(&socket)
                    } else {
                        Duration::ZERO
                    };
                    let address = peer.ip().to_canonical();
                    let origin = Origin {
                        address,
                        is_balancer: balancers.iter().any(|range| range.contains(&address)),
                    };
                    self.connections.begin(address, age, |handle| {
                        connection::run(socket, origin, handle, tls, self.handlers.clone())
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("cannot accept connections: {error}");
                    }
                    // When descriptors run out the listener stays readable, so retrying at once
                    // would spin.
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    /// Closes every connection that is still speaking HTTP.
    pub fn close_http_connections(&self) {
        self.connections.close_all();
    }

    /// Returns how many connections may speak HTTP now. Viewers take their descriptors from the
    /// same supply.
    fn room(&self) -> usize {
        let Some(gateway) = &self.handlers.gateway else {
            return self.max_connections;
        };
        let free_sockets = gateway.limits().sockets.saturating_sub(gateway.viewers());
        free_sockets.min(self.max_connections)
    }
}
