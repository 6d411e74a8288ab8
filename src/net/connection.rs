//! Serves HTTP on one connection, until it ends or a request for a stream takes its socket over.

use std::{
    convert::Infallible,
    io::{self, Read},
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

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
    handlers::Handlers,
    http_connections::{Activity, ConnectionHandle},
    lazy_socket::LazySocket,
    peer::{Handover, Origin, Peer},
    proxy_protocol,
    record_tracker::RecordTracker,
    response::finish,
};
use crate::gateway::{Limits, NewViewer, wire::tls::Session};

const MAX_REQUEST_HEAD: usize = 32 << 10;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

trait Transport: AsyncRead + AsyncWrite + Unpin + Send {
    /// Returns the socket and any TLS session. Bytes that were read but not yet passed on are added
    /// to `input`.
    fn into_socket(self, input: &mut Vec<u8>) -> io::Result<(LazySocket, Option<Session>)>;
}

impl Transport for LazySocket {
    fn into_socket(self, _: &mut Vec<u8>) -> io::Result<(LazySocket, Option<Session>)> {
        Ok((self, None))
    }
}

impl Transport for TlsStream<RecordTracker> {
    fn into_socket(self, input: &mut Vec<u8>) -> io::Result<(LazySocket, Option<Session>)> {
        let (RecordTracker { socket, unfinished }, mut tls) = self.into_inner();
        // The read ends with `WouldBlock` once the decrypted bytes run out, so its error means
        // nothing.
        tls.reader().read_to_end(input).ok();
        Ok((socket, Some(Session::take_over(tls, unfinished)?)))
    }
}

pub async fn run(
    socket: std::net::TcpStream,
    mut origin: Origin,
    connection: ConnectionHandle,
    tls: Option<TlsAcceptor>,
    handlers: Arc<Handlers>,
) {
    let mut socket = LazySocket::new(socket, connection.clone());
    let request_timeout = match &handlers.gateway {
        Some(gateway) => gateway.limits().request_time,
        None => Limits::REQUEST_TIME,
    };
    // Until its first byte, a connection costs only this task. The later futures are boxed to keep
    // the task small.
    let Ok(Ok(())) = timeout(request_timeout, socket.first_byte()).await else {
        return;
    };
    if origin.is_balancer {
        let client = Box::pin(timeout(
            request_timeout,
            read_proxy_header(origin, &mut socket),
        ));
        let Ok(Some(client)) = client.await else {
            return;
        };
        origin = client;
    }
    match tls {
        None => Box::pin(serve_http(
            socket,
            origin,
            connection,
            &handlers,
            request_timeout,
        ))
        .await
        .ok(),
        Some(tls) => {
            let serve_https = async {
                let handshake = tls.accept(RecordTracker {
                    socket,
                    unfinished: Vec::new(),
                });
                let stream = timeout(request_timeout, handshake).await??;
                serve_http(stream, origin, connection, &handlers, request_timeout).await
            };
            Box::pin(serve_https).await.ok()
        }
    };
}

/// Returns the client that the balancer names, or else the balancer. Returns `None` if the
/// connection should end.
async fn read_proxy_header(balancer: Origin, socket: &mut LazySocket) -> Option<Origin> {
    match proxy_protocol::read_client(socket).await {
        Ok(Some(address)) => Some(Origin {
            address,
            is_balancer: false,
        }),
        Ok(None) => Some(balancer),
        Err(error) => {
            static WARNED: Once = Once::new();
            if error.kind() == io::ErrorKind::InvalidData {
                WARNED.call_once(|| {
                    tracing::warn!("{} sent an invalid PROXY header", balancer.address)
                });
            }
            None
        }
    }
}

fn warn_of_refused_proxy_header(Origin { address, .. }: Origin) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        tracing::warn!(
            "refused a PROXY header from {address}; a load balancer needs proxy_protocol and trusted_proxies"
        )
    });
}

async fn serve_http(
    transport: impl Transport,
    origin: Origin,
    mut connection: ConnectionHandle,
    handlers: &Handlers,
    request_timeout: Duration,
) -> io::Result<()> {
    let (handovers, handed_over) = flume::bounded(1);
    connection.address = origin.address;
    let peer = Peer {
        origin,
        connection: connection.clone(),
        handovers,
    };
    let peer = &peer;
    let had_body = &AtomicBool::new(false);
    let service = service_fn(move |mut request: Request<Incoming>| {
        Box::pin(async move {
            if let Some(fast_path) = &handlers.fast_path
                && let Some(response) = fast_path
                    .answer(request.method(), request.uri(), request.headers())
                    .await
            {
                return Ok::<_, Infallible>(response);
            }
            let has_body = !request.body().is_end_stream();
            had_body.store(has_body, Ordering::Relaxed);
            request.extensions_mut().insert(peer.clone());
            let response = handlers.router.clone().call(request).await?;
            if has_body {
                peer.connection
                    .replace_activity(Activity::Uploading, Activity::Anonymous);
            }
            Ok(finish(response, &peer.connection).await)
        })
    });
    let mut http = http1::Builder::new()
        .half_close(true)
        .timer(TokioTimer::new())
        .header_read_timeout(request_timeout)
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
        // A client that is refused while it is still sending its body must be able to read the
        // response.
        None if had_body.load(Ordering::Relaxed) => Handover::Close(Vec::new()),
        None => {
            if proxy_protocol::has_proxy_prefix(&read_buf) {
                warn_of_refused_proxy_header(origin);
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
            // The bytes are copied so that a queued viewer does not keep hyper's whole buffer
            // alive.
            let mut early_input = read_buf.to_vec();
            timeout(request_timeout, transport.flush()).await??;
            let (socket, tls) = transport.into_socket(&mut early_input)?;
            let gateway = handlers
                .gateway
                .as_ref()
                .expect("only a gateway admits viewers");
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
        Handover::Close(response) => {
            drop(read_buf);
            let close = async {
                transport.write_all(&response).await?;
                transport.shutdown().await?;
                connection.set_activity(Activity::Closing);
                // Closing with input unread would reset the connection, and could destroy the
                // response.
                tokio::io::copy(&mut transport, &mut tokio::io::sink())
                    .await
                    .map(drop)
            };
            timeout(CLOSE_TIMEOUT, close).await?
        }
    }
}
