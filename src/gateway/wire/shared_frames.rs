//! Lets the views of one board that differ only in their delay share each frame's bytes.
//!
//! Such a view sends what a less delayed one sent a while ago. A crowd picks hundreds of delays, and compressing each
//! frame again for each of them would cost more than sending it to everyone.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use super::encoded_frame::EncodedFrame;
use crate::{
    frame::{Snapshot, StatusFrame, Version},
    gateway::clock::{Millis, millis},
};

/// With this margin, a view that runs a little late still finds its frames.
const KEPT_BEYOND_THE_DELAY: Millis = 3000;

/// All that a frame's text depends on, among views with the same board, limit and kind of frames.
#[derive(PartialEq, Eq)]
pub enum FrameInputs {
    Change {
        base: Version,
        old: Arc<Snapshot>,
        new: Arc<Snapshot>,
    },
    Status(StatusFrame),
}

impl FrameInputs {
    /// Inputs with the same key differ only if a ruling has changed a past board, or the shed level has changed.
    fn key(&self) -> (Version, u64) {
        match self {
            Self::Change { base, new, .. } => (new.version, base.0),
            Self::Status(status) => (status.version, status.as_of),
        }
    }
}

#[derive(Default)]
struct Cache {
    frames: HashMap<(Version, u64), (FrameInputs, Arc<EncodedFrame>)>,
    /// The keys, ordered by when each frame was live. Views with all kinds of delays add frames, so they do not arrive
    /// in that order.
    oldest_first: BTreeSet<(Millis, (Version, u64))>,
    longest_delay: Millis,
}

#[derive(Default)]
pub struct SharedFrames(Mutex<Cache>);

impl SharedFrames {
    pub fn keep_for(&self, delay: Duration) {
        let mut cache = self.0.lock();
        cache.longest_delay = cache.longest_delay.max(millis(delay));
    }

    pub fn find(&self, inputs: &FrameInputs) -> Option<Arc<EncodedFrame>> {
        self.0
            .lock()
            .frames
            .get(&inputs.key())
            .filter(|(cache, _)| cache == inputs)
            .map(|(_, encoded)| encoded.clone())
    }

    /// Keeps a frame for other views. `delay` is that of the view that made it, since only views with a longer one can
    /// still use it.
    pub fn offer(
        self: &Arc<Self>,
        inputs: FrameInputs,
        encoded: &Arc<EncodedFrame>,
        delay: Duration,
        now: Millis,
    ) {
        let cache = &mut *self.0.lock();
        let too_old = now - cache.longest_delay - KEPT_BEYOND_THE_DELAY;
        for (_, key) in cache
            .oldest_first
            .extract_if(..(too_old, (Version(0), 0)), |_| true)
        {
            cache.frames.remove(&key);
        }
        if Arc::strong_count(self) > 1 {
            cache
                .oldest_first
                .insert((now - millis(delay), inputs.key()));
            cache.frames.insert(inputs.key(), (inputs, encoded.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Frame, State};

    #[test]
    fn a_frame_is_dropped_when_no_delay_reaches_it_whatever_the_order_of_offers() {
        let frames = Arc::new(SharedFrames::default());
        let _another_view = frames.clone();
        frames.keep_for(Duration::from_secs(300));
        let status = |as_of| StatusFrame {
            version: Version(1),
            as_of,
            state: State::Live,
            around_me: true,
        };
        for (as_of, delay, now) in [(1, 0, 0), (2, 290, 0), (3, 0, 20_000)] {
            let encoded = Arc::new(EncodedFrame::new(&Frame::Status(status(as_of)), None));
            frames.offer(
                FrameInputs::Status(status(as_of)),
                &encoded,
                Duration::from_secs(delay),
                now,
            );
        }
        assert_eq!(
            [1, 2, 3].map(|as_of| frames.find(&FrameInputs::Status(status(as_of))).is_some()),
            [true, false, true]
        );
    }
}
