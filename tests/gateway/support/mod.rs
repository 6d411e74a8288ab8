mod stage;
mod viewer;

pub use stage::{STREAM, Stage, TICK, TOP_PATH, limits};
pub use viewer::{Transport, Viewer};

pub use crate::common::*;
