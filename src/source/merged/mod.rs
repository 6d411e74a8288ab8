//! A global board, merged from the top rows of its regions.

mod follow;
mod history;
mod history_poller;
mod ranking;

pub use follow::follow_regions;
