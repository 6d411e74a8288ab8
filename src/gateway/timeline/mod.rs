//! What a board looked like at each moment of the last minutes. A live viewer is simply one whose delay is zero.

mod past_board;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use past_board::PastBoard;

use super::clock::{Millis, millis};
use crate::frame::{
    DatedBoard, Head, Header, MAX_DELAY, PlayerDigest, Position, Redaction, Snapshot, State, Tick,
    Version,
};

const SAMPLES: Millis = 40;
const SAMPLE_EVERY: Millis = 3000;

#[derive(Clone, Debug)]
pub struct Moment {
    pub snapshot: Arc<Snapshot>,
    /// When a publisher last saw this board, by the store's clock.
    pub as_of: u64,
    pub state: State,
    pub tick_ms: u64,
    /// When the next moment begins, as far as is known.
    pub until: Option<Millis>,
}

impl Moment {
    /// Returns an empty board, for a delay that reaches back to before the first entry. Even the oldest rows would be
    /// too new to show.
    pub fn before_first_board(header: Arc<Header>, tick_ms: u64, until: Option<Millis>) -> Self {
        let snapshot = Arc::new(Snapshot {
            header,
            version: Version(0),
            rows: Vec::new(),
        });
        Self {
            snapshot,
            as_of: 0,
            state: State::Stale,
            tick_ms,
            until,
        }
    }

    pub fn is_before_the_first_board(&self) -> bool {
        self.snapshot.version == Version(0)
    }

    /// Returns true if no tick has been missed since this moment, which must be the newest. The `until` of the newest
    /// moment is when it would become stale.
    pub fn is_up_to_date(&self, now: Millis) -> bool {
        let is_recent = |stale_at: Millis| {
            2 * (stale_at - now) > (Tick::UNTIL_STALE * self.tick_ms).cast_signed()
        };
        self.state != State::Stale && self.until.is_none_or(is_recent)
    }

    pub fn shows_the_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.snapshot, &other.snapshot)
            && (self.as_of, self.state) == (other.as_of, other.state)
    }
}

struct Point {
    head: Head,
    /// The head's board, with later redactions applied.
    board: PastBoard,
    /// When this entry became the newest. It never decreases from one point to the next.
    since: Millis,
}

#[derive(Default)]
pub struct Timeline {
    points: VecDeque<Point>,
}

impl Timeline {
    pub fn head(&self) -> Option<&Head> {
        self.points.back().map(|point| &point.head)
    }

    /// Converts a time of the gateway's clock to the store's, going by the newest entry.
    pub fn store_time_at(&self, time: Millis) -> Option<u64> {
        let Point { head, since, .. } = self.points.back()?;
        Some(head.tick.now_ms.saturating_add_signed(time - since))
    }

    pub fn ages(&self, now: Millis) -> Option<[Millis; 2]> {
        let Point { head, since, .. } = self.points.back()?;
        let quiet_before = head.position.ms.saturating_sub(head.snapshot.version.0);
        Some([
            now - since,
            (now - since).saturating_add_unsigned(quiet_before),
        ])
    }

    pub fn push(&mut self, head: Head, since: Millis) {
        let since = self
            .points
            .back()
            .map_or(since, |last| since.max(last.since));
        self.redact(&head.redactions.new);
        let board = match self.points.back() {
            // The log was rolled back. Viewers keep the newer board until a publisher has looked at the ranking again.
            Some(last) if head.position.ms < last.head.position.ms => last.board.clone(),
            _ => PastBoard::new(head.snapshot.clone()),
        };
        self.points.push_back(Point { board, head, since });
        while self
            .points
            .get(1)
            .is_some_and(|second| second.since <= since - millis(MAX_DELAY))
        {
            self.points.pop_front();
        }
    }

