//! Accepts connections and serves HTTP on each, until a stream request takes the bare socket away.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::AsyncWriteExt,
    time::{sleep, timeout},
};
use tower_service::Service;

use super::socket::LazySocket;
use crate::gateway::{
    Arrival, Audience, Gateway, Patience,
    platform::{self, Listener},
    wire::Encoding,
};

/// The kernel cuts this to its own maximum.
const BACKLOG: i32 = 65_535;
const MAX_REQUEST_HEAD: usize = 32 << 10;
const FAREWELL_WAIT: Duration = Duration::from_secs(2);
const ACCEPTS_PER_TURN: u8 = 32;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub enum Handover {
    Park { audience: Arc<Audience>, encoding: Encoding, greeting: Vec<u8> },
    Farewell(Vec<u8>),
}

/// Lets a handler end HTTP on its connection.
#[derive(Clone)]
pub struct Takeover(flume::Sender<Handover>);

impl Takeover {
    /// Never returns: the connection's task drops the handler along with hyper's state.
    pub async fn take(self, handover: Handover) -> Infallible {
        self.0.send(handover).ok();
        std::future::pending().await
    }
}

/// Accepted sockets inherit the options, which saves a system call for each.
pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this option would let another program take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_tcp_nodelay(true)?;
    socket.set_nonblocking(true)?;
    platform::drop_stalled_peers(&socket, Patience::default().give_up_after)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub async fn serve(listener: Listener, gateway: Arc<Gateway>) {
    let router = super::router(gateway.clone());
    let mut is_failing = false;
    for turn in (0..ACCEPTS_PER_TURN).cycle() {
        if turn == 0 {
            // In a storm, connections wait in the kernel's backlog until those before them are parked.
            tokio::task::yield_now().await;
            gateway.ready_for_more().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => {
                is_failing = false;
                tokio::spawn(connection(LazySocket::new(socket), router.clone(), gateway.clone()));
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

async fn connection(mut socket: LazySocket, router: Router, gateway: Arc<Gateway>) {
    // Until its first byte a connection costs only this small task, not hyper's buffers.
    if let Ok(Ok(())) = timeout(gateway.limits().request_time, socket.first_byte()).await {
        Box::pin(converse(socket, router, &gateway)).await.ok();
    }
}

async fn converse(socket: LazySocket, router: Router, gateway: &Gateway) -> io::Result<()> {
    let (takeover, handovers) = flume::bounded(1);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(Takeover(takeover.clone()));
        router.clone().call(request)
    });
    let mut http = http1::Builder::new()
        .half_close(true)
        .timer(TokioTimer::new())
        .header_read_timeout(gateway.limits().request_time)
        .max_header_size(MAX_REQUEST_HEAD)
        .max_buf_size(MAX_REQUEST_HEAD)
        .serve_connection(TokioIo::new(socket), service);
    let handover = tokio::select! {
        biased;
        _ = &mut http => return Ok(()),
        Ok(handover) = handovers.recv_async() => handover,
    };

    let http1::Parts { io, read_buf, .. } = http.into_parts();
    let mut socket = io.into_inner();
    match handover {
        Handover::Park { audience, encoding, greeting } => {
            // A copy, so that a queued newcomer does not keep hyper's whole buffer alive.
            let early_input = read_buf.to_vec();
            gateway.park(Arrival { socket: socket.into_std()?, audience, encoding, greeting, early_input });
            Ok(())
        }
        Handover::Farewell(response) => {
            let part = async {
                socket.write_all(&response).await?;
                socket.shutdown().await?;
                // Closing with input unread would reset the connection, and could destroy the response.
                tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop)
            };
            timeout(FAREWELL_WAIT, part).await?
        }
    }
}
