//! The players that one viewer follows: what the viewer has been told of each, and the frames that bring it up to date.

use std::{io::Write, sync::Arc};

use smallvec::SmallVec;

use super::{
    STRAINED_EVERY, Tracker,
    context::{SweepContext, Top},
    page::{Reading, Window},
    rows::RowStore,
    tracked::{Place, Player, Tracked},
};
use crate::{
    board::Ties,
    frame::{Absence, AroundFrame, AroundTopFrame, Frame, Rows, Standing, TOP, neighbours},
    gateway::{
        Moment,
        clock::{self, Millis},
        wire::FrameKind,
    },
    source::fingerprint,
};

const VECTOR_TAKES_ANYTHING: &str = "writing to a vector cannot fail";

/// What a viewer was last told of a player, in just enough detail to say what is new.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Absent(Absence),
    /// The viewer takes the rows from its own board.
    OnItsBoard,
    /// It was sent a frame with this fingerprint, of rows that no page has.
    Frame(u64),
    Window {
        page: u32,
        reading: u32,
        at: u16,
        redactions: u16,
    },
}

struct Pin {
    player: u32,
    has_priority: bool,
    told: Told,
}

/// Dropping it tells the tracker that these players have one viewer less.
pub struct Pins {
    tracker: Arc<Tracker>,
    radius: u8,
    pins: SmallVec<[Pin; 1]>,
}

/// A player whom a viewer asks to follow.
pub struct PinRequest<'a> {
    /// The id that the player's row has, and the text that the viewer gave.
    pub id: &'a str,
    pub asked: &'a str,
    pub has_priority: bool,
}

impl Pins {
    pub fn new(
        tracker: Arc<Tracker>,
        requests: &[PinRequest],
        radius: usize,
        delay: Millis,
    ) -> Self {
        let mut tracked = tracker.tracked.write();
        let pin = |&PinRequest {
                       id,
                       asked,
                       has_priority,
                   }: &PinRequest| {
            let player = tracked.follow(id, asked, radius, delay, has_priority) as u32;
            Pin {
                player,
                has_priority,
                told: Told::Nothing,
            }
        };
        let pins = requests.iter().map(pin).collect();
        drop(tracked);
        Self {
            tracker,
            radius: radius as u8,
            pins,
        }
    }

    /// Calls `send` with the JSON of each frame that is due. The viewer must get them all, after the scene's board.
    pub fn catch_up(
        &mut self,
        context: &SweepContext,
        now: Millis,
        json: &mut Vec<u8>,
        mut send: impl FnMut(&[u8]),
    ) {
        let tracked = self.tracker.tracked.read();
        let time = now - clock::millis(context.options.delay);
        context.with_top(|top| {
            for (number, pin) in self.pins.iter_mut().enumerate() {
                json.clear();
                let player = &tracked.players[pin.player as usize];
                let (radius, has_priority) = (self.radius.into(), pin.has_priority);
                Telling {
                    tracked: &tracked,
                    context,
                    top,
                    player,
                    number,
                    radius,
                    has_priority,
                    told: &mut pin.told,
                    json,
                }
                .tell(time);
                if !json.is_empty() {
                    send(json);
                }
            }
        });
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        let (mut tracked, now) = (self.tracker.tracked.write(), clock::now());
        self.pins
            .iter()
            .for_each(|pin| tracked.unfollow(pin.player as usize, pin.has_priority, now));
    }
}

/// Writes at most one frame, about one player for one viewer.
struct Telling<'a> {
    tracked: &'a Tracked,
    context: &'a SweepContext,
    top: &'a Top,
    player: &'a Player,
    /// The player's position among those that the viewer follows.
    number: usize,
    radius: usize,
    has_priority: bool,
    told: &'a mut Told,
    json: &'a mut Vec<u8>,
}

