//! `grandstand serve`: connects to the stores, fails early on what can be seen to be wrong, and
//! starts each role.

mod gateway;
mod overrides;
mod publishers;
mod stores;

use std::{sync::Arc, time::Duration};

use gateway::start_gateway;
use overrides::start_overrides;
use publishers::{own_sources, start_publishers};
use stores::Stores;
use tokio::{
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};

use super::{
    config::Config,
    leaderboards::Leaderboards,
    listeners::{Listeners, raise_descriptor_limit},
    shutdown::{Signals, Stop},
};
use crate::{
    api::{self, Admin, Readiness},
    board::Kind,
    fleet::{Report, directory::Directory},
    gateway::Limits,
    leaderboard::submit::{ResultService, SigningKeys},
    metrics::METRICS,
};

/// How long a stopping process waits to answer the results that arrived just before its listener
/// closed.
const LAST_ANSWERS_WAIT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const RETURN_MEMORY_EVERY: Duration = Duration::from_secs(2);

pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let listeners = Listeners::bind(&config)?;
    let stores = Stores::open(&config).await?;
    let leaderboards = Leaderboards::open(&config).await?;
    let descriptors = raise_descriptor_limit()?;
    let directory = Directory::new(start_overrides(&config, &stores, &leaderboards).await?);
    let mut tasks = JoinSet::new();
    let mut report = Report {
        name: listeners.process_name(),
        takes_results: config.is_api,
        ..Report::default()
    };
    let sources = if config.is_publisher || config.is_api {
        own_sources(&config, &stores, &leaderboards, &directory, &mut tasks).await?
    } else {
        Vec::new()
    };
    if config.is_publisher {
        report.publishes = sources.len();
        report.publishers =
            start_publishers(&config, &stores, &leaderboards, sources, &mut tasks).await?;
    }
    let gateway = if config.is_gateway {
        Some(start_gateway(&config, &stores, &leaderboards, &directory, &mut tasks).await?)
    } else {
        None
    };

    let Stores { log, control } = stores;
    let readiness = Readiness::default();
    let results = Arc::new(result_service(&config, &leaderboards));
    let public = match &gateway {
        Some(gateway) => api::public_site(
            gateway.clone(),
            &results,
            config.policy.clone(),
            readiness.clone(),
            axum::Router::new(),
        ),
        None => api::results_site(
            &results,
            readiness.clone(),
            Limits::for_descriptors(descriptors).viewers,
        ),
    };
    let admin = Admin {
        token: config.admin_token.clone(),
        log,
        control: control.clone(),
        gateway: gateway.clone(),
        results,
        boards: directory,
        site: viewer_address(&config, &listeners),
        token_secret: config.token_secret.clone(),
    };
    let admin = api::admin_site(admin, readiness.clone());
    listeners.print_links(gateway.as_deref(), config.is_api)?;
    let mut accepting = listeners.serve(&public, &admin, &mut tasks)?;

    tasks.spawn(keep_returning_memory());
    let reporting = async {
        loop {
            report.send(&*control, gateway.as_deref()).await;
            sleep(REPORT_EVERY).await;
        }
    };
    let stop = tokio::select! {
        stop = signals.next() => stop,
        never = reporting => never,
    };
    report.is_stopping = true;
    timeout(REPORT_EVERY / 4, report.send(&*control, gateway.as_deref()))
        .await
        .ok();
    if !matches!(stop, Stop::Gracefully) || !(config.is_gateway || config.is_api) {
        return Ok(());
    }
    let drain = async {
        readiness.fail();
        tracing::info!(
            viewers = gateway.as_ref().map(|gateway| gateway.viewers()),
            "draining; a second signal stops at once"
        );
        // A load balancer goes on sending new viewers until it has seen the probe fail.
        sleep(config.drain_delay).await;
        // Once the port is closed, a proxy tries another gateway at once.
        accepting.shutdown().await;
        match &gateway {
            Some(gateway) => gateway.drain(config.drain_window).await,
            None => sleep(LAST_ANSWERS_WAIT).await,
        }
    };
    tokio::select! {
        () = drain => {}
        _ = signals.next() => {}
    }
    Ok(())
}

/// Returns the address that the console links to: the canary's first, or else this gateway's own.
fn viewer_address(config: &Config, listeners: &Listeners) -> Option<String> {
    match config.canary.first() {
        Some(url) if url.scheme().starts_with("http") => Some(url.origin().ascii_serialization()),
        _ if config.is_gateway => listeners.site(),
        _ => None,
    }
}

/// The allocator returns pages to the system only while others are being freed, so a quiet process
/// would otherwise stay at its peak size.
async fn keep_returning_memory() {
    loop {
        sleep(RETURN_MEMORY_EVERY).await;
        spawn_blocking(|| mimalloc::collect(false)).await.ok();
    }
}

fn result_service(config: &Config, leaderboards: &Leaderboards) -> ResultService {
    if !config.is_api {
        return ResultService::default();
    }
    if config.signing_keys.is_empty() {
        tracing::warn!("no result will be accepted, since signing_keys is empty");
    }
    // The counter starts at zero, because one that first appears with a burst has no rate and would
    // raise no alert.
    METRICS.count_results("failed", 0);
    let keys = SigningKeys::new(config.signing_keys.clone(), config.limits.result_rate());
    let mut service = ResultService::new(keys);
    for board in &config.boards {
        if let Kind::Results(results) = board.kind() {
            service.add_board(
                leaderboards.own[&board.id].clone(),
                results.signing_keys.clone(),
            );
        }
    }
    service
}
