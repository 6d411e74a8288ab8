//! `grandstand serve`: connects to the stores, fails early on what can be seen to be wrong, and starts each role.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use super::{
    catalog::{self, Catalog},
    config::{BoardConfig, Config},
    node::{bind, origin},
    raise_descriptor_limit,
};
use crate::{
    api,
    gateway::{Gateway, Limits, clock, platform::Listener},
    publisher::Publisher,
    store::{
        frame_log::{FrameLog, MemoryLog, RedisLog},
        ranking::Source,
        redis::{Link, Wanted},
    },
};

const LINKS_PRINTED: usize = 10;

pub async fn run(config: Config) -> anyhow::Result<()> {
    let listener = config.listen.map(bind).transpose()?;
    let log: Arc<dyn FrameLog> = match &config.redis {
        Some(url) => Arc::new(RedisLog::connect(url, &config.key_prefix).await.context("redis")?),
        None => Arc::new(MemoryLog::default()),
    };
    let mut tasks = JoinSet::new();
    if config.is_publisher {
        start_publishers(&config, &log, &mut tasks).await?;
    }
    match listener {
        Some(listener) if config.is_gateway => {
            let gateway = start_gateway(&config, &log, &mut tasks).await?;
            print_links(origin(listener.local_addr()?), &gateway);
            tasks.spawn(api::serve(Listener::new(listener)?, gateway));
        }
        Some(listener) => {
            println!("Answering probes at http://{}/healthz", origin(listener.local_addr()?));
            let probes = axum::serve(tokio::net::TcpListener::from_std(listener)?, api::probes());
            tasks.spawn(async { drop(probes.await) });
        }
        None => {}
    }
    Ok(tokio::signal::ctrl_c().await?)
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
    let sources: Vec<Source> = config.boards.iter().map(|board| board.source(&links)).collect::<Result<_, _>>()?;
    let probes = stream::iter(config.boards.iter().zip(&sources)).map(|(board, source)| probe(board, source));
    let mut failures: Vec<_> = probes.buffered(64).filter_map(async |probed| probed.err()).collect().await;
    // Publishers report a broken board and go on with the others. With no other, this is a mistake in the settings.
    if failures.len() == sources.len() {
        bail!(failures.swap_remove(0));
    }

    let announcement = catalog::announcement(&config.boards, config.source_redis.is_some());
    log.announce(&announcement).await.context("redis: cannot write the frame log")?;
    tasks.spawn(catalog::keep_announcing(log.clone(), announcement));
    // With a shared log, the other of the pair is another process.
    let copies = if config.redis.is_some() { 1 } else { 2 };
    for source in sources.iter().flat_map(|source| std::iter::repeat_n(source, copies)) {
        tasks.spawn(Publisher::new(source.clone(), log.clone(), config.tick).run());
    }
    println!("Publishing {} every {:?}.", counted(sources.len()), config.tick);
    Ok(())
}

async fn probe(board: &BoardConfig, source: &Source) -> anyhow::Result<()> {
    let season = source.rules.calendar.current(clock::unix_ms());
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
    let gateway = Arc::new(Gateway::start(log.clone(), Limits::for_descriptors(raise_descriptor_limit()?))?);
    let mut catalog = Catalog::new(gateway.clone(), log.clone(), links, config.source_redis.is_some());
    catalog.refresh().await.context("redis: cannot read the list of boards")?;
    tasks.spawn(catalog.keep_refreshing());
    Ok(gateway)
}

fn print_links(address: SocketAddr, gateway: &Gateway) {
    let boards = gateway.boards();
    println!(
        "Serving {} at http://{address}/ with room for {} viewers.",
        counted(boards.len()),
        gateway.limits().viewers
    );
    for source in boards.iter().take(LINKS_PRINTED) {
        println!("  http://{address}/watch/{}", source.id);
    }
    if boards.is_empty() {
        println!("Boards appear when a publisher with the same redis and key_prefix announces them.");
    }
}

fn counted(boards: usize) -> String {
    format!("{boards} board{}", if boards == 1 { "" } else { "s" })
}
