//! What `bench` measures of a stream, and what `simulate` calculates with.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Ws,
    WsDeflate,
    /// Compressed WebSocket over TLS.
    WssDeflate,
    Sse,
    SseGzip,
}

/// The servers that `bench` compares.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Bare,
    Grandstand,
    Axum,
    Bun,
    Nchan,
}

pub fn name(value: impl ValueEnum) -> String {
    value
        .to_possible_value()
        .expect("no value is skipped")
        .get_name()
        .to_owned()
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Costs {
    pub cpu_us_per_frame: f64,
    pub cpu_us_per_connect: f64,
    pub resident_bytes_per_viewer: f64,
    /// The mean size of a viewer's first frames.
    pub bytes_per_frame: f64,
    /// How much smaller a frame is once the viewer's compression window has filled.
    #[serde(default)]
    pub bytes_saved_later: f64,
    pub bytes_per_connect: f64,
}

/// One run of one server.
#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub mode: Mode,
    pub server: Kind,
    #[serde(flatten)]
    pub costs: Costs,
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

impl Costs {
    /// Returns the median of each figure, or `None` if that server was not measured in that mode.
    pub fn typical(all: &[Measurement], mode: Mode, server: Kind) -> Option<Self> {
        let runs = all
            .iter()
            .filter(|run| (run.mode, run.server) == (mode, server));
        let of = |figure: fn(&Self) -> f64| median(runs.clone().map(|run| figure(&run.costs)));
        Some(Self {
            cpu_us_per_frame: of(|costs| costs.cpu_us_per_frame)?,
            cpu_us_per_connect: of(|costs| costs.cpu_us_per_connect)?,
            resident_bytes_per_viewer: of(|costs| costs.resident_bytes_per_viewer)?,
            bytes_per_frame: of(|costs| costs.bytes_per_frame)?,
            bytes_saved_later: of(|costs| costs.bytes_saved_later)?,
            bytes_per_connect: of(|costs| costs.bytes_per_connect)?,
        })
    }
}
