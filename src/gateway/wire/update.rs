//! One update of a view: the frame for viewers that have the update before it, and catch-up frames for those that do
//! not.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::{
    catch_up_frame::CatchUpFrame, encoded_frame::EncodedFrame, encoding::Encoding, gzip::Checksum,
    view_state::ViewState,
};
use crate::frame::{Snapshot, Version};

/// How many updates a viewer may have missed and still get a diff. Without such diffs, a link too slow to take a
/// full frame within a tick would be behind again after each one, and never get anything else.
const MAX_MERGED_UPDATES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// The whole board, for a newcomer. It is not part of the chain.
    Full,
    /// The update's own frame, for a viewer that has just received the `streak` frames before it.
    Next { streak: u8 },
    /// One frame for a viewer that `missed` the updates before this one. It is not part of the chain either.
    After { missed: u32 },
}

pub struct Update {
    /// Counts a view's updates, wrapping around.
    pub number: u32,
    /// The frame that leads here from the update before. A view's first update has none.
    encoded: Option<Arc<EncodedFrame>>,
    /// How many of the frames before this one in its chain this view has sent. A frame that another view made may
    /// follow frames that this one never sent.
    chained: u8,
    board: ViewState,
    /// The earlier boards from which a diff can lead to this one, the newest first.
    earlier_boards: Vec<(Version, Arc<Snapshot>)>,
    /// The whole board, and then a merged diff for each number of missed updates.
    catch_up_frames: [OnceLock<Box<CatchUpFrame>>; 1 + MAX_MERGED_UPDATES],
}

impl Update {
    pub fn first(board: ViewState) -> Self {
        Self {
            number: 0,
            encoded: None,
            chained: 0,
            board,
            earlier_boards: Vec::new(),
            catch_up_frames: Default::default(),
        }
    }

    /// Returns the next update, whose frame `encoded` leads to `board`. `is_full` is true if that is a full frame.
    pub fn followed_by(&self, encoded: Arc<EncodedFrame>, is_full: bool, board: ViewState) -> Self {
        let is_same_status =
            (board.state, board.around_me) == (self.board.state, self.board.around_me);
        let mergeable = if is_same_status && !is_full {
            1 + MAX_MERGED_UPDATES
        } else {
            0
        };
        let own = (self.board.version, self.board.snapshot.clone());
        let earlier_boards = [own]
            .into_iter()
            .chain(self.earlier_boards.iter().cloned())
            .take(mergeable)
            .collect();
        let continues_the_chain = self
            .encoded
            .as_ref()
            .is_some_and(|last| encoded.follows(last));
        let chained = if continues_the_chain {
            self.chained.saturating_add(1)
        } else {
            0
        };
        Self {
            number: self.number.wrapping_add(1),
            encoded: Some(encoded),
            chained,
            earlier_boards,
            ..Self::first(board)
        }
    }

    pub fn board(&self) -> &ViewState {
        &self.board
    }

    pub fn encoded(&self) -> Option<&EncodedFrame> {
        self.encoded.as_deref()
    }

    /// Returns the update's own frame if `variant` calls for it, with how many earlier frames of its chain the viewer has.
    fn chained_frame(&self, variant: Variant) -> Option<(&EncodedFrame, u8)> {
        match variant {
            Variant::Next { streak } => Some((self.encoded()?, streak.min(self.chained))),
            Variant::Full | Variant::After { .. } => None,
        }
    }

    /// Returns the frame for a viewer that cannot use the update's own, and a function that writes its JSON.
    fn catch_up_frame(&self, variant: Variant) -> (&CatchUpFrame, impl FnOnce() -> Vec<u8>) {
        let missed = match variant {
            Variant::After { missed } => missed as usize,
            Variant::Full | Variant::Next { .. } => 0,
        };
        let base = match self.earlier_boards.get(missed) {
            Some((version, old)) if missed > 0 && *version < self.board.version => {
                Some((*version, old))
            }
            _ => None,
        };
        let to_json = move || match base {
            Some((version, old)) => self.board.frame_since(version, old).to_json(),
            None => self.board.full_frame().to_json(),
        };
        let index = if base.is_some() { missed } else { 0 };
        (
            self.catch_up_frames[index].get_or_init(Box::default),
            to_json,
        )
    }

    pub fn json(&self, variant: Variant) -> &Bytes {
        if let Some((frame, _)) = self.chained_frame(variant) {
            return frame.json();
        }
        let (frame, to_json) = self.catch_up_frame(variant);
        frame.json(to_json)
    }

