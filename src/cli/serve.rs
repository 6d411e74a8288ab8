//! `grandstand serve`: connects to the stores, fails early on what can be seen to be wrong, and starts each role.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    books::Books,
    canary,
    catalog::{self, Catalog},
    config::{BoardConfig, Config},
    directory::Directory,
    listeners::{Listeners, counted},
    raise_descriptor_limit, regions,
    shutdown::{Signals, Stop},
};
use crate::{
    api::{self, Admin, Desk, Readiness, Report},
    gateway::{Gateway, Limits, clock},
    ingest::{Intake, Keeper, SigningKeys},
    metrics::METRICS,
    publisher::publish,
    store::{
        frame_log::{FrameLog, MemoryLog, RedisLog},
        ranking::Source,
        redis::{Link, RedisUrl, Wanted},
    },
};

const KEEP_EVERY: Duration = Duration::from_secs(1);
/// For results that were taken just before the listener closed.
const LAST_ANSWERS: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const ORDERS_FILE: &str = "orders.json";
const ADMIN_LEVEL_EVERY: Duration = Duration::from_millis(500);

pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let listeners = Listeners::bind(&config)?;
    let log: Arc<dyn FrameLog> = match &config.redis {
        Some(url) => Arc::new(RedisLog::connect(url, &config.key_prefix).await.context("redis")?),
        None => Arc::new(
            MemoryLog::keeping_orders_in(config.data.join(ORDERS_FILE))
                .with_context(|| format!("data: cannot read {ORDERS_FILE}"))?,
        ),
    };
    let (mut tasks, books, descriptors) = (JoinSet::new(), Books::open(&config).await?, raise_descriptor_limit()?);
    let (directory, mut report) = (
        Directory::new(log.clone()),
        Report { name: listeners.process_name(), takes_results: config.is_api, ..Report::default() },
    );
    let sources = if config.is_publisher || config.is_api {
        own_sources(&config, &log, &books, &directory, &mut tasks).await?
    } else {
        Vec::new()
    };
    if config.is_publisher {
        (report.publishes, report.publishers) =
            (sources.len(), start_publishers(&config, &log, &books, sources, &mut tasks).await?);
    }
    let gateway = if config.is_gateway {
        Some(start_gateway(&config, &log, &books, &directory, &mut tasks).await?)
    } else {
        None
    };

    let (readiness, desk) = (Readiness::default(), Arc::new(desk(&config, &books)));
    let public = match &gateway {
        Some(gateway) => {
            api::public_site(gateway.clone(), &desk, config.policy.clone(), readiness.clone(), axum::Router::new())
        }
        None => api::desk_site(&desk, readiness.clone(), Limits::for_descriptors(descriptors).viewers),
    };
    let admin = Admin {
        token: config.admin_token.clone(),
        log: log.clone(),
        gateway: gateway.clone(),
        desk,
        boards: directory,
        site: config
            .canary
            .first()
            .filter(|url| url.scheme().starts_with("http"))
            .map(|url| url.origin().ascii_serialization())
            .or(listeners.site().filter(|_| config.is_gateway)),
        token_secret: config.token_secret.clone(),
    };
    let admin = admin.site(readiness.clone());
    listeners.print_links(gateway.as_deref(), config.is_api)?;
    let accepting = listeners.serve(&public, &admin, &mut tasks)?;

    let reporting = async {
        loop {
            report.send(&*log, gateway.as_deref()).await;
            sleep(REPORT_EVERY).await;
        }
    };
    let stop = tokio::select! {
        stop = signals.next() => stop,
        never = reporting => never,
    };
    report.is_stopping = true;
    timeout(REPORT_EVERY / 4, report.send(&*log, gateway.as_deref())).await.ok();
    if !matches!(stop, Stop::Gracefully) || !(config.is_gateway || config.is_api) {
        return Ok(());
    }
    let drain = async {
        readiness.fail();
        tracing::info!(
            viewers = gateway.as_ref().map(|gateway| gateway.viewers()),
            "draining; a second signal stops at once"
        );
        // A load balancer goes on sending newcomers until it has seen the probe fail.
        sleep(config.drain_delay).await;
        // Refused, a proxy tries another gateway at once.
        drop(accepting);
        match &gateway {
            Some(gateway) => gateway.drain(config.drain_window).await,
            None => sleep(LAST_ANSWERS).await,
        }
    };
    tokio::select! {
        () = drain => {}
        _ = signals.next() => {}
    }
    Ok(())
}

fn desk(config: &Config, books: &Books) -> Desk {
    if !config.is_api {
        return Desk::default();
    }
    if config.signing_keys.is_empty() {
        tracing::warn!("no result will be accepted, since signing_keys is empty");
    }
    // A counter that first appears with a burst has no rate, and would raise no alert.
    METRICS.count_results("failed", 0);
    let boards = config.boards.iter().filter_map(|board| {
        Some((board.id.clone(), (Intake::start(books.own.get(&board.id)?.clone()), board.keys.clone())))
    });
    Desk { keys: SigningKeys::new(config.signing_keys.clone(), config.limits.result_rate()), boards: boards.collect() }
}

/// Where the sorted sets are, with the name of that setting.
fn sets_url(config: &Config) -> Option<(&'static str, &RedisUrl)> {
    config.source_redis.as_ref().map(|url| ("source_redis", url)).or(config.redis.as_ref().map(|url| ("redis", url)))
}

