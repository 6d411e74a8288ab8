use std::process::ExitCode;

use grandstand::cli::{Cli, redacted};

#[tokio::main]
async fn main() -> ExitCode {
    match Cli::from_environment().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", redacted(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
