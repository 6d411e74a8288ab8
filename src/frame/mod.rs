//! The forms in which a board is sent: snapshots, diffs, the frame log's entries and the stream's JSON. No I/O and no
//! clock.

mod around;
mod compact;
mod diff;
mod entry;
mod message;
mod recent_players;
mod redaction;
mod row;
mod score;
mod snapshot;
mod state;

pub use around::{
    Absence, Approximate, AroundCompactFrame, AroundFrame, AroundTopFrame, MAX_FOLLOWED,
    MAX_RADIUS, Neighbour, Standing, neighbours,
};
pub use compact::{CompactChange, CompactDiff, InvalidCompactDiff};
pub use diff::{Diff, InvalidDiff};
pub use entry::{BrokenEntry, Head, MAX_DELAY, Position, Record, Tick, WHOLE_EVERY};
pub use message::{Bye, CompactFrame, DiffFrame, Frame, FullFrame, StatusFrame};
pub use recent_players::{DatedBoard, RecentPlayer, RecentPlayers};
pub use redaction::{PlayerDigest, Redaction, RedactionKind, Redactions};
pub use row::{MAX_NAME_CHARS, RankedRow, Row, Rows, mark_ties, printable, ranked, usable_name};
pub use score::Score;
pub use snapshot::{Header, Snapshot, TOP, Version};
pub use state::State;
