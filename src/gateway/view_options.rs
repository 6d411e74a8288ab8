//! What a viewer can choose about a stream, besides the board and the pins.

use std::time::Duration;

use super::wire::FrameKind;
use crate::frame::TOP;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ViewOptions {
    pub limit: usize,
    pub frames: FrameKind,
    pub delay: Duration,
}

impl ViewOptions {
    /// Returns true for the whole top 100 with diffs. Our own client asks for compact frames, so those count as a
    /// default too.
    pub(super) fn has_default_rows(&self) -> bool {
        self.limit == TOP && self.frames != FrameKind::Full
    }
}

impl Default for ViewOptions {
    fn default() -> Self {
        Self {
            limit: TOP,
            frames: FrameKind::Diff,
            delay: Duration::ZERO,
        }
    }
}
