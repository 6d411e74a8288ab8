//! Accepts connections, and keeps those that are still speaking HTTP from using up the process's descriptors.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use ipnet::IpNet;
use socket2::{Domain, Socket, Type};
use tokio::time::sleep;

use super::{
    connection::{self, Origin},
    conversations::Conversations,
    tls::Certificates,
};
use crate::{
    api::Shared,
    gateway::{
        Gateway, Timeouts,
        platform::{self, Listener},
    },
};

/// The kernel cuts this to its own maximum.
const BACKLOG: i32 = 65_535;
const ACCEPTS_PER_TURN: u8 = 32;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// Each takes up to about 30 KB, unless it counts as large.
const MOST_CONVERSATIONS: usize = 10_000;

/// Accepted sockets inherit the options, which saves a system call for each. An IPv6 address also takes IPv4 unless
/// `is_only_v6`.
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

/// What one or more listeners serve.
pub struct Site {
    pub(super) router: Router,
    /// `None` where there are no streams.
    pub(super) public: Option<Shared>,
    conversations: Arc<Conversations>,
    most_conversations: usize,
}

impl Site {
    pub(crate) fn new(router: Router, public: Option<Shared>, room: usize) -> Arc<Self> {
        Arc::new(Self {
            router,
            public,
            conversations: Arc::default(),
            most_conversations: room.min(MOST_CONVERSATIONS),
        })
    }

    pub(super) fn gateway(&self) -> Option<&Gateway> {
        Some(&self.public.as_ref()?.gateway)
    }

    pub async fn serve(self: Arc<Self>, listener: Listener, tls: Option<Arc<Certificates>>) {
        self.serve_behind(Vec::new(), listener, tls).await;
    }

    /// Takes a PROXY header from peers among `balancers`.
    pub async fn serve_behind(
        self: Arc<Self>,
        balancers: Vec<IpNet>,
        listener: Listener,
        tls: Option<Arc<Certificates>>,
    ) {
        let mut is_failing = false;
        for turn in (0..ACCEPTS_PER_TURN).cycle() {
            if turn == 0 {
                // In a storm, connections wait in the kernel's backlog until those before them are parked.
                tokio::task::yield_now().await;
                if let Some(gateway) = self.gateway() {
                    gateway.wait_until_uncongested().await;
                }
            }
            match listener.accept().await {
                Ok((socket, peer)) => {
                    is_failing = false;
                    let tls = tls.as_ref().map(|certificates| certificates.acceptor());
                    let was_full = self.conversations.make_room(|| self.room()).await;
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
                    self.conversations.begin(address, age, |ticket| {
                        connection::run(socket, origin, ticket, tls, self.clone())
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("cannot accept connections: {error}");
                    }
                    // Out of descriptors, the listener stays readable, and trying again at once would spin.
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    /// Closes every connection that is still speaking HTTP.
    pub fn hang_up(&self) {
        self.conversations.end_all();
    }

    fn room(&self) -> usize {
        let sockets = self
            .gateway()
            .map(|gateway| gateway.limits().sockets.saturating_sub(gateway.viewers()));
        sockets.unwrap_or(usize::MAX).min(self.most_conversations)
    }
}
