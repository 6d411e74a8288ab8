//! The jobs that a process can be given.

use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Snapshots the boards each tick
    Publisher,
    /// Serves streams, pages and reads
    Gateway,
    /// Takes results and rulings
    Api,
    /// All three
    All,
}
