//! The servers under test that are part of this program. Each prints its address, takes a line for each tick, and
//! runs until its standard input closes.

mod axum_tungstenite;
mod bare;

use std::{net::Ipv4Addr, path::PathBuf, sync::Arc};

use anyhow::bail;
use grandstand::{
    cli::{Node, Setup, raise_descriptor_limit},
    frame::{Head, MAX_DELAY, Tick, Version},
    gateway::{Limits, clock::unix_ms, wire::FrameKind},
    net::Certificates,
    store::frame_log::{Append, FrameLog, MemoryLog},
};
use tokio::net::TcpListener;

use super::workload::{Frames, Shape, TICK, Workload};
use crate::costs::Kind;

type Ticks = flume::Receiver<Version>;

#[derive(clap::Args)]
pub struct Options {
    kind: Kind,
    #[command(flatten)]
    shape: Shape,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

pub async fn run(
    Options {
        kind,
        shape,
        cert,
        key,
    }: Options,
) -> anyhow::Result<()> {
    let (sender, ticks) = flume::unbounded();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            line.split('\t')
                .next()
                .and_then(|version| sender.send(Version(version.parse().ok()?)).ok());
        }
        // A benchmark that is killed must leave nothing behind.
        std::process::exit(0);
    });
    let limits = Limits::for_descriptors(raise_descriptor_limit()?);
    let frames = Frames::new(shape.changes, FrameKind::Compact);
    match kind {
        Kind::Bare => bare::serve(listen()?, frames.await?, ticks).await,
        Kind::Axum => axum_tungstenite::serve(listen()?, frames.await?, ticks).await,
        Kind::Bun | Kind::Nchan => bail!("that is a program of its own"),
        // What `grandstand demo` runs, both publishers included, with the benchmark's board.
        Kind::Grandstand => {
            let tls = cert
                .zip(key)
                .map(|(cert, key)| Certificates::watch(cert, key))
                .transpose()?;
            let mut workload = Workload::new(shape);
            let log = log_with_a_past(&mut workload).await?;
            let node = Node::start(Setup {
                tls,
                log,
                ..Setup::new([workload.source()], TICK, limits)
            })?;
            println!("{}", node.address);
            loop {
                ticks.recv_async().await?;
                workload.score();
            }
        }
    }
}

/// The board has been played for longer than the log keeps, so that the gateway holds all its history before the crowd comes.
async fn log_with_a_past(workload: &mut Workload) -> anyhow::Result<Arc<MemoryLog>> {
    let (log, mut head) = (MemoryLog::default(), None::<Head>);
    let began_ms = unix_ms();
    for ticks_ago in (1..MAX_DELAY.as_secs() + 40).rev() {
        workload.score();
        let tick = Tick::new(began_ms - ticks_ago * 1000, TICK);
        let board = workload.moment(Version(tick.now_ms)).await?.snapshot;
        let (next, record) = Head::write(head.as_ref(), &board.header, board.rows.clone(), tick, 0);
        let after = head.replace(next).map(|head| head.position);
        log.append(
            &board.header.board,
            Append {
                after,
                during_ms: 0..u64::MAX,
                record,
                keep: usize::MAX,
            },
        )
        .await?;
    }
    Ok(Arc::new(log))
}

fn listen() -> anyhow::Result<TcpListener> {
    let listener = grandstand::net::bind((Ipv4Addr::LOCALHOST, 0).into(), false)?;
    println!("{}", listener.local_addr()?);
    Ok(TcpListener::from_std(listener)?)
}
