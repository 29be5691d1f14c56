//! What a simulation found. Times are seconds from the start of the scenario.

use serde::Serialize;

use super::Policy;
use crate::ids::{BuildId, LaneName, WorkerId};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub policy: Policy,
    /// When the last build ended.
    pub makespan_s: f64,
    /// Finished builds, over the time from the first arrival to the last end.
    pub builds_per_hour: f64,
    /// The part of `worker_hours` that went into tests and set-up.
    pub utilisation: f64,
    /// The same, over the time in which an admissible job had no worker.
    pub utilisation_while_jobs_wait: Option<f64>,
    /// The same, over the time in which an admissible test had not started, even in a running job.
    pub utilisation_while_tests_wait: Option<f64>,
    /// What is paid for: workers that are busy, idle or booting.
    pub worker_hours: f64,
    pub test_hours: f64,
    pub setup_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    pub peak_workers: u32,
    /// How many jobs were claimed.
    pub jobs: u64,
    pub cuts: u64,
    pub wait_median_s: Option<f64>,
    pub wait_p95_s: Option<f64>,
    pub lanes: Vec<LaneReport>,
    pub builds: Vec<BuildReport>,
    /// One for each result, in the order that they ended.
    pub runs: Vec<TestRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LaneReport {
    pub name: LaneName,
    /// How many of its builds finished.
    pub finished: u32,
    /// From a build's arrival until a worker first takes one of its jobs.
    pub wait_median_s: Option<f64>,
    pub wait_p95_s: Option<f64>,
    /// From a build's arrival to its last result.
    pub turnaround_median_s: Option<f64>,
    pub turnaround_p95_s: Option<f64>,
    /// Its tests and set-up.
    pub worker_hours: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BuildReport {
    pub id: BuildId,
    pub lane: LaneName,
    pub status: BuildStatus,
    pub at_s: f64,
    pub start_s: Option<f64>,
    pub end_s: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BuildStatus {
    Finished,
    Superseded,
    /// Its lane is paused, or no worker is left that serves it and has the labels it requires.
    Unfinished,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TestRun {
    pub build: BuildId,
    pub test: String,
    pub worker: WorkerId,
    pub start_s: f64,
    pub end_s: f64,
    /// It was stopped by its lane's `timeout`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
}
