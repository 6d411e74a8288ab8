//! The sockets that `serve` listens on. They are bound first, so that a taken port fails before
//! anything else starts.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use anyhow::Context;
use ipnet::IpNet;
use tokio::task::JoinSet;

use super::config::Config;
use crate::{
    fleet::canary,
    gateway::{Gateway, platform::Listener},
    net::{Certificates, Site},
};

const BOARDS_PRINTED: usize = 10;

pub struct Listeners {
    public: Vec<(TcpListener, Option<Arc<Certificates>>)>,
    admin: Vec<TcpListener>,
    /// The peers from which the public listeners take a PROXY header.
    balancers: Vec<IpNet>,
}

pub fn count_boards(boards: usize) -> String {
    format!("{boards} board{}", if boards == 1 { "" } else { "s" })
}

fn link(listener: &TcpListener, has_tls: bool) -> std::io::Result<String> {
    Ok(format!(
        "http{}://{}",
        if has_tls { "s" } else { "" },
        browsable_address(listener.local_addr()?)
    ))
}

impl Listeners {
    pub fn bind(config: &Config) -> anyhow::Result<Self> {
        let bind_all = |addresses: &[_], flag| -> anyhow::Result<Vec<_>> {
            addresses
                .iter()
                .map(|&address| bind(address, addresses, flag))
                .collect()
        };
        let mut public: Vec<_> = bind_all(&config.listen, "--listen")?
            .into_iter()
            .map(|plain| (plain, None))
            .collect();
        if let Some(tls) = &config.tls {
            let certificates = Certificates::watch(tls.cert.clone(), tls.key.clone())?;
            public.extend(
                bind_all(&tls.listen, "--tls-listen")?
                    .into_iter()
                    .map(|secure| (secure, Some(certificates.clone()))),
            );
        }
        let balancers = if config.policy.proxy_protocol {
            config.policy.trusted_proxies.clone()
        } else {
            Vec::new()
        };
        Ok(Self {
            public,
            balancers,
            admin: bind_all(&config.admin_listen, "--admin-listen")?,
        })
    }

    /// Returns the URL of the first public address.
    pub fn site(&self) -> Option<String> {
        self.public
            .first()
            .and_then(|(listener, tls)| link(listener, tls.is_some()).ok())
    }

    /// Returns a name that is unique in the fleet. If the process has a port, the name stays the
    /// same over a restart.
    pub fn process_name(&self) -> String {
        let mut ports = self
            .public
            .iter()
            .map(|(listener, _)| listener)
            .chain(&self.admin)
            .flat_map(TcpListener::local_addr);
        let suffix = ports.next().map_or_else(
            || format!("process {}", std::process::id()),
            |address| address.to_string(),
        );
        format!("{} {suffix}", gethostname::gethostname().display())
    }

    pub fn print_links(
        &self,
        gateway: Option<&Gateway>,
        takes_results: bool,
    ) -> std::io::Result<()> {
        let links: Vec<String> = self
            .public
            .iter()
            .map(|(listener, tls)| link(listener, tls.is_some()))
            .collect::<Result<_, _>>()?;
        for link in &links {
            match (gateway, takes_results) {
                (Some(_), _) => println!("Serving at {link}/"),
                (None, true) => println!("Taking results at {link}/"),
                (None, false) => println!("Probes at {link}/healthz"),
            }
        }
        for listener in &self.admin {
            println!(
                "Metrics at {0}/metrics\nConsole at {0}/",
                link(listener, false)?
            );
        }
        let Some((gateway, first_link)) = gateway.zip(links.first()) else {
            return Ok(());
        };
        let mut boards = gateway.boards();
        boards.retain(|source| source.id != canary::board_id());
        println!(
            "{}, with room for {} viewers:",
            count_boards(boards.len()),
            gateway.limits().viewers
        );
        for source in boards.iter().take(BOARDS_PRINTED) {
            println!("  {first_link}/watch/{}", source.id);
        }
        if boards.is_empty() {
            println!(
                "  Boards appear when a publisher with the same redis and key_prefix announces them."
            );
        }
        Ok(())
    }

    /// Starts accepting connections. The admin listeners run in `tasks`, and the public ones run
    /// until the result is dropped.
    pub fn serve(
        self,
        public: &Arc<Site>,
        admin: &Arc<Site>,
        tasks: &mut JoinSet<()>,
    ) -> std::io::Result<JoinSet<()>> {
        for listener in self.admin {
            tasks.spawn(admin.clone().serve(Listener::new(listener)?, None));
        }
        let serve = |(listener, tls)| {
            Ok(public
                .clone()
                .serve_behind(self.balancers.clone(), Listener::new(listener)?, tls))
        };
        self.public.into_iter().map(serve).collect()
    }
}

/// `others` are the process's other addresses. If an IPv4 one has the same port, an IPv6 address
/// takes only IPv6. `flag` is named in the error.
pub fn bind(address: SocketAddr, others: &[SocketAddr], flag: &str) -> anyhow::Result<TcpListener> {
    let is_only_v6 = others
        .iter()
        .any(|other| other.is_ipv4() && other.port() == address.port());
    crate::net::bind(address, is_only_v6)
        .with_context(|| format!("cannot listen on {address}; set another with {flag}"))
}

/// Replaces an unspecified address with loopback, so that a browser on this machine can open it.
pub fn browsable_address(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

/// Lets the process open as many files as it is allowed to, and returns that number. Each viewer
/// takes one.
pub fn raise_descriptor_limit() -> anyhow::Result<u64> {
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")
}
