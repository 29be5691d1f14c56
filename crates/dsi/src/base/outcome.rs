//! What came of a task.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use perflane_formats::metric::MetricDetail;
use perflane_formats::perf::Metric;
use perflane_formats::profile::Profile;
use perflane_formats::telemetry::Telemetry;

use crate::base::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestStatus {
    Passed,
    Failed,
    /// It never started: the task ended before it, or `test_control` was skipped.
    Skipped,
    Cancelled,
}

/// The result of one `run` entry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TestResult {
    pub id: String,
    pub status: TestStatus,
    /// Of its command alone, without hooks and file transfers.
    pub duration: Duration,
    pub metrics: Vec<Metric>,
    /// The unit and samples of each metric.
    pub details: Vec<MetricDetail>,
    /// What looked wrong in its results.
    pub warnings: Vec<String>,
    /// Its output, relative to the work directory.
    pub log: Option<PathBuf>,
    /// Why it did not pass.
    pub message: Option<String>,
    pub observed: Observed,
    /// Its command ended as a shell does that cannot find or run a program.
    pub lacked_program: bool,
}

/// What was seen of the hosts and servers while a test's command ran.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observed {
    pub telemetry: Telemetry,
    /// By the name of the server.
    pub versions: BTreeMap<String, String>,
    pub profile: Option<Profile>,
}

impl TestResult {
    pub(crate) fn skipped(id: String) -> Self {
        Self {
            id,
            status: TestStatus::Skipped,
            duration: Duration::ZERO,
            metrics: Vec::new(),
            details: Vec::new(),
            warnings: Vec::new(),
            log: None,
            message: None,
            observed: Observed::default(),
            lacked_program: false,
        }
    }
}

/// A check of the analysis stage that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailedCheck {
    pub name: String,
    pub evidence: String,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskOutcome {
    /// One for each `run` entry, in order.
    pub tests: Vec<TestResult>,
    /// The failures that analysis found and that count.
    pub failed_checks: Vec<FailedCheck>,
    /// What went wrong outside any one test. Its blame tells whether to try again.
    pub error: Option<Error>,
}

impl TaskOutcome {
    pub fn passed(&self) -> bool {
        let fine =
            |test: &TestResult| matches!(test.status, TestStatus::Passed | TestStatus::Skipped);
        self.error.is_none() && self.failed_checks.is_empty() && self.tests.iter().all(fine)
    }

    /// Keeps the first error, as later ones mostly follow from it.
    pub(crate) fn note(&mut self, step: Result<(), Error>) {
        match (step, &self.error) {
            (Err(error), None) => self.error = Some(error),
            (Err(error), Some(_)) => tracing::debug!("after an earlier error: {:?}", error.blame()),
            (Ok(()), _) => {}
        }
    }
}
