//! One parked socket. It owns a buffer only while a frame is half written or half read.

use std::{cell::Cell, io::ErrorKind, ops::Range};

use bytes::{Buf, Bytes};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{
    conduit::Conduit,
    pace::{Now, Pace},
};
use crate::{
    gateway::{
        Busy,
        wire::{self, Compression, Encoding, Inbound, Received, Update, Variant},
    },
    metrics::METRICS,
};

/// The closes of a drain are spread already, so each viewer may return almost at once.
const DISMISSED_RETRY_MS: Range<u64> = 100..1100;

thread_local! {
    // Counted per thread and reported in batches, so that cores do not fight over a counter with each send.
    static FRAMES: Cell<u64> = const { Cell::new(0) };
    static BYTES: Cell<u64> = const { Cell::new(0) };
}

pub fn report_traffic() {
    METRICS.frames.inc_by(FRAMES.take());
    METRICS.sent_bytes.inc_by(BYTES.take());
}

/// The connection is over and its viewer should be dropped.
pub struct Gone;

pub struct Viewer {
    conduit: Conduit,
    pace: Pace,
    unsent: Option<Box<Unsent>>,
    inbound: Option<Box<Inbound>>,
}

const _: () = assert!(size_of::<Viewer>() - size_of::<Conduit>() <= 40, "a million viewers pay for each byte");

#[derive(Default)]
struct Unsent {
    /// The end of a frame that has been begun. It goes out before anything else.
    rest: Bytes,
    /// A pong, a close or a `bye`. A newer one replaces it, as RFC 6455 allows.
    control: Bytes,
}

impl Viewer {
    /// A viewer whose first write is `greeting` and then the whole board.
    pub fn new(conduit: Conduit, greeting: &[u8], update: &Update, now: Now) -> Self {
        let encoding = conduit.encoding;
        let rest = [greeting, update.bytes(encoding, Variant::Full, false)].concat().into();
        let pace = Pace::new(update.number, matches!(encoding, Encoding::WebSocket(_)), fastrand::f32(), now);
        Self { conduit, pace, unsent: Some(Box::new(Unsent { rest, control: Bytes::new() })), inbound: None }
    }

    pub fn is_closing(&self) -> bool {
        self.pace.is_closing()
    }

    /// The viewer's turn in a sweep, which is also its only timer. A stalled viewer costs no system call.
    pub fn visit(&mut self, update: &Update, now: Now) -> Result<(), Gone> {
        if self.pace.has_timed_out(now) {
            self.conduit.reset_when_dropped();
            return Err(Gone);
        }
        if self.pace.is_blocked() { Ok(()) } else { self.write(update, now) }
    }

    /// Writes what is owed, and then whatever brings the viewer up to `update`.
    pub fn write(&mut self, update: &Update, now: Now) -> Result<(), Gone> {
        if !self.finish_unsent(now)? {
            return Ok(());
        }
        let Some(delivery) = self.pace.due(update.number, now) else { return Ok(()) };
        let bytes = update.bytes(self.conduit.encoding, delivery.variant, delivery.with_ping);
        let sent = self.send(bytes, now)?;
        if sent > 0 {
            self.pace.delivered(update.number, delivery, now);
            FRAMES.set(FRAMES.get() + 1);
            if let Variant::After { missed } = delivery.variant {
                METRICS.lag_skips.inc_by(missed.into());
            }
            if sent < bytes.len() {
                self.unsent.get_or_insert_default().rest = bytes.slice(sent..);
            }
        }
        Ok(())
    }

    /// Says whether the way is clear for a new frame.
    fn finish_unsent(&mut self, now: Now) -> Result<bool, Gone> {
        if self.unsent.is_none() && !self.conduit.has_unsent() {
            return Ok(true);
        }
        let mut unsent = self.unsent.take().unwrap_or_default();
        unsent.rest.advance(self.send(&unsent.rest, now)?);
        if unsent.rest.is_empty() && !unsent.control.is_empty() {
            let sent = self.send(&unsent.control, now)?;
            if sent > 0 {
                unsent.rest = std::mem::take(&mut unsent.control).slice(sent..);
            }
        }
        if self.pace.is_blocked() {
            self.unsent = Some(unsent);
            return Ok(false);
        }
        if self.pace.is_closing() {
            // Closing outright with input unread would reset the connection, and could destroy the last frame.
            self.conduit.finish().map_err(|_| Gone)?;
        }
        Ok(true)
    }

    /// Sends until done or refused, and returns how much was taken.
    fn send(&mut self, bytes: &[u8], now: Now) -> Result<usize, Gone> {
        let (taken, written) = self.conduit.send(bytes).map_err(|_| Gone)?;
        BYTES.set(BYTES.get() + written as u64);
        self.pace.wrote(written > 0, taken < bytes.len() || self.conduit.has_unsent(), now);
        Ok(taken)
    }

    /// Reads what has arrived. Call `write` afterwards: there may be something to answer.
    pub fn read(&mut self, buffer: &mut [u8], has_hung_up: bool, now: Now) -> Result<(), Gone> {
        // Once closing, input is left in the kernel, where it soon stops a flood. After a hang-up it is finite.
        while has_hung_up || !self.pace.is_closing() {
            let input = match self.conduit.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                read => read.map_err(|_| Gone)?,
            };
            self.take_input(&input.bytes, now)?;
            if input.is_last {
                return Err(Gone);
            }
            if input.is_all && !has_hung_up {
                break;
            }
        }
        Ok(())
    }

    pub fn take_input(&mut self, bytes: &[u8], now: Now) -> Result<(), Gone> {
        let Encoding::WebSocket(compression) = self.conduit.encoding else {
            return if self.pace.allows_input(now) { Ok(()) } else { Err(Gone) };
        };
        let mut inbound = self.inbound.take().map_or_else(Inbound::default, |inbound| *inbound);
        inbound.push(bytes);
        while !self.pace.is_closing()
            && let Some(received) = inbound.next(compression != Compression::Off)
        {
            match received {
                Received::End(code, reason) => self.close(code, reason, now)?,
                _ if !self.pace.allows_input(now) => self.close(Some(CloseCode::Policy), "too many frames", now)?,
                Received::Ping(payload) => self.send_control(wire::pong_frame(&payload), now)?,
                Received::Pong(payload) if payload == wire::PING_PAYLOAD => self.pace.pong(now),
                Received::Pong(_) | Received::Data => {}
            }
        }
        if !inbound.is_idle() && !self.pace.is_closing() {
            self.inbound = Some(Box::new(inbound));
        }
        Ok(())
    }

    /// Tells the viewer to go to another gateway.
    pub fn dismiss(&mut self, now: Now) -> Result<(), Gone> {
        self.pace.close(now);
        self.send_control(wire::goodbye(self.conduit.encoding, Busy::Draining, fastrand::u64(DISMISSED_RETRY_MS)), now)
    }

    fn close(&mut self, code: Option<CloseCode>, reason: &str, now: Now) -> Result<(), Gone> {
        self.pace.close(now);
        self.send_control(wire::close_frame(code, reason), now)
    }

    fn send_control(&mut self, frame: Vec<u8>, now: Now) -> Result<(), Gone> {
        self.unsent.get_or_insert_default().control = frame.into();
        self.finish_unsent(now).map(drop)
    }
}
