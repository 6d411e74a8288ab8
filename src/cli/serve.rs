//! `grandstand serve`: connects to the stores, fails early on what can be seen to be wrong, and starts each role.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use tokio::{task::JoinSet, time::sleep};

use super::{
    canary,
    catalog::{self, Catalog},
    config::{BoardConfig, Config},
    listeners::{Listeners, counted},
    raise_descriptor_limit,
    shutdown::{Signals, Stop},
};
use crate::{
    api::{self, Admin, Readiness},
    gateway::{Gateway, clock},
    metrics::METRICS,
    publisher::Publisher,
    store::{
        frame_log::{FrameLog, MemoryLog, RedisLog},
        ranking::Source,
        redis::{Link, Wanted},
    },
};

const ADMIN_LEVEL_EVERY: Duration = Duration::from_millis(500);

pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let listeners = Listeners::bind(&config)?;
    let log: Arc<dyn FrameLog> = match &config.redis {
        Some(url) => Arc::new(RedisLog::connect(url, &config.key_prefix).await.context("redis")?),
        None => Arc::new(MemoryLog::default()),
    };
    let mut tasks = JoinSet::new();
    if config.is_publisher {
        start_publishers(&config, &log, &mut tasks).await?;
    }
    let gateway = if config.is_gateway { Some(start_gateway(&config, &log, &mut tasks).await?) } else { None };

    let readiness = Readiness::default();
    let public = match &gateway {
        Some(gateway) => {
            api::public_site(gateway.clone(), config.policy.clone(), readiness.clone(), axum::Router::new())
        }
        None => api::probe_site(readiness.clone()),
    };
    let admin = Admin { token: config.admin_token.clone(), log, gateway: gateway.clone() }.site(readiness.clone());
    listeners.print_links(gateway.as_deref())?;
    let accepting = listeners.serve(&public, &admin, &mut tasks)?;

    let (Stop::Gracefully, Some(gateway)) = (signals.next().await, gateway) else { return Ok(()) };
    let drain = async {
        readiness.fail();
        tracing::info!(viewers = gateway.viewers(), "draining; a second signal stops at once");
        // A load balancer goes on sending newcomers until it has seen the probe fail.
        sleep(config.drain_delay).await;
        // Refused, a proxy tries another gateway at once.
        drop(accepting);
        gateway.drain(config.drain_window).await;
    };
    tokio::select! {
        () = drain => {}
        _ = signals.next() => {}
    }
    Ok(())
}

/// Each role has a connection of its own, so that a flood of reads cannot hold up a tick.
async fn link_to_sets(config: &Config, purpose: &'static str) -> anyhow::Result<Link> {
    let (setting, url) = match &config.source_redis {
        Some(url) => ("source_redis", url),
        None => ("redis", config.redis.as_ref().context("no Redis is set")?),
    };
    let link = Link::open(purpose, url, Wanted::Primary);
    link.check().await.context(setting)?;
    Ok(link)
}

async fn start_publishers(config: &Config, log: &Arc<dyn FrameLog>, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
    let links = [link_to_sets(config, "sorted sets").await?];
    let mut sources: Vec<Source> =
        config.boards.iter().map(|board| board.source(Ok(&links))).collect::<Result<_, _>>()?;
    let probes = stream::iter(config.boards.iter().zip(&sources)).map(|(board, source)| probe(board, source));
    let mut failures: Vec<_> =
        probes.buffered(64).filter_map(|probed| std::future::ready(probed.err())).collect().await;
    // Publishers report a broken board and go on with the others. With no other, this is a mistake in the settings.
    if failures.len() == sources.len() {
        bail!(failures.swap_remove(0));
    }

    let mut boards = config.boards.clone();
    if let Some(url) = config.redis.as_ref().filter(|_| !config.canary.is_empty()) {
        // Never in `source_redis`, which is only read.
        let (link, board) = (Link::open("canary", url, Wanted::Primary), canary::board(&config.key_prefix));
        let way = if config.source_redis.is_some() { &[link.clone()] } else { &links };
        sources.push(board.source(Ok(way))?);
        boards.push(board);
        canary::start(link, &config.key_prefix, &config.canary, tasks);
    }
    let announcement = catalog::announcement(&boards, config.source_redis.is_some());
    log.announce(&announcement).await.context("redis: cannot write the frame log")?;
    tasks.spawn(catalog::keep_announcing(log.clone(), announcement));
    // With a shared log, the other of the pair is another process.
    let copies = if config.redis.is_some() { 1 } else { 2 };
    for source in sources.iter().flat_map(|source| std::iter::repeat_n(source, copies)) {
        tasks.spawn(Publisher::new(source.clone(), log.clone(), config.tick).run());
    }
    METRICS.published_boards.set(config.boards.len() as i64);
    println!("Publishing {} every {:?}.", counted(config.boards.len()), config.tick);
    Ok(())
}

async fn probe(board: &BoardConfig, source: &Source) -> anyhow::Result<()> {
    let season = source.rules.calendar.current(clock::unix_ms());
    if board.lacks_seasons() {
        tracing::warn!(board = %board.id, "{{season}} in the key stands for \"all\"; for dated keys, set seasons in a [[board]]");
    }
    if source.page(&season, 0, 1).await.with_context(|| format!("board {}", board.id))?.rows.is_empty() {
        let key = board.parts()?.1.zset.key(&season);
        tracing::info!(board = %board.id, "the key {key:?} does not exist, so the board is empty until it does");
    }
    Ok(())
}

async fn start_gateway(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Arc<Gateway>> {
    let mut links = vec![link_to_sets(config, "reads").await?];
    if let Some(url) = &config.replica_redis {
        let replica = Link::open("replica reads", url, Wanted::Replica);
        if let Err(error) = replica.check().await {
            tracing::warn!("replica_redis: {error}; reading from the primary meanwhile");
        }
        links.insert(0, replica);
    }
    let gateway = Gateway::start(log.clone(), config.limits.limits(raise_descriptor_limit()?)?)?;
    let mut catalog = Catalog::new(gateway.clone(), log.clone(), links, config.source_redis.is_some());
    catalog.refresh().await.context("redis: cannot read the list of boards")?;
    tasks.spawn(catalog.keep_refreshing());
    gateway.set_admin_level(log.admin_level().await.context("redis: cannot read the shed level")?);
    tasks.spawn(follow_admin_level(log.clone(), gateway.clone()));
    Ok(gateway)
}

/// While the store is away the last level stays.
async fn follow_admin_level(log: Arc<dyn FrameLog>, gateway: Arc<Gateway>) {
    loop {
        sleep(ADMIN_LEVEL_EVERY).await;
        let before = gateway.shed_levels().admin_level;
        // An answer that set out before this gateway's own admin spoke is out of date.
        if let Ok(level) = log.admin_level().await
            && gateway.shed_levels().admin_level == before
        {
            gateway.set_admin_level(level);
        }
    }
}
