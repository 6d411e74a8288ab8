//! Tells how a run is going, on standard error.

use std::{
    io::{IsTerminal, stderr},
    time::{Duration, Instant},
};

use crate::{crowd::Crowd, numbers::grouped};

/// A new line is printed this often when standard error is not a terminal.
const LOG_EVERY: Duration = Duration::from_secs(10);

pub struct Progress {
    started_at: Instant,
    logged_at: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            started_at: Instant::now(),
            logged_at: Instant::now(),
        }
    }

    pub fn show(&mut self, stage: &str, crowd: &Crowd) {
        let (second, tally) = (crowd.latest().unwrap_or_default(), crowd.tally());
        let line = format!(
            "{:>4} s {stage:<9} {} held, {} frames/s, p99 {}, {} faults",
            self.started_at.elapsed().as_secs(),
            grouped(crowd.held()),
            grouped(second.frames),
            second
                .p99_ms
                .map_or("-".to_owned(), |p99| format!("{p99:.0} ms")),
            grouped(tally.gaps + tally.mismatches),
        );
        if stderr().is_terminal() {
            eprint!("\r{line:<79}");
        } else if self.logged_at.elapsed() >= LOG_EVERY {
            self.logged_at = Instant::now();
            eprintln!("{line}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if stderr().is_terminal() {
            eprint!("\r{:79}\r", "");
        }
    }
}
