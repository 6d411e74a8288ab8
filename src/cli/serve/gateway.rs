//! Starts the gateway role.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{task::JoinSet, time::sleep};

use super::link_to_sets;
use crate::{
    cli::{books::Books, config::Config, raise_descriptor_limit},
    fleet::{catalog::Catalog, directory::Directory},
    gateway::Gateway,
    store::{
        control::ControlStore,
        frame_log::FrameLog,
        redis::{Link, Wanted},
    },
};

const ADMIN_LEVEL_EVERY: Duration = Duration::from_millis(500);

pub async fn start_gateway(
    config: &Config,
    log: &Arc<dyn FrameLog>,
    control: &Arc<dyn ControlStore>,
    books: &Books,
    directory: &Arc<Directory>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Arc<Gateway>> {
    let has_redis = config.redis.is_some() || config.source_redis.is_some();
    let mut links = if has_redis {
        vec![link_to_sets(config, "reads").await?]
    } else {
        Vec::new()
    };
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
    let gateway = Gateway::start(
        log.clone(),
        config.limits.limits(raise_descriptor_limit()?, has_redis)?,
    )?;
    let mut catalog = Catalog::new(
        gateway.clone(),
        directory.clone(),
        log.clone(),
        control.clone(),
        links,
        config.source_redis.is_some(),
        (books.clone(), to_rankings),
    );
    catalog
        .refresh()
        .await
        .context("redis: cannot read the list of boards")?;
    tasks.spawn(catalog.keep_refreshing());
    gateway.set_admin_level(
        control
            .admin_level()
            .await
            .context("redis: cannot read the shed level")?,
    );
    tasks.spawn(follow_admin_level(control.clone(), gateway.clone()));
    Ok(gateway)
}

/// While the store is away the last level stays.
async fn follow_admin_level(control: Arc<dyn ControlStore>, gateway: Arc<Gateway>) {
    loop {
        sleep(ADMIN_LEVEL_EVERY).await;
        let before = gateway.shed_levels().admin_level;
        // An answer that set out before this gateway's own admin spoke is out of date.
        if let Ok(level) = control.admin_level().await
            && gateway.shed_levels().admin_level == before
        {
            gateway.set_admin_level(level);
        }
    }
}
