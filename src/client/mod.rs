//! The viewer's side of the stream, for `grandstand watch`, the load tester and tests. No I/O and no clock.

mod address;
mod backoff;
mod followed;
mod follower;

pub use address::{InvalidAddress, stream_url, with_compact_frames};
pub use backoff::{Backoff, FIRST_FRAME_WAIT};
pub use followed::{InvalidAroundFrame, PinnedPlayers, Surroundings};
pub use follower::{BoardFollower, ProtocolError};
