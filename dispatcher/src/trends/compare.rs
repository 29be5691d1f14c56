//! Whether a build is slower than its baseline.

use std::fmt;

use futures::future::try_join_all;
use perflane_fleet::records::{Build, Task};
use perflane_fleet::trends::{Release, SeriesName};
use perflane_formats::perf::Better;
use perflane_scheduler::BuildId;
use perflane_stats::{Doubt, Judgement, Sample, Shift};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::baseline::Mainline;
use super::points::{tagged, values};
use super::record::{Measured, measured};
use super::{SERIES_AT_ONCE, calculate};
use crate::views::TaskName;
use crate::{Dispatcher, Error};

/// The most points of history that noise is measured on.
const NOISE_POINTS: usize = 200;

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

/// Where the other side's runs come from.
enum Rival {
    Mainline,
    Release(Release),
    /// With the names that they have on this side.
    Runs(Measured),
}

impl ComparisonRow {
    fn new(name: SeriesName, better: Better, has_history: bool, judged: Judgement) -> Self {
        let (verdict, reason) = match (judged.shift, better) {
            (Shift::Down, Better::Higher) | (Shift::Up, Better::Lower) => (Verdict::Slower, None),
            (Shift::Down | Shift::Up, _) => (Verdict::Faster, None),
            (Shift::Unchanged, _) => (Verdict::Unchanged, None),
            (Shift::Inconclusive(doubt), _) => (Verdict::Inconclusive, Some(reason(doubt))),
        };
        let both = judged.baseline.zip(judged.candidate);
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

/// Keeps the metrics of one task, which must have some.
fn only_task(measured: &mut Measured, task: &str, build: &Build) -> Result<(), Error> {
    let label = |name: &SeriesName| Task::label(&name.task, name.variant.as_deref());
    measured.retain(|name, _| name.task == task || label(name) == task);
    match measured.is_empty() {
        true => Err(Error::Request(format!(
            "build {} has no metrics of a task `{task}`",
            build.id
        ))),
        false => Ok(()),
    }
}

/// The variant and task of all of `measured`.
fn sole_task(measured: &Measured) -> Result<(Option<String>, String), Error> {
    let mut tasks = measured.keys().map(|n| (n.variant.clone(), n.task.clone()));
    let first = tasks.next().unwrap_or_default();
    match tasks.all(|other| other == first) {
        true => Ok(first),
        false => Err(Error::Request(format!(
            "task `{0}` ran in several variants; name one as VARIANT/{0}",
            first.1
        ))),
    }
}

impl Against {
    fn check(&self) -> Result<(), Error> {
        let runs = self.build.is_some() || self.against_task.is_some();
        let rivals = [runs, self.tag.is_some(), self.base.is_some()];
        if rivals.into_iter().filter(|given| *given).count() > 1 {
            let rule = "compare with only one of a build or task, a tag and a base revision";
            return Err(Error::Request(rule.into()));
        }
        if self.against_task.is_some() && self.task.is_none() {
            return Err(Error::Request("`against_task` needs a `task`".into()));
        }
        Ok(())
    }
}

impl Dispatcher {
    pub(crate) async fn compare(
        &self,
        id: &BuildId,
        against: &Against,
    ) -> Result<Comparison, Error> {
        against.check()?;
        let (build, ours) = self.results(id, against.task.as_deref()).await?;
        let mainline = self.mainline(&build, against).await?;
        let (rival, name) = self.rival(&build, &ours, against).await?;
        let (ours, mut samples) = (Vec::from_iter(ours), Vec::new());
        for some in ours.chunks(SERIES_AT_ONCE) {
            let sample = |(name, (_, runs))| self.sample(name, runs, &mainline, &rival);
            samples.extend(try_join_all(some.iter().cloned().map(sample)).await?);
        }
        let (known, samples): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
        let judged = calculate(move || perflane_stats::compare(&samples)).await;
        let row = |(((name, (better, _)), known), judged)| {
            let branch = mainline.branch.clone();
            ComparisonRow::new(SeriesName { branch, ..name }, better, known, judged)
        };
        let mut metrics: Vec<_> = ours.into_iter().zip(known).zip(judged).map(row).collect();
        metrics.sort_by_key(|row| row.verdict);
        Ok(Comparison {
            build: id.to_string(),
            against: name.unwrap_or(mainline.name),
            metrics,
        })
    }

    async fn results(&self, id: &BuildId, task: Option<&str>) -> Result<(Build, Measured), Error> {
        let build = self.build(id).await?.into_record();
        if build.ended.is_none() {
            return Err(Error::Conflict(format!("build {id} has not ended yet")));
        }
        let mut measured = measured(&self.fleet, &build).await?;
        if measured.is_empty() {
            let cause = format!("no test of build {id} passed and reported a metric");
            return Err(Error::Conflict(cause));
        }
        if let Some(task) = task {
            only_task(&mut measured, task, &build)?;
        }
        Ok((build, measured))
    }

    /// With its name in words, unless it is mainline.
    async fn rival(
        &self,
        build: &Build,
        ours: &Measured,
        against: &Against,
    ) -> Result<(Rival, Option<String>), Error> {
        if let Some(tag) = &against.tag {
            let releases = self.fleet.releases(&build.origin.project).await?;
            let release = releases.into_iter().find(|release| release.tag == *tag);
            let release = release.ok_or_else(|| Error::not_found("measured release", tag))?;
            return Ok((Rival::Release(release), Some(format!("release {tag}"))));
        }
        let other_task = against.against_task.as_deref();
        if against.build.is_none() && other_task.is_none() {
            return Ok((Rival::Mainline, None));
        }
        let id = against.build.clone().unwrap_or(build.id.clone());
        let (_, theirs) = self.results(&id, other_task).await?;
        let own_task = other_task.map(|_| sole_task(&theirs).and(sole_task(ours)));
        let own_task = own_task.transpose()?;
        let rename = |(mut name, runs): (SeriesName, _)| {
            name.project.clone_from(&build.origin.project);
            name.branch.clone_from(&build.origin.branch);
            if let Some(own) = &own_task {
                (name.variant, name.task) = own.clone();
            }
            (name, runs)
        };
        let task = other_task.map_or(String::new(), |task| format!("task {task} of "));
        let runs = Rival::Runs(theirs.into_iter().map(rename).collect());
        Ok((runs, Some(format!("{task}build {id}"))))
    }

    /// With whether the metric has a history.
    async fn sample(
        &self,
        name: SeriesName,
        candidate: Vec<f64>,
        mainline: &Mainline,
        rival: &Rival,
    ) -> Result<(bool, Sample), Error> {
        let on = |branch: &Option<String>| {
            let branch = branch.clone();
            SeriesName {
                branch,
                ..name.clone()
            }
            .id()
        };
        let points = self.points(&on(&mainline.branch)).await?;
        let part = mainline.part(&points);
        let mut history = values(&part[part.len().saturating_sub(NOISE_POINTS)..]);
        let baseline = match rival {
            Rival::Mainline => None,
            Rival::Release(release) => Some(tagged(
                &self.points(&on(&release.branch)).await?,
                &release.tag,
            )),
            Rival::Runs(theirs) => Some(theirs.get(&name).map(|r| r.1.clone()).unwrap_or_default()),
        };
        // Mainline must not stand in for a rival that lacks the metric.
        if baseline.as_ref().is_some_and(Vec::is_empty) {
            history.clear();
        }
        let baseline = baseline.unwrap_or_default();
        Ok((
            !points.is_empty(),
            Sample {
                candidate,
                baseline,
                history,
            },
        ))
    }
}
