//! What is found out before a crowd is sent: that each URL is right, where it leads, and what time it is there.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, bail};
use bytes::Bytes;
use futures_util::future::join_all;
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
/// The server's time has been rounded to milliseconds three times.
const CLOCK_SLACK_MS: f64 = 3.0;

/// An endpoint for each address of the URL's host that answers.
pub async fn endpoints(url: &Url) -> anyhow::Result<Vec<Endpoint>> {
    let host = format!(
        "{}:{}",
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or(80)
    );
    let addresses = lookup_host(&host)
        .await
        .with_context(|| format!("cannot resolve {host}"))?;
    let attempts = join_all(addresses.map(async |address| {
        anyhow::Ok(
            timeout(CONNECT_WAIT, TcpStream::connect(address))
                .await??
                .peer_addr()?,
        )
    }));
    // `localhost` often has two addresses, of which a server listens on one.
    let (answering, failing): (Vec<_>, Vec<_>) =
        attempts.await.into_iter().partition(Result::is_ok);
    let mut results = answering.into_iter().chain(failing);
    let first = results
        .next()
        .context("it has no address")
        .flatten()
        .with_context(|| format!("cannot connect to {host}"))?;
    let others = results
        .flatten()
        .filter(|other| other.is_ipv4() == first.is_ipv4() && *other != first);
    Ok([first]
        .into_iter()
        .chain(others)
        .map(|address| Endpoint::new(url.clone(), address))
        .collect())
}

/// Those endpoints with their clock's offset, and whether the clock could be read.
pub async fn inspect(url: &Url, tls: Arc<ClientConfig>) -> anyhow::Result<(Vec<Endpoint>, bool)> {
    let mut endpoints = endpoints(url).await?;
    let client = || Client::new(endpoints[0].clone(), tls.clone());
    probe(client())
        .await
        .with_context(|| format!("{}{}", endpoints[0].host(), url.path()))?;
    let offset = clock_offset_ms(client()).await;
    endpoints
        .iter_mut()
        .for_each(|endpoint| endpoint.clock_offset_ms = offset.unwrap_or(0));
    Ok((endpoints, offset.is_some()))
}

/// Fails if the server says that the request is wrong, so that a typo is not repeated by a whole crowd.
async fn probe(mut client: Client) -> anyhow::Result<()> {
    let request =
        Request::get(client.endpoint.target()).header(header::ACCEPT, "text/event-stream");
    let response = client.send(request, Bytes::new()).await?;
    let status = response.status();
    if status.is_client_error() || status.is_redirection() {
        let problem: serde_json::Value =
            serde_json::from_slice(&read_body(response).await?).unwrap_or_default();
        bail!(
            "the server answered {status}: {:?}",
            problem["detail"].as_str().unwrap_or("it is not a stream")
        );
    }
    Ok(())
}

/// The quickest of a few round trips says most. An offset that it cannot tell from none is none.
async fn clock_offset_ms(mut client: Client) -> Option<i64> {
    let (path, mut readings) = (client.endpoint.clock_path(), Vec::new());
    for _ in 0..CLOCK_READINGS {
        let (asked_at, began) = (SystemTime::UNIX_EPOCH.elapsed().ok()?, Instant::now());
        let theirs = client.get_json(&path).await.ok()??["now_ms"].as_f64()?;
        let one_way = began.elapsed() / 2;
        readings.push((
            one_way,
            theirs - (asked_at + one_way).as_secs_f64() * 1000.0,
        ));
    }
    let (one_way, offset) = readings.into_iter().min_by_key(|(one_way, _)| *one_way)?;
    Some(
        if offset.abs() <= one_way.as_secs_f64() * 1000.0 + CLOCK_SLACK_MS {
            0
        } else {
            offset.round() as i64
        },
    )
}
