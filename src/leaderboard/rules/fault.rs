//! Why a result or a ruling is not taken.

use crate::store::StoreError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Malformed(String),
    #[error(
        "signed_at must be within 5 minutes of the server's clock, which reads {0}; sign it again"
    )]
    Expired(jiff::Timestamp),
    /// The request is well formed, but asks for something that this board cannot have.
    #[error("{0}")]
    Impossible(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Unknown(String),
    #[error("too many results are waiting for the ledger; none of these was stored")]
    QueueFull,
    #[error(transparent)]
    Store(#[from] StoreError),
}
