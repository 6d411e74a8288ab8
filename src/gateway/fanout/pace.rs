//! Tracks how far one viewer has followed its view, and decides what it gets next. No sockets and no clock.
//!
//! There is no queue. A viewer that has the update before the current one gets the current one's frame. Any other gets
//! one frame that brings it to the newest board.

use crate::gateway::{
    clock::{Millis, millis},
    limits::Timeouts,
    wire::Variant,
};

/// Tenths of a second on the gateway's clock. Four bytes of them last for 13 years.
pub type Tenths = u32;

pub const fn tenths(ms: Millis) -> Tenths {
    (ms / 100) as Tenths
}

/// How long a closing peer has to hang up.
const CLOSE_WAIT: Tenths = 20;
/// A client may send this many frames at once, and then ten a second.
const INPUT_BURST: Tenths = 100;

/// The current time, with the timeouts in the same unit. It is worked out once for many viewers.
#[derive(Clone, Copy)]
pub struct Now {
    pub millis: Millis,
    time: Tenths,
    ping_every: Tenths,
    pong_within: Tenths,
    give_up_after: Tenths,
}

impl Now {
    pub fn new(now: Millis, timeouts: &Timeouts) -> Self {
        let span = |duration| tenths(millis(duration));
        Self {
            millis: now,
            time: tenths(now),
            ping_every: span(timeouts.ping_every),
            pong_within: span(timeouts.pong_within),
            give_up_after: span(timeouts.give_up_after),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// SSE has no pings.
    Unpinged,
    PingDue,
    Pinged,
    Closing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub variant: Variant,
    pub with_ping: bool,
}

#[derive(Debug)]
pub struct Pace {
    /// The number of the last update that was sent.
    last_update: u32,
    /// How many of the view's frames in a row have gone through the viewer's decompressor.
    streak: u8,
    is_blocked: bool,
    /// When the socket last took bytes, or first refused them.
    progress_at: Tenths,
    phase: Phase,
    /// When the ping is due, when it was sent, or when closing began. Inside `Phase` it would take four bytes more.
    phase_at: Tenths,
    /// When the input so far would have finished arriving at the allowed rate.
    input_caught_up_at: Tenths,
}

impl Pace {
    /// Returns the pace of a viewer that has just been sent the update `last_update` in full. `stagger` (0 to 1)
    /// spreads a crowd's pings over time.
    pub fn new(last_update: u32, can_ping: bool, stagger: f32, now: Now) -> Self {
        let first_ping = now.time + (now.ping_every as f32 * stagger) as Tenths;
        let phase = if can_ping {
            Phase::PingDue
        } else {
            Phase::Unpinged
        };
        Self {
            last_update,
            streak: 0,
            is_blocked: false,
            progress_at: now.time,
            phase,
            phase_at: first_ping,
            input_caught_up_at: 0,
        }
    }

    pub fn takes_frames(&self, now: Now) -> bool {
        match self.phase {
            Phase::Closing => false,
            // Proxies and the viewer's own buffers hide lag that the socket does not show.
            Phase::Pinged => now.time - self.phase_at < now.pong_within,
            Phase::PingDue | Phase::Unpinged => true,
        }
    }

    /// Records that something other than the view's frames has gone through the viewer's decompressor.
    pub fn break_streak(&mut self) {
        self.streak = 0;
    }

    /// Returns what to send, given that the view is at update `current`.
    pub fn due(&self, current: u32, now: Now) -> Option<Delivery> {
        if !self.takes_frames(now) {
            return None;
        }
        let with_ping = self.phase == Phase::PingDue && now.time >= self.phase_at;
        match current.wrapping_sub(self.last_update) {
            0 => None,
            1 => Some(Delivery {
                variant: Variant::Next {
                    streak: self.streak,
                },
                with_ping,
            }),
            behind => Some(Delivery {
                variant: Variant::After { missed: behind - 1 },
                with_ping,
            }),
        }
    }

    /// Records that the socket took at least the start of a delivery. The rest will follow before anything else.
    pub fn delivered(&mut self, current: u32, delivery: Delivery, now: Now) {
        self.last_update = current;
        self.streak = if let Variant::Next { .. } = delivery.variant {
            self.streak.saturating_add(1)
        } else {
            0
        };
        if delivery.with_ping {
            self.phase = Phase::Pinged;
            self.phase_at = now.time;
        }
    }

    pub fn wrote(&mut self, made_progress: bool, is_blocked: bool, now: Now) {
        if made_progress || !self.is_blocked {
            self.progress_at = now.time;
        }
        self.is_blocked = is_blocked;
    }

    /// Returns true while the socket is full. The poll reports when it has room again.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    pub fn pong(&mut self, now: Now) {
        if self.phase == Phase::Pinged {
            self.phase = Phase::PingDue;
            self.phase_at += now.ping_every;
        }
    }

    /// Counts one piece of input. Returns true if the client is still within its allowed rate.
    pub fn allows_input(&mut self, now: Now) -> bool {
        self.input_caught_up_at = self.input_caught_up_at.max(now.time) + 1;
        self.input_caught_up_at - now.time <= INPUT_BURST
    }

    pub fn close(&mut self, now: Now) {
        self.phase = Phase::Closing;
        self.phase_at = now.time;
    }

    pub fn is_closing(&self) -> bool {
        self.phase == Phase::Closing
    }

    pub fn has_timed_out(&self, now: Now) -> bool {
        let is_unanswered = match self.phase {
            Phase::Pinged => now.time - self.phase_at >= now.give_up_after,
            Phase::Closing => now.time - self.phase_at >= CLOSE_WAIT,
            Phase::PingDue | Phase::Unpinged => false,
        };
        is_unanswered || (self.is_blocked && now.time - self.progress_at >= now.give_up_after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(number: u32) -> Now {
        Now::new(Millis::from(number) * 1000, &Timeouts::default())
    }

    /// Offers update `number` at that second, and has the socket take it.
    fn offer(pace: &mut Pace, number: u32) -> Option<Delivery> {
        pace.due(number, second(number))
            .inspect(|&delivery| pace.delivered(number, delivery, second(number)))
    }

    #[test]
    fn a_skip_brings_one_frame_and_restarts_the_streak() {
        let mut pace = Pace::new(0, false, 0.0, second(0));
        let variants =
            [1, 2, 2, 4, 5].map(|number| offer(&mut pace, number).map(|delivery| delivery.variant));
        let next = |streak| Some(Variant::Next { streak });
        assert_eq!(
            variants,
            [
                next(0),
                next(1),
                None,
                Some(Variant::After { missed: 1 }),
                next(0)
            ]
        );
    }

    #[test]
    fn the_update_number_may_wrap() {
        let pace = Pace::new(u32::MAX, false, 0.0, second(0));
        assert_eq!(
            pace.due(0, second(1)).unwrap().variant,
            Variant::Next { streak: 0 }
        );
    }

    #[test]
    fn pings_ride_along_every_fifteen_seconds() {
        let mut pace = Pace::new(0, true, 0.2, second(0));
        let pinged = (1..40).filter(|&number| {
            let with_ping = offer(&mut pace, number).unwrap().with_ping;
            pace.pong(second(number));
            with_ping
        });
        assert_eq!(pinged.collect::<Vec<_>>(), [3, 18, 33]);
    }

    #[test]
    fn an_unanswered_ping_is_lag_after_ten_seconds_and_the_end_after_sixty() {
        let mut pace = Pace::new(0, true, 0.0, second(0));
        assert_eq!(
            (1..60)
                .filter_map(|number| offer(&mut pace, number))
                .count(),
            10
        );
        assert!(!pace.has_timed_out(second(60)) && pace.has_timed_out(second(61)));
        pace.pong(second(60));
        assert_eq!(
            offer(&mut pace, 60).unwrap().variant,
            Variant::After { missed: 49 }
        );
    }

    #[test]
    fn only_progress_puts_off_the_timeout_of_a_blocked_socket() {
        let mut pace = Pace::new(0, false, 0.0, second(0));
        pace.wrote(false, true, second(100));
        pace.wrote(false, true, second(130));
        assert!(!pace.has_timed_out(second(159)) && pace.has_timed_out(second(160)));
        pace.wrote(true, true, second(159));
        assert!(!pace.has_timed_out(second(160)));
    }

    #[test]
    fn input_is_limited_to_a_burst_and_then_ten_a_second() {
        let allowed =
            |pace: &mut Pace, at| (0..).take_while(|_| pace.allows_input(second(at))).count();
        let mut pace = Pace::new(0, true, 0.0, second(0));
        assert_eq!(allowed(&mut pace, 50), 100);
        assert!((51..500).all(|at| (0..9).all(|_| pace.allows_input(second(at)))));
    }
}
