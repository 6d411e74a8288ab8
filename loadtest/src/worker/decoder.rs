//! Decodes and checks every viewer's frames at the cost of a few viewers'.
//!
//! What a message means depends only on the messages before it. So viewers that have received the same bytes share
//! one `DecoderState`, and the first of them to get the next message decodes it for all. A viewer whose bytes differ in
//! any way gets a state of its own, and two states that have become equal are joined again.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::{Rc, Weak},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use flate2::{Decompress, FlushDecompress, Status};
use grandstand::{
    client::BoardFollower,
    frame::{CompactFrame, DiffFrame, Frame, FullFrame, RankedRow, State, Version},
    gateway::wire::{FLUSH_MARK, WINDOW},
};

use super::framing::{Encoding, MAX_MESSAGE};
use crate::report::Tally;

const VERSIONS_KEPT: usize = 2000;
/// A stream with many viewers keeps this many recent states, of up to 40 KB each.
const STATES_KEPT: usize = 512;

#[derive(Default)]
pub struct DecoderState {
    /// The last bytes that were decompressed, to which the next message may refer.
    window: Vec<u8>,
    follower: BoardFollower,
    steps: RefCell<Vec<Rc<Step>>>,
    /// The same board with an empty window.
    without_window: RefCell<Weak<DecoderState>>,
}

/// One message, and the state that it leads to.
pub struct Step {
    encoding: Encoding,
    message: Box<[u8]>,
    /// A compact frame is here as the diff that it stands for.
    pub frames: Vec<Frame>,
    /// This is weak, so that a viewer that has stalled does not keep every later state alive.
    next: Weak<DecoderState>,
}

impl DecoderState {
    pub fn board(&self) -> Option<&FullFrame> {
        self.follower.board()
    }
}

/// What is known of one version.
struct SeenVersion {
    first_seen: Instant,
    /// The first rows that anyone had, for each season.
    boards: Vec<(String, Vec<RankedRow>)>,
    states: Vec<Weak<DecoderState>>,
}

/// Decodes one stream for all of a worker's viewers.
#[derive(Default)]
pub struct SharedDecoder {
    /// The state in which each connection starts.
    pub root: Rc<DecoderState>,
    pub viewers: usize,
    versions: BTreeMap<Version, SeenVersion>,
    /// A viewer that reads several frames at once rests on none of those between. Were they forgotten, each viewer of
    /// a worker that has fallen behind would decode them again, and it would never catch up.
    recent: VecDeque<Rc<DecoderState>>,
}

impl SharedDecoder {
    /// Moves `state` on by one message. Fails if that does not decode or breaks the protocol.
    pub fn follow(
        &mut self,
        state: &mut Rc<DecoderState>,
        encoding: Encoding,
        message: &[u8],
        tally: &mut Tally,
    ) -> anyhow::Result<Rc<Step>> {
        let is_this = |step: &&Rc<Step>| step.encoding == encoding && *step.message == *message;
        let taken = state
            .steps
            .borrow()
            .iter()
            .filter(is_this)
            .find_map(|step| Some((step.clone(), step.next.upgrade()?)));
        let (step, next) = match taken {
            Some(taken) => taken,
            None => self.decode(state, encoding, message, tally)?,
        };
        *state = next;
        Ok(step)
    }

    /// A player's frame in a gzip stream becomes part of that viewer's window, so no shared frame may refer back past
    /// it. With the window emptied, one that does fails to decode, and viewers still share their states.
    pub fn forget_window(&mut self, state: &mut Rc<DecoderState>) {
        if state.window.is_empty() {
            return;
        }
        let known = state.without_window.borrow().upgrade();
        let next = known.unwrap_or_else(|| {
            self.shared(DecoderState {
                follower: state.follower.clone(),
                ..DecoderState::default()
            })
        });
        state.without_window.replace(Rc::downgrade(&next));
        *state = next;
    }

