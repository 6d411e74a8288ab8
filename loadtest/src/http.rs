//! Sends plain HTTP requests to one gateway, through hyper's pooling client.

use std::{error::Error, io, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, Response, Uri, body::Incoming, header, http::request::Builder};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, client::Resumption};
use tokio::time::timeout;

use crate::endpoint::Endpoint;

const ANSWER_WAIT: Duration = Duration::from_secs(10);
const MAX_BODY_BYTES: usize = 4 << 20;

/// Trusts `authority`, or else what the system trusts. Every handshake is a full one, as a new viewer's is.
pub fn tls_settings(authority: Option<&Path>) -> anyhow::Result<Arc<ClientConfig>> {
    let mut settings = grandstand::tls::client_settings(authority).context("--ca")?;
    settings.resumption = Resumption::disabled();
    settings.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(settings))
}

/// A request that finds no idle connection opens one. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    pub endpoint: Endpoint,
    pool: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Client {
    pub fn new(endpoint: Endpoint, tls: Arc<ClientConfig>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // A host can have several gateways, so requests go to one address while the certificate must name the host.
        let named = endpoint.clone();
        let server_name = Arc::new(move |_: &Uri| named.server_name());
        let connector = HttpsConnector::new(tcp, tls, false, server_name);
        Self {
            endpoint,
            pool: legacy::Client::builder(TokioExecutor::new()).build(connector),
        }
    }

    /// Sends a request whose URI is only a path and a query. Returns once the answer's head has come.
    pub async fn send(&self, request: Builder, body: Bytes) -> anyhow::Result<Response<Incoming>> {
        let mut request = request
            .header(header::HOST, self.endpoint.host())
            .body(Full::new(body))?;
        let scheme = if self.endpoint.has_tls() {
            "https"
        } else {
            "http"
        };
        *request.uri_mut() =
            format!("{scheme}://{}{}", self.endpoint.address, request.uri()).parse()?;
        timeout(ANSWER_WAIT, self.pool.request(request))
            .await
            .context("no answer came")?
            .map_err(explain)
    }

    /// Returns `None` unless the answer is a success in JSON.
    pub async fn get_json(&self, target: &str) -> anyhow::Result<Option<serde_json::Value>> {
        let response = self.send(Request::get(target), Bytes::new()).await?;
        let is_json = response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind == "application/json");
        if !(response.status().is_success() && is_json) {
            return Ok(None);
        }
        Ok(serde_json::from_slice(&read_body(response).await?).ok())
    }
}

/// The client's own message says only which step failed, so this gives the cause in its place.
fn explain(error: legacy::Error) -> anyhow::Error {
    // The TCP connector has an error type of its own, so a plain I/O error comes from the TLS handshake.
    let is_tls = error.is_connect() && error.source().is_some_and(|cause| cause.is::<io::Error>());
    let cause = anyhow!("{}", anyhow!(error).root_cause());
    if is_tls {
        cause.context("TLS failed; for a private certificate, give its authority with --ca")
    } else {
        cause
    }
}

pub async fn read_body(response: Response<Incoming>) -> anyhow::Result<Bytes> {
    let body = Limited::new(response.into_body(), MAX_BODY_BYTES).collect();
    let body = timeout(ANSWER_WAIT, body)
        .await
        .context("an answer did not end")?;
    Ok(body.map_err(|error| anyhow!(error))?.to_bytes())
}
