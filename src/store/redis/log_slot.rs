//! The connection and the keys that the frame log and the control data share.

use std::{sync::Arc, time::Duration};

use redis::{FromRedisValue, ToRedisArgs};

use super::{
    address::RedisUrl,
    clock::{ScriptClock, TimedScript},
    link::Link,
    server_kind::Wanted,
};
use crate::store::StoreError;

/// The keys with the hash tag `{log}`. A Cluster keeps them in one slot, so one command or script
/// may use several.
pub struct LogSlot {
    pub url: RedisUrl,
    pub link: Link,
    clock: ScriptClock,
    prefix: String,
}

impl LogSlot {
    /// How long a publisher's keys last after it stops writing them.
    pub const PUBLISHER_TTL_MS: u64 = Duration::from_mins(15).as_millis() as u64;

    pub async fn connect(url: &RedisUrl, key_prefix: &str) -> Result<Arc<Self>, StoreError> {
        let link = Link::open("frame log", url, Wanted::Primary);
        let prefix = format!("{key_prefix}{{log}}:");
        let clock = ScriptClock::choose(&link, format!("{prefix}clock")).await?;
        Ok(Arc::new(Self {
            url: url.clone(),
            link,
            clock,
            prefix,
        }))
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Runs a script that reads the server's clock.
    pub async fn run_timed<T: FromRedisValue>(
        &self,
        script: &TimedScript,
        keys: &[&str],
        arguments: impl ToRedisArgs,
    ) -> Result<T, StoreError> {
        self.clock.run(&self.link, script, keys, arguments).await
    }
}
