//! Once a tick, takes a snapshot of a board and appends the difference to the frame log.
//!
//! Any number of publishers may run a board, with no leader. An append succeeds only onto the head that the publisher
//! read, and only within the tick in which it read it. So exactly one entry is appended each tick, and it is never an
//! old one.

mod retention;
mod season_logs;
#[cfg(test)]
mod tests;
mod tick;

pub use season_logs::publish;
pub use tick::Publisher;
