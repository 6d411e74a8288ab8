//! Where results, rankings, frames and control data are kept. The rules of a board are not here.

pub mod control;
pub mod frame_log;
pub mod ledger;
pub mod ranking;
pub mod redis;

/// A store could not answer. The text is for operators: it may name hosts and keys, but never a
/// secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The whole store is unreachable. Its connection logs that once, so each board need not.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Refused(String),
}

/// Creates a folder that only its owner can read, because the data in it is not all public.
pub fn create_folder(folder: &std::path::Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
