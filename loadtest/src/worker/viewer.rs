//! One spectator: checks every frame, answers pings, and comes back as a browser would.

use std::{
    io::{self, ErrorKind},
    rc::Rc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, bail, ensure};
use grandstand::{
    client::{Backoff, FIRST_FRAME_WAIT, PinnedPlayers},
    frame::{Frame, FullFrame},
};

use super::{
    decoder::DecoderState,
    framing::{Framing, Item, StreamEnded, pong},
    socket::ViewerSocket,
    stream::{Gateway, Stream},
};
use crate::{
    endpoint::ViewerOptions,
    report::{Tally, count},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// It stops reading now and then, so its latency is not counted.
    Slow,
    /// It takes full frames, to check the other viewers' boards against, and is not counted as a viewer.
    Reference,
}

/// What all of a worker's viewers use.
pub struct Shared {
    pub tally: Tally,
    pub buffer: Box<[u8]>,
    /// Each connected viewer holds a clone, so the reference count says how many there are.
    pub held_count: Rc<()>,
    pub scores_are_times: bool,
    /// When the worker last had nothing left to read. Every frame that waits now came later.
    pub caught_up_at: Instant,
}

pub struct Viewer {
    pub role: Role,
    pub stream: usize,
    /// The index of the stream's gateway that it is connected to, or that it will try first.
    pub gateway: Option<usize>,
    pub options: ViewerOptions,
    backoff: Backoff,
    lost_at: Option<Instant>,
    connection: Option<(ViewerSocket, Framing, StreamState)>,
}

struct StreamState {
    state: Rc<DecoderState>,
    followed: PinnedPlayers,
    dialled_at: Instant,
    /// When the first frame came.
    held_since: Option<Instant>,
    held_marker: Option<Rc<()>>,
    heard_at: Instant,
    retry_ms: Option<u64>,
}

impl Viewer {
    pub fn new(role: Role, stream: usize, gateway: usize, options: ViewerOptions) -> Self {
        Self {
            role,
            stream,
            options,
            gateway: Some(gateway),
            backoff: Backoff::default(),
            lost_at: None,
            connection: None,
        }
    }

    pub fn board(&self) -> Option<&FullFrame> {
        self.connection.as_ref()?.2.state.board()
    }

