//! `grandstand-load bench`: the gateway beside its peers and a bare `send()` loop.
//!
//! The servers take turns on one core, in an order that is reversed each round, with the crowd on the other cores.

mod bytes;
mod contender;
mod polls;
mod process;
mod real_crowd;
pub mod servers;
mod streams;
mod workload;

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use contender::{Arena, Programs, is_installed};

use crate::{
    costs::{Costs, Kind, Measurement, Mode, name},
    files::write_json,
    numbers::grouped,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Streams,
    Crowd,
    Bytes,
    Polls,
}

#[derive(clap::Args)]
pub struct Options {
    /// Viewers for each server.
    #[arg(long, value_name = "N", default_value_t = 18_000, value_parser = clap::value_parser!(u32).range(1..))]
    viewers: u32,
    /// How many of the top 100 change each tick.
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u8).range(1..=100))]
    changes: u8,
    /// How many one-second ticks to measure. A multiple of 15 gives every viewer the same number of pings.
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=3600))]
    ticks: u32,
    /// How often to run each server, with a fresh process.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "streams,crowd,bytes,polls"
    )]
    parts: Vec<Part>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "ws,ws-deflate,wss-deflate,sse,sse-gzip"
    )]
    modes: Vec<Mode>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "bare,grandstand,axum,bun,nchan"
    )]
    servers: Vec<Kind>,
    /// In the part `crowd`, viewers have delays of up to this many seconds. The run waits for as long.
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(..=300))]
    longest_delay: u64,
    /// In the part `crowd`, viewers follow players among the best N.
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    pinned_top: u32,
    /// Also write each run of a stream to this file, for `simulate --costs`.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    programs: Programs,
}

/// tungstenite has no compression, and Bun has no topics for SSE.
fn can_serve(kind: Kind, mode: Mode) -> bool {
    match kind {
        Kind::Grandstand => true,
        Kind::Bare => mode != Mode::WssDeflate,
        Kind::Axum => matches!(mode, Mode::Ws | Mode::Sse),
        Kind::Bun => matches!(mode, Mode::Ws | Mode::WsDeflate | Mode::WssDeflate),
        Kind::Nchan => mode != Mode::SseGzip,
    }
}

// On one thread, whose cores the children inherit.
#[tokio::main(flavor = "current_thread")]
pub async fn run(options: &Options) -> anyhow::Result<()> {
    let arena = Arena::new(&options.programs, options.changes)?;
    for part in &options.parts {
        match part {
            Part::Streams => compare_streams(&arena, options).await?,
            Part::Crowd => real_crowd::compare(&arena, options).await?,
            Part::Bytes => bytes::compare().await?,
            Part::Polls if options.programs.has_nginx() && is_installed("wrk") => {
                polls::compare(&arena, options.rounds).await?
            }
            Part::Polls => println!("\nPolls are left out: they need nginx and wrk."),
        }
    }
    Ok(())
}

async fn compare_streams(arena: &Arena<'_>, options: &Options) -> anyhow::Result<()> {
    let (mut servers, missing): (Vec<Kind>, Vec<Kind>) = options
        .servers
        .iter()
        .partition(|&&kind| options.programs.has(kind));
    missing.into_iter().for_each(|kind| {
        println!(
            "{} is not installed, and is left out; see --help.",
            name(kind)
        )
    });
    let mut all = Vec::new();
    for _ in 0..options.rounds {
        for &mode in &options.modes {
            for &server in servers.iter().filter(|&&kind| can_serve(kind, mode)) {
                let costs =
                    streams::measure(arena, server, mode, options.viewers as usize, options.ticks)
                        .await;
                let costs =
                    costs.with_context(|| format!("{} in mode {}", name(server), name(mode)))?;
                eprintln!("{}", row(&name(mode), server, costs, None));
                all.push(Measurement {
                    mode,
                    server,
                    costs,
                });
                options
                    .json
                    .as_ref()
                    .map_or(Ok(()), |path| write_json(path, &all))?;
            }
        }
        servers.reverse();
    }

    println!(
        "\n{} viewers, and {} of the top 100 change each second. Medians, and Grandstand's ratio to each:",
        grouped(options.viewers),
        options.changes
    );
    println!(
        "mode         server      CPU/frame          CPU/connect        memory/viewer      bytes/frame"
    );
    for (&mode, &server) in options
        .modes
        .iter()
        .flat_map(|mode| options.servers.iter().map(move |server| (mode, server)))
    {
        let ours =
            Costs::typical(&all, mode, Kind::Grandstand).filter(|_| server != Kind::Grandstand);
        Costs::typical(&all, mode, server)
            .into_iter()
            .for_each(|costs| println!("{}", row(&name(mode), server, costs, ours)));
    }
    Ok(())
}

fn row(mode: &str, server: Kind, costs: Costs, ours: Option<Costs>) -> String {
    let cell = |figure: fn(Costs) -> f64, decimals: usize, unit: &str| {
        let ratio = ours
            .map(|ours| format!("{:.2}x", figure(ours) / figure(costs)))
            .unwrap_or_default();
        format!("{:>7.decimals$} {unit:<2} {ratio:<8}", figure(costs))
    };
    let cells = [
        cell(|costs| costs.cpu_us_per_frame, 2, "µs"),
        cell(|costs| costs.cpu_us_per_connect, 1, "µs"),
        cell(|costs| costs.resident_bytes_per_viewer, 0, "B"),
        cell(|costs| costs.bytes_per_frame, 0, "B"),
    ];
    format!(
        "{mode:<12} {:<10} {}",
        name(server),
        cells.concat().trim_end()
    )
}
