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
    framing::{Ended, Framing, Item, pong},
    history::History,
    link::Link,
    stream::{Gateway, Stream},
};
use crate::{
    plan::Wishes,
    report::{Tally, count},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Its latency is its own doing, and is not counted.
    Slow,
    /// Brings the server's own board for each version, and is not counted as a viewer.
    Witness,
}

/// What all of a worker's viewers use.
pub struct Shared {
    pub tally: Tally,
    pub buffer: Box<[u8]>,
    /// Each viewer that is held has a reference, so they are counted without a visit to each.
    pub seats: Rc<()>,
    pub scores_are_times: bool,
    /// No frame that is waiting now can have been there at this time.
    pub caught_up_at: Instant,
}

pub struct Viewer {
    pub role: Role,
    pub stream: usize,
    /// Among the stream's: where it is connected, or where it will go first.
    pub gateway: Option<usize>,
    pub wishes: Wishes,
    backoff: Backoff,
    lost_at: Option<Instant>,
    connection: Option<(Link, Framing, Progress)>,
}

struct Progress {
    history: Rc<History>,
    followed: PinnedPlayers,
    dialled_at: Instant,
    /// Since the first frame.
    held_since: Option<Instant>,
    seat: Option<Rc<()>>,
    heard_at: Instant,
    retry_ms: Option<u64>,
}

impl Viewer {
    pub fn new(role: Role, stream: usize, gateway: usize, wishes: Wishes) -> Self {
        Self {
            role,
            stream,
            wishes,
            gateway: Some(gateway),
            backoff: Backoff::default(),
            lost_at: None,
            connection: None,
        }
    }

    pub fn board(&self) -> Option<&FullFrame> {
        self.connection.as_ref()?.2.history.board()
    }