    pub fn is_held(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|(.., progress)| progress.held_marker.is_some())
    }

    pub fn begin(&mut self, socket: ViewerSocket, stream: &Stream, now: Instant) {
        let state = stream.decoder.root.clone();
        let progress = StreamState {
            state,
            followed: PinnedPlayers::default(),
            dialled_at: now,
            held_since: None,
            held_marker: None,
            heard_at: now,
            retry_ms: None,
        };
        self.connection = Some((socket, Framing::default(), progress));
    }

    /// Returns true after two missed heartbeats, when the browser client gives up too.
    pub fn has_gone_silent(&self, now: Instant) -> bool {
        let allowed = self.board().map_or(FIRST_FRAME_WAIT, |board| {
            Duration::from_millis(board.heartbeat_ms.saturating_mul(2).saturating_add(1000))
        });
        self.connection
            .as_ref()
            .is_some_and(|(.., progress)| now.duration_since(progress.heard_at) > allowed)
    }

    /// Returns true if its board is old. A server that hangs sends no newer one, so an overdue heartbeat counts too.
    pub fn is_behind(&self, stream: &Stream) -> bool {
        let Some((board, (.., progress))) = self.board().zip(self.connection.as_ref()) else {
            return false;
        };
        let is_overdue =
            progress.heard_at.elapsed() > Duration::from_millis(board.heartbeat_ms).mul_f64(1.25);
        self.role == Role::Plain
            && (is_overdue || stream.decoder.is_behind(board, self.options.delay))
    }

    /// Returns `shown` if the viewer has its pinned player's place, and otherwise the reason why not.
    pub fn state_of_pin(&self) -> Option<String> {
        self.options.pin.as_ref()?;
        let (board, (.., progress)) = self.board().zip(self.connection.as_ref())?;
        Some(
            match progress.followed.get(0, board).map(|around| around.me) {
                Some(Ok(_)) => "shown".to_owned(),
                Some(Err(reason)) => serde_json::json!(reason).as_str()?.to_owned(),
                None => "never told".to_owned(),
            },
        )
    }

    /// Reads what has arrived, and answers any ping.
    pub fn read_and_reply(
        &mut self,
        stream: &mut Stream,
        shared: &mut Shared,
    ) -> anyhow::Result<()> {
        let Self {
            role,
            gateway: Some(gateway),
            options,
            lost_at,
            connection: Some((socket, framing, progress)),
            ..
        } = self
        else {
            return Ok(());
        };
        let Shared {
            tally,
            buffer,
            held_count,
            scores_are_times,
            caught_up_at,
        } = shared;
        let (mut answer, mut bytes) = (Vec::new(), 0);
        let mut take = |item: Item| {
            let (encoding, message) = match item {
                Item::Message(encoding, message) => (encoding, message),
                Item::PlayerFrame(json, is_in_gzip) => {
                    if is_in_gzip {
                        stream.decoder.forget_window(&mut progress.state);
                    }
                    tally.around_frames += 1;
                    return apply_player_frame(json, progress);
                }
                Item::Ping(payload) => {
                    answer = pong(payload);
                    return Ok(());
                }
            };
            let step = stream
                .decoder
                .follow(&mut progress.state, encoding, message, tally)?;
            let now = Instant::now();
            progress.heard_at = now;
            for frame in &step.frames {
                if let Frame::Bye(bye) = frame {
                    progress.retry_ms = Some(bye.retry_ms);
                    bail!(StreamEnded(format!("turned away: {:?}", bye.reason)));
                }
                let is_first = matches!(frame, Frame::Full(_)) && progress.held_since.is_none();
                if is_first {
                    progress.held_since = Some(now);
                }
                if *role == Role::Reference {
                    stream.is_checked = true;
                    continue;
                }
                tally.frames += 1;
                if is_first {
                    progress.held_marker = Some(held_count.clone());
                    tally.connects += 1;
                    tally.connect_ms.record(now - progress.dialled_at);
                    lost_at
                        .take()
                        .into_iter()
                        .for_each(|lost_at| tally.outage_ms.record(now - lost_at));
                    continue;
                }
                tally.skips +=
                    u64::from(matches!(frame, Frame::Full(_)) && !stream.has_only_full_frames);
                if *role == Role::Plain {
                    tally
                        .generator_delay_ms
                        .record(now.duration_since(*caught_up_at));
                    record_latency(
                        frame,
                        &stream.gateways[*gateway],
                        options.delay,
                        *scores_are_times,
                        tally,
                    );
                }
            }
            Ok(())
        };
        let received = socket.receive(buffer, &mut bytes, |bytes| framing.push(bytes, &mut take));
        if *role != Role::Reference {
            tally.bytes += bytes;
        }
        received.and_then(|()| Ok(socket.send(&answer)?))
    }

    /// Counts the failure, and returns how long to wait before reconnecting.
    pub fn fail(
        &mut self,
        error: &anyhow::Error,
        stream: &mut Stream,
        tally: &mut Tally,
        now: Instant,
    ) -> Duration {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        tally.gaps += u64::from(kind.is_none() && !error.is::<StreamEnded>());
        tally.disconnects += u64::from(self.is_held());
        let is_closed = matches!(
            kind,
            Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
        );
        let cause = if is_closed {
            "the connection closed".to_owned()
        } else {
            error.to_string()
        };
        let whose = if self.role == Role::Reference {
            " (the extra connection for checking boards)"
        } else {
            ""
        };
        count(&mut tally.errors, &(cause + whose), 1);
        if kind == Some(ErrorKind::ConnectionRefused)
            && self
                .gateway
                .is_some_and(|gateway| stream.mark_down(gateway, now))
        {
            self.leave();
            return Duration::ZERO;
        }
        self.cut_off(now)
    }

    /// Closes the connection, and returns how long to wait before reconnecting.
    pub fn cut_off(&mut self, now: Instant) -> Duration {
        let (held_since, retry_ms) = self
            .connection
            .as_ref()
            .map_or((None, None), |(.., progress)| {
                (progress.held_since, progress.retry_ms)
            });
        self.leave();
        self.lost_at = held_since.map(|_| now).or(self.lost_at);
        self.backoff.wait(
            held_since.map_or(Duration::ZERO, |since| now.duration_since(since)),
            retry_ms,
            fastrand::f64(),
        )
    }

    pub fn leave(&mut self) {
        (self.connection, self.gateway) = (None, None);
    }
}

fn apply_player_frame(json: &[u8], progress: &mut StreamState) -> anyhow::Result<()> {
    let frame = serde_json::from_slice(json)
        .ok()
        .context("a frame is not the stream's JSON")?;
    ensure!(
        progress.state.board().is_some(),
        "a frame about a player came before the board"
    );
    progress
        .followed
        .apply(&frame)
        .ok()
        .context("a frame about a player does not follow from the one before")
}

/// Records how late a frame came. `delay` is the viewer's own, on top of any in the gateway's address.
fn record_latency(
    frame: &Frame,
    gateway: &Gateway,
    delay: Duration,
    scores_are_times: bool,
    tally: &mut Tally,
) {
    let version = match frame {
        Frame::Full(full) => full.version,
        Frame::Diff(diff) => diff.version,
        _ => return,
    };
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .saturating_sub(delay);
    let since = |ms: u64, latency_offset_ms| {
        now.saturating_sub(Duration::from_millis(
            ms.saturating_add_signed(latency_offset_ms),
        ))
    };
    tally
        .latency_ms
        .record(since(version.0, gateway.latency_offset_ms));
    let Frame::Diff(diff) = frame else { return };
    tally.longest_step_ms = tally.longest_step_ms.max(version.0 - diff.base.0);
    if !scores_are_times {
        return;
    }
    // These times are by this machine's own clock.
    let written = diff
        .diff
        .changes
        .iter()
        .filter_map(|change| change.row.score.finite());
    let delay_ms = gateway.latency_offset_ms + gateway.endpoint.clock_offset_ms;
    written.for_each(|ms| tally.write_latency_ms.record(since(ms as u64, delay_ms)));
}