impl Telling<'_> {
    fn tell(mut self, time: Millis) {
        let snapshot = &self.context.moment.snapshot;
        if let Some(reason) = self.context.off {
            return self.absent(reason);
        }
        if self.context.moment.is_before_the_first_board() {
            return self.absent(Absence::Waiting);
        }
        let place = || {
            let is_same_season = self.tracked.season_at(time) == Some(&snapshot.header.season);
            let timeouts = ((STRAINED_EVERY + 1) * self.context.moment.tick_ms).cast_signed();
            if is_same_season {
                self.tracked.place_at(self.player, time, timeouts)
            } else {
                None
            }
        };
        let has_only_its_top = !snapshot.header.regions.is_empty();
        // The top comes from the very board that the viewer sees, so the two can never disagree.
        if let Some(at) = self.top.position(self.player.key) {
            let reaches_below = at + self.radius >= TOP && snapshot.rows.len() == TOP;
            if reaches_below
                && place() == Some(&Place::Page(0))
                && let Some(first_page) = self.tracked.pages.get(&0).and_then(|page| page.at(time))
            {
                return self
                    .tell_from_the_top(self.top.with_next(first_page, &self.tracked.store), at);
            }
            return self.tell_from_the_top(&snapshot.rows, at);
        }
        if has_only_its_top {
            return self.absent(Absence::NotFound);
        }

        let place = place();
        if let Some(&Place::Page(page)) = place
            && self.tell_from_a_page(page, time)
        {
            return;
        }
        match place {
            Some(Place::Estimated(estimate)) => {
                self.whole(Some(estimate.1), estimate.0.clone(), Vec::new())
            }
            // That was before this token holder came, and the player is about to be read.
            Some(Place::Absent(Absence::Shed)) if self.has_priority => {
                self.absent(Absence::Waiting)
            }
            Some(&Place::Absent(reason)) => self.absent(reason),
            // The player has moved off the page, and will be found again in a moment.
            Some(Place::Page(_)) if self.holds_a_recent_window(time) => {}
            Some(Place::Page(_)) | None => self.absent(Absence::Waiting),
        }
    }

    /// Says whether the rows that the viewer has were still the newest two ticks ago.
    fn holds_a_recent_window(&self, time: Millis) -> bool {
        let Told::Window {
            page,
            reading,
            redactions,
            ..
        } = *self.told
        else {
            return false;
        };
        let Some(page) = self.tracked.pages.get(&page) else {
            return false;
        };
        let then = page.at(time - 2 * self.context.moment.tick_ms.cast_signed());
        let is_recent = |held: &Reading| then.is_none_or(|then| then.since <= held.since);
        redactions == self.tracked.redactions as u16
            && page.numbered(reading).is_some_and(is_recent)
    }

    /// Returns true if that is news to the viewer.
    fn set_told(&mut self, told: Told) -> bool {
        std::mem::replace(self.told, told) != told
    }

    fn write(&mut self, frame: &Frame) {
        serde_json::to_writer(&mut *self.json, frame).expect(VECTOR_TAKES_ANYTHING);
    }

    fn absent(&mut self, reason: Absence) {
        if self.set_told(Told::Absent(reason)) {
            let (player, player_id) = (self.number, self.player.id.clone());
            let frame = AroundFrame {
                player,
                player_id,
                as_of: None,
                me: None,
                entries: Vec::new(),
                reason: Some(reason),
            };
            self.write(&Frame::Around(frame));
        }
    }

    fn whole(&mut self, as_of: Option<u64>, me: Standing, entries: Vec<Standing>) {
        let summary = |standing: &Standing| {
            let estimate = standing
                .approximate
                .as_ref()
                .map(|estimate| (estimate.rank_estimate, estimate.label.clone()));
            (
                standing.rank,
                standing.place,
                estimate,
                standing.row.clone(),
            )
        };
        if self.set_told(Told::Frame(fingerprint(
            entries.iter().chain([&me]).map(summary).collect::<Vec<_>>(),
        ))) {
            let (player, player_id) = (self.number, self.player.id.clone());
            self.write(&Frame::Around(AroundFrame {
                player,
                player_id,
                as_of,
                me: Some(me),
                entries,
                reason: None,
            }));
        }
    }

    fn tell_from_the_top(&mut self, rows: &Rows, at: usize) {
        let SweepContext {
            moment: Moment {
                snapshot, as_of, ..
            },
            options,
            ..
        } = self.context;
        let is_on_its_board = rows.len().min(at + self.radius + 1) <= options.limit;
        if options.frames != FrameKind::Compact || !is_on_its_board {
            let entries = neighbours(rows, at, self.radius, snapshot.header.ties == Ties::Shared);
            self.whole(Some(*as_of), entries[at.min(self.radius)].clone(), entries);
        } else if self.set_told(Told::OnItsBoard) {
            let (player, player_id) = (self.number, self.player.id.clone());
            self.write(&Frame::AroundTop(AroundTopFrame {
                player,
                player_id,
                radius: self.radius,
            }));
        }
    }

    /// Returns false if the page cannot say where the player was at that time.
    fn tell_from_a_page(&mut self, number: u32, time: Millis) -> bool {
        let Tracked {
            pages,
            store,
            redactions,
            ..
        } = self.tracked;
        let Some(reading) = pages.get(&number).and_then(|page| page.at(time)) else {
            return false;
        };
        let (has_hidden, redactions) = (*redactions > 0, *redactions as u16);
        let held = match *self.told {
            Told::Window {
                page,
                reading: held,
                at,
                redactions: then,
            } if then == redactions => {
                if (page, held) == (number, reading.number) {
                    return true;
                }
                pages
                    .get(&page)
                    .and_then(|page| page.numbered(held))
                    .map(|held| (&held.rows, usize::from(at)))
            }
            _ => None,
        };

        let last_index = held.map_or(0, |(rows, at)| rows.offset + at);
        let Some(at) = reading.rows.position(self.player.key, last_index, store) else {
            return false;
        };
        let me = reading.rows.ids[at];
        if has_hidden && store.is_hidden(me) {
            self.absent(Absence::NotFound);
            return true;
        }
        // A page is a little older than the board, and must not put a player into a top that has just lost them.
        let contradicts_the_board =
            reading.rows.offset + at < self.context.moment.snapshot.rows.len();
        if contradicts_the_board {
            return false;
        }
        let Some(window) = reading.rows.window(at, self.radius, store, has_hidden) else {
            return false;
        };

        *self.told = Told::Window {
            page: number,
            reading: reading.number,
            at: at as u16,
            redactions,
        };
        match held.and_then(|(rows, at)| rows.window(at, self.radius, store, has_hidden)) {
            Some(before) if before == window => {}
            Some(before) if self.context.options.frames == FrameKind::Compact => {
                self.write_change(&before, &window, store)
            }
            _ => self.write_window(
                &window,
                window.ids.iter().position(|&id| id == me).unwrap_or(0),
                reading.as_of,
                store,
            ),
        }
        true
    }

    /// Writes an `around` frame.
    fn write_window(&mut self, window: &Window, me: usize, as_of: u64, store: &RowStore) {
        let json = &mut *self.json;
        let write_entry = |json: &mut Vec<u8>, index: usize| {
            let rank = window.first_rank + index;
            write_number(json, r#"{"rank":"#, rank);
            if let Some(&place) = window.places.get(index) {
                write_number(json, r#","place":"#, place);
                json.extend_from_slice(if place < rank {
                    br#","tied":true"#
                } else {
                    b""
                });
            }
            json.push(b',');
            store.write_fields(window.ids[index], json);
            json.push(b'}');
        };
        write_number(json, r#"{"type":"around","player":"#, self.number);
        json.extend_from_slice(br#","player_id":"#);
        serde_json::to_writer(&mut *json, &self.player.id).expect(VECTOR_TAKES_ANYTHING);
        write!(json, r#","as_of":{as_of},"me":"#).expect(VECTOR_TAKES_ANYTHING);
        write_entry(json, me);
        write_list(json, r#","entries":"#, window.ids.len(), write_entry);
        json.push(b'}');
    }

    /// Writes an `around_compact` frame.
    fn write_change(&mut self, before: &Window, window: &Window, store: &RowStore) {
        let json = &mut *self.json;
        write_number(json, r#"{"type":"around_compact","player":"#, self.number);
        write_number(json, r#","first_rank":"#, window.first_rank);
        if window.ids != before.ids {
            write_list(json, r#","entries":"#, window.ids.len(), |json, index| {
                let id = window.ids[index];
                if let Some(known) = before.ids.iter().position(|&old| old == id) {
                    return write_number(json, "", known);
                }
                json.push(b'{');
                store.write_fields(id, json);
                json.push(b'}');
            });
        }
        if !window.places.is_empty() {
            write_list(json, r#","places":"#, window.places.len(), |json, index| {
                write_number(json, "", window.places[index])
            });
        }
        json.push(b'}');
    }
}

fn write_number(json: &mut Vec<u8>, before: &str, number: usize) {
    json.extend_from_slice(before.as_bytes());
    serde_json::to_writer(json, &number).expect(VECTOR_TAKES_ANYTHING);
}

/// `count` is at least 1.
fn write_list(
    json: &mut Vec<u8>,
    before: &str,
    count: usize,
    write_item: impl Fn(&mut Vec<u8>, usize),
) {
    json.extend_from_slice(before.as_bytes());
    for index in 0..count {
        json.push(if index == 0 { b'[' } else { b',' });
        write_item(json, index);
    }
    json.push(b']');
}
