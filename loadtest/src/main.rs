//! `grandstand-load`: holds a crowd of viewers on a stream and checks what they get, simulates a larger one, or
//! benchmarks the gateway.

#[cfg(target_os = "linux")]
mod bench;
mod costs;
mod crowd;
mod endpoint;
mod http;
mod plan;
mod report;
mod results;
mod run;
mod simulate;
mod worker;

use std::{path::Path, process::ExitCode};

use anyhow::Context;
use clap::Parser;
use serde::{Serialize, de::DeserializeOwned};

/// Load tester and benchmark for Grandstand.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Hold many viewers on a stream, and check every frame. Fails unless all were held with no fault.
    #[command(
        after_help = "Example:\n  grandstand-load run ws://127.0.0.1:8080/v2/boards/demo/finals/current --viewers 10000 --html report.html"
    )]
    Run(Box<run::Options>),
    /// Send signed results to a board, and time the answers. Fails unless all were ranked.
    #[command(
        after_help = "Example:\n  grandstand-load results http://127.0.0.1:8080/watch/load/test --signing-key ID=SECRET --batch 100"
    )]
    Results(results::Options),
    /// Combine the JSON reports of runs from several machines.
    #[command(after_help = "Example:\n  grandstand-load merge a.json b.json --html report.html")]
    Merge(report::MergeOptions),
    /// Size a fleet for millions of viewers, and lose a third of it, in virtual time.
    #[command(after_help = "Example:\n  grandstand-load simulate --viewers 4000000 --cores 4")]
    Simulate(simulate::Options),
    /// Measure the gateway beside its peers and a bare send() loop, on loopback.
    #[cfg(target_os = "linux")]
    #[command(
        after_help = "Example:\n  grandstand-load bench --parts streams --servers grandstand --json costs.json"
    )]
    Bench(bench::Options),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    BenchServer(bench::servers::Options),
    #[command(hide = true)]
    Worker,
}

fn main() -> ExitCode {
    let runtime = || tokio::runtime::Runtime::new().expect("a runtime can start");
    let outcome = match Command::parse() {
        Command::Run(options) => runtime().block_on(run::run(*options)),
        Command::Results(options) => runtime().block_on(results::run(options)),
        Command::Merge(options) => report::merge(&options),
        Command::Simulate(options) => simulate::run(&options),
        #[cfg(target_os = "linux")]
        Command::Bench(options) => bench::run(&options),
        #[cfg(target_os = "linux")]
        Command::BenchServer(options) => runtime().block_on(bench::servers::run(options)),
        Command::Worker => worker::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn write_file(path: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

fn write_json(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    write_file(path, &(serde_json::to_string_pretty(value)? + "\n"))
}

/// `kind` names the command that writes such a file.
fn read_json<T: DeserializeOwned>(path: &Path, kind: &str) -> anyhow::Result<T> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{FEFF}'))
        .with_context(|| format!("{} is not what `{kind} --json` writes", path.display()))
}

/// `5%`, as a share from 0 to 1.
fn parse_share(text: &str) -> Result<f64, String> {
    let percent = text
        .strip_suffix('%')
        .and_then(|number| number.trim().parse::<f64>().ok());
    let share = percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0);
    share.ok_or_else(|| "expected a share from 0% to 100%, with its % sign".to_owned())
}

/// `1,000,000`.
fn grouped(number: impl TryInto<u64>) -> String {
    let score = grandstand::frame::Score::new(number.try_into().unwrap_or(u64::MAX) as f64);
    score.display(grandstand::board::Format::Number, 0)
}
