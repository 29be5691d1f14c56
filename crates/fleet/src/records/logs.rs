//! The logs that a unit's result does not hold: those still being written, and those of other runs.

use serde::{Deserialize, Serialize};

use super::{Log, TestStatus};

/// One run of a unit's command under one claim. Both numbers count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunNumber {
    pub retry: u32,
    /// A batch whose runner crashes or hangs runs again in parts.
    pub part: u32,
}

impl RunNumber {
    pub fn new(retry: u32, part: u32) -> Self {
        Self { retry, part }
    }
}

/// A log of a running unit, which its worker sends on request. Beside a [`super::Progress`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LiveLog {
    /// Unique within the claim.
    pub number: u32,
    /// None for `setup` and `build`.
    pub run: Option<RunNumber>,
    /// Set if each test of the unit has a log of its own.
    pub test: Option<String>,
    pub bytes: u64,
    /// The progress record's `output` is the end of this log.
    pub is_current: bool,
    /// The progress record's `output` is all of this log.
    pub fits_in_tail: bool,
}

/// The log of a run that was retried, or of a batch that ran again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OtherRun {
    pub run: RunNumber,
    /// Places among the unit's tests.
    pub tests: Vec<usize>,
    /// None for a batch, whose tests each have their own.
    pub status: Option<TestStatus>,
    pub message: Option<String>,
    pub log: Option<Log>,
}

impl OtherRun {
    pub fn new(run: RunNumber, tests: Vec<usize>, log: Option<Log>) -> Self {
        Self {
            run,
            tests,
            status: None,
            message: None,
            log,
        }
    }
}
