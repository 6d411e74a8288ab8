//! One simulated spectator: connects, checks every frame, answers pings, and reconnects as a browser would.

use std::{
    cell::RefCell,
    io::ErrorKind,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, bail};
use grandstand::{
    client::{Backoff, Follower},
    frame::{Frame, Version},
};
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncWriteExt, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    decoder::{Decoder, Ended, Item, Refused, pong},
    endpoint::Endpoint,
    tally::Tally,
};

const FIRST_FRAME_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Also rebuilds the board.
    Sampled,
    /// Supplies the server's own board for each version, and is not counted as a viewer.
    Witness,
}

/// A frame without its rows, which most viewers need not parse.
#[derive(Deserialize)]
struct Outline<'a> {
    r#type: &'a str,
    version: Option<Version>,
    base: Option<Version>,
    heartbeat_ms: Option<u64>,
    reason: Option<String>,
    retry_ms: Option<u64>,
}

#[derive(Deserialize)]
struct Scores {
    changes: Vec<Scored>,
}

#[derive(Deserialize)]
struct Scored {
    score: Option<f64>,
}

struct Connection<'a> {
    endpoint: &'a Endpoint,
    role: Role,
    tally: &'a Tally,
    /// When an earlier connection ended.
    lost_at: Option<Instant>,
    dialled_at: Instant,
    /// Since the first frame.
    held_since: Option<Instant>,
    version: Option<Version>,
    silence_allowed: Duration,
    retry_ms: Option<u64>,
    follower: Option<Box<Follower>>,
}

/// Fails if the server says that the request is wrong, so that a typo is not repeated by a whole crowd.
pub async fn probe(endpoint: &Endpoint) -> anyhow::Result<()> {
    let ask = async {
        let mut socket = dial(endpoint, 0).await?;
        let mut decoder = Decoder::default();
        loop {
            receive(&mut socket, |bytes| decoder.push(bytes, &mut |_| bail!("the stream works"))).await?;
        }
    };
    let answer: anyhow::Result<()> = timeout(FIRST_FRAME_WAIT, ask).await.unwrap_or(Ok(()));
    match answer.map_err(anyhow::Error::downcast::<Refused>) {
        Err(Ok(refused)) if refused.status < 500 => Err(refused).context(endpoint.url.path().to_owned()),
        _ => Ok(()),
    }
}

/// `gateways` serve one stream. After each loss the viewer tries the next, as a load balancer would have it.
pub async fn watch(gateways: Vec<Arc<Endpoint>>, role: Role, number: usize, tally: Arc<Tally>) {
    let (mut backoff, mut lost_at) = (Backoff::default(), None);
    for endpoint in gateways.iter().cycle() {
        let mut connection = Connection {
            endpoint,
            lost_at,
            role,
            tally: &tally,
            dialled_at: Instant::now(),
            held_since: None,
            version: None,
            silence_allowed: FIRST_FRAME_WAIT,
            retry_ms: None,
            follower: (role != Role::Plain).then(Box::default),
        };
        let Err(cause) = connection.run(number).await;
        if role != Role::Witness {
            tally.lost(connection.held_since.is_some(), cause.to_string());
        }
        lost_at = connection.held_since.map(|_| Instant::now()).or(lost_at);
        let lasted = connection.held_since.map_or(Duration::ZERO, |since| since.elapsed());
        sleep(backoff.wait(lasted, connection.retry_ms, fastrand::f64())).await;
    }
}

async fn dial(endpoint: &Endpoint, number: usize) -> anyhow::Result<TcpStream> {
    let mut socket = endpoint.connect(number).await?;
    socket.write_all(endpoint.request().as_bytes()).await?;
    Ok(socket)
}

/// Reads once, into a buffer that belongs to the thread instead of the viewer.
async fn receive(socket: &mut TcpStream, mut take: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 64 << 10]));
    std::future::poll_fn(|context| {
        BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            std::pin::Pin::new(&mut *socket).poll_read(context, &mut buffer).map(|read| match (read, buffer.filled()) {
                (Err(error), _) if error.kind() != ErrorKind::ConnectionReset => Err(error.into()),
                (_, []) => Err(anyhow!("the connection closed")),
                (_, bytes) => take(bytes),
            })
        })
    })
    .await
}

