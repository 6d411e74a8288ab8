//! A board as one view shows it, and the frames that lead a viewer there.

use std::sync::Arc;

use crate::frame::{
    CompactDiff, CompactFrame, Diff, DiffFrame, Frame, FullFrame, Row, Snapshot, State, Version,
    ranked,
};

/// How a viewer wants to be told that rows have changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum FrameKind {
    #[default]
    Diff,
    Full,
    Compact,
}

#[derive(Clone)]
pub struct ViewState {
    pub snapshot: Arc<Snapshot>,
    /// The version that viewers are told. It is higher than the snapshot's own if that is not higher than the last one
    /// sent.
    pub version: Version,
    pub limit: usize,
    pub frames: FrameKind,
    pub state: State,
    pub around_me: bool,
    pub heartbeat_ms: u64,
}

impl ViewState {
    pub fn rows(&self) -> &[Arc<Row>] {
        self.snapshot.top(self.limit)
    }

    fn board_name(&self) -> String {
        let header = &self.snapshot.header;
        format!(
            "{}:{}:{}",
            header.board.game(),
            header.board.mode(),
            header.season
        )
    }

    pub fn full_frame(&self) -> Frame {
        let header = &self.snapshot.header;
        Frame::Full(FullFrame {
            board: self.board_name(),
            version: self.version,
            limit: self.limit,
            state: self.state,
            around_me: self.around_me,
            heartbeat_ms: self.heartbeat_ms,
            title: header.title.clone(),
            format: header.format,
            decimals: header.decimals,
            regions: header.regions.clone(),
            stale_regions: header.stale_regions.clone(),
            entries: ranked(self.rows()).collect(),
        })
    }

    /// Returns the frame for a viewer that has `old` as version `base`. That board must have the same header.
    pub fn frame_since(&self, base: Version, old: &Snapshot) -> Frame {
        let old_rows = old.top(self.limit);
        let version = self.version;
        let diff = || Diff::between(old_rows, self.rows(), self.limit);
        match self.frames {
            FrameKind::Full => self.full_frame(),
            FrameKind::Diff => Frame::Diff(DiffFrame {
                board: self.board_name(),
                version,
                base,
                diff: diff(),
            }),
            FrameKind::Compact => {
                let diff = CompactDiff::of(diff(), old_rows, self.snapshot.header.decimals);
                Frame::Compact(CompactFrame {
                    version,
                    base,
                    diff,
                })
            }
        }
    }
}
