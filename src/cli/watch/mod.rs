//! `grandstand watch`: follows a stream, and reconnects until it is told to stop.

mod screen;

use std::{
    io,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use futures_util::StreamExt;
use screen::Screen;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::{
    connect_async,
    tungstenite::{self, Message},
};
use url::Url;

use crate::{
    client::{Backoff, Follower, stream_url},
    frame::Frame,
};

const CONNECT_WAIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// A board's page or its stream, such as http://127.0.0.1:8080/watch/demo/finals
    #[arg(value_parser = stream_url)]
    url: Url,
}

/// Why a connection ended, when another is worth trying.
struct Interruption {
    cause: String,
    retry_ms: Option<u64>,
}

fn interrupted(cause: impl ToString) -> anyhow::Result<Interruption> {
    Ok(Interruption { cause: cause.to_string(), retry_ms: None })
}

pub async fn run(Options { mut url }: Options) -> anyhow::Result<()> {
    url.set_scheme(&url.scheme().replace("http", "ws")).ok().context("the URL cannot be used for a WebSocket")?;
    let mut screen = Screen::open()?;
    let is_terminal = screen.is_terminal;
    let outcome = tokio::select! {
        failure = watch(&url, &mut screen) => failure,
        // Only a terminal needs restoring. In a pipe, Ctrl-C must also end a write that is blocked.
        stopped = tokio::signal::ctrl_c(), if is_terminal => Ok(stopped?),
    };
    // A reader such as `head` has seen enough.
    outcome.or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

async fn watch(url: &Url, screen: &mut Screen) -> anyhow::Result<()> {
    let mut backoff = Backoff::default();
    loop {
        let mut live_since = None;
        let Interruption { cause, retry_ms } = follow(url, screen, &mut live_since).await?;
        let lasted = live_since.map_or(Duration::ZERO, |since: Instant| since.elapsed());
        screen.show_interruption(&cause)?;
        sleep(backoff.wait(lasted, retry_ms, fastrand::f64())).await;
    }
}

async fn follow(url: &Url, screen: &mut Screen, live_since: &mut Option<Instant>) -> anyhow::Result<Interruption> {
    let mut socket = match timeout(CONNECT_WAIT, connect_async(url.as_str())).await {
        Ok(Ok((socket, _))) => socket,
        Ok(Err(tungstenite::Error::Http(response))) if is_our_mistake(response.status().as_u16()) => {
            let problem: serde_json::Value =
                serde_json::from_slice(response.body().as_deref().unwrap_or_default()).unwrap_or_default();
            let detail = crate::frame::printable(problem["detail"].as_str().unwrap_or("no reason was given"));
            bail!("the server answered {}: {detail}", response.status());
        }
        Ok(Err(error)) => return interrupted(error),
        Err(_) => return interrupted("the server does not answer"),
    };

    let mut follower = Follower::default();
    loop {
        let patience = follower.board().map_or(CONNECT_WAIT, |board| 2 * Duration::from_millis(board.heartbeat_ms));
        let json = match timeout(patience, socket.next()).await {
            Ok(Some(Ok(Message::Text(json)))) => json,
            Ok(Some(Ok(_))) => continue,
            Ok(Some(Err(_)) | None) => return interrupted("the connection closed"),
            Err(_) => return interrupted("the server went silent"),
        };
        match serde_json::from_str(&json).context("the address does not give a Grandstand stream")? {
            Frame::Bye(bye) => return Ok(Interruption { cause: bye.reason, retry_ms: Some(bye.retry_ms) }),
            Frame::Unknown => continue,
            frame => {
                if let Err(fault) = follower.take(&frame) {
                    return interrupted(fault);
                }
            }
        }
        live_since.get_or_insert_with(Instant::now);
        screen.show_board(follower.board().expect("a frame has been taken"))?;
    }
}

/// A request that trying again will not mend.
fn is_our_mistake(status: u16) -> bool {
    status < 500 && ![408, 429].contains(&status)
}
