//! Decides what a view sends next, from what it last sent and what it should show now. No I/O and no clock.

use std::sync::Arc;

use crate::{
    frame::{Frame, StatusFrame, Version},
    gateway::{
        clock::Millis,
        timeline::Moment,
        view_options::ViewOptions,
        wire::{EncodedFrame, FrameInputs, FrameKind, SharedFrames, Update, ViewState},
    },
};

const MIN_HEARTBEAT_MS: u64 = 5000;

pub struct Projection {
    options: ViewOptions,
    /// The last update. Its board is the one that every up-to-date viewer has.
    latest: Arc<Update>,
    latest_at: Millis,
    /// The last diff was sent before a change of status, which must not be put off by another diff.
    is_status_pending: bool,
    shared: Option<Arc<SharedFrames>>,
    /// The latest frame was encoded by another view.
    is_reusing_frames: bool,
}

impl Projection {
    pub fn new(options: ViewOptions, moment: &Moment, around_me: bool, now: Millis) -> Self {
        let latest = Arc::new(Update::first(view_state(
            moment,
            options,
            around_me,
            moment.snapshot.version,
        )));
        Self {
            options,
            latest,
            latest_at: now,
            is_status_pending: false,
            shared: None,
            is_reusing_frames: false,
        }
    }

    /// Makes the view share its encoded frames. All views that are given the same `frames` must differ only in their
    /// delay.
    pub fn sharing(self, frames: Arc<SharedFrames>) -> Self {
        frames.keep_for(self.options.delay);
        Self {
            shared: Some(frames),
            ..self
        }
    }

    pub fn latest(&self) -> &Arc<Update> {
        &self.latest
    }

    pub fn heartbeat_at(&self) -> Millis {
        self.latest_at
            .saturating_add_unsigned(self.latest.board().heartbeat_ms)
    }

    /// Returns the next update, if there is anything to send. Call it again until it returns `None`.
    pub fn advance(
        &mut self,
        moment: &Moment,
        around_me: bool,
        now: Millis,
    ) -> Option<Arc<Update>> {
        let sent = self.latest.board();
        let needs_full_frame = moment.snapshot.header != sent.snapshot.header
            || heartbeat_of(moment) != sent.heartbeat_ms;
        let has_moved = !Arc::ptr_eq(&moment.snapshot, &sent.snapshot)
            && moment.snapshot.top(sent.limit) != sent.rows();
        let has_new_status = (moment.state, around_me) != (sent.state, sent.around_me);

        let (board, inputs) =
            if needs_full_frame || (has_moved && !(has_new_status && self.is_status_pending)) {
                self.next_board(moment, around_me, needs_full_frame)
            } else if has_new_status || now >= self.heartbeat_at() {
                let status = StatusFrame {
                    version: sent.version,
                    as_of: moment.as_of,
                    state: moment.state,
                    around_me,
                };
                (
                    ViewState {
                        state: moment.state,
                        around_me,
                        ..sent.clone()
                    },
                    Some(FrameInputs::Status(status)),
                )
            } else {
                return None;
            };
        self.is_status_pending = (moment.state, around_me) != (board.state, board.around_me);
        let is_full = inputs.is_none();
        let encoded = self.frame_for(&board, inputs, now);
        self.latest = Arc::new(self.latest.followed_by(encoded, is_full, board));
        self.latest_at = now;
        Some(self.latest.clone())
    }

    /// Returns the new state, and the inputs of the diff that leads there. Without inputs, a full frame is needed.
    fn next_board(
        &self,
        moment: &Moment,
        around_me: bool,
        needs_full_frame: bool,
    ) -> (ViewState, Option<FrameInputs>) {
        let sent = self.latest.board();
        let new = &moment.snapshot;
        // A log that was rolled back can offer an old version; a connection must never see one.
        let version = new.version.max(Version(sent.version.0 + 1));
        let is_continuous = version == new.version && sent.version != Version(0);
        if is_continuous && !needs_full_frame && self.options.frames != FrameKind::Full {
            let inputs = FrameInputs::Change {
                base: sent.version,
                old: sent.snapshot.clone(),
                new: new.clone(),
            };
            return (
                ViewState {
                    snapshot: new.clone(),
                    version,
                    ..sent.clone()
                },
                Some(inputs),
            );
        }
        (view_state(moment, self.options, around_me, version), None)
    }

