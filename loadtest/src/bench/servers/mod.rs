//! The servers under test that are part of this program. Each prints its address, takes a line for each tick, and
//! runs until its standard input closes.

mod axum_tungstenite;
mod bare;

use std::{net::Ipv4Addr, path::PathBuf};

use anyhow::bail;
use grandstand::{
    api::{self, Certificates},
    cli::{Node, Setup, raise_descriptor_limit},
    frame::Version,
    gateway::Limits,
};
use tokio::net::TcpListener;

use super::workload::{Frames, TICK, Workload};
use crate::costs::Kind;

type Ticks = flume::Receiver<Version>;

#[derive(clap::Args)]
pub struct Options {
    kind: Kind,
    changes: u8,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

pub async fn run(Options { kind, changes, cert, key }: Options) -> anyhow::Result<()> {
    let (sender, ticks) = flume::unbounded();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            line.split('\t').next().and_then(|version| sender.send(Version(version.parse().ok()?)).ok());
        }
        // A benchmark that is killed must leave nothing behind.
        std::process::exit(0);
    });
    let limits = Limits::for_descriptors(raise_descriptor_limit()?);
    let mut workload = Workload::new(changes);
    match kind {
        Kind::Bare => bare::serve(listen()?, Frames::new(workload).await?, ticks).await,
        Kind::Axum => axum_tungstenite::serve(listen()?, Frames::new(workload).await?, ticks).await,
        Kind::Bun | Kind::Nchan => bail!("that is a program of its own"),
        // What `grandstand demo` runs, both publishers included, with the benchmark's board.
        Kind::Grandstand => {
            let tls = cert.zip(key).map(|(cert, key)| Certificates::watch(cert, key)).transpose()?;
            let node = Node::start(Setup { tls, ..Setup::new([workload.source()], TICK, limits) })?;
            println!("{}", node.address);
            loop {
                ticks.recv_async().await?;
                workload.score();
            }
        }
    }
}

fn listen() -> anyhow::Result<TcpListener> {
    let listener = api::bind((Ipv4Addr::LOCALHOST, 0).into(), false)?;
    println!("{}", listener.local_addr()?);
    Ok(TcpListener::from_std(listener)?)
}
