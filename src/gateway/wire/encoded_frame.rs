//! One frame, as finished bytes for each kind of viewer. Each kind is encoded once, when it is first needed.
//!
//! A view's frames form a *chain*: a compressed frame uses the frames before it as its dictionary. A wrong dictionary
//! decodes to garbage with no error. So a viewer only gets an encoding that reaches back no further than its *streak*,
//! which is the number of the chain's frames that it has just received in a row.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;

use super::{
    deflate,
    encoding::{Compression, Encoding},
    gzip::ChecksumPart,
    sse,
    wire_bytes::WireBytes,
};
use crate::frame::Frame;

/// A frame is compressed at each of these depths, which say how many earlier frames it may refer to.
const DEPTHS: [u8; 6] = [0, 1, 4, 16, 64, 200];
const DEEPEST: usize = DEPTHS[DEPTHS.len() - 1] as usize;

/// A frame's JSON, and that of the frames before it. A linked list lets frames share it, since delayed views keep
/// hundreds.
struct JsonHistory {
    json: Bytes,
    previous: Option<Arc<JsonHistory>>,
    earlier_count: usize,
}

impl JsonHistory {
    fn after(previous: Option<Arc<Self>>, json: Bytes) -> Arc<Self> {
        let earlier_count = previous
            .as_ref()
            .map_or(0, |previous| previous.earlier_count + 1);
        Arc::new(Self {
            json,
            previous,
            earlier_count,
        })
    }

    /// Returns this frame's JSON and then that of the earlier ones, the newest first.
    fn backwards(&self) -> impl Iterator<Item = &Bytes> {
        std::iter::successors(Some(self), |text| text.previous.as_deref()).map(|text| &text.json)
    }
}

pub struct EncodedFrame {
    id: u64,
    /// The id of the frame before it in the chain.
    follows: Option<u64>,
    text: Arc<JsonHistory>,
    /// How many of the earlier frames deflate can reach.
    frames_in_window: usize,
    /// What the frame adds to the checksum of a gzip stream.
    checksum_part: OnceLock<ChecksumPart>,
    /// For WebSocket and then for SSE: the uncompressed bytes, followed by the compressed ones for each of `DEPTHS`.
    encodings: [[OnceLock<Box<WireBytes>>; 1 + DEPTHS.len()]; 2],
}

impl EncodedFrame {
    /// Without a `previous` frame, this one starts a new chain.
    pub fn new(frame: &Frame, previous: Option<&Self>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut distance = 0;
        let is_in_reach = |json: &&Bytes| {
            let starts_in_reach = distance < deflate::WINDOW;
            distance += json.len();
            starts_in_reach
        };
        let earlier = previous
            .iter()
            .flat_map(|previous| previous.text.backwards());
        let reachable: Vec<&Bytes> = earlier.take(DEEPEST).take_while(is_in_reach).collect();

        let mut earlier = previous.map(|previous| previous.text.clone());
        if earlier
            .as_ref()
            .is_some_and(|text| text.earlier_count > 2 * reachable.len())
        {
            // The list is shared, so its old end can only be dropped by copying the rest into a new list.
            earlier = reachable.iter().rev().fold(None, |before, &json| {
                Some(JsonHistory::after(before, json.clone()))
            });
        }
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            follows: previous.map(|previous| previous.id),
            text: JsonHistory::after(earlier, Bytes::copy_from_slice(&frame.to_json())),
            frames_in_window: reachable.len(),
            checksum_part: OnceLock::new(),
            encodings: Default::default(),
        }
    }

    pub fn follows(&self, other: &Self) -> bool {
        self.follows == Some(other.id)
    }

    pub fn json(&self) -> &Bytes {
        &self.text.json
    }

    /// Returns the bytes for a viewer that has just received the `streak` frames before this one. `with_ping` has no
    /// effect on SSE.
    pub fn bytes(&self, encoding: Encoding, streak: u8, with_ping: bool) -> &Bytes {
        let index_and_depth = match encoding.compression() {
            Compression::Off => None,
            Compression::Unchained => Some(self.deepest_within(0)),
            Compression::Chained => Some(self.deepest_within(streak)),
        };
        let encode = || {
            let dictionary = index_and_depth.map(|(_, depth)| self.earlier_json(depth));
            Box::new(WireBytes::new(encoding, self.json(), dictionary))
        };
        let of_transport = &self.encodings[usize::from(encoding.is_sse())];
        of_transport[index_and_depth.map_or(0, |(index, _)| 1 + index)]
            .get_or_init(encode)
            .get(encoding, with_ping)
    }

    /// Returns the JSON of the `count` frames before this one, the oldest first.
    fn earlier_json(&self, count: usize) -> Vec<&[u8]> {
        let earlier = self.text.backwards().skip(1).take(count);
        let mut earlier: Vec<&[u8]> = earlier.map(|json| &json[..]).collect();
        earlier.reverse();
        earlier
    }

    pub fn checksum_part(&self) -> ChecksumPart {
        *self
            .checksum_part
            .get_or_init(|| ChecksumPart::of(&sse::event(self.json()).concat()))
    }

    /// Returns the index in `DEPTHS` and the depth of the best compression that a streak allows.
    fn deepest_within(&self, streak: u8) -> (usize, usize) {
        if usize::from(streak) >= self.frames_in_window {
            return (DEPTHS.len() - 1, self.frames_in_window);
        }
        let index = DEPTHS.partition_point(|&depth| depth <= streak) - 1;
        (index, DEPTHS[index].into())
    }
}
