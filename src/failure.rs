//! How a command ends: its exit status and, when it could not do its work, why.

use std::error::Error;
use std::fmt;
use std::process::ExitCode;

/// The exit statuses that every command shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Passed = 0,
    /// A test or a check failed.
    Failed = 1,
    BadInput = 2,
    /// Infrastructure failed, or the build was cancelled.
    Infrastructure = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub(crate) type Cause = Box<dyn Error + Send + Sync>;

/// An error together with who is to blame for it, which decides the exit status.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    cause: Cause,
}

impl Failure {
    pub(crate) fn failed(cause: impl Into<Cause>) -> Self {
        Self {
            exit: Exit::Failed,
            cause: cause.into(),
        }
    }

    pub(crate) fn bad_input(cause: impl Into<Cause>) -> Self {
        Self {
            exit: Exit::BadInput,
            cause: cause.into(),
        }
    }

    pub(crate) fn infrastructure(cause: impl Into<Cause>) -> Self {
        Self {
            exit: Exit::Infrastructure,
            cause: cause.into(),
        }
    }

    pub(crate) fn exit(&self) -> Exit {
        self.exit
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

/// What every command returns.
pub(crate) type Outcome = Result<Exit, Failure>;
