//! Follows a stream over WebSocket as a viewer does, and reconnects for ever.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::{
    connect_async,
    tungstenite::{self, Message},
};
use url::Url;

use super::{backoff::Backoff, follower::BoardFollower};
use crate::frame::{Frame, FullFrame};

const CONNECT_WAIT: Duration = Duration::from_secs(10);

pub enum StreamEvent<'a> {
    Board(&'a FullFrame),
    /// The connection was lost for this reason, and will be opened again.
    Interruption(&'a str),
}

/// Why a connection ended, when another is worth trying.
struct Interruption {
    cause: String,
    retry_ms: Option<u64>,
}

fn interrupted(cause: impl ToString) -> anyhow::Result<Interruption> {
    Ok(Interruption {
        cause: cause.to_string(),
        retry_ms: None,
    })
}

/// Calls `on_event` after each frame and each lost connection. Returns only if `on_event` fails or
/// the address is wrong.
pub async fn spectate(
    mut url: Url,
    longest_wait: Duration,
    mut on_event: impl FnMut(StreamEvent) -> std::io::Result<()>,
) -> anyhow::Error {
    if url.set_scheme(&url.scheme().replace("http", "ws")).is_err() {
        return anyhow::anyhow!("the URL cannot be used for a WebSocket");
    }
    let mut backoff = Backoff::default();
    loop {
        let mut live_since = None;
        let Interruption { cause, retry_ms } =
            match follow(&url, &mut on_event, &mut live_since).await {
                Ok(interruption) => interruption,
                Err(error) => return error,
            };
        let lasted = live_since.map_or(Duration::ZERO, |since: Instant| since.elapsed());
        if let Err(error) = on_event(StreamEvent::Interruption(&cause)) {
            return error.into();
        }
        sleep(
            backoff
                .wait(lasted, retry_ms, fastrand::f64())
                .min(longest_wait),
        )
        .await;
    }
}

async fn follow(
    url: &Url,
    on_event: &mut impl FnMut(StreamEvent) -> std::io::Result<()>,
    live_since: &mut Option<Instant>,
) -> anyhow::Result<Interruption> {
    let mut socket = match timeout(CONNECT_WAIT, connect_async(url.as_str())).await {
        Ok(Ok((socket, _))) => socket,
        Ok(Err(tungstenite::Error::Http(response)))
            if is_permanent_refusal(response.status().as_u16()) =>
        {
            let problem: serde_json::Value =
                serde_json::from_slice(response.body().as_deref().unwrap_or_default())
                    .unwrap_or_default();
            let detail = crate::frame::printable(
                problem["detail"].as_str().unwrap_or("no reason was given"),
            );
            bail!("the server answered {}: {detail}", response.status());
        }
        Ok(Err(error)) => return interrupted(error),
        Err(_) => return interrupted("the server does not answer"),
    };

    let mut follower = BoardFollower::default();
    loop {
        let silence_limit = follower.board().map_or(CONNECT_WAIT, |board| {
            2 * Duration::from_millis(board.heartbeat_ms)
        });
        let json = match timeout(silence_limit, socket.next()).await {
            Ok(Some(Ok(Message::Text(json)))) => json,
            Ok(Some(Ok(_))) => continue,
            Ok(Some(Err(_)) | None) => return interrupted("the connection closed"),
            Err(_) => return interrupted("the server went silent"),
        };
        match serde_json::from_str(&json)
            .context("the address does not give a Grandstand stream")?
        {
            Frame::Bye(bye) => {
                return Ok(Interruption {
                    cause: bye.reason,
                    retry_ms: Some(bye.retry_ms),
                });
            }
            Frame::Unknown => continue,
            frame => {
                if let Err(error) = follower.apply(&frame) {
                    return interrupted(error);
                }
            }
        }
        live_since.get_or_insert_with(Instant::now);
        on_event(StreamEvent::Board(
            follower.board().expect("a frame has been taken"),
        ))?;
    }
}

/// Returns true if sending the same request again cannot succeed.
fn is_permanent_refusal(status: u16) -> bool {
    status < 500 && ![408, 429].contains(&status)
}
