//! Where rankings and frames are kept. Stores hold ordered bytes; the rules live above them.

pub mod frame_log;
pub mod ranking;

/// A store could not answer. The text names the cause and never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);