    fn frame_for(
        &mut self,
        board: &ViewState,
        inputs: Option<FrameInputs>,
        now: Millis,
    ) -> Arc<EncodedFrame> {
        let reused = self
            .shared
            .as_ref()
            .zip(inputs.as_ref())
            .and_then(|(shared, inputs)| shared.find(inputs));
        let was_reusing_frames = std::mem::replace(&mut self.is_reusing_frames, reused.is_some());
        if let Some(encoded) = reused {
            return encoded;
        }
        let frame = match &inputs {
            Some(FrameInputs::Change { base, old, .. }) => board.frame_since(*base, old),
            Some(FrameInputs::Status(status)) => Frame::Status(status.clone()),
            None => board.full_frame(),
        };
        // When views stop sharing, hundreds can each need a frame of their own at once. Those get no dictionary, which
        // is most of the cost of compressing.
        let previous = if was_reusing_frames {
            None
        } else {
            self.latest.encoded()
        };
        let encoded = Arc::new(EncodedFrame::new(&frame, previous));
        if let Some((shared, inputs)) = self.shared.as_ref().zip(inputs) {
            shared.offer(inputs, &encoded, self.options.delay, now);
        }
        encoded
    }
}

fn view_state(
    moment: &Moment,
    ViewOptions { limit, frames, .. }: ViewOptions,
    around_me: bool,
    version: Version,
) -> ViewState {
    let snapshot = moment.snapshot.clone();
    let heartbeat_ms = heartbeat_of(moment);
    ViewState {
        snapshot,
        version,
        limit,
        frames,
        state: moment.state,
        around_me,
        heartbeat_ms,
    }
}

