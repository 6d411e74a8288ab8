//! The servers under test. Each prints its address and runs until its standard input closes.

mod axum_tungstenite;
mod bare;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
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

const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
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
}

pub async fn run(Options { kind, changes }: Options) -> anyhow::Result<()> {
    // A benchmark that is killed must leave nothing behind.
    std::thread::spawn(|| {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        std::process::exit(0);
    });
    let limits = Limits::for_descriptors(raise_descriptor_limit()?);
    let workload = Workload::new(changes);
    match kind {
        Kind::Grandstand => grandstand(workload, limits).await,
        Kind::Bare => bare::serve(listen()?, Frames::new(workload).await?, Duration::from_millis(300)).await,
        Kind::Axum => {
            axum_tungstenite::serve(listen()?, Frames::new(workload).await?, Duration::from_millis(600)).await
        }
    }
}

fn listen() -> anyhow::Result<TcpListener> {
    let listener = api::bind(ANY_PORT)?;
    println!("{}", listener.local_addr()?);
    Ok(TcpListener::from_std(listener)?)
}

/// What `grandstand demo` runs, both publishers included, with the benchmark's board.
async fn grandstand(mut workload: Workload, limits: Limits) -> anyhow::Result<()> {
    let log = Arc::new(MemoryLog::default());
    let node = Node::start(Setup { listen: ANY_PORT, log, sources: vec![workload.source()], tick: TICK, limits })?;
    println!("{}", node.address);
    loop {
        next_tick(TICK / 2).await;
        workload.score();
    }
}