    pub fn is_held(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|(.., progress)| progress.seat.is_some())
    }

    pub fn begin(&mut self, link: Link, stream: &Stream, now: Instant) {
        let history = stream.histories.root.clone();
        let progress = Progress {
            history,
            followed: PinnedPlayers::default(),
            dialled_at: now,
            held_since: None,
            seat: None,
            heard_at: now,
            retry_ms: None,
        };
        self.connection = Some((link, Framing::default(), progress));
    }

    /// As the browser client does, it gives up after two heartbeats.
    pub fn has_gone_silent(&self, now: Instant) -> bool {
        let allowed = self.board().map_or(FIRST_FRAME_WAIT, |board| {
            Duration::from_millis(board.heartbeat_ms.saturating_mul(2).saturating_add(1000))
        });
        self.connection
            .as_ref()
            .is_some_and(|(.., progress)| now.duration_since(progress.heard_at) > allowed)
    }

    /// A server that has frozen sends nobody a newer board, so an overdue heartbeat counts too.
    pub fn is_behind(&self, stream: &Stream) -> bool {
        let Some((board, (.., progress))) = self.board().zip(self.connection.as_ref()) else {
            return false;
        };
        let is_overdue =
            progress.heard_at.elapsed() > Duration::from_millis(board.heartbeat_ms).mul_f64(1.25);
        self.role == Role::Plain
            && (is_overdue || stream.histories.is_behind(board, self.wishes.delay))
    }

    /// Says in a word what a viewer with a pin is shown: `shown`, or the reason why not.
    pub fn state_of_pin(&self) -> Option<String> {
        self.wishes.pin.as_ref()?;
        let (board, (.., progress)) = self.board().zip(self.connection.as_ref())?;
        Some(
            match progress.followed.get(0, board).map(|around| around.me) {
                Some(Ok(_)) => "shown".to_owned(),
                Some(Err(reason)) => serde_json::json!(reason).as_str()?.to_owned(),
                None => "never told".to_owned(),
            },
        )
    }

    /// Reads what has arrived, and sends what is owed.
    pub fn attend(&mut self, stream: &mut Stream, shared: &mut Shared) -> anyhow::Result<()> {
        let Self {
            role,
            gateway: Some(gateway),
            wishes,
            lost_at,
            connection: Some((link, framing, progress)),
            ..
        } = self
        else {
            return Ok(());
        };
        let Shared {
            tally,
            buffer,
            seats,
            scores_are_times,
            caught_up_at,
        } = shared;
        let (mut answer, mut bytes) = (Vec::new(), 0);
        let mut take = |item: Item| {
            let (form, message) = match item {
                Item::Message(form, message) => (form, message),
                Item::Personal(json, is_in_gzip) => {
                    if is_in_gzip {
                        stream.histories.forget_window(&mut progress.history);
                    }
                    tally.around_frames += 1;
                    return take_personal(json, progress);
                }
                Item::Ping(payload) => {
                    answer = pong(payload);
                    return Ok(());
                }
            };
            let step = stream
                .histories
                .follow(&mut progress.history, form, message, tally)?;
            let now = Instant::now();
            progress.heard_at = now;
            for frame in &step.frames {
                if let Frame::Bye(bye) = frame {
                    progress.retry_ms = Some(bye.retry_ms);
                    bail!(Ended(format!("turned away: {:?}", bye.reason)));
                }
                let is_first = matches!(frame, Frame::Full(_)) && progress.held_since.is_none();
                if is_first {
                    progress.held_since = Some(now);
                }
                if *role == Role::Witness {
                    stream.is_checked = true;
                    continue;
                }
                tally.frames += 1;
                if is_first {
                    progress.seat = Some(seats.clone());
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
                    time(
                        frame,
                        &stream.gateways[*gateway],
                        wishes.delay,
                        *scores_are_times,
                        tally,
                    );
                }
            }
            Ok(())
        };
        let received = link.receive(buffer, &mut bytes, |bytes| framing.push(bytes, &mut take));
        if *role != Role::Witness {
            tally.bytes += bytes;
        }
        received.and_then(|()| Ok(link.send(&answer)?))
    }

    /// Counts the failure, and says how long to wait.
    pub fn fail(
        &mut self,
        error: &anyhow::Error,
        stream: &mut Stream,
        tally: &mut Tally,
        now: Instant,
    ) -> Duration {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        tally.gaps += u64::from(kind.is_none() && !error.is::<Ended>());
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
        let whose = if self.role == Role::Witness {
            " (the extra connection for checking boards)"
        } else {
            ""
        };
        count(&mut tally.errors, &(cause + whose), 1);
        let refuser = self
            .gateway
            .filter(|_| kind == Some(ErrorKind::ConnectionRefused));
        if refuser.is_some_and(|gateway| stream.mark_down(gateway, now)) {
            self.leave();
            return Duration::ZERO;
        }
        self.cut_off(now)
    }

    /// Says how long to wait.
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

fn take_personal(json: &[u8], progress: &mut Progress) -> anyhow::Result<()> {
    let frame = serde_json::from_slice(json)
        .ok()
        .context("a frame is not the stream's JSON")?;
    ensure!(
        progress.history.board().is_some(),
        "a frame about a player came before the board"
    );
    progress
        .followed
        .apply(&frame)
        .ok()
        .context("a frame about a player does not follow from the one before")
}

/// `delay` is the viewer's own, on top of any in the gateway's address.
fn time(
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
    let since = |ms: u64, allowance_ms| {
        now.saturating_sub(Duration::from_millis(
            ms.saturating_add_signed(allowance_ms),
        ))
    };
    tally
        .latency_ms
        .record(since(version.0, gateway.allowance_ms));
    let Frame::Diff(diff) = frame else { return };
    tally.longest_step_ms = tally.longest_step_ms.max(version.0 - diff.base.0);
    // These times are by this machine's own clock.
    let written = diff
        .diff
        .changes
        .iter()
        .filter(|_| scores_are_times)
        .filter_map(|change| change.row.score.finite());
    let delay_ms = gateway.allowance_ms + gateway.endpoint.clock_offset_ms;
    written.for_each(|ms| tally.write_latency_ms.record(since(ms as u64, delay_ms)));
}
