//! Decides what to tell one viewer about one player, from what the viewer was last sent. No I/O and no clock.

use super::{
    budget::TICKS_PER_READ_NEAR_OVERLOAD,
    context::{SweepContext, TopIndex},
    page::{PageRows, Reading},
    players::{Location, Player, PlayerNumber},
    state::TrackerState,
    window_json::{write_around, write_around_compact},
};
use crate::{
    board::Ties,
    frame::{Absence, AroundFrame, AroundTopFrame, Frame, Rows, Standing, TOP, neighbours},
    gateway::{clock::Millis, wire::FrameKind},
    source::fingerprint,
};

/// One player that one viewer follows.
pub struct Pin {
    pub player: PlayerNumber,
    radius: u8,
    pub has_priority: bool,
    last_sent: LastSent,
}

impl Pin {
    pub fn new(player: PlayerNumber, radius: u8, has_priority: bool) -> Self {
        Self {
            player,
            radius,
            has_priority,
            last_sent: LastSent::Nothing,
        }
    }
}

/// What a viewer was last sent about a player, in just enough detail to tell what is new.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LastSent {
    Nothing,
    Absent(Absence),
    /// An `around_top` frame: the viewer takes the rows from its own board.
    AroundTop,
    /// An `around` frame that was not made from a page. A `u64` would make each pin larger, through its alignment.
    Around {
        fingerprint: [u8; 8],
    },
    /// Rows of a page's reading, in which the player has the index `at`.
    Window {
        page: u32,
        reading: u32,
        at: u8,
        /// The low bits of the tracker's count at that time.
        redaction_count: u16,
    },
}

/// The rows of a page that a viewer has, and that no ruling has changed since.
#[derive(Clone, Copy)]
struct SentWindow {
    page: u32,
    reading: u32,
    at: usize,
}

/// Writes at most one frame.
pub struct PinUpdate<'a> {
    pub state: &'a TrackerState,
    pub context: &'a SweepContext,
    pub top: &'a TopIndex,
    /// The time that the viewer is watching: now, less its delay.
    pub time: Millis,
    pub player: &'a Player,
    /// The pin's position among those of its viewer.
    pub pin_number: usize,
    pub pin: &'a mut Pin,
    pub json: &'a mut Vec<u8>,
}

impl<'a> PinUpdate<'a> {
    pub fn write(mut self) {
        let moment = &self.context.moment;
        if let Some(reason) = self.context.off_reason {
            return self.write_absent(reason);
        }
        if moment.is_before_the_first_board() {
            return self.write_absent(Absence::Waiting);
        }
        // Rows of the top come from the very board that the viewer sees, so that the two can never disagree.
        if let Some(at) = self.top.position(self.player.key) {
            return self.write_from_top(self.rows_for_top_player(at), at);
        }
        let is_merged_board = !moment.snapshot.header.regions.is_empty();
        if is_merged_board {
            return self.write_absent(Absence::NotFound);
        }

        match self.location() {
            Some(&Location::Page(page)) => {
                // A player who has moved off the page will be found again in a moment.
                if !self.write_from_page(page) && !self.has_recent_window() {
                    self.write_absent(Absence::Waiting);
                }
            }
            Some(Location::Estimated(estimate)) => {
                self.write_standings(estimate.as_of, estimate.standing.clone(), Vec::new());
            }
            // The player was shed before this token holder came, and is about to be read.
            Some(Location::Absent(Absence::Shed)) if self.pin.has_priority => {
                self.write_absent(Absence::Waiting);
            }
            Some(&Location::Absent(reason)) => self.write_absent(reason),
            None => self.write_absent(Absence::Waiting),
        }
    }

    fn radius(&self) -> usize {
        self.pin.radius.into()
    }

