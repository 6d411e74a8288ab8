//! Cancels a running statement as libpq does: it sends the request, and waits for the server to hang up.
//!
//! The driver's own way hangs up first. PgBouncer then drops the request, and some of its releases can crash.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{
    TryFutureExt,
    future::{MapOk, join_all},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpStream, lookup_host},
};
use tokio_postgres::{
    CancelToken, Config,
    config::Host,
    tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream},
};
use tokio_postgres_rustls::MakeRustlsConnect;

const DEFAULT_PORT: u16 = 5432;

pub struct Canceller {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Canceller {
    /// The driver does not say which address a connection took, so each is asked. The others ignore the request.
    pub async fn cancel(&self, token: &CancelToken) {
        join_all((0..self.config.get_hosts().len()).map(|index| self.ask_host(index, token))).await;
    }

    async fn ask_host(&self, index: usize, token: &CancelToken) -> io::Result<()> {
        let ports = self.config.get_ports();
        let port = ports
            .get(index)
            .or(ports.first())
            .copied()
            .unwrap_or(DEFAULT_PORT);
        match &self.config.get_hosts()[index] {
            Host::Tcp(name) => {
                let addresses = match self.config.get_hostaddrs().get(index) {
                    Some(&address) => vec![(address, port).into()],
                    None => lookup_host((name.as_str(), port)).await?.collect(),
                };
                let ask = async |address| {
                    self.send(TcpStream::connect(address).await?, name, token)
                        .await
                };
                join_all(addresses.into_iter().map(ask))
                    .await
                    .into_iter()
                    .collect()
            }
            #[cfg(unix)]
            Host::Unix(folder) => {
                let socket =
                    tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}")))
                        .await?;
                self.send(socket, "localhost", token).await
            }
        }
    }

    async fn send<S>(&self, socket: S, name: &str, token: &CancelToken) -> io::Result<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let tls = MakeTlsConnect::<ClosesLast<S>>::make_tls_connect(&mut self.tls.clone(), name);
        let tls = ClosesLast(tls.map_err(io::Error::other)?);
        token
            .cancel_query_raw(ClosesLast(socket), tls)
            .await
            .map_err(io::Error::other)
    }
}

/// A stream whose shutdown only waits for the other side to close, or a TLS connector that makes such streams.
struct ClosesLast<T>(T);

impl<S: AsyncRead + Unpin> AsyncRead for ClosesLast<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for ClosesLast<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        // A cancel request has no answer, so whatever ends this read means that the server is done with it.
        ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0]))).ok();
        Poll::Ready(Ok(()))
    }
}

impl<S: TlsStream + Unpin> TlsStream for ClosesLast<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<S, T: TlsConnect<S>> TlsConnect<S> for ClosesLast<T> {
    type Stream = ClosesLast<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, socket: S) -> Self::Future {
        self.0.connect(socket).map_ok(ClosesLast)
    }
}
