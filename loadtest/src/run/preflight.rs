//! Checks before a crowd is sent that each URL is right, and reads its server's clock.

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use anyhow::{Context, bail};
use bytes::Bytes;
use hyper::{Request, header};
use rustls::ClientConfig;
use url::Url;

use crate::{
    endpoint::{Endpoint, resolve},
    http::{Client, read_body},
};

const CLOCK_READINGS: usize = 5;
/// The server's time has been rounded to milliseconds three times.
const CLOCK_SLACK_MS: f64 = 3.0;

/// Returns the URL's endpoints with their clock's offset, and whether the clock could be read.
pub async fn inspect(url: &Url, tls: Arc<ClientConfig>) -> anyhow::Result<(Vec<Endpoint>, bool)> {
    let mut endpoints = resolve(url).await?;
    let client = Client::new(endpoints[0].clone(), tls.clone());
    probe(&client)
        .await
        .with_context(|| format!("{}{}", endpoints[0].host(), url.path()))?;
    let offset = clock_offset_ms(&client).await;
    endpoints
        .iter_mut()
        .for_each(|endpoint| endpoint.clock_offset_ms = offset.unwrap_or(0));
    Ok((endpoints, offset.is_some()))
}

/// Fails if the server says that the request is wrong, so that a typo is not repeated by a whole crowd.
async fn probe(client: &Client) -> anyhow::Result<()> {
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

/// Measures the offset by the quickest of a few round trips. One that is within the measuring error counts as 0.
async fn clock_offset_ms(client: &Client) -> Option<i64> {
    let path = client.endpoint.clock_path();
    let mut readings = Vec::new();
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
