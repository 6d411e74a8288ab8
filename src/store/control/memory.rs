//! The control data of a single process.

use async_trait::async_trait;
use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::store::ControlStore;
use crate::store::StoreError;

#[derive(Default)]
pub struct MemoryControl {
    announcements: Mutex<Vec<Bytes>>,
    admin_level: Mutex<Option<u8>>,
    overrides: Mutex<(u64, Bytes)>,
    reports: DashMap<String, (Instant, Bytes)>,
}

#[async_trait]
impl ControlStore for MemoryControl {
    /// The publishers live as long as this store, so nothing expires.
    async fn announce(&self, text: &Bytes) -> Result<(), StoreError> {
        let mut announcements = self.announcements.lock();
        announcements.retain(|earlier| earlier != text);
        announcements.push(text.clone());
        Ok(())
    }

    async fn announcements(&self) -> Result<Vec<Bytes>, StoreError> {
        Ok(self.announcements.lock().clone())
    }

    async fn admin_level(&self) -> Result<Option<u8>, StoreError> {
        Ok(*self.admin_level.lock())
    }

    async fn set_admin_level(&self, level: Option<u8>) -> Result<(), StoreError> {
        *self.admin_level.lock() = level;
        Ok(())
    }

    async fn overrides(&self, known: u64) -> Result<(u64, Option<Bytes>), StoreError> {
        let (revision, text) = self.overrides.lock().clone();
        Ok((revision, (revision > known).then_some(text)))
    }

    async fn set_overrides(
        &self,
        expected: u64,
        revision: u64,
        text: Bytes,
    ) -> Result<bool, StoreError> {
        let mut overrides = self.overrides.lock();
        if overrides.0 != expected {
            return Ok(false);
        }
        *overrides = (revision, text);
        Ok(true)
    }

    async fn report(&self, name: &str, text: Bytes) -> Result<(), StoreError> {
        self.reports.insert(name.to_owned(), (Instant::now(), text));
        Ok(())
    }

    async fn reports(&self) -> Result<Vec<(u64, Bytes)>, StoreError> {
        Ok(self
            .reports
            .iter()
            .map(|report| (report.0.elapsed().as_millis() as u64, report.1.clone()))
            .collect())
    }
}
