//! Decides what a view says next, from what it last said and what it should show now. No I/O and no clock.

use std::sync::Arc;

use super::ViewOptions;
use crate::{
    frame::{Diff, DiffFrame, Frame, FullFrame, Header, Snapshot, StatusFrame, Version, ranked},
    gateway::{clock::Millis, timeline::Moment, wire::Update},
};

const MIN_HEARTBEAT_MS: u64 = 5000;

pub struct Projection {
    options: ViewOptions,
    /// What viewers in step hold.
    shown: Snapshot,
    status: StatusFrame,
    heartbeat_ms: u64,
    latest: Arc<Update>,
    latest_at: Millis,
    /// The last diff went out ahead of a change of status, which must not wait behind another.
    owes_status: bool,
}

impl Projection {
    pub fn new(options: ViewOptions, moment: &Moment, around_me: bool, now: Millis) -> Self {
        let shown = cut(moment, options, moment.snapshot.version);
        let (status, heartbeat_ms) = (status_of(moment, around_me, shown.version), heartbeat_of(moment));
        let latest = Arc::new(Update::first(full_frame(&shown, &status, options, heartbeat_ms)));
        Self { options, shown, status, heartbeat_ms, latest, latest_at: now, owes_status: false }
    }

    pub fn latest(&self) -> &Arc<Update> {
        &self.latest
    }

    pub fn heartbeat_at(&self) -> Millis {
        self.latest_at.saturating_add_unsigned(self.heartbeat_ms)
    }

    /// The next update, if there is anything to say. Call again until there is not.
    pub fn advance(&mut self, moment: &Moment, around_me: bool, now: Millis) -> Option<Arc<Update>> {
        let is_reshaped = moment.snapshot.header != self.shown.header || heartbeat_of(moment) != self.heartbeat_ms;
        let has_moved = moment.snapshot.top(self.options.limit) != self.shown.rows;
        let has_new_status = (moment.state, around_me) != (self.status.state, self.status.around_me);

        let frame = if is_reshaped || (has_moved && !(has_new_status && self.owes_status)) {
            self.next_board(moment, around_me, is_reshaped)
        } else if has_new_status || now >= self.heartbeat_at() {
            self.status = status_of(moment, around_me, self.shown.version);
            Frame::Status(self.status.clone())
        } else {
            return None;
        };
        self.owes_status = (moment.state, around_me) != (self.status.state, self.status.around_me);
        let full = full_frame(&self.shown, &self.status, self.options, self.heartbeat_ms);
        self.latest = Arc::new(self.latest.followed_by(&frame, full));
        self.latest_at = now;
        Some(self.latest.clone())
    }

    fn next_board(&mut self, moment: &Moment, around_me: bool, is_reshaped: bool) -> Frame {
        // A log that was rolled back can offer an old version; a connection must never see one.
        let version = moment.snapshot.version.max(Version(self.shown.version.0 + 1));
        let old = std::mem::replace(&mut self.shown, cut(moment, self.options, version));
        let is_continuous = version == moment.snapshot.version && old.version != Version(0);
        if is_continuous && !is_reshaped && !self.options.only_full_frames {
            let diff = Diff::between(&old.rows, &self.shown.rows, self.options.limit);
            return Frame::Diff(DiffFrame { board: board_name(&old.header), version, base: old.version, diff });
        }
        (self.status, self.heartbeat_ms) = (status_of(moment, around_me, version), heartbeat_of(moment));
        Frame::Full(full_frame(&self.shown, &self.status, self.options, self.heartbeat_ms))
    }
}

fn cut(moment: &Moment, options: ViewOptions, version: Version) -> Snapshot {
    Snapshot { header: moment.snapshot.header.clone(), version, rows: moment.snapshot.top(options.limit).to_vec() }
}

fn status_of(moment: &Moment, around_me: bool, version: Version) -> StatusFrame {
    StatusFrame { version, as_of: moment.as_of, state: moment.state, around_me }
}

fn heartbeat_of(moment: &Moment) -> u64 {
    MIN_HEARTBEAT_MS.max(2 * moment.tick_ms)
}

fn board_name(header: &Header) -> String {
    format!("{}:{}:{}", header.board.game(), header.board.mode(), header.season)
}

