//! Rebuilds the board from one connection's frames, and refuses any frame that breaks the protocol.

use crate::frame::{Diff, Frame, FullFrame, InvalidCompactDiff, InvalidDiff, Version, ranked};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the stream did not start with a full frame")]
    NoFullFrame,
    #[error("a frame builds on version {base}, but the board is at {held}")]
    Gap { held: Version, base: Version },
    #[error("version {next} came after {held}")]
    VersionFell { held: Version, next: Version },
    #[error(transparent)]
    Diff(#[from] InvalidDiff),
    #[error(transparent)]
    CompactDiff(#[from] InvalidCompactDiff),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Follower {
    board: Option<FullFrame>,
}

impl Follower {
    /// The board now, as the full frame that a newcomer would get.
    pub fn board(&self) -> Option<&FullFrame> {
        self.board.as_ref()
    }

    pub fn take(&mut self, frame: &Frame) -> Result<(), Fault> {
        match (frame, &mut self.board) {
            (
                Frame::Bye(_)
                | Frame::Unknown
                | Frame::Around(_)
                | Frame::AroundCompact(_)
                | Frame::AroundTop(_),
                _,
            ) => {}
            (Frame::Full(full), Some(board)) if full.version < board.version => {
                return Err(Fault::VersionFell {
                    held: board.version,
                    next: full.version,
                });
            }
            (Frame::Full(full), board) => *board = Some(full.clone()),
            (_, None) => return Err(Fault::NoFullFrame),
            (Frame::Status(status), Some(board)) => {
                builds_on(board, status.version)?;
                (board.state, board.around_me) = (status.state, status.around_me);
            }
            (Frame::Diff(next), Some(board)) => {
                builds_on(board, next.base)?;
                advance(board, &next.diff, next.version)?;
            }
            (Frame::Compact(next), Some(board)) => {
                builds_on(board, next.base)?;
                advance(
                    board,
                    &next.diff.expand(&board.rows(), board.decimals)?,
                    next.version,
                )?;
            }
        }
        Ok(())
    }
}

fn advance(board: &mut FullFrame, diff: &Diff, version: Version) -> Result<(), Fault> {
    if version <= board.version {
        return Err(Fault::VersionFell {
            held: board.version,
            next: version,
        });
    }
    board.entries = ranked(&diff.apply(&board.rows(), board.limit)?).collect();
    board.version = version;
    Ok(())
}

fn builds_on(board: &FullFrame, base: Version) -> Result<(), Fault> {
    if base == board.version {
        Ok(())
    } else {
        Err(Fault::Gap {
            held: board.version,
            base,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(frames: &[&str]) -> Result<(), Fault> {
        let mut follower = Follower::default();
        frames
            .iter()
            .try_for_each(|json| follower.take(&serde_json::from_str(json).unwrap()))
    }

    #[test]
    fn each_break_in_the_chain_is_a_fault() {
        let full = r#"{"type":"full","board":"g:m:all","version":5,"limit":9,"state":"live","around_me":true,
            "heartbeat_ms":5000,"title":"","format":"number","decimals":0,"entries":[]}"#;
        let diff = |base, version| {
            format!(
                r#"{{"type":"diff","board":"","version":{version},"base":{base},"changes":[]}}"#
            )
        };
        assert_eq!(after(&[full, &diff(5, 6), &diff(6, 9)]), Ok(()));
        assert_eq!(after(&[&diff(5, 6)]), Err(Fault::NoFullFrame));
        assert!(matches!(
            after(&[full, &diff(6, 7)]),
            Err(Fault::Gap { .. })
        ));
        assert!(matches!(
            after(&[full, &diff(5, 5)]),
            Err(Fault::VersionFell { .. })
        ));
        assert!(matches!(
            after(&[full, &diff(5, 6), full]),
            Err(Fault::VersionFell { .. })
        ));
    }
}
