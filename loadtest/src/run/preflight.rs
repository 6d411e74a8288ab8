//! What is found out before a crowd is sent: that each URL is right, where it leads, and what time it is there.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, bail};
use bytes::Bytes;
use hyper::{Request, header};
use rustls::ClientConfig;
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};
use url::Url;

use crate::{
    endpoint::Endpoint,
    http::{Client, read_body},
};

const CONNECT_WAIT: Duration = Duration::from_secs(10);
const CLOCK_READINGS: usize = 5;
/// The server's time is in whole milliseconds, and has come through its frame log.
const CLOCK_SLACK_MS: f64 = 3.0;

/// The endpoint, and whether its clock could be read.
pub async fn inspect(url: &Url, tls: Arc<ClientConfig>) -> anyhow::Result<(Endpoint, bool)> {
    let host = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
    let addresses: Vec<_> = lookup_host(&host).await.with_context(|| format!("cannot resolve {host}"))?.collect();
    // `localhost` often has two addresses, of which a server listens on one.
    let first_to_answer =
        async { anyhow::Ok(timeout(CONNECT_WAIT, TcpStream::connect(&addresses[..])).await??.peer_addr()?) };
    let mut endpoint =
        Endpoint::new(url.clone(), first_to_answer.await.with_context(|| format!("cannot connect to {host}"))?);

    probe(Client::new(endpoint.clone(), tls.clone())).await.with_context(|| format!("{host}{}", url.path()))?;
    let offset = clock_offset_ms(Client::new(endpoint.clone(), tls)).await;
    endpoint.clock_offset_ms = offset.unwrap_or(0);
    Ok((endpoint, offset.is_some()))
}

/// Fails if the server says that the request is wrong, so that a typo is not repeated by a whole crowd.
async fn probe(mut client: Client) -> anyhow::Result<()> {
    let request = Request::get(client.endpoint.target()).header(header::ACCEPT, "text/event-stream");
    let response = client.send(request, Bytes::new()).await?;
    let status = response.status();
    if status.is_client_error() || status.is_redirection() {
        let problem: serde_json::Value = serde_json::from_slice(&read_body(response).await?).unwrap_or_default();
        bail!("the server answered {status}: {:?}", problem["detail"].as_str().unwrap_or("it is not a stream"));
    }
    Ok(())
}

/// The quickest of a few round trips says most. An offset that it cannot tell from none is none.
async fn clock_offset_ms(mut client: Client) -> Option<i64> {
    let (path, mut readings) = (client.endpoint.board_path(), Vec::new());
    for _ in 0..CLOCK_READINGS {
        let (asked_at, began) = (SystemTime::UNIX_EPOCH.elapsed().ok()?, Instant::now());
        let theirs = client.get_json(&path).await.ok()??["clock_ms"].as_f64()?;
        let one_way = began.elapsed() / 2;
        readings.push((one_way, theirs - (asked_at + one_way).as_secs_f64() * 1000.0));
    }
    let (one_way, offset) = readings.into_iter().min_by_key(|(one_way, _)| *one_way)?;
    Some(if offset.abs() <= one_way.as_secs_f64() * 1000.0 + CLOCK_SLACK_MS { 0 } else { offset.round() as i64 })
}