    /// Returns the redactions of the entries after `position`, the oldest first.
    pub fn redactions_after(&self, position: Position) -> Vec<Redaction> {
        let newer = self
            .points
            .iter()
            .rev()
            .take_while(|point| point.head.position != position)
            .count();
        let points = self.points.range(self.points.len() - newer..);
        points
            .flat_map(|point| &point.head.redactions.new)
            .cloned()
            .collect()
    }

    fn redact(&mut self, redactions: &[Redaction]) {
        if redactions.is_empty() {
            return;
        }
        // Most banned players were never in the top, so they are filtered out before any board is touched.
        let rows = self
            .points
            .iter()
            .flat_map(|point| &point.head.snapshot.rows);
        let ids: HashSet<&str> = rows.map(|row| &*row.player_id).collect();
        let by_digest: HashMap<_, Box<str>> = ids
            .into_iter()
            .map(|id| (PlayerDigest::of(id), id.into()))
            .collect();
        for Redaction { player, kind } in redactions {
            if let Some(player_id) = by_digest.get(player) {
                self.points
                    .iter_mut()
                    .for_each(|point| point.board.redact(player_id, kind));
            }
        }
    }

    /// Adds entries from a fresh read of the log. The newest becomes the head even if the log has been rolled back.
    pub fn merge(&mut self, heads: Vec<Head>, store_now_ms: u64, now: Millis) {
        let known = self.head().map(|head| head.position);
        let Some(newest) = heads
            .last()
            .filter(|newest| Some(newest.position) != known)
            .map(|head| head.position)
        else {
            return;
        };
        for head in heads
            .into_iter()
            .filter(|head| Some(head.position) > known || head.position == newest)
        {
            let age = store_now_ms.saturating_sub(head.tick.now_ms);
            self.push(head, now.saturating_sub_unsigned(age));
        }
    }

    /// Returns sample boards of the same season from before `newest`, which was shown at `time`, and then `newest`
    /// itself. No board comes twice.
    pub fn history(&self, newest: &Arc<Snapshot>, time: Millis) -> Vec<Arc<Snapshot>> {
        let samples = (1..=SAMPLES)
            .rev()
            .filter_map(|back| Some(self.at(time - back * SAMPLE_EVERY)?.snapshot));
        let earlier = samples.filter(|old| {
            old.header.season == newest.header.season && old.version < newest.version
        });
        let mut boards: Vec<_> = earlier
            .chain([newest.clone()])
            .filter(|board| board.version > Version(0))
            .collect();
        boards.dedup_by_key(|board| board.version);
        boards
    }

    /// Returns every board that a delayed viewer can still be shown, the oldest first.
    pub fn boards(&self) -> Vec<DatedBoard> {
        let dated = |point: &Point| DatedBoard {
            published_ms: point.head.tick.now_ms,
            snapshot: point.board.shown().clone(),
        };
        let mut boards: Vec<_> = self.points.iter().map(dated).collect();
        boards.dedup_by(|later, earlier| Arc::ptr_eq(&later.snapshot, &earlier.snapshot));
        boards
    }

