//! What a handler knows about its connection, and how it takes the connection out of HTTP.

use std::{convert::Infallible, net::IpAddr};

use super::http_connections::ConnectionHandle;
use crate::gateway::{
    Subscription,
    wire::{Encoding, Preamble},
};

/// What happens to a connection when it leaves HTTP.
pub enum Handover {
    /// The socket goes to the gateway, which streams a board on it.
    Park {
        subscription: Subscription,
        encoding: Encoding,
        preamble: Preamble,
    },
    /// These bytes are written, and then the connection is closed.
    Close(Vec<u8>),
}

/// The other end of a connection.
#[derive(Clone, Copy)]
pub struct Origin {
    pub address: IpAddr,
    /// If true, the address is a TCP load balancer's, which passes on any headers that a client
    /// writes.
    pub is_balancer: bool,
}

/// The connection that a request arrived on. Every request has this among its extensions.
#[derive(Clone)]
pub struct Peer {
    pub origin: Origin,
    pub connection: ConnectionHandle,
    pub(super) handovers: flume::Sender<Handover>,
}

impl Peer {
    /// Ends HTTP on the connection. This never returns, because the connection's task drops the
    /// handler.
    pub async fn hand_over(self, handover: Handover) -> Infallible {
        self.handovers.send(handover).ok();
        std::future::pending().await
    }
}