    fn decode(
        &mut self,
        state: &DecoderState,
        encoding: Encoding,
        message: &[u8],
        tally: &mut Tally,
    ) -> anyhow::Result<(Rc<Step>, Rc<DecoderState>)> {
        let mut next = DecoderState {
            window: state.window.clone(),
            follower: state.follower.clone(),
            ..DecoderState::default()
        };
        let text = match encoding {
            Encoding::Json | Encoding::Events => message.to_vec(),
            Encoding::DeflatedJson => inflate(&mut next.window, &[message, &FLUSH_MARK].concat())?,
            Encoding::DeflatedEvents => inflate(&mut next.window, message)?,
        };
        let texts: Vec<&[u8]> = match encoding {
            Encoding::Json | Encoding::DeflatedJson => vec![&text],
            Encoding::Events | Encoding::DeflatedEvents => text
                .split(|&byte| byte == b'\n')
                .filter_map(|line| line.strip_prefix(b"data:"))
                .collect(),
        };
        let mut frames = Vec::new();
        for json in texts {
            let mut frame = serde_json::from_slice(json)
                .ok()
                .context("a frame is not the stream's JSON")?;
            if let (
                Frame::Compact(CompactFrame {
                    version,
                    base,
                    diff,
                }),
                Some(board),
            ) = (&frame, next.board())
            {
                let diff = diff
                    .expand(&board.rows(), board.decimals)
                    .ok()
                    .context("a frame does not fit the board")?;
                frame = Frame::Diff(DiffFrame {
                    board: board.board.clone(),
                    version: *version,
                    base: *base,
                    diff,
                });
            }
            next.follower
                .apply(&frame)
                .ok()
                .context("a frame does not follow from the one before")?;
            if let (Frame::Full(_) | Frame::Diff(_), Some(board)) = (&frame, next.board()) {
                self.compare(board, tally);
            }
            frames.push(frame);
        }

        let next = self.shared(next);
        if next.board().is_some() {
            self.recent.truncate(STATES_KEPT.min(self.viewers / 4 + 2));
            self.recent.push_front(next.clone());
        }
        let step = Rc::new(Step {
            encoding,
            message: message.into(),
            frames,
            next: Rc::downgrade(&next),
        });
        let mut steps = state.steps.borrow_mut();
        steps.retain(|step| step.next.strong_count() > 0);
        // Each viewer gets a different `bye`, so that step is not worth keeping.
        if !step
            .frames
            .iter()
            .any(|frame| matches!(frame, Frame::Bye(_)))
        {
            steps.push(step.clone());
        }
        Ok((step, next))
    }

    /// Everyone who holds a version must hold the same rows, however they came by them.
    fn compare(&mut self, board: &FullFrame, tally: &mut Tally) {
        let new = || SeenVersion {
            first_seen: Instant::now(),
            boards: Vec::new(),
            states: Vec::new(),
        };
        let SeenVersion { boards, .. } = self.versions.entry(board.version).or_insert_with(new);
        match boards.iter().find(|(name, _)| *name == board.board) {
            Some((_, rows)) => {
                tally.boards_compared += 1;
                tally.mismatches += u64::from(*rows != board.entries);
            }
            None => boards.push((board.board.clone(), board.entries.clone())),
        }
        if self.versions.len() > VERSIONS_KEPT {
            self.versions.pop_first();
        }
    }

    fn shared(&mut self, state: DecoderState) -> Rc<DecoderState> {
        let known = state
            .board()
            .and_then(|board| self.versions.get_mut(&board.version));
        let Some(SeenVersion { states, .. }) = known else {
            return Rc::new(state);
        };
        states.retain(|other| other.strong_count() > 0);
        let is_same = |other: &Rc<DecoderState>| {
            other.window == state.window && other.follower == state.follower
        };
        states
            .iter()
            .filter_map(Weak::upgrade)
            .find(is_same)
            .unwrap_or_else(|| {
                let state = Rc::new(state);
                states.push(Rc::downgrade(&state));
                state
            })
    }

