//! Serves HTTP on one connection, until a stream request takes the bare socket away.

use std::{
    convert::Infallible,
    io::{self, Read},
    net::IpAddr,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    http::{HeaderValue, header},
    response::Response,
};
use bytes::Bytes;
use hyper::{
    Request,
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tower_service::Service;

use super::{
    Site,
    conversations::{Claim, Ticket},
    proxy_protocol,
    record_tracker::RecordTracker,
    socket::LazySocket,
};
use crate::{
    api::budget::KeptUntilSent,
    gateway::{
        Limits, NewViewer, Subscription,
        wire::{Encoding, Preamble, tls::Session},
    },
};

const MAX_REQUEST_HEAD: usize = 32 << 10;
const FAREWELL_WAIT: Duration = Duration::from_secs(2);

pub enum Handover {
    Park {
        subscription: Subscription,
        encoding: Encoding,
        preamble: Preamble,
    },
    Farewell(Vec<u8>),
}

/// The other end of a connection.
#[derive(Clone, Copy)]
pub struct Origin {
    pub address: IpAddr,
    /// The address is a TCP load balancer's, which passes on whatever headers a client writes.
    pub is_balancer: bool,
}

impl Origin {
    /// Returns the client that a balancer names, or else the balancer. `None` if the connection should end.
    async fn resolve(self, socket: &mut LazySocket) -> Option<Self> {
        match proxy_protocol::read_client(socket).await {
            Ok(client) => Some(client.map_or(self, |address| Self {
                address,
                is_balancer: false,
            })),
            Err(error) => {
                static WARNED: Once = Once::new();
                if error.kind() == io::ErrorKind::InvalidData {
                    WARNED.call_once(|| {
                        tracing::warn!("{} sent an invalid PROXY header", self.address)
                    });
                }
                None
            }
        }
    }

    fn warn_of_refused_header(self) {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            let address = self.address;
            tracing::warn!(
                "refused a PROXY header from {address}; a load balancer needs proxy_protocol and trusted_proxies"
            )
        });
    }
}

/// What a handler knows of its connection.
#[derive(Clone)]
pub struct Peer {
    pub origin: Origin,
    pub ticket: Ticket,
    handovers: flume::Sender<Handover>,
}

impl Peer {
    /// Ends HTTP on the connection. Never returns: its task drops the handler along with hyper's state.
    pub async fn hand_over(self, handover: Handover) -> Infallible {
        self.handovers.send(handover).ok();
        std::future::pending().await
    }
}

trait Transport: AsyncRead + AsyncWrite + Unpin + Send {
    /// Adds to `input` what has been read from the socket and not passed on yet.
    fn dismantle(self, input: &mut Vec<u8>) -> io::Result<(LazySocket, Option<Session>)>;
}

impl Transport for LazySocket {
    fn dismantle(self, _: &mut Vec<u8>) -> io::Result<(LazySocket, Option<Session>)> {
        Ok((self, None))
    }
}

impl Transport for TlsStream<RecordTracker> {
    fn dismantle(self, input: &mut Vec<u8>) -> io::Result<(LazySocket, Option<Session>)> {
        let (RecordTracker { socket, unfinished }, mut tls) = self.into_inner();
        // It ends with an error when there is no more for now.
        tls.reader().read_to_end(input).ok();
        Ok((socket, Some(Session::take_over(tls, unfinished)?)))
    }
}

pub async fn run(
    socket: std::net::TcpStream,
    origin: Origin,
    ticket: Ticket,
    tls: Option<TlsAcceptor>,
    site: Arc<Site>,
) {
    let mut socket = LazySocket::new(socket, ticket.clone());
    let patience = site.gateway().map_or(Limits::REQUEST_TIME, |gateway| {
        gateway.limits().request_time
    });
    // Until its first byte a connection costs only this small task. What follows is boxed to keep it small.
    let Ok(Ok(())) = timeout(patience, socket.first_byte()).await else {
        return;
    };
    let origin = if origin.is_balancer {
        let Ok(Some(client)) = Box::pin(timeout(patience, origin.resolve(&mut socket))).await
        else {
            return;
        };
        client
    } else {
        origin
    };
    match tls {
        None => Box::pin(converse(socket, origin, ticket, &site, patience))
            .await
            .ok(),
        Some(tls) => {
            let secured = async {
                let handshake = tls.accept(RecordTracker {
                    socket,
                    unfinished: Vec::new(),
                });
                converse(
                    timeout(patience, handshake).await??,
                    origin,
                    ticket,
                    &site,
                    patience,
                )
                .await
            };
            Box::pin(secured).await.ok()
        }
    };
}

