//! Plain requests to a gateway, over one kept connection.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, Response, body::Incoming, client::conn::http1, header, http::request::Builder,
};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, client::Resumption};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use crate::endpoint::Endpoint;

const ANSWER_WAIT: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 4 << 20;

/// Trusts `authority`, or else what the system trusts. Every handshake is a full one, as a new viewer's is.
pub fn tls_settings(authority: Option<&Path>) -> anyhow::Result<Arc<ClientConfig>> {
    let mut settings = grandstand::tls::client_settings(authority).context("--ca")?;
    (settings.resumption, settings.alpn_protocols) =
        (Resumption::disabled(), vec![b"http/1.1".to_vec()]);
    Ok(Arc::new(settings))
}

pub struct Client {
    pub endpoint: Endpoint,
    tls: Arc<ClientConfig>,
    connection: Option<http1::SendRequest<Full<Bytes>>>,
}

impl Client {
    pub fn new(endpoint: Endpoint, tls: Arc<ClientConfig>) -> Self {
        Self {
            endpoint,
            tls,
            connection: None,
        }
    }

    /// The answer's head. Its body may be a stream.
    pub async fn send(
        &mut self,
        request: Builder,
        body: Bytes,
    ) -> anyhow::Result<Response<Incoming>> {
        let request = request
            .header(header::HOST, self.endpoint.host())
            .body(Full::new(body))?;
        let exchange = async {
            let mut kept = self.connection.take();
            let is_usable = match &mut kept {
                Some(connection) => connection.ready().await.is_ok(),
                None => false,
            };
            let mut connection = match kept.filter(|_| is_usable) {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let response = connection.send_request(request).await?;
            self.connection = Some(connection);
            Ok(response)
        };
        timeout(ANSWER_WAIT, exchange)
            .await
            .context("no answer came")?
    }

    /// `None` unless the answer is a success in JSON.
    pub async fn get_json(&mut self, target: &str) -> anyhow::Result<Option<serde_json::Value>> {
        let response = self.send(Request::get(target), Bytes::new()).await?;
        let is_json = response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind == "application/json");
        if !(response.status().is_success() && is_json) {
            self.connection = None;
            return Ok(None);
        }
        Ok(serde_json::from_slice(&read_body(response).await?).ok())
    }

    async fn connect(&self) -> anyhow::Result<http1::SendRequest<Full<Bytes>>> {
        async fn begin(
            io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        ) -> anyhow::Result<http1::SendRequest<Full<Bytes>>> {
            let (requests, connection) = http1::handshake(TokioIo::new(io)).await?;
            tokio::spawn(connection);
            Ok(requests)
        }

        let socket = TcpStream::connect(self.endpoint.address).await?;
        socket.set_nodelay(true)?;
        if !self.endpoint.has_tls() {
            return begin(socket).await;
        }
        let secured = TlsConnector::from(self.tls.clone())
            .connect(self.endpoint.server_name()?, socket)
            .await;
        begin(
            secured
                .context("TLS failed; for a private certificate, give its authority with --ca")?,
        )
        .await
    }
}

pub async fn read_body(response: Response<Incoming>) -> anyhow::Result<Bytes> {
    let body = timeout(
        ANSWER_WAIT,
        Limited::new(response.into_body(), MAX_BODY).collect(),
    )
    .await;
    Ok(body
        .context("an answer did not end")?
        .map_err(|error| anyhow!(error))?
        .to_bytes())
}