    /// Returns the board as it was at `time`, or `None` until the first entry arrives.
    pub fn at(&self, time: Millis) -> Option<Moment> {
        let later = self.points.partition_point(|point| point.since <= time);
        let next = self.points.get(later);
        let Some(Point { head, board, since }) =
            later.checked_sub(1).map(|index| &self.points[index])
        else {
            let nothing = |first: &Point| {
                Moment::before_first_board(
                    first.head.snapshot.header.clone(),
                    first.head.tick.length_ms,
                    Some(first.since),
                )
            };
            return next.map(nothing);
        };
        let stale_at = since.saturating_add_unsigned(head.tick.stale_at_ms() - head.tick.now_ms);
        let is_live = time < stale_at;
        Some(Moment {
            snapshot: board.shown().clone(),
            as_of: head.tick.now_ms,
            state: if is_live {
                head.snapshot.header.state
            } else {
                State::Stale
            },
            tick_ms: head.tick.length_ms,
            until: next
                .map(|point| point.since)
                .into_iter()
                .chain(is_live.then_some(stale_at))
                .min(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::head;

    fn seen(timeline: &Timeline, time: Millis) -> (u64, State, Option<Millis>) {
        let moment = timeline.at(time).unwrap();
        (moment.snapshot.version.0, moment.state, moment.until)
    }

    #[test]
    fn each_time_shows_the_board_and_the_state_of_that_time() {
        let mut timeline = Timeline::default();
        timeline.push(head(50_010, "a1"), 10);
        timeline.push(head(59_010, "a2"), 9010);
        assert_eq!(seen(&timeline, 9), (0, State::Stale, Some(10)));
        assert_eq!(seen(&timeline, 2999), (50_000, State::Live, Some(3000)));
        assert_eq!(seen(&timeline, 3000), (50_000, State::Stale, Some(9010)));
        assert_eq!(seen(&timeline, 9010), (59_000, State::Live, Some(12_000)));
        assert_eq!(seen(&timeline, 12_000), (59_000, State::Stale, None));
    }

    #[test]
    fn the_newest_moment_is_up_to_date_until_half_a_tick_after_the_next_was_due() {
        let mut timeline = Timeline::default();
        timeline.push(head(50_000, "a1"), 0);
        assert_eq!(
            [1499, 1500, 9000].map(|now| timeline.at(now).unwrap().is_up_to_date(now)),
            [true, false, false]
        );
    }

    #[test]
    fn history_from_the_log_is_dated_by_the_stores_clock() {
        let mut timeline = Timeline::default();
        timeline.merge(vec![head(50_000, "a1"), head(51_000, "a2")], 60_000, 0);
        assert_eq!(seen(&timeline, -9500), (50_000, State::Live, Some(-9000)));
        assert_eq!(seen(&timeline, 0), (51_000, State::Stale, None));
    }

    #[test]
    fn samples_reach_two_minutes_back_and_never_forward() {
        let mut timeline = Timeline::default();
        (1..=200).for_each(|second| {
            timeline.push(head(second * 1000, "a1"), second.cast_signed() * 1000)
        });
        let sampled = |time| -> Vec<u64> {
            let newest = timeline.at(time).unwrap().snapshot;
            timeline
                .history(&newest, time)
                .iter()
                .map(|board| board.version.0 / 1000)
                .collect()
        };
        assert_eq!(sampled(150_500), (30..=150).step_by(3).collect::<Vec<_>>());
        assert_eq!(
            (sampled(7000), sampled(500), sampled(900_000)),
            (vec![1, 4, 7], vec![], vec![200])
        );
    }

    #[test]
    fn a_clock_that_went_back_is_not_taken_for_a_log_that_did() {
        let mut timeline = Timeline::default();
        timeline.push(head(55_000, "a1"), 0);
        let mut after_the_step = head(56_000, "a2");
        after_the_step.tick.now_ms = 35_000;
        timeline.push(after_the_step, 100);
        assert_eq!(seen(&timeline, 100).0, 56_000);
    }

    #[test]
    fn a_log_that_went_back_replaces_the_head_and_the_board_follows_with_the_next_entry() {
        let mut timeline = Timeline::default();
        timeline.push(head(55_000, "a9"), 0);
        timeline.merge(vec![head(52_000, "a1"), head(53_000, "a2")], 55_500, 500);
        assert_eq!(timeline.head().unwrap().position.ms, 53_000);
        assert_eq!(seen(&timeline, 500).0, 55_000);
        timeline.push(head(54_000, "a3"), 600);
        assert_eq!(seen(&timeline, 600).0, 54_000);
    }

    #[test]
    fn history_reaches_the_longest_delay_and_no_further() {
        let mut timeline = Timeline::default();
        (1..=1000).for_each(|second| {
            timeline.push(head(second * 1000, "a1"), second.cast_signed() * 1000)
        });
        assert_eq!(
            (timeline.points.len(), seen(&timeline, 700_000).0),
            (301, 700_000)
        );
    }
}
