//! Additional data for records that cannot gain fields, stored in the same JSON. Earlier releases
//! ignore it, and records without it get the defaults.

use std::collections::BTreeMap;

use perflane_formats::metric::{MetricDetail, MetricRules, Share};
use perflane_formats::results::Format;
use perflane_scheduler::Labels;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    BisectPolicy, BisectionStep, Feature, Features, Machine, Observation, OtherRun, PairedTest,
    Pairing,
};
use crate::ports::artifacts::Digest;

/// A record with its detail under the key `detail`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Detailed<R, D: Default + PartialEq> {
    #[serde(flatten)]
    pub record: R,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: D,
}

impl<R, D: Default + PartialEq> Detailed<R, D> {
    pub fn new(record: R, detail: D) -> Self {
        Self { record, detail }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Beside a build's [`super::Inputs`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BuildDetail {
    pub base: Base,
    /// One for each task, or none at all.
    pub tasks: Vec<TaskDetail>,
    /// What its tasks' modules need of a worker. See [`BuildDetail::all_needs`].
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub needs: Features,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Pairing>,
    /// The smallest change that matters, for metrics that have no threshold of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Share>,
    /// The name of its build file, for commands that run it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The keys of `runtime` that its submitter set.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// Whether its tests are profiled.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: bool,
    /// The script that makes its binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bisect: Option<BisectPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<BisectionStep>,
    /// The only keys of the workers' secrets that it gets, if its lane had a limit when it was
    /// accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<String>>,
    /// It named its lane, so no route had a say.
    #[serde(skip_serializing_if = "is_default")]
    pub named_lane: bool,
}

impl Detailed<super::Inputs, BuildDetail> {
    /// Those of both sides, if the build is paired.
    pub fn uploads(&self) -> impl Iterator<Item = &Digest> {
        let base = self.detail.pairing.iter().flat_map(|base| &base.binary);
        self.record.uploads().chain(base)
    }
}

/// Task details count as a need even if `needs` lacks it, as one release stored them without it.
pub(crate) fn all_needs(mut needs: Features, has_task_details: bool) -> Features {
    if has_task_details {
        needs.insert(Feature::RESULTS);
    }
    needs
}

impl BuildDetail {
    /// The key of `runtime` that names the binary.
    pub const BINARY_KEY: &str = "mongodb_binary_archive";
    /// Stands for the binary in `runtime` when [`BuildDetail::build`] is to make it.
    pub const BINARY_TO_BUILD: &str = "uploads/built";
    /// The name of the check that fails when the revision does not build.
    pub const BUILD_CHECK: &str = "build";

    /// The features that a worker must have to run any job of the build.
    pub fn all_needs(&self) -> Features {
        all_needs(self.needs.clone(), !self.tasks.is_empty())
    }

    /// The detail of the task at this place in the inputs.
    pub fn task(&self, index: u32) -> &TaskDetail {
        static NONE: TaskDetail = TaskDetail {
            results: None,
            metrics: Vec::new(),
            profiler: None,
            requires: Labels::NONE,
            retries: 0,
            quarantine: Vec::new(),
        };
        self.tasks.get(index as usize).unwrap_or(&NONE)
    }
}

/// Where a patch left mainline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Base {
    /// The merge base.
    pub revision: Option<String>,
    /// What the submitter called `revision`, such as a git tag. The history may know it by that
    /// name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub named: Option<String>,
    /// The branch that the patch is for.
    pub branch: Option<String>,
    /// The first parents of `revision`, newest first. If it has no results, the nearest of these
    /// that has is used.
    pub ancestors: Vec<String>,
    /// Nobody named a base, so `revision` is where the patch left the checkout's default branch.
    pub guessed: bool,
}

impl Base {
    /// The most `ancestors` that a build keeps.
    pub const MOST_ANCESTORS: usize = 300;

    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

/// Where a task's tests may run, and how their results are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<ResultsSpec>,
    /// The build file's `metrics:`, and then the task's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<MetricRules>,
    /// The command that takes the place of perf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profiler: Option<String>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub requires: Labels,
    /// How often a failed test is run again.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// The names or globs of the tests whose failures do not count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quarantine: Vec<String>,
}

/// A plain task's `results:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResultsSpec {
    pub format: Format,
    /// A path or a glob. Without it, what the command printed is read.
    pub file: Option<String>,
    pub max_failed: Option<Share>,
}

/// Beside a [`super::TestResult`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TestDetail {
    /// One for each of the test's metrics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<MetricDetail>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Each kind of host that it ran on, if it has metrics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<Machine>,
    /// In a paired build, the values of both sides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paired: Option<PairedTest>,
    /// In a paired build, of the patch's last run.
    #[serde(skip_serializing_if = "Observation::is_empty")]
    pub observed: Observation,
    /// In a paired build, of the base's last run.
    #[serde(skip_serializing_if = "Observation::is_empty")]
    pub observed_of_base: Observation,
    /// It failed, and then passed.
    #[serde(skip_serializing_if = "is_default")]
    pub flaky: bool,
    /// If it failed in the end, its status is `skipped`.
    #[serde(skip_serializing_if = "is_default")]
    pub quarantined: bool,
    /// The failures that its status does not show, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<FailedTry>,
    /// Its command ended as a shell does that cannot find or run a program.
    #[serde(skip_serializing_if = "is_default")]
    pub lacked_program: bool,
    /// The unit's first test holds those of all its tests, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_runs: Vec<OtherRun>,
}

/// A run of a test that failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FailedTry {
    pub message: String,
    /// The end of its output.
    pub output: String,
}

impl TestDetail {
    pub fn new(metrics: Vec<MetricDetail>, warnings: Vec<String>) -> Self {
        Self {
            metrics,
            warnings,
            ..Self::default()
        }
    }
}

/// An entry of a journal. If it is a result, the detail has one item for each test, or none at all.
pub type DetailedEntry = Detailed<super::JournalEntry, Vec<TestDetail>>;