impl Connection<'_> {
    async fn run(&mut self, number: usize) -> anyhow::Result<std::convert::Infallible> {
        let mut socket =
            timeout(FIRST_FRAME_WAIT, dial(self.endpoint, number)).await.context("connecting timed out")??;
        let mut decoder = Decoder::default();
        let mut watchdog = std::pin::pin!(sleep_until(self.dialled_at + FIRST_FRAME_WAIT));
        loop {
            let mut answer = Vec::new();
            let take = |bytes: &[u8]| {
                if self.role != Role::Witness {
                    self.tally.received(bytes.len());
                }
                let decoded = decoder.push(bytes, &mut |item| match item {
                    Item::Frame(json) => self.check(json),
                    Item::Ping(payload) => {
                        answer = pong(payload);
                        Ok(())
                    }
                });
                if decoded.as_ref().is_err_and(|error| decoder.has_begun() && !error.is::<Ended>()) {
                    self.tally.gap();
                }
                decoded
            };
            tokio::select! {
                biased;
                received = receive(&mut socket, take) => received?,
                () = &mut watchdog => bail!("the server went silent"),
            }
            socket.write_all(&answer).await?;
            watchdog.as_mut().reset(Instant::now() + self.silence_allowed);
        }
    }

    fn check(&mut self, json: &[u8]) -> anyhow::Result<()> {
        let frame: Outline = serde_json::from_slice(json).context("a frame is not the stream's JSON")?;
        if frame.r#type == "bye" {
            self.retry_ms = frame.retry_ms;
            bail!(Ended(format!("turned away: {:?}", frame.reason.unwrap_or_default())));
        }
        if !["full", "diff", "status"].contains(&frame.r#type) {
            return Ok(());
        }
        let held = std::mem::replace(&mut self.version, frame.version);
        let continues = match frame.r#type {
            "full" => frame.version.is_some() && frame.version >= held,
            "diff" => held.is_some() && frame.base == held && frame.version > held,
            _ => held.is_some() && frame.version == held,
        };
        if !continues {
            bail!("a frame does not follow from the one before");
        }
        if let Some(heartbeat_ms) = frame.heartbeat_ms {
            self.silence_allowed = 2 * Duration::from_millis(heartbeat_ms) + Duration::from_secs(1);
        }

        if let Some(follower) = &mut self.follower {
            let whole = serde_json::from_slice::<Frame>(json).ok().filter(|whole| follower.take(whole).is_ok());
            match (whole, follower.board()) {
                (Some(_), Some(board)) => self.tally.compare(board),
                _ => bail!("a frame does not fit the board"),
            }
        }
        if self.role != Role::Witness {
            self.count(&frame, json, held.is_none());
        }
        Ok(())
    }

    fn count(&mut self, frame: &Outline, json: &[u8], is_first: bool) {
        if is_first {
            self.held_since = Some(Instant::now());
            return self.tally.connected(self.dialled_at.elapsed(), self.lost_at.map(|lost_at| lost_at.elapsed()));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let since = |unix_ms| now.saturating_sub(Duration::from_millis(unix_ms) + self.endpoint.delay);
        let latency = since(frame.version.map_or(0, |version| version.0));
        let step_ms = frame.version.zip(frame.base).map_or(0, |(version, base)| version.0.saturating_sub(base.0));
        let is_skip = frame.r#type == "full" && !self.endpoint.only_full_frames;
        self.tally.frame((frame.r#type != "status").then_some(latency), step_ms, is_skip);
        if self.endpoint.scores_are_times {
            let changes = serde_json::from_slice::<Scores>(json).map(|scores| scores.changes).unwrap_or_default();
            changes
                .iter()
                .filter_map(|change| change.score)
                .for_each(|score| self.tally.write_arrived(since(score as u64)));
        }
    }
}