    fn location(&self) -> Option<&'a Location> {
        let moment = &self.context.moment;
        if self.state.season_at(self.time) != Some(&moment.snapshot.header.season) {
            return None;
        }
        let max_age = (TICKS_PER_READ_NEAR_OVERLOAD + 1) * moment.tick_ms;
        self.state
            .location_at(self.player, self.time, max_age.cast_signed())
    }

    /// Returns the top 100, followed by the next rows if the player at index `at` has neighbours among those.
    fn rows_for_top_player(&self, at: usize) -> &'a Rows {
        let top_rows = &self.context.moment.snapshot.rows;
        if at + self.radius() >= TOP
            && top_rows.len() == TOP
            && self.location() == Some(&Location::Page(0))
            && let Some(first_page) = self.state.pages.get(&0)
            && let Some((reading, _)) = first_page.at(self.time)
        {
            self.top
                .with_next_rows(first_page, reading, &self.state.store)
        } else {
            top_rows
        }
    }

    fn sent_window(&self) -> Option<SentWindow> {
        match self.pin.last_sent {
            LastSent::Window {
                page,
                reading,
                at,
                redaction_count,
            } if redaction_count == self.state.redaction_count as u16 => Some(SentWindow {
                page,
                reading,
                at: at.into(),
            }),
            _ => None,
        }
    }

    fn set_sent_window(&mut self, SentWindow { page, reading, at }: SentWindow) {
        self.pin.last_sent = LastSent::Window {
            page,
            reading,
            at: at as u8,
            redaction_count: self.state.redaction_count as u16,
        };
    }

    /// Returns true if the rows that the viewer has were still the newest two ticks ago.
    fn has_recent_window(&self) -> bool {
        let Some(sent) = self.sent_window() else {
            return false;
        };
        let Some(page) = self.state.pages.get(&sent.page) else {
            return false;
        };
        let earlier = page.at(self.time - 2 * self.context.moment.tick_ms.cast_signed());
        let is_recent =
            |sent: &Reading| earlier.is_none_or(|(_, earlier)| earlier.since <= sent.since);
        page.reading(sent.reading).is_some_and(is_recent)
    }

    /// Records what is about to be sent. Returns false if the viewer has that already.
    fn replace_last_sent(&mut self, sent: LastSent) -> bool {
        std::mem::replace(&mut self.pin.last_sent, sent) != sent
    }

    fn write_frame(&mut self, frame: &Frame) {
        serde_json::to_writer(&mut *self.json, frame).expect("writing to a vector cannot fail");
    }

    fn write_absent(&mut self, reason: Absence) {
        if self.replace_last_sent(LastSent::Absent(reason)) {
            self.write_frame(&Frame::Around(AroundFrame {
                player: self.pin_number,
                player_id: self.player.id.clone(),
                as_of: None,
                me: None,
                entries: Vec::new(),
                reason: Some(reason),
            }));
        }
    }

    fn write_standings(&mut self, as_of: u64, me: Standing, entries: Vec<Standing>) {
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
        let summaries: Vec<_> = entries.iter().chain([&me]).map(summary).collect();
        let fingerprint = fingerprint(summaries).to_ne_bytes();
        if self.replace_last_sent(LastSent::Around { fingerprint }) {
            self.write_frame(&Frame::Around(AroundFrame {
                player: self.pin_number,
                player_id: self.player.id.clone(),
                as_of: Some(as_of),
                me: Some(me),
                entries,
                reason: None,
            }));
        }
    }

    fn write_from_top(&mut self, rows: &Rows, at: usize) {
        let SweepContext {
            moment, options, ..
        } = self.context;
        let radius = self.radius();
        let viewer_has_the_rows = rows.len().min(at + radius + 1) <= options.limit;
        if options.frames != FrameKind::Compact || !viewer_has_the_rows {
            let has_shared_places = moment.snapshot.header.ties == Ties::Shared;
            let entries = neighbours(rows, at, radius, has_shared_places);
            self.write_standings(moment.as_of, entries[at.min(radius)].clone(), entries);
        } else if self.replace_last_sent(LastSent::AroundTop) {
            self.write_frame(&Frame::AroundTop(AroundTopFrame {
                player: self.pin_number,
                player_id: self.player.id.clone(),
                radius,
            }));
        }
    }

    /// A page is a little older than the board, and must not put a player into a top 100 that has just lost them.
    fn contradicts_the_board(&self, index: usize) -> bool {
        index < self.context.moment.snapshot.rows.len()
    }

    /// Returns false if the page cannot say where the player was at the viewer's time.
    fn write_from_page(&mut self, page_number: u32) -> bool {
        let Some(page) = self.state.pages.get(&page_number) else {
            return false;
        };
        let Some((number, reading)) = page.at(self.time) else {
            return false;
        };
        // On most ticks nothing has changed near a player, and that can be told without unpacking any rows.
        if let Some(sent) = self.sent_window()
            && sent.page == page_number
        {
            if sent.reading == number {
                return true;
            }
            if sent.reading.wrapping_add(1) == number
                && !reading.may_have_changed_near(sent.at, self.radius())
                && !self.contradicts_the_board(reading.offset as usize + sent.at)
            {
                self.set_sent_window(SentWindow {
                    reading: number,
                    ..sent
                });
                return true;
            }
        }
        let rows = page.rows(number).expect("the reading was just found");
        self.write_from_rows(&rows, page_number, number, reading.as_of)
    }

    /// Returns false if these rows lack the player or any neighbour.
    fn write_from_rows(&mut self, rows: &PageRows, page: u32, reading: u32, as_of: u64) -> bool {
        let TrackerState { pages, store, .. } = self.state;
        let radius = self.radius();
        let sent = self
            .sent_window()
            .and_then(|sent| Some((pages.get(&sent.page)?.rows(sent.reading)?, sent.at)));
        let last_index = sent.as_ref().map_or(0, |(rows, at)| rows.offset + at);
        let Some(at) = rows.position(self.player.key, last_index, store) else {
            return false;
        };
        let me = rows.ids[at];
        if store.is_hidden(me) {
            self.write_absent(Absence::NotFound);
            return true;
        }
        if self.contradicts_the_board(rows.offset + at) {
            return false;
        }
        let Some(window) = rows.window(at, radius, store) else {
            return false;
        };

        self.set_sent_window(SentWindow { page, reading, at });
        match sent.and_then(|(rows, at)| rows.window(at, radius, store)) {
            Some(before) if before == window => {}
            Some(before) if self.context.options.frames == FrameKind::Compact => {
                write_around_compact(self.json, self.pin_number, &before, &window, store);
            }
            _ => write_around(
                self.json,
                self.pin_number,
                &self.player.id,
                as_of,
                &window,
                me,
                store,
            ),
        }
        true
    }
}
