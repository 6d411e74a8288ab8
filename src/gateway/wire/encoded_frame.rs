//! One frame of a chain, as finished bytes for each kind of viewer. Each form is made once, when first needed.
//!
//! A compressed frame uses the frames before it as its dictionary. A wrong dictionary decodes to garbage with no
//! error, so a viewer only gets a form that reaches back no further than its own unbroken run of frames.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;

use super::{Compression, Encoding, deflate, gzip::ChecksumPart, sse, websocket};
use crate::frame::Frame;

/// How many earlier frames each compressed form may refer to.
const DEPTHS: [u8; 6] = [0, 1, 4, 16, 64, 200];
const DEEPEST: usize = DEPTHS[DEPTHS.len() - 1] as usize;

/// A WebSocket frame without and with a ping behind it, or an event without and with its chunk framing.
struct WireBytes {
    bare: Bytes,
    wrapped: Bytes,
}

/// A frame's JSON, and that of the frames before it. A list keeps a step small, since delayed views keep hundreds.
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

    /// This one and then those before it, the newest first.
    fn backwards(&self) -> impl Iterator<Item = &Bytes> {
        std::iter::successors(Some(self), |text| text.previous.as_deref()).map(|text| &text.json)
    }
}

pub struct EncodedFrame {
    id: u64,
    /// The id of the step before it in the chain.
    follows: Option<u64>,
    text: Arc<JsonHistory>,
    /// How many of the earlier frames deflate can reach.
    frames_in_window: usize,
    /// What it adds to the checksum of a gzip stream.
    checksum_part: OnceLock<ChecksumPart>,
    /// By transport. The first is not compressed, and the rest are by depth.
    encodings: [[OnceLock<Box<WireBytes>>; 1 + DEPTHS.len()]; 2],
}

impl EncodedFrame {
    /// With no `previous`, it refers to no other frame.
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
            // The list is shared, so its old end can only be dropped by starting another.
            earlier = reachable.iter().rev().fold(None, |before, &json| {
                Some(JsonHistory::after(before, json.clone()))
            });
        }
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            follows: previous.map(|previous| previous.id),
            text: JsonHistory::after(earlier, frame.to_json().into_boxed_slice().into()),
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

    /// What to write to the socket of a viewer that has just received the `streak` steps before this one.
    /// `with_ping` has no effect on SSE.
    pub fn bytes(&self, encoding: Encoding, streak: u8, with_ping: bool) -> &Bytes {
        let (is_sse, compression, is_wrapped) = match encoding {
            Encoding::WebSocket(compression) => (false, compression, with_ping),
            Encoding::Sse { gzip, chunked } => (
                true,
                if gzip {
                    Compression::Chained
                } else {
                    Compression::Off
                },
                chunked,
            ),
        };
        let slot_and_depth = match compression {
            Compression::Off => None,
            Compression::Unchained => Some(self.deepest_within(0)),
            Compression::Chained => Some(self.deepest_within(streak)),
        };
        let wire_bytes = self.encodings[usize::from(is_sse)]
            [slot_and_depth.map_or(0, |(slot, _)| 1 + slot)]
        .get_or_init(|| {
            let dictionary = slot_and_depth.map(|(_, depth)| {
                let mut earlier: Vec<&[u8]> = self
                    .text
                    .backwards()
                    .skip(1)
                    .take(depth)
                    .map(|json| &json[..])
                    .collect();
                earlier.reverse();
                earlier
            });
            Box::new(if is_sse {
                sse_bytes(self.json(), dictionary)
            } else {
                websocket_bytes(self.json(), dictionary)
            })
        });
        if is_wrapped {
            &wire_bytes.wrapped
        } else {
            &wire_bytes.bare
        }
    }

    pub fn checksum_part(&self) -> ChecksumPart {
        *self
            .checksum_part
            .get_or_init(|| ChecksumPart::of(&sse::event(self.json()).concat()))
    }

    /// The slot and depth of the best form that a streak allows.
    fn deepest_within(&self, streak: u8) -> (usize, usize) {
        if usize::from(streak) >= self.frames_in_window {
            return (DEPTHS.len() - 1, self.frames_in_window);
        }
        let slot = DEPTHS.partition_point(|&depth| depth <= streak) - 1;
        (slot, DEPTHS[slot].into())
    }
}

fn websocket_bytes(json: &[u8], dictionary: Option<Vec<&[u8]>>) -> WireBytes {
    let frame = match dictionary {
        Some(earlier) => websocket::compressed_frame(&deflate::compress(&earlier.concat(), json)),
        None => websocket::text_frame(json),
    };
    let wrapped = Bytes::from([&frame[..], &websocket::ping_frame()].concat());
    WireBytes {
        bare: wrapped.slice(..frame.len()),
        wrapped,
    }
}

fn sse_bytes(json: &[u8], dictionary: Option<Vec<&[u8]>>) -> WireBytes {
    let mut body = sse::event(json).concat();
    if let Some(earlier) = dictionary {
        let events: Vec<&[u8]> = earlier.into_iter().flat_map(sse::event).collect();
        body = deflate::compress(&events.concat(), &body);
    }
    let wrapped = Bytes::from(sse::chunk(&body));
    // A chunk ends with a line break, and the body is just before that.
    WireBytes {
        bare: wrapped.slice(wrapped.len() - 2 - body.len()..wrapped.len() - 2),
        wrapped,
    }
}
