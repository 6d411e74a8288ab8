//! The commands, and the only place that wires the parts together.

pub mod config;
mod demo;
mod init;
mod leaderboards;
mod listeners;
mod node;
mod redact;
mod serve;
mod shutdown;
mod submit;
mod token;
mod transfer;
mod verify;
mod watch;

use std::io::IsTerminal;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
pub use config::parse_tick;
pub use listeners::raise_descriptor_limit;
pub use node::{Node, Setup};
pub use redact::redacted;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

/// Pushes a live leaderboard to a very large audience, over WebSocket and SSE.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  grandstand demo
  grandstand serve --redis redis://127.0.0.1:6379 --zset g1/m03=lb:key
  grandstand help serve"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write the log on standard error
    #[arg(
        long,
        global = true,
        env = "GRANDSTAND_LOG_FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a simulated final and print its links. Stores nothing.
    #[command(
        after_help = "Examples:\n  grandstand demo\n  grandstand demo --listen 0.0.0.0:8080   # for phones too"
    )]
    Demo(demo::Options),
    /// Write a commented configuration file to start from.
    #[command(after_help = "Example:\n  grandstand init && grandstand serve")]
    Init(init::Options),
    /// Serve boards: from signed results, or from Redis sorted sets.
    ///
    /// Flags override GRANDSTAND_* variables, which override the configuration file.
    #[command(after_help = "Examples:
  grandstand serve --redis redis://127.0.0.1:6379 --zset g1/m03=lb:key
  grandstand serve --config grandstand.toml --roles publisher
  grandstand serve --config grandstand.toml --roles gateway --listen 0.0.0.0:8080")]
    Serve(Box<config::Flags>),
    /// Send a file of results to a board.
    #[command(after_help = "Examples:
  grandstand submit --board game/mode results.csv
  grandstand submit --board game/mode --speed 60 last-year.jsonl
  grandstand submit --board game/mode --replace corrected.csv")]
    Submit(Box<submit::Options>),
    /// Write the whole ledger to a file. The server may go on running.
    #[command(
        after_help = "Examples:\n  grandstand export backup.jsonl\n  grandstand export --board game/mode --season 2026-w39 season.jsonl"
    )]
    Export(transfer::ExportOptions),
    /// Read what `export` wrote into boards that have no results.
    #[command(
        after_help = "Example:\n  grandstand import --postgres postgres://grandstand@127.0.0.1/grandstand backup.jsonl"
    )]
    Import(transfer::ImportOptions),
    /// Print a token for a player or a stream overlay.
    #[command(
        after_help = "Examples:\n  grandstand token --player p912\n  grandstand token --overlay --expires 3days"
    )]
    Token(token::Options),
    /// Check the signature of certified standings, and perhaps count them again.
    #[command(
        after_help = "Example:\n  grandstand verify standings.json --key public.pem --results season.jsonl"
    )]
    Verify(verify::Options),
    /// Show a live board in the terminal.
    #[command(after_help = "Example:\n  grandstand watch http://127.0.0.1:8080/watch/demo/finals")]
    Watch(watch::Options),
}

impl Cli {
    /// Like `parse`, but an empty variable counts as unset, as Compose and Kubernetes mean it.
    pub fn from_environment() -> Self {
        let unset_if_empty = |argument: Arg| match argument.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => argument.env(None),
            _ => argument,
        };
        let command = Self::command()
            .mut_args(unset_if_empty)
            .mut_subcommands(|command| command.mut_args(unset_if_empty));
        command
            .try_get_matches()
            .and_then(|matches| Self::from_arg_matches(&matches))
            .unwrap_or_else(|error| {
                if !error.use_stderr() {
                    error.exit();
                }
                eprint!("{}", redacted(&error.to_string()));
                std::process::exit(error.exit_code())
            })
    }

    pub async fn run(self) -> anyhow::Result<()> {
        let filter = EnvFilter::builder()
            .with_default_directive(LevelFilter::INFO.into())
            .with_env_var("GRANDSTAND_LOG");
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter.from_env()?)
            .with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
        match self.command {
            Command::Demo(options) => demo::run(options).await,
            Command::Init(options) => init::run(&options),
            Command::Serve(flags) => serve::run(config::Config::load(*flags)?).await,
            Command::Submit(options) => submit::run(*options).await,
            Command::Export(options) => transfer::export(options).await,
            Command::Import(options) => transfer::import(options).await,
            Command::Token(options) => token::run(options),
            Command::Verify(options) => verify::run(&options),
            Command::Watch(options) => watch::run(options).await,
        }
    }
}
