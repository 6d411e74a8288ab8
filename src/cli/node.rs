//! A gateway and the two publishers of one board, in one process.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tokio::task::{AbortHandle, JoinSet};

use crate::{
    api::{self, Certificates, Policy, Readiness},
    gateway::{Gateway, Limits, platform::Listener},
    publisher::Publisher,
    store::{
        frame_log::{FrameLog, MemoryLog},
        ranking::Source,
    },
};

pub struct Setup {
    pub listen: SocketAddr,
    pub log: Arc<dyn FrameLog>,
    pub source: Source,
    pub tick: Duration,
    pub limits: Limits,
    pub policy: Policy,
    pub tls: Option<Arc<Certificates>>,
}

impl Setup {
    /// One board in memory, on a free loopback port.
    pub fn new(source: Source, tick: Duration, limits: Limits) -> Self {
        let (listen, log) = ((Ipv4Addr::LOCALHOST, 0).into(), Arc::new(MemoryLog::default()));
        Self { listen, log, source, tick, limits, policy: Policy::default(), tls: None }
    }
}

/// Dropping it stops everything that it started.
pub struct Node {
    pub address: SocketAddr,
    pub gateway: Arc<Gateway>,
    pub publishers: Vec<AbortHandle>,
    _tasks: JoinSet<()>,
}

impl Node {
    pub fn start(Setup { listen, log, source, tick, limits, policy, tls }: Setup) -> anyhow::Result<Self> {
        let mut tasks = JoinSet::new();
        let gateway = Gateway::start(log.clone(), limits)?;
        gateway.add_board(source.clone());
        let listener = bind(listen, &[], "--listen")?;
        let address = listener.local_addr()?;
        tasks.spawn(
            api::public_site(gateway.clone(), policy, Readiness::default()).serve(Listener::new(listener)?, tls),
        );
        let pairs = [source.clone(), source].into_iter();
        let publishers = pairs.map(|source| tasks.spawn(Publisher::new(source, log.clone(), tick).run())).collect();
        Ok(Self { address, gateway, publishers, _tasks: tasks })
    }
}

/// `others` are the process's other addresses, with which an IPv6 one must share its port.
pub fn bind(address: SocketAddr, others: &[SocketAddr], flag: &str) -> anyhow::Result<std::net::TcpListener> {
    let is_only_v6 = others.iter().any(|other| other.is_ipv4() && other.port() == address.port());
    api::bind(address, is_only_v6).with_context(|| format!("cannot listen on {address}; set another with {flag}"))
}

/// An address that a browser on this machine can open.
pub fn origin(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

/// Lets the process open as many files as it is allowed to, and returns that number. Each viewer takes one.
pub fn raise_descriptor_limit() -> anyhow::Result<u64> {
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")
}
