//! The viewer's side of the stream, for `grandstand watch`, the load tester and tests. Only
//! `spectator` does I/O.

mod address;
mod backoff;
mod follower;
mod pinned_players;
pub mod spectator;

pub use address::with_compact_frames;
pub use backoff::{Backoff, FIRST_FRAME_WAIT};
pub use follower::{BoardFollower, ProtocolError};
pub use pinned_players::{InvalidAroundFrame, PinnedPlayers, Surroundings};
