//! Copying what a fleet has stored to one file, and back into an empty store of either kind.

mod file;
mod restore;
mod save;

use std::io;
use std::path::PathBuf;

pub use restore::restore;
pub use save::save;

use crate::base::StoreError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    #[error(transparent)]
    Fleet(#[from] crate::base::Error),
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{}: {cause}", path.display())]
    Path { path: PathBuf, cause: String },
    #[error("{}:{line}: {cause}", path.display())]
    File {
        path: PathBuf,
        line: usize,
        cause: String,
    },
    #[error(
        "the store holds builds, durations or trends; nothing was changed. \
         Restore into a new namespace or state directory"
    )]
    NotEmpty,
    #[error("a dispatcher leads this store; nothing was changed. Stop it first")]
    Led,
}

impl From<StoreError> for BackupError {
    fn from(error: StoreError) -> Self {
        Self::Fleet(error.into())
    }
}

/// What a backup holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Contents {
    pub builds: usize,
    /// Those that had not ended. They start from the beginning when they are restored.
    pub open_builds: usize,
    pub records: usize,
}
