//! One parked socket. It owns a buffer only while a frame is half written or half read.

use std::{
    cell::{Cell, RefCell},
    io::ErrorKind,
    ops::Range,
};

use bytes::{Buf, Bytes};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{
    audience::Broadcast,
    pace::{Delivery, Now, Pace},
    socket::ViewerSocket,
};
use crate::{
    gateway::{
        address_usage::AddressKey,
        around::Pins,
        refusal::Busy,
        wire::{
            self, Checksum, Compression, Encoding, Inbound, Preamble, Received, Update, Variant,
        },
    },
    metrics::METRICS,
};

/// A drain already spreads its closes over time, so each viewer may reconnect almost at once.
const DISMISSED_RETRY_MS: Range<u64> = 100..1100;
/// An evicted viewer will find no room here soon, but may find some on another gateway.
const EVICTED_RETRY_MS: Range<u64> = 2000..10_000;

thread_local! {
    // Traffic is counted per thread and reported in batches, so that cores do not contend for a counter with each send.
    static FRAMES: Cell<u64> = const { Cell::new(0) };
    static BYTES: Cell<u64> = const { Cell::new(0) };
    // These buffers take the JSON of one frame about a pin, and all the bytes of one viewer's send.
    static SCRATCH: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

pub fn report_traffic() {
    METRICS.frames.inc_by(FRAMES.take());
    METRICS.sent_bytes.inc_by(BYTES.take());
}

/// The connection is over and its viewer should be dropped.
pub struct Disconnected;

pub struct Viewer {
    socket: ViewerSocket,
    pace: Pace,
    /// It is `None` for a token holder, who is never evicted.
    pub address: Option<AddressKey>,
    /// On a gzip stream, this is the checksum of all that has been sent.
    checksum: Checksum,
    buffers: Option<Box<Buffers>>,
}

const _: () = assert!(
    size_of::<Viewer>() - size_of::<ViewerSocket>() <= 40,
    "a million viewers pay for each byte"
);

/// Both directions are behind one pointer, since a viewer seldom needs either.
#[derive(Default)]
struct Buffers {
    unsent: Option<Unsent>,
    inbound: Option<Box<Inbound>>,
}

#[derive(Default)]
struct Unsent {
    /// The rest of a frame that is partly sent. It goes out before anything else.
    rest: Bytes,
    /// A pong, a close or a `bye`. A newer one replaces it, as RFC 6455 allows.
    control: Bytes,
}

impl Viewer {
    /// Returns a viewer whose first write will be `preamble` and then the whole board.
    pub fn new(
        socket: ViewerSocket,
        address: Option<AddressKey>,
        preamble: &Preamble,
        update: &Update,
        now: Now,
    ) -> Self {
        let encoding = socket.encoding;
        let rest = [
            &preamble.bytes[..],
            update.bytes(encoding, Variant::Full, false),
        ]
        .concat()
        .into();
        let mut checksum = preamble.checksum;
        update.add_to_checksum(&mut checksum, encoding, Variant::Full);
        let pace = Pace::new(
            update.number,
            matches!(encoding, Encoding::WebSocket(_)),
            fastrand::f32(),
            now,
        );
        let buffers = Buffers {
            unsent: Some(Unsent {
                rest,
                control: Bytes::new(),
            }),
            inbound: None,
        };
        Self {
            socket,
            pace,
            address,
            checksum,
            buffers: Some(Box::new(buffers)),
        }
    }

    fn buffers(&mut self) -> &mut Buffers {
        self.buffers.get_or_insert_default()
    }

    fn free_empty_buffers(&mut self) {
        self.buffers
            .take_if(|buffers| buffers.unsent.is_none() && buffers.inbound.is_none());
    }

    pub fn is_closing(&self) -> bool {
        self.pace.is_closing()
    }

    pub fn is_blocked(&self) -> bool {
        self.pace.is_blocked()
    }

    /// Gives the viewer its turn in a sweep. Timeouts are checked here too, since a viewer has no timer. A stalled
    /// viewer costs no system call.
    pub fn visit(
        &mut self,
        broadcast: &Broadcast,
        pins: Option<&mut Pins>,
        now: Now,
    ) -> Result<(), Disconnected> {
        if self.pace.has_timed_out(now) {
            self.socket.reset_when_dropped();
            return Err(Disconnected);
        }
        if self.pace.is_blocked() {
            Ok(())
        } else {
            self.write(broadcast, pins, now)
        }
    }

    /// Writes what is still unsent, and then whatever brings the viewer up to date with `broadcast`.
    pub fn write(
        &mut self,
        broadcast: &Broadcast,
        pins: Option<&mut Pins>,
        now: Now,
    ) -> Result<(), Disconnected> {
        if !self.finish_unsent(now)? {
            return Ok(());
        }
        let update = &broadcast.update;
        let delivery = self.pace.due(update.number, now);
        if let Some(pins) = pins
            && self.pace.takes_frames(now)
        {
            return SCRATCH.with_borrow_mut(|scratch| {
                self.write_with_pins(broadcast, delivery, pins, scratch, now)
            });
        }
        let Some(delivery) = delivery else {
            return Ok(());
        };
        let bytes = update.bytes(self.socket.encoding, delivery.variant, delivery.with_ping);
        let sent = self.send(bytes, now)?;
        if sent > 0 {
            self.record_delivery(update, delivery, now);
            if sent < bytes.len() {
                self.buffers().unsent.get_or_insert_default().rest = bytes.slice(sent..);
            }
        }
        Ok(())
    }

    /// Sends the shared frame and the frames about pins in one `send`.
    ///
    /// Making the frames about pins cannot be undone, so what the socket refuses is kept. That is at most one tick's
    /// frames, since no more are made while any are unsent.
    fn write_with_pins(
        &mut self,
        broadcast: &Broadcast,
        delivery: Option<Delivery>,
        pins: &mut Pins,
        [json, bytes]: &mut [Vec<u8>; 2],
        now: Now,
    ) -> Result<(), Disconnected> {
        let encoding = self.socket.encoding;
        bytes.clear();
        if let Some(delivery) = delivery {
            bytes.extend_from_slice(broadcast.update.bytes(
                encoding,
                delivery.variant,
                delivery.with_ping,
            ));
            self.record_delivery(&broadcast.update, delivery, now);
        }
        pins.catch_up(&broadcast.context, now.millis, json, |json| {
            wire::append_personal(bytes, json, encoding, &mut self.checksum);
            if wire::personal_frames_reset_the_dictionary(encoding) {
                self.pace.break_streak();
            }
        });
        let sent = if bytes.is_empty() {
            0
        } else {
            self.send(bytes, now)?
        };
        if sent < bytes.len() {
            self.buffers().unsent.get_or_insert_default().rest =
                Bytes::copy_from_slice(&bytes[sent..]);
        }
        Ok(())
    }

    fn record_delivery(&mut self, update: &Update, delivery: Delivery, now: Now) {
        self.pace.delivered(update.number, delivery, now);
        update.add_to_checksum(&mut self.checksum, self.socket.encoding, delivery.variant);
        FRAMES.set(FRAMES.get() + 1);
        if let Variant::After { missed } = delivery.variant {
            METRICS.lag_skips.inc_by(missed.into());
        }
    }

    /// Sends what is left of earlier frames. Returns true if nothing is left, so that a new frame may follow.
    fn finish_unsent(&mut self, now: Now) -> Result<bool, Disconnected> {
        if self
            .buffers
            .as_ref()
            .is_none_or(|buffers| buffers.unsent.is_none())
            && !self.socket.has_unsent()
        {
            return Ok(true);
        }
        let mut unsent = self.buffers().unsent.take().unwrap_or_default();
        unsent.rest.advance(self.send(&unsent.rest, now)?);
        if unsent.rest.is_empty() && !unsent.control.is_empty() {
            let sent = self.send(&unsent.control, now)?;
            if sent > 0 {
                unsent.rest = std::mem::take(&mut unsent.control).slice(sent..);
            }
        }
        if self.pace.is_blocked() {
            self.buffers().unsent = Some(unsent);
            return Ok(false);
        }
        self.free_empty_buffers();
        if self.pace.is_closing() {
            // Closing outright with input unread would reset the connection, and could destroy the last frame.
            self.socket.finish().map_err(|_| Disconnected)?;
        }
        Ok(true)
    }

    /// Sends until all is sent or the socket is full, and returns how much was accepted.
    fn send(&mut self, bytes: &[u8], now: Now) -> Result<usize, Disconnected> {
        let (taken, written) = self.socket.send(bytes).map_err(|_| Disconnected)?;
        BYTES.set(BYTES.get() + written as u64);
        self.pace.wrote(
            written > 0,
            taken < bytes.len() || self.socket.has_unsent(),
            now,
        );
        Ok(taken)
    }

    /// Reads what has arrived. Call `write` afterwards: there may be something to answer.
    pub fn read(
        &mut self,
        buffer: &mut [u8],
        has_hung_up: bool,
        now: Now,
    ) -> Result<(), Disconnected> {
        // While closing, input is left in the kernel, whose full buffer soon stops a flood. After a hang-up there is
        // only so much left to read.
        while has_hung_up || !self.pace.is_closing() {
            let input = match self.socket.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                read => read.map_err(|_| Disconnected)?,
            };
            self.take_input(&input.bytes, now)?;
            if input.is_end_of_stream {
                return Err(Disconnected);
            }
            if input.is_drained && !has_hung_up {
                break;
            }
        }
        Ok(())
    }

    pub fn take_input(&mut self, bytes: &[u8], now: Now) -> Result<(), Disconnected> {
        let Encoding::WebSocket(compression) = self.socket.encoding else {
            return if self.pace.allows_input(now) {
                Ok(())
            } else {
                Err(Disconnected)
            };
        };
        let unfinished = self
            .buffers
            .as_mut()
            .and_then(|buffers| buffers.inbound.take());
        let mut inbound = unfinished.map_or_else(Inbound::default, |inbound| *inbound);
        inbound.push(bytes);
        while !self.pace.is_closing()
            && let Some(received) = inbound.next(compression != Compression::Off)
        {
            match received {
                Received::End(code, reason) => self.close(code, reason, now)?,
                _ if !self.pace.allows_input(now) => {
                    self.close(Some(CloseCode::Policy), "too many frames", now)?
                }
                Received::Ping(payload) => self.send_control(wire::pong_frame(&payload), now)?,
                Received::Pong(payload) if payload == wire::PING_PAYLOAD => self.pace.pong(now),
                Received::Pong(_) | Received::Data => {}
            }
        }
        if !inbound.is_idle() && !self.pace.is_closing() {
            self.buffers().inbound = Some(Box::new(inbound));
        }
        self.free_empty_buffers();
        Ok(())
    }

    /// Tells the viewer to go to another gateway.
    pub fn dismiss(&mut self, busy: Busy, now: Now) -> Result<(), Disconnected> {
        self.pace.close(now);
        let retry_ms = fastrand::u64(if busy == Busy::Draining {
            DISMISSED_RETRY_MS
        } else {
            EVICTED_RETRY_MS
        });
        self.send_control(
            wire::bye_and_close(self.socket.encoding, self.checksum, busy, retry_ms),
            now,
        )
    }

    fn close(
        &mut self,
        code: Option<CloseCode>,
        reason: &str,
        now: Now,
    ) -> Result<(), Disconnected> {
        self.pace.close(now);
        self.send_control(wire::close_frame(code, reason), now)
    }

    fn send_control(&mut self, frame: Vec<u8>, now: Now) -> Result<(), Disconnected> {
        self.buffers().unsent.get_or_insert_default().control = frame.into();
        self.finish_unsent(now).map(drop)
    }
}
