//! `grandstand-load`: holds a crowd of viewers on a stream and checks what they get, simulates a larger one, or
//! benchmarks the gateway.

#[cfg(target_os = "linux")]
mod bench;
mod costs;
mod crowd;
mod endpoint;
mod files;
mod http;
mod messages;
mod numbers;
mod plan;
mod report;
mod result_sender;
mod results;
mod run;
mod simulate;
mod worker;

use std::process::ExitCode;

use clap::Parser;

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
