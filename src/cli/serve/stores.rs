//! Connects `serve` to the stores that its settings name.

use std::sync::Arc;

use anyhow::Context;

use crate::{
    cli::config::Config,
    store::{
        control::{ControlStore, MemoryControl, RedisControl},
        frame_log::{FrameLog, MemoryLog, RedisLog},
        redis::{Link, LogSlot, RedisUrl, Wanted},
    },
};

/// The stores that every role uses.
pub struct Stores {
    pub log: Arc<dyn FrameLog>,
    pub control: Arc<dyn ControlStore>,
}

impl Stores {
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let Some(url) = &config.redis else {
            return Ok(Self {
                log: Arc::new(MemoryLog::default()),
                control: Arc::new(MemoryControl::default()),
            });
        };
        let slot = LogSlot::connect(url, &config.key_prefix)
            .await
            .context("redis")?;
        Ok(Self {
            log: Arc::new(RedisLog::new(slot.clone())),
            control: Arc::new(RedisControl::new(slot)),
        })
    }
}

/// Returns the Redis that has the sorted sets, with the name of the setting that gave it.
pub fn sets_url(config: &Config) -> Option<(&'static str, &RedisUrl)> {
    match &config.source_redis {
        Some(url) => Some(("source_redis", url)),
        None => Some(("redis", config.redis.as_ref()?)),
    }
}

/// Each role has a connection of its own, so that a flood of reads cannot delay a tick.
pub async fn link_to_sets(config: &Config, purpose: &'static str) -> anyhow::Result<Link> {
    let (setting, url) = sets_url(config).context("no Redis is set")?;
    let link = Link::open(purpose, url, Wanted::Primary);
    link.check().await.context(setting)?;
    Ok(link)
}
