//! What a leaderboard is: its names, its rules and the order of its players. No I/O and no clock.

mod calendar;
mod definition;
mod entry;
mod histogram;
mod id;
mod link;
mod review;
mod rules;
mod sort_key;
mod standing;
mod tally;
pub mod units;

pub use calendar::{Calendar, CustomSeason, Period, Season};
pub use definition::{
    Attachment, BoardSettings, Definition, KeyPattern, Kind, Merge, Region, ResultRules, Scoring,
    TieBreaker, parse_duration,
};
pub use entry::Entry;
pub use histogram::{Fences, Histogram};
pub use id::{BoardId, InvalidId, SeasonId};
pub use link::{InvalidAddress, stream_url};
pub use review::{Hold, Review};
pub use rules::{Format, Keep, Order, Rules, Ties};
pub use sort_key::SortKey;
pub use standing::{Meta, Standing};
pub use tally::{Outcome, Tally};
