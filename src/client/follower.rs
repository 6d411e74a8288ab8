//! Rebuilds the board from one connection's frames, and refuses any frame that breaks the protocol.

use crate::frame::{Diff, Frame, FullFrame, InvalidCompactDiff, InvalidDiff, Version, ranked};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("the stream did not start with a full frame")]
    NoFullFrame,
    #[error("a frame builds on version {base}, but the board is at {current}")]
    Gap { current: Version, base: Version },
    #[error("version {next} came after {current}")]
    VersionFell { current: Version, next: Version },
    #[error(transparent)]
    Diff(#[from] InvalidDiff),
    #[error(transparent)]
    CompactDiff(#[from] InvalidCompactDiff),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct BoardFollower {
    board: Option<FullFrame>,
}

impl BoardFollower {
    /// Returns the current board, in the form of the full frame that a newcomer would get.
    pub fn board(&self) -> Option<&FullFrame> {
        self.board.as_ref()
    }

    pub fn apply(&mut self, frame: &Frame) -> Result<(), ProtocolError> {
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
                return Err(ProtocolError::VersionFell {
                    current: board.version,
                    next: full.version,
                });
            }
            (Frame::Full(full), board) => *board = Some(full.clone()),
            (_, None) => return Err(ProtocolError::NoFullFrame),
            (Frame::Status(status), Some(board)) => {
                check_base(board, status.version)?;
                board.state = status.state;
                board.around_me = status.around_me;
            }
            (Frame::Diff(next), Some(board)) => {
                check_base(board, next.base)?;
                advance(board, &next.diff, next.version)?;
            }
            (Frame::Compact(next), Some(board)) => {
                check_base(board, next.base)?;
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

fn advance(board: &mut FullFrame, diff: &Diff, version: Version) -> Result<(), ProtocolError> {
    if version <= board.version {
        return Err(ProtocolError::VersionFell {
            current: board.version,
            next: version,
        });
    }
    board.entries = ranked(&diff.apply(&board.rows(), board.limit)?).collect();
    board.version = version;
    Ok(())
}

fn check_base(board: &FullFrame, base: Version) -> Result<(), ProtocolError> {
    if base == board.version {
        Ok(())
    } else {
        Err(ProtocolError::Gap {
            current: board.version,
            base,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(frames: &[&str]) -> Result<(), ProtocolError> {
        let mut follower = BoardFollower::default();
        frames
            .iter()
            .try_for_each(|json| follower.apply(&serde_json::from_str(json).unwrap()))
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
        assert_eq!(after(&[&diff(5, 6)]), Err(ProtocolError::NoFullFrame));
        assert!(matches!(
            after(&[full, &diff(6, 7)]),
            Err(ProtocolError::Gap { .. })
        ));
        assert!(matches!(
            after(&[full, &diff(5, 5)]),
            Err(ProtocolError::VersionFell { .. })
        ));
        assert!(matches!(
            after(&[full, &diff(5, 6), full]),
            Err(ProtocolError::VersionFell { .. })
        ));
    }
}