/// Each role has a connection of its own, so that a flood of reads cannot hold up a tick.
async fn link_to_sets(config: &Config, purpose: &'static str) -> anyhow::Result<Link> {
    let (setting, url) = sets_url(config).context("no Redis is set")?;
    let link = Link::open(purpose, url, Wanted::Primary);
    link.check().await.context(setting)?;
    Ok(link)
}

/// The boards of this process's settings, in their order, as the public is to see them.
async fn own_sources(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    books: &Books,
    directory: &Directory,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Vec<Source>> {
    // An `api` needs the sorted sets only for the console, and starts without them.
    let link = match sets_url(config).filter(|_| config.has_attached_boards()) {
        Some(_) if config.is_publisher => Some(link_to_sets(config, "sorted sets").await?),
        url => url.map(|(_, url)| Link::open("sorted sets", url, Wanted::Primary)),
    };
    let mut source = |board: &BoardConfig| match books.own.get(&board.id) {
        Some(book) => Ok(book.source()),
        None if board.is_merged() && config.is_publisher => regions::follow(board, config, log, tasks),
        None if board.is_merged() => regions::as_published(board, log),
        None => board.source(Ok(link.as_slice())),
    };
    config.boards.iter().map(|board| Ok(directory.add(source(board)?))).collect()
}

/// Returns how many publishers each board has here.
async fn start_publishers(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    books: &Books,
    mut sources: Vec<Source>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<usize> {
    let attached = config.boards.iter().zip(&sources).filter(|(board, _)| board.zset.is_some());
    let probes = stream::iter(attached).map(|(board, source)| probe(board, source));
    let mut failures: Vec<_> =
        probes.buffered(64).filter_map(|probed| std::future::ready(probed.err())).collect().await;
    // Publishers report a broken board and go on with the others. With no other, this is a mistake in the settings.
    if failures.len() == config.boards.len() {
        bail!(failures.swap_remove(0));
    }
    if !books.own.is_empty()
        && let Some(id) = catalog::contested(&**log, books).await.context("redis")?
    {
        bail!(
            "board {id} is being published from another ledger; give all its processes the same postgres, or this one another key_prefix"
        );
    }
    for book in books.own.values() {
        book.lift_cuts().await.with_context(|| format!("board {}", book.id))?;
        tasks.spawn(Keeper::new(book.clone()).run(config.tick.min(KEEP_EVERY), config.reconcile_every));
    }

    let mut boards = config.boards.clone();
    if !config.canary.is_empty() {
        boards.push(canary::board(&config.key_prefix));
        sources.push(canary::start(config, tasks)?);
    }
    let announcement = catalog::announcement(
        &boards,
        config.source_redis.is_some(),
        books.identity,
        config.certificate_key.as_ref().map(|key| key.public_pem.clone()),
    );
    log.announce(&announcement).await.context("redis: cannot write the frame log")?;
    tasks.spawn(catalog::keep_announcing(log.clone(), announcement));
    // With a shared log, the other of the pair is another process.
    let copies = if config.redis.is_some() { 1 } else { 2 };
    for source in sources.iter().flat_map(|source| std::iter::repeat_n(source, copies)) {
        tasks.spawn(publish(source.clone(), log.clone(), config.tick));
    }
    METRICS.publishers.set(copies as i64);
    println!("Publishing {} every {:?}.", counted(config.boards.len()), config.tick);
    Ok(copies)
}

async fn probe(board: &BoardConfig, source: &Source) -> anyhow::Result<()> {
    let season = source.rules.calendar.current(clock::unix_ms());
    if board.lacks_seasons() {
        tracing::warn!(board = %board.id, "{{season}} in the key stands for \"all\"; for dated keys, set seasons in a [[board]]");
    }
    if source.page(&season, 0, 1).await.with_context(|| format!("board {}", board.id))?.rows.is_empty() {
        let key = board.parts()?.1.zsets[0].key(&season);
        tracing::info!(board = %board.id, "the key {key:?} does not exist, so the board is empty until it does");
    }
    Ok(())
}

async fn start_gateway(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    books: &Books,
    directory: &Arc<Directory>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Arc<Gateway>> {
    let has_redis = config.redis.is_some() || config.source_redis.is_some();
    let mut links = if has_redis { vec![link_to_sets(config, "reads").await?] } else { Vec::new() };
    let to_rankings = match (&config.redis, &config.source_redis) {
        (Some(url), Some(_)) => Some(Link::open("ranking reads", url, Wanted::Primary)),
        (redis, _) => redis.as_ref().and(links.first().cloned()),
    };
    if let Some(url) = &config.replica_redis {
        let replica = Link::open("replica reads", url, Wanted::Replica);
        if let Err(error) = replica.check().await {
            tracing::warn!("replica_redis: {error}; reading from the primary meanwhile");
        }
        links.insert(0, replica);
    }
    let gateway = Gateway::start(log.clone(), config.limits.limits(raise_descriptor_limit()?, has_redis)?)?;
    let mut catalog = Catalog::new(
        gateway.clone(),
        directory.clone(),
        log.clone(),
        links,
        config.source_redis.is_some(),
        (books.clone(), to_rankings),
    );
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
