//! Lets the views of one board that differ only in their delay share each frame's bytes.
//!
//! Such a view says what a less delayed one said a while ago. A crowd picks hundreds of delays, and compressing each
//! frame again for each of them would cost more than sending it to everyone.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    frame::{Snapshot, StatusFrame, Version},
    gateway::{
        clock::{Millis, millis},
        wire::Step,
    },
};

/// A view that runs a little late still finds its steps.
const KEPT_BEYOND_THE_DELAY: Millis = 3000;

/// All that a frame's text depends on, among views with the same board, limit and kind of frames.
#[derive(PartialEq, Eq)]
pub enum Cause {
    Change {
        base: Version,
        old: Arc<Snapshot>,
        new: Arc<Snapshot>,
    },
    Status(StatusFrame),
}

impl Cause {
    /// Two causes with the same key differ only if a ruling has changed a past board, or the shed level has changed.
    fn key(&self) -> (Version, u64) {
        match self {
            Self::Change { base, new, .. } => (new.version, base.0),
            Self::Status(status) => (status.version, status.as_of),
        }
    }
}

#[derive(Default)]
struct Kept {
    steps: HashMap<(Version, u64), (Cause, Arc<Step>)>,
    /// By when each was live. Views with all kinds of delays make steps, so these do not come in order.
    oldest_first: BTreeSet<(Millis, (Version, u64))>,
    longest_delay: Millis,
}

#[derive(Default)]
pub struct SharedSteps(Mutex<Kept>);

impl SharedSteps {
    pub fn keep_for(&self, delay: Duration) {
        let mut kept = self.0.lock();
        kept.longest_delay = kept.longest_delay.max(millis(delay));
    }

    pub fn find(&self, cause: &Cause) -> Option<Arc<Step>> {
        self.0
            .lock()
            .steps
            .get(&cause.key())
            .filter(|(kept, _)| kept == cause)
            .map(|(_, step)| step.clone())
    }

    /// `delay` is that of the view that made the step. Only views with a longer one can still use it.
    pub fn offer(self: &Arc<Self>, cause: Cause, step: &Arc<Step>, delay: Duration, now: Millis) {
        let kept = &mut *self.0.lock();
        let too_old = now - kept.longest_delay - KEPT_BEYOND_THE_DELAY;
        for (_, key) in kept
            .oldest_first
            .extract_if(..(too_old, (Version(0), 0)), |_| true)
        {
            kept.steps.remove(&key);
        }
        if Arc::strong_count(self) > 1 {
            kept.oldest_first.insert((now - millis(delay), cause.key()));
            kept.steps.insert(cause.key(), (cause, step.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Frame, State};

    #[test]
    fn a_step_is_dropped_when_no_delay_reaches_it_whatever_the_order_of_offers() {
        let steps = Arc::new(SharedSteps::default());
        let _another_view = steps.clone();
        steps.keep_for(Duration::from_secs(300));
        let status = |as_of| StatusFrame {
            version: Version(1),
            as_of,
            state: State::Live,
            around_me: true,
        };
        for (as_of, delay, now) in [(1, 0, 0), (2, 290, 0), (3, 0, 20_000)] {
            let step = Arc::new(Step::new(&Frame::Status(status(as_of)), None));
            steps.offer(
                Cause::Status(status(as_of)),
                &step,
                Duration::from_secs(delay),
                now,
            );
        }
        assert_eq!(
            [1, 2, 3].map(|as_of| steps.find(&Cause::Status(status(as_of))).is_some()),
            [true, false, true]
        );
    }
}
