//! A gateway and two publishers per board, in one process.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tokio::task::{AbortHandle, JoinSet};

use crate::{
    api,
    gateway::{Gateway, Limits, platform::Listener},
    publisher::Publisher,
    store::{frame_log::FrameLog, ranking::Source},
};

pub struct Setup {
    pub listen: SocketAddr,
    pub log: Arc<dyn FrameLog>,
    pub sources: Vec<Source>,
    pub tick: Duration,
    pub limits: Limits,
}

/// Dropping it stops everything that it started.
pub struct Node {
    pub address: SocketAddr,
    pub gateway: Arc<Gateway>,
    /// Two for each board, in the order of the sources.
    pub publishers: Vec<AbortHandle>,
    _tasks: JoinSet<()>,
}

impl Node {
    pub fn start(Setup { listen, log, sources, tick, limits }: Setup) -> anyhow::Result<Self> {
        let mut tasks = JoinSet::new();
        let gateway = Arc::new(Gateway::start(log.clone(), limits)?);
        sources.iter().for_each(|source| gateway.add_board(source.clone()));
        let listener = bind(listen)?;
        let address = listener.local_addr()?;
        tasks.spawn(api::serve(Listener::new(listener)?, gateway.clone()));
        let pairs = sources.into_iter().flat_map(|source| [source.clone(), source]);
        let publishers = pairs.map(|source| tasks.spawn(Publisher::new(source, log.clone(), tick).run())).collect();
        Ok(Self { address, gateway, publishers, _tasks: tasks })
    }
}

pub fn bind(listen: SocketAddr) -> anyhow::Result<std::net::TcpListener> {
    api::bind(listen).with_context(|| format!("cannot listen on {listen}; set another with --listen"))
}

/// An address that a browser on this machine can open.
pub fn origin(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

/// Lets the process open as many files as it is allowed to, and returns that number. Each viewer takes one.
pub fn raise_descriptor_limit() -> anyhow::Result<u64> {
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")
}
