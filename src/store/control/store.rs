//! The trait that both stores of control data implement.

use async_trait::async_trait;
use bytes::Bytes;

use crate::store::StoreError;

#[async_trait]
pub trait ControlStore: Send + Sync {
    /// Tells gateways which boards a publisher publishes. The text expires some minutes after it
    /// was last sent.
    async fn announce(&self, text: &Bytes) -> Result<(), StoreError>;

    /// Returns each distinct announcement, with the most recently sent last.
    ///
    /// An announcement that is some seconds older than the newest is left out, because its
    /// publisher has stopped. If all publishers stop, their last announcements stay until they
    /// expire.
    async fn announcements(&self) -> Result<Vec<Bytes>, StoreError>;

    /// Returns the shed level that an admin has set for the whole fleet, if any.
    async fn admin_level(&self) -> Result<Option<u8>, StoreError>;

    async fn set_admin_level(&self, level: Option<u8>) -> Result<(), StoreError>;

    /// Returns the revision of the overrides, which are the bans and freezes of attached boards. Their
    /// text is included only if the revision is above `known`.
    async fn overrides(&self, known: u64) -> Result<(u64, Option<Bytes>), StoreError>;

    /// Replaces the overrides if the stored revision is `expected`. Returns true if they were
    /// replaced.
    async fn set_overrides(
        &self,
        expected: u64,
        revision: u64,
        text: Bytes,
    ) -> Result<bool, StoreError>;

    /// Replaces the status report of the process with this name.
    async fn report(&self, name: &str, text: Bytes) -> Result<(), StoreError>;

    /// Returns each process's last report from the past few minutes, with its age in milliseconds.
    async fn reports(&self) -> Result<Vec<(u64, Bytes)>, StoreError>;
}
