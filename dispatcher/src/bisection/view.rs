//! Bisections as the API and the commands report them. Fields are only ever added.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record::{Bisection, Outcome, Run};
use crate::views::time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BisectionStatus {
    Running,
    /// It has a verdict.
    Done,
    Cancelled,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BisectionVerdict {
    Found,
    /// It could narrow the suspects no further.
    Range,
    NotReproduced,
}

impl fmt::Display for BisectionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for BisectionVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Culprit {
    pub revision: String,
    /// Its own change of the metric's value. None if that was zero before.
    pub percent: Option<f64>,
    /// That it is this revision and no other, from 0 to 1.
    pub probability: f64,
    pub author: Option<String>,
    pub subject: Option<String>,
}

/// Revisions in a row, one of which is a culprit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Suspects {
    pub first: String,
    pub last: String,
    pub count: usize,
    pub percent: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conclusion {
    pub(crate) verdict: BisectionVerdict,
    pub(crate) text: String,
    pub(crate) culprits: Vec<Culprit>,
    pub(crate) ranges: Vec<Suspects>,
    pub(crate) percent: Option<f64>,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BisectionSummary {
    pub id: String,
    pub status: BisectionStatus,
    /// Set once it is done.
    pub verdict: Option<BisectionVerdict>,
    /// Empty unless the verdict is `found`.
    pub culprits: Vec<Culprit>,
    /// Empty unless the verdict is `range`.
    pub ranges: Vec<Suspects>,
    /// The verdict, or what it is doing, in a sentence.
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BisectionView {
    #[serde(flatten)]
    pub summary: BisectionSummary,
    /// How many of its own steps have ended.
    pub runs: usize,
    pub budget: usize,
    pub workers: usize,
    pub project: String,
    pub lane: String,
    /// The name of the API token that asked for it.
    #[serde(default)]
    pub submitter: Option<String>,
    /// The regression that it is of.
    pub change: Option<String>,
    pub automatic: bool,
    pub metric: String,
    pub unit: Option<String>,
    pub task: Option<String>,
    pub test: Option<String>,
    pub good: String,
    pub bad: String,
    /// With both ends; 0 until they are listed.
    pub revisions: usize,
    /// The change of the metric's value from the good end to the bad one.
    pub percent: Option<f64>,
    pub created_at: String,
    pub ended_at: Option<String>,
    /// What a reader of the verdict should know.
    pub notes: Vec<String>,
    /// Those that have ended are in the order in which they did. Empty in a list of bisections.
    pub steps: Vec<StepView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StepView {
    pub build: String,
    pub revision: String,
    /// Of the revision, from 0 for the good end.
    pub position: usize,
    pub ended: bool,
    pub value: Option<f64>,
    /// Why it has no value.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BisectionList {
    pub bisections: Vec<BisectionView>,
    /// The `cursor` of the next page, if there may be one.
    pub next: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct CandidateList {
    /// From the good end to the bad one. Empty until they are listed, and past retention.
    pub(crate) candidates: Vec<Candidate>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Candidate {
    pub(crate) revision: String,
    pub(crate) author: Option<String>,
    pub(crate) subject: Option<String>,
    /// That it is a culprit, from 0 to 1. None until the runs show that the ends differ.
    pub(crate) probability: Option<f64>,
}

impl StepView {
    fn new(run: &Run) -> Self {
        let (value, failure) = match run.outcome.clone() {
            Some(Outcome::Measured { value, .. }) => (Some(value), None),
            Some(Outcome::Failed(cause) | Outcome::Unbuildable(cause)) => (None, Some(cause)),
            None => (None, None),
        };
        Self {
            build: run.build.to_string(),
            revision: run.revision.clone(),
            position: run.index,
            ended: run.outcome.is_some(),
            value,
            failure,
        }
    }
}

impl Bisection {
    pub(crate) fn summary(&self) -> BisectionSummary {
        let conclusion = self.conclusion.as_ref();
        let text = conclusion.map(|c| c.text.clone()).or(self.message.clone());
        let progress = || match (&self.suspects, self.revisions) {
            (Some(suspects), all) => {
                format!("{} of {} revisions are suspects", suspects.count, all - 1)
            }
            (None, 0) => "listing the revisions".to_owned(),
            (None, _) => "confirming that the ends differ".to_owned(),
        };
        BisectionSummary {
            id: self.id.to_string(),
            status: self.status,
            verdict: conclusion.map(|c| c.verdict),
            culprits: conclusion.map(|c| c.culprits.clone()).unwrap_or_default(),
            ranges: conclusion.map(|c| c.ranges.clone()).unwrap_or_default(),
            text: text.unwrap_or_else(progress),
        }
    }

    pub(crate) fn view(&self) -> BisectionView {
        let is_own_and_ended = |run: &&Run| !run.is_shared && run.outcome.is_some();
        let conclusion = self.conclusion.as_ref();
        // The steps that were still running when it stopped are being cancelled.
        let counts = |run: &&Run| self.is_running() || run.outcome.is_some();
        BisectionView {
            summary: self.summary(),
            runs: self.runs.iter().filter(is_own_and_ended).count(),
            budget: self.budget,
            workers: self.workers,
            project: self.project.clone(),
            lane: self.lane.to_string(),
            submitter: self.submitter.clone(),
            change: self.change.clone(),
            automatic: self.daily_budget.is_some(),
            metric: self.wanted.metric.clone(),
            unit: self.reading.as_ref().and_then(|r| r.unit.clone()),
            task: self.wanted.task.clone(),
            test: self.wanted.test.clone(),
            good: self.good.clone(),
            bad: self.bad.clone(),
            revisions: self.revisions,
            percent: conclusion.and_then(|c| c.percent),
            created_at: time(self.created_at),
            ended_at: self.ended_at.map(time),
            notes: conclusion.map(|c| c.notes.clone()).unwrap_or_default(),
            steps: self.runs.iter().filter(counts).map(StepView::new).collect(),
        }
    }
}
