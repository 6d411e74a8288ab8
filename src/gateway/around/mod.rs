//! "Around me" on the stream: each viewer is told where the players that it follows stand. Such a player is a *pin*.
//!
//! People follow players near the top, so the ranking is read by *pages*: fixed ranges of ranks that all viewers share.
//! Once a tick a board's `Tracker` looks up the players whose rank it does not know, and reads every page that has a
//! followed player. The result of one such read is a *reading*. A viewer's frames are made from the reading that is as
//! old as the viewer's delay.

mod budget;
mod context;
mod page;
mod pin_update;
mod pins;
mod players;
mod profiles;
mod read_plan;
mod row_history;
mod row_store;
mod state;
#[cfg(test)]
mod tests;
mod tracker;
mod window_json;

pub use budget::{ReadBudget, TICKS_PER_READ_NEAR_OVERLOAD};
pub use context::SweepContext;
pub use pins::{PinRequest, Pins};
pub use players::ReadScope;
pub use tracker::{ReadRound, Tracker};
