//! What a leaderboard is: its names, its rules and the order of its players. No I/O and no clock.

mod calendar;
mod id;
mod rules;
mod sort_key;
mod standing;

pub use calendar::{Calendar, CustomSeason, Period, Season};
pub use id::{BoardId, InvalidId, SeasonId};
pub use rules::{Format, Order, Rules, Ties};
pub use sort_key::SortKey;
pub use standing::{Meta, Standing};
