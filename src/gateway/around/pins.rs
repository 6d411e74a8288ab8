//! The players that one viewer follows.

use std::{slice, sync::Arc};

use super::{
    context::SweepContext,
    pin_update::{Pin, PinUpdate},
    tracker::Tracker,
};
use crate::gateway::clock::{self, Millis};

/// A player whom a viewer asks to follow.
pub struct PinRequest<'a> {
    /// The id that the player's row has.
    pub id: &'a str,
    /// The text that the viewer gave.
    pub asked: &'a str,
    /// The viewer's token exempts this player from shedding.
    pub has_priority: bool,
}

/// Dropping it tells the tracker that these players have one viewer less.
pub struct Pins {
    tracker: Arc<Tracker>,
    list: PinList,
}

const _: () = assert!(
    size_of::<Option<Pins>>() <= 32,
    "a million viewers pay for each byte"
);

/// Most viewers have one pin, which then needs no allocation. A `SmallVec` would be eight bytes larger.
enum PinList {
    One(Pin),
    Many(Box<[Pin]>),
}

impl PinList {
    fn as_mut_slice(&mut self) -> &mut [Pin] {
        match self {
            Self::One(pin) => slice::from_mut(pin),
            Self::Many(pins) => pins,
        }
    }
}

impl Pins {
    pub fn new(
        tracker: Arc<Tracker>,
        requests: &[PinRequest],
        radius: usize,
        delay: Millis,
    ) -> Self {
        let mut state = tracker.state.write();
        state.longest_delay = state.longest_delay.max(delay);
        let mut pin = |request: &PinRequest| {
            let PinRequest {
                id,
                asked,
                has_priority,
            } = *request;
            let player = state.players.follow(id, asked, radius, has_priority);
            Pin::new(player, radius as u8, has_priority)
        };
        let list = match requests {
            [request] => PinList::One(pin(request)),
            _ => PinList::Many(requests.iter().map(pin).collect()),
        };
        drop(state);
        Self { tracker, list }
    }

    /// Calls `send` with the JSON of each frame that is due, using `json` as a buffer.
    ///
    /// The viewer must be sent all of these frames, after the board of `context`.
    pub fn catch_up(
        &mut self,
        context: &SweepContext,
        now: Millis,
        json: &mut Vec<u8>,
        mut send: impl FnMut(&[u8]),
    ) {
        let state = self.tracker.state.read();
        let time = now - clock::millis(context.options.delay);
        context.with_top(|top| {
            for (pin_number, pin) in self.list.as_mut_slice().iter_mut().enumerate() {
                json.clear();
                let update = PinUpdate {
                    state: &state,
                    context,
                    top,
                    time,
                    player: &state.players[pin.player],
                    pin_number,
                    pin,
                    json,
                };
                update.write();
                if !json.is_empty() {
                    send(json);
                }
            }
        });
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        let mut state = self.tracker.state.write();
        let now = clock::now();
        for pin in self.list.as_mut_slice() {
            state.players.unfollow(pin.player, pin.has_priority, now);
        }
    }
}