fn full_frame(shown: &Snapshot, status: &StatusFrame, options: ViewOptions, heartbeat_ms: u64) -> FullFrame {
    FullFrame {
        board: board_name(&shown.header),
        version: shown.version,
        limit: options.limit,
        state: status.state,
        around_me: status.around_me,
        heartbeat_ms,
        title: shown.header.title.clone(),
        format: shown.header.format,
        decimals: shown.header.decimals,
        regions: shown.header.regions.clone(),
        stale_regions: shown.header.stale_regions.clone(),
        entries: ranked(&shown.rows).collect(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        client::Follower,
        frame::{Rows, State},
        gateway::wire::Variant,
        testing::{any_rows, header, rows, seeded},
    };

    fn moment(version: u64, rows: Rows, state: State) -> Moment {
        let snapshot = Arc::new(Snapshot { header: header(), version: Version(version), rows });
        Moment { snapshot, as_of: version, state, tick_ms: 1000, until: None }
    }

    fn live(version: u64, text: &str) -> Moment {
        moment(version, rows(text), State::Live)
    }

    fn parsed(update: &Update, variant: Variant) -> Frame {
        serde_json::from_slice(update.json(variant)).unwrap()
    }

    fn next(projection: &mut Projection, moment: &Moment, now: Millis) -> Option<Frame> {
        projection.advance(moment, true, now).map(|update| parsed(&update, Variant::Next { streak: 0 }))
    }

    #[test]
    fn a_change_below_the_limit_is_silent_until_the_heartbeat() {
        let mut projection =
            Projection::new(ViewOptions { limit: 1, ..ViewOptions::default() }, &live(1, "a9 b1"), true, 0);
        assert_eq!(next(&mut projection, &live(2, "a9 b2"), 4999), None);
        let status = StatusFrame { version: Version(1), as_of: 2, state: State::Live, around_me: true };
        assert_eq!(next(&mut projection, &live(2, "a9 b2"), 5000), Some(Frame::Status(status)));
    }

    #[test]
    fn up_to_eight_missed_updates_are_merged_into_one_diff() {
        let mut projection = Projection::new(ViewOptions::default(), &live(1, "a1 b1"), true, 0);
        (2..=20).for_each(|version| drop(projection.advance(&live(version, &format!("a{version} b1")), true, 0)));
        let after = |missed| parsed(projection.latest(), Variant::After { missed });
        assert!(
            matches!(after(8), Frame::Diff(merged) if merged.base == Version(11) && merged.diff.changes.len() == 1)
        );
        assert!(matches!(after(9), Frame::Full(_)));
    }

    #[test]
    fn after_a_rollback_comes_a_full_frame_above_the_last_version() {
        let mut projection = Projection::new(ViewOptions::default(), &live(9, "a9"), true, 0);
        let frame = next(&mut projection, &live(7, "a7"), 0);
        assert!(matches!(frame, Some(Frame::Full(FullFrame { version: Version(10), .. }))), "{frame:?}");
    }

    #[test]
    fn live_follows_the_fresh_rows_and_is_not_starved_by_more_of_them() {
        let mut projection = Projection::new(ViewOptions::default(), &moment(1, rows("a1"), State::Stale), true, 0);
        assert!(matches!(next(&mut projection, &live(2, "a2"), 0), Some(Frame::Diff(_))));
        assert!(matches!(next(&mut projection, &live(3, "a3"), 0), Some(Frame::Status(_))));
        assert!(matches!(next(&mut projection, &live(3, "a3"), 0), Some(Frame::Diff(_))));
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn viewers_in_step_newcomers_and_laggards_hold_the_true_board(
            steps in prop::collection::vec((1..40u64, any_rows(), prop::bool::weighted(0.9)), 1..20),
            limit in 1..14usize,
            only_full_frames: bool,
        ) {
            let options = ViewOptions { limit, only_full_frames, ..ViewOptions::default() };
            let mut projection = Projection::new(options, &live(1, ""), true, 0);
            let mut follower = Follower::default();
            follower.take(&parsed(projection.latest(), Variant::Full)).unwrap();
            let mut boards_so_far = Vec::new();
            for (version, rows, is_live) in steps {
                let moment = moment(version, rows, if is_live { State::Live } else { State::Stale });
                while let Some(frame) = next(&mut projection, &moment, 0) {
                    follower.take(&frame).unwrap();
                    let held = Frame::Full(follower.board().unwrap().clone());
                    prop_assert_eq!(&held, &parsed(projection.latest(), Variant::Full));
                    for (missed, old) in (0..).zip(boards_so_far.iter().rev()).skip(1) {
                        let (mut laggard, recovery) = (Follower::default(), parsed(projection.latest(), Variant::After { missed }));
                        laggard.take(old).and_then(|()| laggard.take(&recovery)).unwrap();
                        prop_assert_eq!(laggard.board(), follower.board());
                        prop_assert!(!only_full_frames || matches!(recovery, Frame::Full(_)));
                    }
                    boards_so_far.push(held);
                }
                let board = follower.board().unwrap();
                prop_assert_eq!(&board.entries, &ranked(moment.snapshot.top(limit)).collect::<Vec<_>>());
                prop_assert_eq!(board.state, moment.state);
            }
        }
    }
}
