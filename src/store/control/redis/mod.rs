//! Control data in Redis, beside the frame log.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use redis::cmd;
use tokio::sync::Mutex;

use super::store::ControlStore;
use crate::store::{
    StoreError,
    redis::{LogSlot, Script, TimedScript},
};

/// This is longer than any event, and short enough that a forgotten level has expired before the
/// next event.
const ADMIN_LEVEL_TTL_MS: u64 = Duration::from_hours(24).as_millis() as u64;
const REPORT_TTL_MS: u64 = Duration::from_mins(5).as_millis() as u64;
const OUTLIVED_AFTER_S: f64 = 3.0;

static ANNOUNCE: LazyLock<TimedScript> =
    LazyLock::new(|| TimedScript::new(include_str!("announce.lua")));
static OVERRIDES: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("overrides.lua")));
static REPORT: LazyLock<TimedScript> =
    LazyLock::new(|| TimedScript::new(include_str!("report.lua")));

pub struct RedisControl {
    slot: Arc<LogSlot>,
    /// The texts that have been read already, by their digests.
    announcements: Mutex<HashMap<String, Bytes>>,
}

impl RedisControl {
    pub fn new(slot: Arc<LogSlot>) -> Self {
        Self {
            slot,
            announcements: Mutex::default(),
        }
    }

    fn announcement_key(&self, name: &str) -> String {
        self.slot.key(&format!("boards:{name}"))
    }
}

#[async_trait]
impl ControlStore for RedisControl {
    async fn announce(&self, text: &Bytes) -> Result<(), StoreError> {
        // The text is named by its digest, so that it crosses the network only when Redis or a
        // gateway lacks it.
        let name = data_encoding::HEXLOWER.encode(&digest(&SHA256, text).as_ref()[..16]);
        let keys = [&*self.slot.key("boards"), &*self.announcement_key(&name)];
        if !self
            .slot
            .run_timed(&ANNOUNCE, &keys, (&name, LogSlot::PUBLISHER_TTL_MS))
            .await?
        {
            self.slot
                .run_timed::<bool>(
                    &ANNOUNCE,
                    &keys,
                    (&name, LogSlot::PUBLISHER_TTL_MS, &text[..]),
                )
                .await?;
        }
        Ok(())
    }

    async fn announcements(&self) -> Result<Vec<Bytes>, StoreError> {
        let index = self.slot.key("boards");
        let heard: Vec<(String, f64)> = self
            .slot
            .link
            .query(
                &index,
                cmd("ZRANGE").arg(&index).arg(0).arg(-1).arg("WITHSCORES"),
            )
            .await?;
        let newest = heard.last().map_or(0.0, |(_, second)| *second);
        let names: Vec<String> = heard
            .into_iter()
            .filter(|(_, second)| newest - second <= OUTLIVED_AFTER_S)
            .map(|(name, _)| name)
            .collect();
        let mut known = self.announcements.lock().await;
        known.retain(|name, _| names.contains(name));
        for name in &names {
            if !known.contains_key(name) {
                let key = self.announcement_key(name);
                let text: Option<Bytes> = self.slot.link.query(&key, cmd("GET").arg(&key)).await?;
                known.extend(text.map(|text| (name.clone(), text)));
            }
        }
        Ok(names
            .iter()
            .filter_map(|name| known.get(name).cloned())
            .collect())
    }

    async fn admin_level(&self) -> Result<Option<u8>, StoreError> {
        let key = self.slot.key("shed");
        let text: Option<String> = self.slot.link.query(&key, cmd("GET").arg(&key)).await?;
        Ok(text.and_then(|text| text.parse().ok()))
    }

    async fn set_admin_level(&self, level: Option<u8>) -> Result<(), StoreError> {
        let key = self.slot.key("shed");
        let text = level.map_or_else(|| "automatic".to_owned(), |level| level.to_string());
        self.slot
            .link
            .query(
                &key,
                cmd("SET")
                    .arg(&key)
                    .arg(text)
                    .arg("PX")
                    .arg(ADMIN_LEVEL_TTL_MS),
            )
            .await
    }

    async fn overrides(&self, known: u64) -> Result<(u64, Option<Bytes>), StoreError> {
        self.slot
            .link
            .run(&OVERRIDES, &[&self.slot.key("orders")], known)
            .await
    }

    async fn set_overrides(
        &self,
        expected: u64,
        revision: u64,
        text: Bytes,
    ) -> Result<bool, StoreError> {
        self.slot
            .link
            .run(
                &OVERRIDES,
                &[&self.slot.key("orders")],
                (expected, revision, &text[..]),
            )
            .await
    }

    async fn report(&self, name: &str, text: Bytes) -> Result<(), StoreError> {
        self.slot
            .run_timed(
                &REPORT,
                &[&self.slot.key("fleet")],
                (REPORT_TTL_MS, name, &text[..]),
            )
            .await
    }

    async fn reports(&self) -> Result<Vec<(u64, Bytes)>, StoreError> {
        self.slot
            .run_timed(&REPORT, &[&self.slot.key("fleet")], REPORT_TTL_MS)
            .await
    }
}
