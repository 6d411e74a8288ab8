//! A gateway and two publishers in one process, for the demo, the benchmark and the tests.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use tokio::task::JoinSet;

use super::listeners::bind;
use crate::{
    api::{self, Policy, Readiness},
    gateway::{Gateway, Limits, platform::Listener},
    leaderboard::submit::ResultService,
    net::{Certificates, Site},
    publisher::publish,
    source::Source,
    store::frame_log::{FrameLog, MemoryLog},
};

#[derive(Clone)]
pub struct Setup {
    pub listen: SocketAddr,
    pub log: Arc<dyn FrameLog>,
    pub sources: Vec<Source>,
    pub tick: Duration,
    pub limits: Limits,
    pub policy: Policy,
    pub results: Arc<ResultService>,
    pub tls: Option<Arc<Certificates>>,
    /// Extra routes, which are served beside the gateway's own.
    pub routes: Router,
}

impl Setup {
    /// Returns a setup with the frame log in memory, on a free loopback port.
    pub fn new(sources: impl Into<Vec<Source>>, tick: Duration, limits: Limits) -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            log: Arc::new(MemoryLog::default()),
            sources: sources.into(),
            tick,
            limits,
            policy: Policy::default(),
            results: Arc::default(),
            tls: None,
            routes: Router::new(),
        }
    }

    fn publisher(&self) -> JoinSet<()> {
        self.sources
            .iter()
            .map(|source| publish(source.clone(), self.log.clone(), self.tick))
            .collect()
    }

    fn gateway(&self, listener: &TcpListener) -> io::Result<(Arc<Gateway>, HttpServer)> {
        let gateway = Gateway::start(self.log.clone(), self.limits.clone())?;
        self.sources
            .iter()
            .for_each(|source| gateway.add_board(source.clone()));
        let site = api::public_site(
            gateway.clone(),
            &self.results,
            self.policy.clone(),
            Readiness::default(),
            self.routes.clone(),
        );
        let accepting = JoinSet::from_iter([site
            .clone()
            .serve(Listener::new(listener.try_clone()?)?, self.tls.clone())]);
        Ok((gateway, HttpServer { site, accepting }))
    }
}

struct HttpServer {
    site: Arc<Site>,
    accepting: JoinSet<()>,
}

/// Dropping it stops everything that it started.
pub struct Node {
    pub address: SocketAddr,
    pub gateway: Arc<Gateway>,
    setup: Setup,
    /// The socket is kept over a restart of the gateway, so that no other program can take the port
    /// meanwhile.
    listener: TcpListener,
    http: HttpServer,
    publishers: [Option<JoinSet<()>>; 2],
}

impl Node {
    pub fn start(setup: Setup) -> anyhow::Result<Self> {
        let listener = bind(setup.listen, &[], "--listen")?;
        let (gateway, http) = setup.gateway(&listener)?;
        let publishers = [Some(setup.publisher()), Some(setup.publisher())];
        Ok(Self {
            address: listener.local_addr()?,
            gateway,
            setup,
            listener,
            http,
            publishers,
        })
    }

    /// Returns which of the two publishers are running.
    pub fn publishers(&self) -> [bool; 2] {
        self.publishers.each_ref().map(Option::is_some)
    }

    pub fn set_publishers(&mut self, are_running: [bool; 2]) {
        for (publisher, is_running) in self.publishers.iter_mut().zip(are_running) {
            *publisher =
                is_running.then(|| publisher.take().unwrap_or_else(|| self.setup.publisher()));
        }
    }

    /// Disconnects all viewers over `window`, waits for `downtime`, and starts a new gateway that
    /// has only the frame log to go on.
    pub async fn restart_gateway(
        &mut self,
        window: Duration,
        downtime: Duration,
    ) -> io::Result<()> {
        self.http.accepting.shutdown().await;
        self.gateway.drain(window).await;
        self.http.site.close_http_connections();
        tokio::time::sleep(downtime).await;
        (self.gateway, self.http) = self.setup.gateway(&self.listener)?;
        Ok(())
    }
}
