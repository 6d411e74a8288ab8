//! The servers under test. Each prints its address and runs until its standard input closes.

mod axum_tungstenite;
mod bare;

use std::{
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use grandstand::{
    api,
    cli::{Node, Setup, raise_descriptor_limit},
    gateway::Limits,
    store::frame_log::MemoryLog,
};
use serde::Serialize;
use tokio::net::TcpListener;

use super::workload::{Frames, TICK, Workload, next_tick};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Bare,
    Grandstand,
    Axum,
}

#[derive(clap::Args)]
pub struct Options {
    kind: Kind,
    changes: u8,
    /// When in each second to send.
    phase_ms: u64,
}

pub async fn run(Options { kind, changes, phase_ms }: Options) -> anyhow::Result<()> {
    // A benchmark that is killed must leave nothing behind.
    std::thread::spawn(|| {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        std::process::exit(0);
    });
    let limits = Limits::for_descriptors(raise_descriptor_limit()?);
    let workload = Workload::new(changes);
    let phase = Duration::from_millis(phase_ms);
    match kind {
        Kind::Grandstand => grandstand(workload, limits, phase).await,
        Kind::Bare => bare::serve(listen()?, Frames::new(workload).await?, phase).await,
        Kind::Axum => axum_tungstenite::serve(listen()?, Frames::new(workload).await?, phase).await,
    }
}

fn listen() -> anyhow::Result<TcpListener> {
    let listener = api::bind((Ipv4Addr::LOCALHOST, 0).into(), false)?;
    println!("{}", listener.local_addr()?);
    Ok(TcpListener::from_std(listener)?)
}

/// What `grandstand demo` runs, both publishers included, with the benchmark's board.
async fn grandstand(mut workload: Workload, limits: Limits, phase: Duration) -> anyhow::Result<()> {
    // Its ticks follow the log's clock, so that is set back by the phase.
    let log = Arc::new(MemoryLog::starting_at(SystemTime::UNIX_EPOCH.elapsed()? - phase));
    let node = Node::start(Setup { log, ..Setup::new([workload.source()], TICK, limits) })?;
    println!("{}", node.address);
    loop {
        next_tick(phase + TICK / 2).await;
        workload.score();
    }
}
