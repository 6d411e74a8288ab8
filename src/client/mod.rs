//! The viewer's side of the stream, for `grandstand watch`, the load tester and tests. No I/O and no clock.

mod address;
mod backoff;
mod follower;

pub use address::{InvalidAddress, stream_url};
pub use backoff::{Backoff, FIRST_FRAME_WAIT};
pub use follower::{Fault, Follower};