    /// Returns true if the board is stale, or newer rows came more than a heartbeat and the viewer's `delay` ago.
    pub fn is_behind(&self, board: &FullFrame, delay: Duration) -> bool {
        let is_settled = |known: &&SeenVersion| {
            known.first_seen.elapsed() > Duration::from_millis(board.heartbeat_ms) + delay
        };
        let newest_settled = self
            .versions
            .range(board.version..)
            .rev()
            .map(|(_, known)| known)
            .find(is_settled);
        board.state == State::Stale
            || newest_settled
                .is_some_and(|known| known.boards.iter().all(|(_, rows)| *rows != board.entries))
    }
}

/// Decompresses blocks that go on from `window`, and moves that on.
fn inflate(window: &mut Vec<u8>, mut blocks: &[u8]) -> anyhow::Result<Vec<u8>> {
    let (mut inflater, mut text) = (Decompress::new(false), Vec::new());
    inflater.set_dictionary(window)?;
    while !blocks.is_empty() || text.len() == text.capacity() {
        text.reserve(8192);
        let before = inflater.total_in();
        let status = inflater
            .decompress_vec(blocks, &mut text, FlushDecompress::Sync)
            .ok()
            .context("a frame does not decompress")?;
        ensure!(status != Status::StreamEnd, "the compressed stream ended");
        ensure!(
            text.len() < MAX_MESSAGE,
            "a frame is larger than {MAX_MESSAGE} bytes"
        );
        blocks = &blocks[(inflater.total_in() - before) as usize..];
    }
    window.extend_from_slice(&text);
    window.drain(..window.len().saturating_sub(WINDOW));
    Ok(text)
}

#[cfg(test)]
mod tests {
    use flate2::{Compress, Compression, FlushCompress};

    use super::*;

    fn full(title: &str) -> String {
        let fields = r#""board":"g:m:all","version":5,"limit":9,"state":"live","around_me":true,"heartbeat_ms":5000"#;
        format!(
            r#"{{"type":"full",{fields},"title":"{title}","format":"number","decimals":0,"entries":[]}}"#
        )
    }

    /// One connection's messages, each compressed with those before it.
    fn chained(texts: &[String]) -> Vec<Vec<u8>> {
        let mut deflater = Compress::new(Compression::best(), false);
        let deflate = |text: &String| {
            let mut blocks = Vec::with_capacity(1000);
            deflater
                .compress_vec(text.as_bytes(), &mut blocks, FlushCompress::Sync)
                .unwrap();
            blocks.strip_suffix(&FLUSH_MARK).unwrap().to_vec()
        };
        texts.iter().map(deflate).collect()
    }

    #[test]
    fn equal_bytes_are_decoded_once_and_a_wrong_dictionary_is_not_hidden_by_a_right_one() {
        let diff = r#"{"type":"diff","board":"g:m:all","version":6,"base":5,"changes":[{"rank":1,"player_id":"Valkyrie","score":1}]}"#;
        let [first, second] = &chained(&[full("Valkyrie"), diff.to_owned()])[..] else {
            panic!()
        };
        let (mut states, mut tally) = (
            SharedDecoder {
                viewers: 100,
                ..SharedDecoder::default()
            },
            Tally::default(),
        );
        let mut viewers = [first, first, &chained(&[full("Impostor")])[0]].map(|message| {
            let mut state = states.root.clone();
            states
                .follow(&mut state, Encoding::DeflatedJson, message, &mut tally)
                .unwrap();
            state
        });
        for state in &mut viewers {
            states
                .follow(state, Encoding::DeflatedJson, second, &mut tally)
                .unwrap();
        }
        let leaders = viewers
            .each_ref()
            .map(|state| &*state.board().unwrap().entries[0].row.player_id);
        assert_eq!(
            (leaders, tally.mismatches),
            (["Valkyrie", "Valkyrie", "Impostor"], 1)
        );
        assert!(Rc::ptr_eq(&viewers[0], &viewers[1]));

        let (compared, mut latecomer) = (tally.boards_compared, states.root.clone());
        for message in [first, second] {
            states
                .follow(&mut latecomer, Encoding::DeflatedJson, message, &mut tally)
                .unwrap();
        }
        assert_eq!(tally.boards_compared, compared, "it was decoded again");
    }
}