/// A body that keeps something alive until hyper has written it.
struct Unsent<T> {
    body: Bytes,
    _kept: T,
}

impl<T> AsRef<[u8]> for Unsent<T> {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// Ends a request's claim on its connection: at once, or if the response asks for it, when that has been written.
async fn finish(mut response: Response, ticket: &Ticket) -> Response {
    let Some(answering) = ticket.answering() else {
        return response;
    };
    if ticket.are_others_waiting() {
        // Closing an idle connection later could cut off a request that is just being sent.
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let Some(KeptUntilSent(kept)) = response.extensions_mut().remove() else {
        return response;
    };
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX)
        .await
        .expect("every response is already in memory");
    Response::from_parts(
        head,
        Bytes::from_owner(Unsent {
            body,
            _kept: (kept, answering),
        })
        .into(),
    )
}

async fn converse(
    transport: impl Transport,
    origin: Origin,
    mut ticket: Ticket,
    site: &Site,
    patience: Duration,
) -> io::Result<()> {
    let (handovers, handed_over) = flume::bounded(1);
    ticket.address = origin.address;
    let peer = Peer {
        origin,
        ticket: ticket.clone(),
        handovers,
    };
    let (peer, had_body) = (&peer, &AtomicBool::new(false));
    let service = service_fn(move |mut request: Request<Incoming>| {
        Box::pin(async move {
            if let Some(public) = &site.public
                && let Some(response) = public
                    .shortcut(request.method(), request.uri(), request.headers())
                    .await
            {
                return Ok::<_, Infallible>(response);
            }
            let has_body = !request.body().is_end_stream();
            had_body.store(has_body, Ordering::Relaxed);
            request.extensions_mut().insert(peer.clone());
            let response = site.router.clone().call(request).await?;
            if has_body {
                peer.ticket.replace_claim(Claim::Uploading, Claim::Ordinary);
            }
            Ok(finish(response, &peer.ticket).await)
        })
    });
    let mut http = http1::Builder::new()
        .half_close(true)
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_header_size(MAX_REQUEST_HEAD)
        .max_buf_size(MAX_REQUEST_HEAD)
        .serve_connection(TokioIo::new(transport), service);
    let handover = tokio::select! {
        biased;
        _ = &mut http => None,
        Ok(handover) = handed_over.recv_async() => Some(handover),
    };

    let http1::Parts { io, read_buf, .. } = http.into_parts();
    let mut transport = io.into_inner();
    let handover = match handover {
        Some(handover) => handover,
        // A client that is refused while it is still sending must get to read why.
        None if had_body.load(Ordering::Relaxed) => Handover::Farewell(Vec::new()),
        None => {
            if proxy_protocol::has_proxy_prefix(&read_buf) {
                origin.warn_of_refused_header();
            }
            return Ok(());
        }
    };
    match handover {
        Handover::Park {
            subscription,
            encoding,
            preamble,
        } => {
            // A copy, so that a queued newcomer does not keep hyper's whole buffer alive.
            let mut early_input = read_buf.to_vec();
            timeout(patience, transport.flush()).await??;
            let (socket, tls) = transport.dismantle(&mut early_input)?;
            let gateway = site.gateway().expect("only a gateway gives seats");
            gateway.park(NewViewer {
                socket: socket.into_std()?,
                tls,
                subscription,
                encoding,
                preamble,
                early_input,
            });
            Ok(())
        }
        Handover::Farewell(response) => {
            drop(read_buf);
            let part = async {
                transport.write_all(&response).await?;
                transport.shutdown().await?;
                ticket.claim(Claim::Parting);
                // Closing with input unread would reset the connection, and could destroy the response.
                tokio::io::copy(&mut transport, &mut tokio::io::sink())
                    .await
                    .map(drop)
            };
            timeout(FAREWELL_WAIT, part).await?
        }
    }
}
