//! The handlers of the public listener.

pub(super) mod boards;
pub(super) mod certificates;
pub(super) mod excerpt;
pub(super) mod players;
pub(super) mod polls;
pub(super) mod routes;
pub(super) mod rows;
pub(super) mod scores;
pub(super) mod stream;