    /// Returns the bytes to write to the socket. `with_ping` has no effect on SSE.
    pub fn bytes(&self, encoding: Encoding, variant: Variant, with_ping: bool) -> &Bytes {
        if let Some((frame, streak)) = self.chained_frame(variant) {
            return frame.bytes(encoding, streak, with_ping);
        }
        let (frame, to_json) = self.catch_up_frame(variant);
        frame.bytes(encoding, with_ping, to_json)
    }

    /// Adds a frame that a viewer has been sent to the viewer's checksum. Only a gzip stream has one.
    pub fn add_to_checksum(&self, checksum: &mut Checksum, encoding: Encoding, variant: Variant) {
        if !matches!(encoding, Encoding::Sse { gzip: true, .. }) {
            return;
        }
        if let Some((frame, _)) = self.chained_frame(variant) {
            return checksum.append(frame.checksum_part());
        }
        let (frame, to_json) = self.catch_up_frame(variant);
        checksum.append(frame.checksum_part(to_json));
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Decompress, FlushDecompress};
    use proptest::prelude::*;

    use super::*;
    use crate::{
        frame::{Header, State},
        gateway::wire::{deflate, encoding::Compression, view_state::FrameKind},
        testing::{header, seeded},
    };

    /// Made of a few words, so that frames have much in common and a wrong dictionary would show.
    fn frame(words: usize, random: &mut fastrand::Rng) -> ViewState {
        let title = (0..words)
            .map(|_| {
                format!(
                    "{:x}",
                    random.u64(1..60).wrapping_mul(0x9E37_79B9_7F4A_7C15)
                )
            })
            .collect();
        let header = Arc::new(Header {
            title,
            ..Header::clone(&header())
        });
        let snapshot = Arc::new(Snapshot {
            header,
            version: Version(1),
            rows: Vec::new(),
        });
        let frames = FrameKind::Full;
        let state = State::Live;
        ViewState {
            snapshot,
            version: Version(1),
            limit: 1,
            frames,
            state,
            around_me: true,
            heartbeat_ms: 1,
        }
    }

    fn inflated(inflater: &mut Decompress, encoding: Encoding, bytes: &[u8]) -> Vec<u8> {
        let blocks = match encoding {
            Encoding::Sse { .. } => bytes.to_vec(),
            Encoding::WebSocket(_) => [
                &bytes[if bytes[1] < 126 { 2 } else { 4 }..],
                &deflate::FLUSH_MARK,
            ]
            .concat(),
        };
        if encoding == Encoding::WebSocket(Compression::Unchained) {
            inflater.reset(false);
        }
        let mut text = Vec::with_capacity(1 << 16);
        inflater
            .decompress_vec(&blocks, &mut text, FlushDecompress::Sync)
            .unwrap();
        text
    }

    proptest! {
        #![proptest_config(seeded(12))]

        #[test]
        fn every_viewer_decodes_whatever_it_skipped(seed: u64, longest in prop::sample::select(vec![4, 40, 2500])) {
            let mut random = fastrand::Rng::with_seed(seed);
            let encodings = [
                Encoding::WebSocket(Compression::Chained),
                Encoding::WebSocket(Compression::Unchained),
                Encoding::Sse { gzip: true, chunked: false },
            ];
            let mut viewers: Vec<_> = encodings
                .into_iter()
                .flat_map(|encoding| [0, 2, 30].map(|skip_percent| (encoding, skip_percent, Decompress::new(false), None)))
                .collect();
            let mut update = Update::first(frame(3, &mut random));
            for _ in 0..if longest > 100 { 15 } else { 150 } {
                for (encoding, skip_percent, inflater, streak) in &mut viewers {
                    if random.u8(..100) < *skip_percent {
                        *streak = None;
                        continue;
                    }
                    let variant = streak.map_or(Variant::Full, |streak| Variant::Next { streak });
                    *streak = Some(streak.map_or(0, |streak| streak + 1));
                    let text = inflated(inflater, *encoding, update.bytes(*encoding, variant, false));
                    if let Encoding::Sse { .. } = encoding {
                        let mut checksum = Checksum::default();
                        update.add_to_checksum(&mut checksum, *encoding, variant);
                        prop_assert_eq!(checksum, Checksum::of(&text));
                    }
                    let json = text.strip_prefix(b"data: ").unwrap_or(&text).trim_ascii_end();
                    prop_assert_eq!(json, &update.json(variant)[..]);
                }
                // Now and then the frame is another view's, which had sent something else before it.
                let foreign = EncodedFrame::new(&frame(random.usize(..longest), &mut random).full_frame(), update.encoded());
                let previous = if random.u8(..40) == 0 { Some(&foreign) } else { update.encoded() };
                let encoded = EncodedFrame::new(&frame(random.usize(..longest), &mut random).full_frame(), previous);
                update = update.followed_by(encoded.into(), true, frame(random.usize(..longest), &mut random));
            }
        }
    }
}