fn heartbeat_of(moment: &Moment) -> u64 {
    MIN_HEARTBEAT_MS.max(2 * moment.tick_ms)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        client::BoardFollower,
        frame::{FullFrame, Rows, Snapshot, State, ranked},
        gateway::wire::Variant,
        testing::{any_rows, header, rows, seeded},
    };

    fn moment(version: u64, rows: Rows, state: State) -> Moment {
        let snapshot = Arc::new(Snapshot {
            header: header(),
            version: Version(version),
            rows,
        });
        Moment {
            snapshot,
            as_of: version,
            state,
            tick_ms: 1000,
            until: None,
        }
    }

    fn live(version: u64, text: &str) -> Moment {
        moment(version, rows(text), State::Live)
    }

    fn parsed(update: &Update, variant: Variant) -> Frame {
        serde_json::from_slice(update.json(variant)).unwrap()
    }

    fn next(projection: &mut Projection, moment: &Moment, now: Millis) -> Option<Frame> {
        projection
            .advance(moment, true, now)
            .map(|update| parsed(&update, Variant::Next { streak: 0 }))
    }

    #[test]
    fn a_change_below_the_limit_is_silent_until_the_heartbeat() {
        let mut projection = Projection::new(
            ViewOptions {
                limit: 1,
                ..ViewOptions::default()
            },
            &live(1, "a9 b1"),
            true,
            0,
        );
        assert_eq!(next(&mut projection, &live(2, "a9 b2"), 4999), None);
        let status = StatusFrame {
            version: Version(1),
            as_of: 2,
            state: State::Live,
            around_me: true,
        };
        assert_eq!(
            next(&mut projection, &live(2, "a9 b2"), 5000),
            Some(Frame::Status(status))
        );
    }

    #[test]
    fn up_to_eight_missed_updates_are_merged_into_one_diff() {
        let mut projection = Projection::new(ViewOptions::default(), &live(1, "a1 b1"), true, 0);
        (2..=20).for_each(|version| {
            drop(projection.advance(&live(version, &format!("a{version} b1")), true, 0))
        });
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
        assert!(
            matches!(
                frame,
                Some(Frame::Full(FullFrame {
                    version: Version(10),
                    ..
                }))
            ),
            "{frame:?}"
        );
    }

    #[test]
    fn live_follows_the_fresh_rows_and_is_not_starved_by_more_of_them() {
        let mut projection = Projection::new(
            ViewOptions::default(),
            &moment(1, rows("a1"), State::Stale),
            true,
            0,
        );
        assert!(matches!(
            next(&mut projection, &live(2, "a2"), 0),
            Some(Frame::Diff(_))
        ));
        assert!(matches!(
            next(&mut projection, &live(3, "a3"), 0),
            Some(Frame::Status(_))
        ));
        assert!(matches!(
            next(&mut projection, &live(3, "a3"), 0),
            Some(Frame::Diff(_))
        ));
    }

    #[test]
    fn a_more_delayed_view_reuses_the_bytes_unless_a_ruling_has_changed_the_past() {
        let shared = Arc::new(SharedFrames::default());
        let boards = [live(1, "a1 b1"), live(2, "a2 b1"), live(3, "a3 b2")];
        let [mut ahead, mut behind] = [1, 2].map(|seconds| {
            let options = ViewOptions {
                delay: std::time::Duration::from_secs(seconds),
                ..ViewOptions::default()
            };
            Projection::new(options, &boards[0], true, 0).sharing(shared.clone())
        });
        let sent = [&boards[1], &boards[2]].map(|board| ahead.advance(board, true, 0).unwrap());
        let again = behind.advance(&boards[1], true, 1000).unwrap();
        assert!(std::ptr::eq(
            again.encoded().unwrap(),
            sent[0].encoded().unwrap()
        ));
        let Some(Frame::Diff(redacted)) = next(&mut behind, &live(3, "a3"), 2000) else {
            panic!("no diff")
        };
        assert_eq!(redacted.diff.removed, [Box::<str>::from("b")]);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn current_new_and_lagging_viewers_all_have_the_true_board(
            moments in prop::collection::vec((1..40u64, any_rows(), prop::bool::weighted(0.9)), 1..20),
            limit in 1..14usize,
            frames in prop::sample::select(&[FrameKind::Diff, FrameKind::Full, FrameKind::Compact]),
        ) {
            let options = ViewOptions { limit, frames, ..ViewOptions::default() };
            let mut projection = Projection::new(options, &live(1, ""), true, 0);
            let mut follower = BoardFollower::default();
            follower.apply(&parsed(projection.latest(), Variant::Full)).unwrap();
            let mut boards_so_far = Vec::new();
            for (version, rows, is_live) in moments {
                let moment = moment(version, rows, if is_live { State::Live } else { State::Stale });
                while let Some(frame) = next(&mut projection, &moment, 0) {
                    follower.apply(&frame).unwrap();
                    let sent = Frame::Full(follower.board().unwrap().clone());
                    prop_assert_eq!(&sent, &parsed(projection.latest(), Variant::Full));
                    for (missed, old) in (0..).zip(boards_so_far.iter().rev()).skip(1) {
                        let mut laggard = BoardFollower::default();
                        let catch_up = parsed(projection.latest(), Variant::After { missed });
                        laggard.apply(old).and_then(|()| laggard.apply(&catch_up)).unwrap();
                        prop_assert_eq!(laggard.board(), follower.board());
                        prop_assert!(frames != FrameKind::Full || matches!(catch_up, Frame::Full(_)));
                    }
                    boards_so_far.push(sent);
                }
                let board = follower.board().unwrap();
                prop_assert_eq!(&board.entries, &ranked(moment.snapshot.top(limit)).collect::<Vec<_>>());
                prop_assert_eq!(board.state, moment.state);
            }
        }
    }
}
