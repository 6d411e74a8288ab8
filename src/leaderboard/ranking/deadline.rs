//! How long a viewer's read waits for the ledger.

use std::time::Duration;

use tokio::time::timeout;

use crate::store::StoreError;

pub const READ_WAIT: Duration = Duration::from_secs(2);

pub fn too_slow() -> StoreError {
    StoreError::Refused("the ledger does not answer".into())
}

pub async fn within<T>(
    wait: Duration,
    read: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    timeout(wait, read)
        .await
        .unwrap_or_else(|_| Err(too_slow()))
}
