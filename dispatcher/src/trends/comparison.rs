//! What a comparison is asked, and what it answers.

use std::fmt;

use perflane_fleet::trends::{MeasurementDetail, SeriesName};
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use perflane_stats::{Doubt, Judgement, Shift};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::rules::detect::reaches;
use crate::error::Error;
use crate::views::TaskName;

/// What a build is compared with. If nothing is given, mainline at its base revision.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct Against {
    /// Another build. It has a route of its own, as it takes the right to read any build.
    #[serde(skip)]
    pub(crate) build: Option<BuildId>,
    /// A tagged release.
    pub tag: Option<String>,
    /// Mainline at this revision.
    pub base: Option<String>,
    /// The branch that is mainline.
    pub branch: Option<String>,
    /// Only this task, as `name` or `variant/name`.
    pub task: Option<String>,
    /// The task that `task` is compared with, in the same build or in the other one.
    pub against_task: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Comparison {
    pub build: String,
    /// The baseline, in words.
    pub against: String,
    /// The slower ones first.
    pub metrics: Vec<ComparisonRow>,
    /// What the baseline has and the build lacks.
    #[serde(default)]
    pub missing: Vec<MissingMetric>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MissingMetric {
    #[serde(flatten)]
    pub of: TaskName,
    pub test: String,
    pub metric: String,
    pub threads: u32,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ComparisonRow {
    #[serde(flatten)]
    pub of: TaskName,
    pub test: String,
    pub metric: String,
    pub threads: u32,
    #[schema(value_type = String)]
    pub better: Better,
    /// Of `baseline` and `value`.
    pub unit: Option<String>,
    pub verdict: Verdict,
    /// Why it is inconclusive.
    pub reason: Option<String>,
    pub baseline: Option<f64>,
    pub value: Option<f64>,
    /// From `baseline` to `value`.
    pub percent: Option<f64>,
    /// The standard deviation of one measurement.
    pub noise_percent: Option<f64>,
    /// Before the correction for the number of metrics.
    pub p_value: Option<f64>,
    /// The id of its history, if it has one.
    pub series: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Slower,
    Faster,
    Inconclusive,
    Unchanged,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Against {
    pub(super) fn check(&self) -> Result<(), Error> {
        let runs = self.build.is_some() || self.against_task.is_some();
        let references = [runs, self.tag.is_some(), self.base.is_some()];
        if references.into_iter().filter(|given| *given).count() > 1 {
            let rule = "compare with only one of a build or task, a tag and a base revision";
            return Err(Error::Request(rule.into()));
        }
        if self.against_task.is_some() && self.task.is_none() {
            return Err(Error::Request("`against_task` needs a `task`".into()));
        }
        Ok(())
    }
}

impl ComparisonRow {
    pub(super) fn new(
        name: SeriesName,
        read: MeasurementDetail,
        has_history: bool,
        judged: Judgement,
    ) -> Self {
        let better = read.better.unwrap_or(Better::Higher);
        let both = judged.baseline.zip(judged.candidate);
        let matters = both.is_none_or(|(old, new)| reaches(read.threshold, old, new));
        let (verdict, reason) = match (judged.shift, better) {
            (Shift::Down | Shift::Up, _) if !matters => (Verdict::Unchanged, None),
            (Shift::Down, Better::Higher) | (Shift::Up, Better::Lower) => (Verdict::Slower, None),
            (Shift::Down | Shift::Up, _) => (Verdict::Faster, None),
            (Shift::Unchanged, _) => (Verdict::Unchanged, None),
            (Shift::Inconclusive(doubt), _) => (Verdict::Inconclusive, Some(reason(doubt))),
        };
        let size = both.and_then(|(old, new)| perflane_stats::relative(old, new));
        Self {
            series: has_history.then(|| name.id()),
            of: TaskName {
                task: name.task,
                variant: name.variant,
            },
            test: name.test,
            metric: name.metric,
            threads: name.threads,
            better,
            unit: read.unit,
            verdict,
            reason: reason.map(str::to_owned),
            baseline: judged.baseline,
            value: judged.candidate,
            percent: size.map(|size| 100.0 * size),
            noise_percent: judged.noise.map(|noise| 100.0 * noise),
            p_value: judged.p_value,
        }
    }
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Missing => "no baseline",
        Doubt::NoiseUnknown => "noise unknown: needs 5 mainline builds, or --repeat 5",
        Doubt::Chance => "may be chance among this many metrics",
        Doubt::Spike => "may be a spike, as before: try --repeat 3",
        _ => "too noisy to tell",
    }
}
