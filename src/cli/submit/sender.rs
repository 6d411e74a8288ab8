//! Posts requests that are safe to repeat, and retries them while the server is busy or
//! unreachable.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, StatusCode, header};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use crate::{cli::listeners::browsable_address, frame::printable};

const ANSWER_TIMEOUT: Duration = Duration::from_mins(5);
const RETRY_FOR: Duration = Duration::from_mins(1);
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
pub struct Problem {
    pub detail: String,
}

pub struct Sender {
    site: String,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// Until the server has answered once, a failure to connect means a wrong address, and is not
    /// retried.
    has_been_answered: std::cell::Cell<bool>,
}

impl Sender {
    /// Sends to `url`, or else to the address `listen`. `flag` is the flag that sets `url`, for
    /// error messages.
    pub fn new(url: Option<Url>, listen: Option<SocketAddr>, flag: &str) -> anyhow::Result<Self> {
        let site = url
            .map(String::from)
            .or(listen.map(|address| format!("http://{}", browsable_address(address))));
        let site = site
            .with_context(|| format!("give the server's address with {flag}"))?
            .trim_end_matches('/')
            .to_owned();
        ensure!(
            site.starts_with("http://") || site.starts_with("https://"),
            "{flag} must start with http:// or https://"
        );
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(crate::tls::client_settings(None)?)
            .https_or_http()
            .enable_http1();
        let client = Client::builder(TokioExecutor::new())
            .pool_idle_timeout(Duration::from_secs(5))
            .build(connector.build());
        Ok(Self {
            site,
            client,
            has_been_answered: false.into(),
        })
    }

    /// `request` is called for each attempt, and returns a header and a body.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        request: impl Fn() -> ((&'static str, String), Vec<u8>),
    ) -> anyhow::Result<T> {
        let give_up_at = Instant::now() + RETRY_FOR;
        loop {
            let ((name, value), body) = request();
            let request = Request::post(format!("{}{path}", self.site))
                .header(header::CONTENT_TYPE, "application/json")
                .header(name, value);
            let exchange = async {
                let (head, body) = self
                    .client
                    .request(request.body(Full::from(body))?)
                    .await?
                    .into_parts();
                anyhow::Ok((
                    head.status,
                    Limited::new(body, MAX_ANSWER_BYTES)
                        .collect()
                        .await
                        .map_err(|error| anyhow!(error))?
                        .to_bytes(),
                ))
            };
            let failure = match timeout(ANSWER_TIMEOUT, exchange)
                .await
                .context("no answer came")
                .flatten()
            {
                Ok((status, body)) => {
                    self.has_been_answered.set(true);
                    if status.is_success() {
                        return serde_json::from_slice(&body)
                            .with_context(|| format!("{} is not a Grandstand", self.site));
                    }
                    let detail = serde_json::from_slice(&body)
                        .map_or("it gave no reason".to_owned(), |problem: Problem| {
                            printable(&problem.detail)
                        });
                    if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                        bail!("the server answered {status}: {detail}");
                    }
                    anyhow!("the server answered {status}: {detail}")
                }
                Err(error) => anyhow!("cannot reach {}: {}", self.site, error.root_cause()),
            };
            if !self.has_been_answered.get() || Instant::now() > give_up_at {
                return Err(failure);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
