//! A build's journal: all that happened to its units, appended in order and never changed.

use std::fmt;
use std::time::Duration;

use perflane_formats::perf::Metric;
use perflane_scheduler::{Timestamp, WorkerId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::PlannedUnit;
use crate::ports::artifacts::ArtifactPath;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalEntry {
    /// Each unit has at most one.
    Result(UnitResult),
    Setback(Setback),
    SetUp {
        task: u32,
        worker: WorkerId,
        started_at: Timestamp,
        took: Duration,
    },
    /// The work directory that the units of a plain job shared.
    Archive(Archive),
}

impl JournalEntry {
    pub fn result(&self) -> Option<&UnitResult> {
        match self {
            Self::Result(result) => Some(result),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitResult {
    pub unit: u32,
    pub task: u32,
    pub repetition: u32,
    pub worker: WorkerId,
    pub attempts: u32,
    pub started_at: Timestamp,
    pub took: Duration,
    /// It was stopped by its time limit, so its duration is not used for estimates.
    pub timed_out: bool,
    /// One for each of the unit's tests, in their order.
    pub tests: Vec<TestResult>,
    pub failed_checks: Vec<FailedCheck>,
    /// Output that belongs to no single test, such as that of a batch.
    pub log: Option<Log>,
    pub archive: Option<ArtifactPath>,
}

impl UnitResult {
    /// A result that gives every test of a unit the same status and message, for tests that
    /// reported none.
    pub fn unjudged(
        planned: &PlannedUnit,
        worker: &WorkerId,
        status: TestStatus,
        message: &str,
    ) -> Self {
        let test = |name: &String| TestResult {
            message: Some(message.to_owned()),
            ..TestResult::new(name, status)
        };
        Self {
            unit: planned.number,
            task: planned.unit.task,
            repetition: planned.unit.repetition,
            worker: worker.clone(),
            attempts: 0,
            started_at: crate::base::now(),
            took: Duration::ZERO,
            timed_out: false,
            tests: planned.unit.tests.iter().map(test).collect(),
            failed_checks: Vec::new(),
            log: None,
            archive: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    pub status: TestStatus,
    pub duration: Option<Duration>,
    pub metrics: Vec<Metric>,
    pub message: Option<String>,
    pub log: Option<Log>,
}

impl TestResult {
    pub fn new(name: &str, status: TestStatus) -> Self {
        Self {
            name: name.to_owned(),
            status,
            duration: None,
            metrics: Vec::new(),
            message: None,
            log: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestStatus {
    Pending,
    Running,
    Skipped,
    Passed,
    Failed,
    Error,
    Cancelled,
}

impl TestStatus {
    /// Whether the test ran to completion, passing or failing.
    pub fn ran(self) -> bool {
        matches!(self, Self::Passed | Self::Failed)
    }

    pub fn is_green(self) -> bool {
        matches!(self, Self::Passed | Self::Skipped)
    }
}

impl fmt::Display for TestStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Something that failed outside the tests themselves, such as a check of the analysis stage.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedCheck {
    pub name: String,
    pub evidence: String,
}

/// Output: all of it if it is short, or else its end and the artifact that has the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub tail: String,
    pub whole: Option<ArtifactPath>,
}

/// An attempt that failed because of infrastructure, and that will be repeated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub unit: u32,
    pub task: u32,
    pub worker: WorkerId,
    pub at: Timestamp,
    pub message: String,
    pub log: Option<Log>,
    pub archive: Option<ArtifactPath>,
}

impl Setback {
    /// What is kept of `result` when the unit gets another attempt.
    pub(crate) fn instead_of(result: &UnitResult) -> Self {
        let first = |status| result.tests.iter().find(|t| t.status == status);
        let spoiled = first(TestStatus::Error).or_else(|| first(TestStatus::Failed));
        Self {
            unit: result.unit,
            task: result.task,
            worker: result.worker.clone(),
            at: crate::base::now(),
            message: spoiled.and_then(|t| t.message.clone()).unwrap_or_default(),
            log: result.log.clone().or_else(|| spoiled?.log.clone()),
            archive: result.archive.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Archive {
    pub task: u32,
    pub worker: WorkerId,
    pub path: ArtifactPath,
}

/// How many tests have ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub passed: u32,
    pub failed: u32,
    pub error: u32,
    pub skipped: u32,
    pub cancelled: u32,
}

impl Counts {
    pub fn add(&mut self, status: TestStatus) {
        match status {
            TestStatus::Passed => self.passed += 1,
            TestStatus::Failed => self.failed += 1,
            TestStatus::Error => self.error += 1,
            TestStatus::Skipped => self.skipped += 1,
            TestStatus::Cancelled => self.cancelled += 1,
            TestStatus::Pending | TestStatus::Running => {}
        }
    }

    pub fn total(&self) -> u32 {
        self.passed + self.failed + self.error + self.skipped + self.cancelled
    }
}
