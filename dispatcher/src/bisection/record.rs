//! A bisection as it is stored. A field added here needs a default, as older records must still open.

use std::time::Duration;

use perflane_fleet::now;
use perflane_fleet::records::{BisectionId, Features, JobQueue, Task};
use perflane_fleet::trends::SeriesName;
use perflane_formats::metric::Share;
use perflane_formats::perf::Better;
use perflane_scheduler::{BuildId, Labels, LaneName, Timestamp};
use perflane_stats::bisect::DEFAULT_BUDGET;
use serde::{Deserialize, Serialize};

use super::request::Limits;
use super::revisions::Revision;
use super::view::{BisectionStatus, Conclusion, Suspects};
use crate::error::Error;
use crate::intake::Template;

const MOST_WORKERS: usize = 100;
const LARGEST_BUDGET: usize = 1_000;

/// The part that changes with every step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bisection {
    pub(crate) id: BisectionId,
    pub(crate) created_at: Timestamp,
    pub(crate) project: String,
    pub(crate) lane: LaneName,
    /// Of the workers of its steps. It is known for an automatic bisection only.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) requires: Labels,
    /// The name of the API token that asked for it.
    pub(crate) submitter: Option<String>,
    pub(crate) attended: bool,
    pub(crate) change: Option<String>,
    /// Present if it is automatic, and so runs on idle workers only.
    pub(crate) daily_budget: Option<Duration>,
    /// An earlier bisection of another metric of the same test and range, whose steps serve it too.
    pub(crate) follows: Option<BisectionId>,
    pub(crate) wanted: Wanted,
    /// Known from the first value on.
    pub(crate) reading: Option<Reading>,
    pub(crate) good: String,
    pub(crate) bad: String,
    /// How many there are; 0 until they are listed.
    pub(crate) revisions: usize,
    /// The build that lists them.
    pub(crate) listing: Option<BuildId>,
    pub(crate) workers: usize,
    pub(crate) budget: usize,
    pub(crate) runs: Vec<Run>,
    pub(crate) suspects: Option<Suspects>,
    pub(crate) status: BisectionStatus,
    /// What it waits for, or why it has stopped without a verdict.
    pub(crate) message: Option<String>,
    pub(crate) conclusion: Option<Conclusion>,
    pub(crate) ended_at: Option<Timestamp>,
    /// Retention has removed its plan and files, so it cannot be resumed.
    pub(crate) expired: bool,
}

/// The metric that is bisected. What was left open is filled in from the first value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wanted {
    pub(crate) metric: String,
    /// As `variant/name`.
    pub(crate) task: Option<String>,
    pub(crate) test: Option<String>,
    pub(crate) threads: Option<u32>,
}

/// How the values of the metric are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub(crate) better: Better,
    pub(crate) unit: Option<String>,
    pub(crate) threshold: Option<Share>,
}

/// One step. It is stored before its build is, so that a new leader submits that build just once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) build: BuildId,
    /// Its place among the revisions.
    pub(crate) index: usize,
    pub(crate) revision: String,
    /// It is a step of the bisection that this one follows.
    pub(crate) is_shared: bool,
    /// None until its build has ended.
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Measured { value: f64, hardware: String },
    Failed(String),
    Unbuildable(String),
}

/// The part that is large, and is written once the revisions are known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) template: Template,
    pub(crate) revisions: Vec<Revision>,
    /// Where the revisions are listed from, if they were not given.
    pub(crate) repository: Option<String>,
    pub(crate) trend: Option<Trend>,
}

/// The points of a series on both sides of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trend {
    pub(crate) before: Vec<f64>,
    pub(crate) after: Vec<f64>,
    pub(crate) better: Better,
    pub(crate) unit: Option<String>,
}

impl Wanted {
    pub(crate) fn exactly(name: &SeriesName) -> Self {
        Self {
            metric: name.metric.clone(),
            task: Some(Task::label(&name.task, name.variant.as_deref())),
            test: Some(name.test.clone()),
            threads: Some(name.threads),
        }
    }

    pub(crate) fn is_in_task(&self, name: &str, variant: Option<&str>) -> bool {
        let task = self.task.as_ref();
        task.is_none_or(|task| *task == Task::label(name, variant))
    }

    pub(crate) fn is_in_test(&self, test: &str) -> bool {
        self.test.as_ref().is_none_or(|wanted| wanted == test)
    }
}

impl Bisection {
    pub(crate) fn queue(&self) -> JobQueue {
        JobQueue::new(self.lane.clone(), Features::default()).requiring(self.requires.clone())
    }

    pub(crate) fn new(id: BisectionId, project: &str, lane: LaneName, wanted: Wanted) -> Self {
        Self {
            id,
            created_at: now(),
            project: project.to_owned(),
            lane,
            requires: Labels::NONE,
            submitter: None,
            attended: false,
            change: None,
            daily_budget: None,
            follows: None,
            wanted,
            reading: None,
            good: String::new(),
            bad: String::new(),
            revisions: 0,
            listing: None,
            workers: 1,
            budget: DEFAULT_BUDGET,
            runs: Vec::new(),
            suspects: None,
            status: BisectionStatus::Running,
            message: None,
            conclusion: None,
            ended_at: None,
            expired: false,
        }
    }

    pub(crate) fn set_limits(&mut self, limits: Limits) -> Result<(), Error> {
        self.workers = limits.workers.unwrap_or(self.workers);
        self.budget = limits.budget.unwrap_or(self.budget);
        if !(1..=MOST_WORKERS).contains(&self.workers) {
            return Err(Error::Request(format!(
                "`workers` can be 1 to {MOST_WORKERS}"
            )));
        }
        if !(2..=LARGEST_BUDGET).contains(&self.budget) {
            return Err(Error::Request(format!(
                "`budget` can be 2 to {LARGEST_BUDGET} runs"
            )));
        }
        Ok(())
    }

    pub(crate) fn set_revisions(&mut self, revisions: &[Revision]) {
        if let [first, .., last] = revisions {
            (self.good, self.bad) = (first.revision.clone(), last.revision.clone());
            self.revisions = revisions.len();
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.status == BisectionStatus::Running
    }

    /// The builds that it has asked for, and whose end it has not seen.
    pub(crate) fn unfinished_builds(&self) -> impl Iterator<Item = &BuildId> {
        let runs = self.runs.iter().filter(|run| run.outcome.is_none());
        runs.map(|run| &run.build).chain(&self.listing)
    }

    pub(crate) fn stop(&mut self, status: BisectionStatus, message: Option<String>) {
        (self.status, self.message, self.ended_at) = (status, message, Some(now()));
    }
}
