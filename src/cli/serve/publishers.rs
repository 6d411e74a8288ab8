//! Starts the publisher role.

use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use super::stores::{Stores, link_to_sets, sets_url};
use crate::{
    board::{Definition, Kind},
    cli::{config::Config, leaderboards::Leaderboards, listeners::count_boards},
    fleet::{
        announcement::{Announcement, find_contested_board, keep_announcing},
        canary,
        directory::Directory,
    },
    gateway::clock,
    leaderboard::{BackgroundJobs, ranking::lift_cuts},
    metrics::METRICS,
    publisher::publish,
    source::{AttachedRanking, PublishedRanking, Source, follow_regions},
    store::redis::{Link, Wanted},
};

const KEEP_EVERY: Duration = Duration::from_secs(1);
const PROBES_AT_ONCE: usize = 64;

/// Returns a source for each board in the settings, in the same order, with bans and freezes
/// applied.
pub async fn own_sources(
    config: &Config,
    stores: &Stores,
    leaderboards: &Leaderboards,
    directory: &Directory,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Vec<Source>> {
    let mut links = Vec::new();
    if config.has_attached_boards()
        && let Some((_, url)) = sets_url(config)
    {
        if config.is_publisher {
            links.push(link_to_sets(config, "sorted sets").await?);
        } else {
            // The `api` role reads sorted sets only for the console, so it starts even if they are
            // unreachable.
            links.push(Link::open("sorted sets", url, Wanted::Primary));
        }
    }
    let mut sources = Vec::new();
    for board in &config.boards {
        let log = stores.log.clone();
        let source = match board.kind() {
            Kind::Attached(attachment) => Source::new(
                board,
                AttachedRanking::new(attachment.clone(), Ok(links.clone())),
            ),
            Kind::Results(_) => leaderboards.own[&board.id].source(),
            Kind::Merged(merge) if config.is_publisher => {
                follow_regions(board, merge, config.pseudonym_secret.as_deref(), log, tasks)?
            }
            Kind::Merged(_) => Source::new(board, PublishedRanking::new(board.id.clone(), log)),
        };
        sources.push(directory.add(source));
    }
    Ok(sources)
}

/// Returns how many publishers this process runs for each board.
pub async fn start_publishers(
    config: &Config,
    stores: &Stores,
    leaderboards: &Leaderboards,
    mut sources: Vec<Source>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<usize> {
    probe_all(&config.boards, &sources).await?;
    if !leaderboards.own.is_empty() {
        let is_own = |id: &_| leaderboards.own.contains_key(id);
        let contested = find_contested_board(&*stores.control, leaderboards.identity, is_own).await;
        if let Some(id) = contested.context("redis")? {
            bail!(
                "board {id} is being published from another ledger; give all its processes the same postgres, or this one another key_prefix"
            );
        }
    }
    for leaderboard in leaderboards.own.values() {
        lift_cuts(leaderboard)
            .await
            .with_context(|| format!("board {}", leaderboard.id))?;
        tasks.spawn(
            BackgroundJobs::new(leaderboard.clone())
                .run(config.tick.min(KEEP_EVERY), config.reconcile_every),
        );
    }

    let mut announcement = Announcement {
        has_own_source: config.source_redis.is_some(),
        boards: config
            .boards
            .iter()
            .map(|board| board.settings().clone())
            .collect(),
        ledger: leaderboards.identity,
        certificate_key: config
            .certificate_key
            .as_ref()
            .map(|key| key.public_pem.clone()),
    };
    if !config.canary.is_empty() {
        let (board, source) = canary::start(
            &config.canary,
            config.redis.as_ref(),
            &config.key_prefix,
            tasks,
        )?;
        announcement.boards.push(board.settings().clone());
        sources.push(source);
    }
    let text = announcement.encode();
    stores
        .control
        .announce(&text)
        .await
        .context("redis: cannot write the frame log")?;
    tasks.spawn(keep_announcing(stores.control.clone(), text));

    // Each board should have two publishers. With Redis, the second is another process.
    let copies = if config.redis.is_some() { 1 } else { 2 };
    for source in &sources {
        for _ in 0..copies {
            tasks.spawn(publish(source.clone(), stores.log.clone(), config.tick));
        }
    }
    METRICS.publishers.set(copies as i64);
    println!(
        "Publishing {} every {:?}.",
        count_boards(config.boards.len()),
        config.tick
    );
    Ok(copies)
}

/// Fails only if no board at all can be read, which points to a mistake in the settings. If just
/// some cannot, their publishers log that and keep trying.
async fn probe_all(boards: &[Definition], sources: &[Source]) -> anyhow::Result<()> {
    let probes = boards
        .iter()
        .zip(sources)
        .map(|(board, source)| probe(board, source));
    let outcomes: Vec<_> = stream::iter(probes)
        .buffered(PROBES_AT_ONCE)
        .collect()
        .await;
    if outcomes.iter().any(Result::is_ok) {
        return Ok(());
    }
    outcomes.into_iter().collect()
}

/// Reads the first row of an attached board, and logs the likely mistakes in its key.
async fn probe(board: &Definition, source: &Source) -> anyhow::Result<()> {
    let Kind::Attached(attachment) = board.kind() else {
        return Ok(());
    };
    if board.lacks_seasons() {
        tracing::warn!(board = %board.id, "{{season}} in the key stands for \"all\"; for dated keys, set seasons in a [[board]]");
    }
    let season = source.rules.calendar.current(clock::unix_ms());
    let page = source.page(&season, 0, 1).await;
    let page = page.with_context(|| format!("board {}", board.id))?;
    if page.rows.is_empty() {
        let key = attachment.zsets[0].key(&season);
        tracing::info!(board = %board.id, "the key {key:?} does not exist, so the board is empty until it does");
    }
    Ok(())
}
