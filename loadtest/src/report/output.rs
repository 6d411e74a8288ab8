//! Prints a report, writes its files, and turns its failures into an error.

use std::path::PathBuf;

use anyhow::{Context, bail};

use super::{html, summary::Report, verdict::Thresholds};
use crate::files::{write_file, write_json};

/// Where a report is written, and the thresholds that it must meet.
#[derive(clap::Args)]
pub struct Output {
    /// Also write the report as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write the report as one page with plots.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Output {
    /// Checks that the files can be written, so that a long run does not fail at its end.
    pub fn check(&self) -> anyhow::Result<()> {
        for path in self.json.iter().chain(&self.html) {
            let opened = std::fs::File::options()
                .create(true)
                .append(true)
                .open(path);
            opened.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Prints and writes the report. Returns an error if the run failed.
    pub fn deliver(&self, mut report: Report) -> anyhow::Result<()> {
        report.failures = self.thresholds.failures(&report);
        report.generator_was_bottleneck = report.tally.bottleneck_reason().is_some();
        print!("{report}");
        self.json
            .as_ref()
            .map_or(Ok(()), |path| write_json(path, &report))?;
        self.html
            .as_ref()
            .map_or(Ok(()), |path| write_file(path, &html::page(&report)?))?;
        if report.failures.is_empty() {
            Ok(())
        } else {
            bail!(report.failures.join("; "))
        }
    }
}
