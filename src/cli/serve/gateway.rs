//! Starts the gateway role.

use std::sync::Arc;

use anyhow::Context;
use tokio::task::JoinSet;

use super::stores::{Stores, link_to_sets};
use crate::{
    board::Kind,
    cli::{config::Config, leaderboards::Leaderboards, listeners::raise_descriptor_limit},
    fleet::{
        catalog::{Catalog, OpenSource},
        directory::Directory,
        shed_level::follow_admin_level,
    },
    gateway::Gateway,
    source::{AttachedRanking, PublishedRanking, Source},
    store::redis::{Link, Wanted},
};

pub async fn start_gateway(
    config: &Config,
    stores: &Stores,
    leaderboards: &Leaderboards,
    directory: &Arc<Directory>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Arc<Gateway>> {
    let open_source = source_opener(config, stores, leaderboards).await?;
    let limits = config
        .limits
        .limits(raise_descriptor_limit()?, config.has_redis())?;
    let gateway = Gateway::start(stores.log.clone(), limits)?;
    let mut catalog = Catalog::new(
        gateway.clone(),
        directory.clone(),
        stores.control.clone(),
        config.source_redis.is_some(),
        open_source,
    );
    catalog
        .refresh()
        .await
        .context("redis: cannot read the list of boards")?;
    tasks.spawn(catalog.keep_refreshing());
    let admin_level = stores.control.admin_level().await;
    gateway.set_admin_level(admin_level.context("redis: cannot read the shed level")?);
    tasks.spawn(follow_admin_level(stores.control.clone(), gateway.clone()));
    Ok(gateway)
}

/// Opens the connections that a gateway reads boards through.
async fn source_opener(
    config: &Config,
    stores: &Stores,
    leaderboards: &Leaderboards,
) -> anyhow::Result<OpenSource> {
    let mut to_sets = Vec::new();
    if config.has_redis() {
        to_sets.push(link_to_sets(config, "reads").await?);
    }
    let to_rankings = match (&config.redis, &config.source_redis) {
        (Some(url), Some(_)) => Some(Link::open("ranking reads", url, Wanted::Primary)),
        (Some(_), None) => to_sets.first().cloned(),
        (None, _) => None,
    };
    if let Some(url) = &config.replica_redis {
        let replica = Link::open("replica reads", url, Wanted::Replica);
        if let Err(error) = replica.check().await {
            tracing::warn!("replica_redis: {error}; reading from the primary meanwhile");
        }
        to_sets.insert(0, replica);
    }
    let leaderboards = leaderboards.clone();
    let log = stores.log.clone();
    Ok(Box::new(move |board, read_refusal| match board.kind() {
        Kind::Attached(attachment) => {
            let links = match read_refusal {
                Some(cause) => Err(cause),
                None => Ok(to_sets.clone()),
            };
            Ok(Source::new(
                board,
                AttachedRanking::new(attachment.clone(), links),
            ))
        }
        // This kind needs no refusal: a ledger rejects rules that would misread it, and its
        // rankings expire with their publishers.
        Kind::Results(_) => Ok(leaderboards.reader(board, to_rankings.as_ref())),
        Kind::Merged(_) => Ok(Source::new(
            board,
            PublishedRanking::new(board.id.clone(), log.clone()),
        )),
    }))
}
