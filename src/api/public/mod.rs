//! The handlers of the public listener.

mod boards;
mod certificates;
mod excerpt;
pub(super) mod players;
mod poll_cache;
mod polls;
mod routes;
mod rows;
pub(super) mod scores;
pub(super) mod site;
pub(super) mod state;
mod stream;
