//! Which exit status each of the other crates' errors leads to.

use std::io;
use std::path::Path;

use perflane_fleet::backup::BackupError;
use perflane_fleet::queue::QueueError;
use perflane_fleet::store::StoreError;

use crate::failure::Failure;

impl Failure {
    /// A file of perflane's own that could not be read or written.
    pub(crate) fn file(path: &Path, cause: io::Error) -> Self {
        Self::infrastructure(format!("{}: {cause}", path.display()))
    }

    fn blamed(is_input: bool, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        match is_input {
            true => Self::bad_input(cause),
            false => Self::infrastructure(cause),
        }
    }
}

impl From<perflane_formats::Error> for Failure {
    fn from(error: perflane_formats::Error) -> Self {
        Self::bad_input(error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::blamed(matches!(error, StoreError::BadUrl { .. }), error)
    }
}

impl From<QueueError> for Failure {
    fn from(error: QueueError) -> Self {
        Self::blamed(matches!(error, QueueError::BadUrl { .. }), error)
    }
}

impl From<perflane_fleet::Error> for Failure {
    fn from(error: perflane_fleet::Error) -> Self {
        Self::infrastructure(error)
    }
}

impl From<perflane_dispatcher::Error> for Failure {
    fn from(error: perflane_dispatcher::Error) -> Self {
        Self::blamed(!error.is_infrastructure(), error)
    }
}

impl From<perflane_worker::Error> for Failure {
    fn from(error: perflane_worker::Error) -> Self {
        Self::blamed(matches!(error, perflane_worker::Error::Lane(_)), error)
    }
}

impl From<BackupError> for Failure {
    fn from(error: BackupError) -> Self {
        let ours = matches!(error, BackupError::Fleet(_) | BackupError::Write { .. });
        Self::blamed(!ours, error)
    }
}
