//! `grandstand-load`: holds a crowd of viewers on a stream and checks what they get, or benchmarks the gateway.

#[cfg(target_os = "linux")]
mod bench;
mod run;

use std::{path::Path, process::ExitCode};

use anyhow::Context;
use clap::Parser;

/// Load tester and benchmark for Grandstand.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Hold many viewers on a stream, and check every frame. Fails unless all were held with no fault.
    Run(run::Options),
    /// Measure the gateway beside a bare send() loop and a plain axum server, on loopback.
    #[cfg(target_os = "linux")]
    Bench(bench::Options),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    BenchServer(bench::servers::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => run::run(options).await,
        #[cfg(target_os = "linux")]
        Command::Bench(options) => bench::run(options).await,
        #[cfg(target_os = "linux")]
        Command::BenchServer(options) => bench::servers::run(options).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn write_json(path: &Path, value: &impl serde::Serialize) -> anyhow::Result<()> {
    std::fs::write(path, serde_json::to_string_pretty(value)? + "\n")
        .with_context(|| format!("cannot write {}", path.display()))
}
