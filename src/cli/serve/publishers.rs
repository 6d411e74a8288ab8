//! Starts the publisher role.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use super::{link_to_sets, sets_url};
use crate::{
    cli::{
        books::Books,
        config::{BoardConfig, Config},
        listeners::counted,
        regions,
    },
    fleet::{canary, catalog, directory::Directory},
    gateway::clock,
    ingest::Keeper,
    metrics::METRICS,
    publisher::publish,
    source::Source,
    store::{
        control::ControlStore,
        frame_log::FrameLog,
        redis::{Link, Wanted},
    },
};

const KEEP_EVERY: Duration = Duration::from_secs(1);

/// The boards of this process's settings, in their order, as the public is to see them.
pub async fn own_sources(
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
        None if board.is_merged() && config.is_publisher => {
            regions::follow(board, config, log, tasks)
        }
        None if board.is_merged() => regions::as_published(board, log),
        None => board.source(Ok(link.as_slice())),
    };
    config
        .boards
        .iter()
        .map(|board| Ok(directory.add(source(board)?)))
        .collect()
}

/// Returns how many publishers each board has here.
pub async fn start_publishers(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    control: &Arc<dyn ControlStore>,
    books: &Books,
    mut sources: Vec<Source>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<usize> {
    let attached = config
        .boards
        .iter()
        .zip(&sources)
        .filter(|(board, _)| board.zset.is_some());
    let probes = stream::iter(attached).map(|(board, source)| probe(board, source));
    let mut failures: Vec<_> = probes
        .buffered(64)
        .filter_map(|probed| std::future::ready(probed.err()))
        .collect()
        .await;
    // Publishers report a broken board and go on with the others. With no other, this is a mistake in the settings.
    if failures.len() == config.boards.len() {
        bail!(failures.swap_remove(0));
    }
    if !books.own.is_empty()
        && let Some(id) = catalog::contested(&**control, books)
            .await
            .context("redis")?
    {
        bail!(
            "board {id} is being published from another ledger; give all its processes the same postgres, or this one another key_prefix"
        );
    }
    for book in books.own.values() {
        book.lift_cuts()
            .await
            .with_context(|| format!("board {}", book.id))?;
        tasks.spawn(
            Keeper::new(book.clone()).run(config.tick.min(KEEP_EVERY), config.reconcile_every),
        );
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
        config
            .certificate_key
            .as_ref()
            .map(|key| key.public_pem.clone()),
    );
    control
        .announce(&announcement)
        .await
        .context("redis: cannot write the frame log")?;
    tasks.spawn(catalog::keep_announcing(control.clone(), announcement));
    // With a shared log, the other of the pair is another process.
    let copies = if config.redis.is_some() { 1 } else { 2 };
    for source in sources
        .iter()
        .flat_map(|source| std::iter::repeat_n(source, copies))
    {
        tasks.spawn(publish(source.clone(), log.clone(), config.tick));
    }
    METRICS.publishers.set(copies as i64);
    println!(
        "Publishing {} every {:?}.",
        counted(config.boards.len()),
        config.tick
    );
    Ok(copies)
}

async fn probe(board: &BoardConfig, source: &Source) -> anyhow::Result<()> {
    let season = source.rules.calendar.current(clock::unix_ms());
    if board.lacks_seasons() {
        tracing::warn!(board = %board.id, "{{season}} in the key stands for \"all\"; for dated keys, set seasons in a [[board]]");
    }
    if source
        .page(&season, 0, 1)
        .await
        .with_context(|| format!("board {}", board.id))?
        .rows
        .is_empty()
    {
        let key = board.parts()?.1.zsets[0].key(&season);
        tracing::info!(board = %board.id, "the key {key:?} does not exist, so the board is empty until it does");
    }
    Ok(())
}
