//! What a comparison is asked, and what it answers.

use std::fmt;

use perflane_fleet::records::{Build, BuildStatus};
use perflane_fleet::trends::SeriesName;
use perflane_formats::metric::Share;
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use perflane_stats::{Doubt, Shift};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::Error;
use crate::views::TaskName;

/// What a build is compared with. If nothing is given, the base that it ran in pairs with, or else
/// mainline at its base revision.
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
    /// The smallest change that matters, such as `5%`, for metrics that have none of their own.
    #[param(value_type = Option<String>)]
    pub threshold: Option<Share>,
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
    /// How the build ended. The metrics of tests that did not pass get no verdict.
    pub status: Option<BuildStatus>,
    /// The limit for each test, if the two sides ran in pairs.
    pub max_pairs: Option<u32>,
    /// What a reader of the verdicts should know.
    #[serde(default)]
    pub notes: Vec<String>,
    /// A command that would settle what is inconclusive. Words in capitals are to be filled in.
    pub settle: Option<String>,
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
    /// The least and the most that `percent` may really be.
    #[schema(value_type = Option<Vec<f64>>)]
    pub interval: Option<[f64; 2]>,
    /// The smallest change that matters, if one applies.
    pub threshold_percent: Option<f64>,
    /// How many pairs the verdict rests on, if the sides ran in pairs.
    pub pairs: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<PairedSamples>,
    /// The standard deviation of one measurement.
    pub noise_percent: Option<f64>,
    /// Before the correction for the number of metrics.
    pub p_value: Option<f64>,
    /// The id of its history, if it has one.
    pub series: Option<String>,
}

/// Each has a value for each pair, or null where that side did not report the metric.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PairedSamples {
    pub base: Vec<Option<f64>>,
    pub patch: Vec<Option<f64>>,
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
    pub(super) fn names_a_baseline(&self) -> bool {
        let named = [&self.tag, &self.base, &self.branch, &self.against_task];
        self.build.is_some() || named.into_iter().any(Option::is_some)
    }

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

impl Comparison {
    pub(super) fn new(build: &Build, against: String) -> Self {
        Self {
            build: build.id.to_string(),
            against,
            metrics: Vec::new(),
            missing: Vec::new(),
            status: Some(build.status()),
            max_pairs: None,
            notes: Vec::new(),
            settle: None,
        }
    }
}

impl MissingMetric {
    pub(super) fn new(name: SeriesName, reason: String) -> Self {
        Self {
            of: task_of(&name),
            test: name.test,
            metric: name.metric,
            threads: name.threads,
            reason,
        }
    }
}

impl ComparisonRow {
    /// A verdict without figures.
    pub(super) fn new(
        name: SeriesName,
        better: Better,
        unit: Option<String>,
        shift: Shift,
    ) -> Self {
        let (verdict, reason) = match (shift, better) {
            (Shift::Down, Better::Higher) | (Shift::Up, Better::Lower) => (Verdict::Slower, None),
            (Shift::Down | Shift::Up, _) => (Verdict::Faster, None),
            (Shift::Unchanged, _) => (Verdict::Unchanged, None),
            (Shift::Inconclusive(doubt), _) => (Verdict::Inconclusive, Some(reason(doubt))),
        };
        Self {
            of: task_of(&name),
            test: name.test,
            metric: name.metric,
            threads: name.threads,
            better,
            unit,
            verdict,
            reason: reason.map(str::to_owned),
            baseline: None,
            value: None,
            percent: None,
            interval: None,
            threshold_percent: None,
            pairs: None,
            samples: None,
            noise_percent: None,
            p_value: None,
            series: None,
        }
    }

    pub(super) fn set_levels(&mut self, baseline: Option<f64>, value: Option<f64>) {
        let size = baseline
            .zip(value)
            .and_then(|(old, new)| perflane_stats::relative(old, new));
        (self.baseline, self.value) = (baseline, value);
        self.percent = size.map(|size| 100.0 * size);
    }

    /// The interval and the noise are fractions.
    pub(super) fn set_certainty(
        &mut self,
        interval: Option<(f64, f64)>,
        noise: Option<f64>,
        p_value: Option<f64>,
    ) {
        let interval = interval.map(|(low, high)| [100.0 * low, 100.0 * high]);
        self.interval = interval.filter(|ends| ends.iter().all(|end| end.is_finite()));
        (self.noise_percent, self.p_value) = (noise.map(|noise| 100.0 * noise), p_value);
    }
}

fn task_of(name: &SeriesName) -> TaskName {
    TaskName {
        task: name.task.clone(),
        variant: name.variant.clone(),
    }
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Missing => "no baseline",
        Doubt::NoiseUnknown => "noise unknown: too few builds or repeats",
        Doubt::Chance => "may be chance among this many metrics",
        Doubt::Spike => "may be a spike, as before",
        _ => "too noisy to tell",
    }
}
