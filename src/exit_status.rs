//! Which exit status each of the other crates' errors leads to.

use std::io;
use std::path::Path;

use perflane_dsi::Blame;
use perflane_fleet::backup::BackupError;
use perflane_fleet::queue::QueueError;
use perflane_fleet::store::StoreError;

use crate::failure::{Cause, Failure};

/// Whether the path itself is wrong. That is bad input, as CI retries after status 3 and a retry
/// would fail in the same way.
fn is_wrong_path(cause: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    matches!(
        cause.kind(),
        AlreadyExists | InvalidFilename | IsADirectory | NotADirectory
    )
}

impl Failure {
    /// A file that could not be read or written.
    pub(crate) fn file(path: &Path, cause: io::Error) -> Self {
        Self::input_if(
            is_wrong_path(&cause),
            format!("{}: {cause}", path.display()),
        )
    }

    fn input_if(is_input: bool, cause: impl Into<Cause>) -> Self {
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

impl From<perflane_dsi::Error> for Failure {
    fn from(error: perflane_dsi::Error) -> Self {
        match error.blame() {
            Blame::Input => Self::bad_input(error),
            Blame::Test => Self::failed(error),
            Blame::Infrastructure | Blame::Cancelled => Self::infrastructure(error),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::input_if(matches!(error, StoreError::BadUrl { .. }), error)
    }
}

impl From<QueueError> for Failure {
    fn from(error: QueueError) -> Self {
        Self::input_if(matches!(error, QueueError::BadUrl { .. }), error)
    }
}

impl From<perflane_fleet::Error> for Failure {
    fn from(error: perflane_fleet::Error) -> Self {
        Self::infrastructure(error)
    }
}

impl From<perflane_dispatcher::Error> for Failure {
    fn from(error: perflane_dispatcher::Error) -> Self {
        Self::input_if(!error.is_infrastructure(), error)
    }
}

impl From<perflane_worker::Error> for Failure {
    fn from(error: perflane_worker::Error) -> Self {
        Self::input_if(matches!(error, perflane_worker::Error::Lane(_)), error)
    }
}

impl From<BackupError> for Failure {
    fn from(error: BackupError) -> Self {
        let is_input = match &error {
            BackupError::Fleet(_) => false,
            BackupError::Write { source, .. } => is_wrong_path(source),
            _ => true,
        };
        Self::input_if(is_input, error)
    }
}
