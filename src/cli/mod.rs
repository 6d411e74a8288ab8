//! The commands, and the only place that wires the parts together.

mod catalog;
mod config;
mod demo;
mod init;
mod node;
mod serve;
mod watch;

use std::{io::IsTerminal, time::Duration};

use clap::{Parser, Subcommand};
pub use node::{Node, Setup, raise_descriptor_limit};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use crate::frame::Tick;

/// Pushes a live leaderboard to a very large audience, over WebSocket and SSE.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a simulated final and print its links. Stores nothing.
    Demo(demo::Options),
    /// Write a commented configuration file to start from.
    Init(init::Options),
    /// Make Redis sorted sets live.
    ///
    /// Flags override GRANDSTAND_* variables, which override the configuration file.
    #[command(after_help = "Example:\n  grandstand serve --redis redis://127.0.0.1:6379 --zset g1/m03=lb:key")]
    Serve(Box<config::Flags>),
    /// Show a live board in the terminal.
    Watch(watch::Options),
}

impl Cli {
    pub async fn run(self) -> anyhow::Result<()> {
        let filter =
            EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("GRANDSTAND_LOG");
        tracing_subscriber::fmt()
            .with_env_filter(filter.from_env()?)
            .with_writer(std::io::stderr)
            .with_ansi(std::io::stderr().is_terminal())
            .init();
        match self.command {
            Command::Demo(options) => demo::run(options).await,
            Command::Init(options) => init::run(&options),
            Command::Serve(flags) => serve::run(config::Config::load(*flags)?).await,
            Command::Watch(options) => watch::run(options).await,
        }
    }
}

pub fn parse_tick(text: &str) -> Result<Duration, String> {
    let is_usable = |tick: &Duration| Tick::LENGTHS.contains(tick) && tick.subsec_nanos().is_multiple_of(1_000_000);
    let tick = humantime::parse_duration(text).ok().filter(is_usable);
    tick.ok_or_else(|| "a tick is from 20ms to 60s, in whole milliseconds, such as 1s or 250ms".to_owned())
}
