//! Whether a build is slower than its baseline.

use futures::future::try_join_all;
use perflane_fleet::records::{Build, Task};
use perflane_fleet::trends::{DetailedMeasurement, MeasurementDetail, Release, SeriesName};
use perflane_scheduler::BuildId;
use perflane_stats::Sample;

use super::baseline::Project;
use super::comparison::{Against, Comparison, ComparisonRow};
use super::measured::{BuildMetrics, Measured};
use super::rules::convention::Convention;
use super::rules::mainline::Mainline;
use super::rules::points::{points, tagged, values};
use super::{SERIES_AT_ONCE, calculate};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

/// The most points of history that noise is measured on.
const NOISE_POINTS: usize = 200;
const MISSING_IN_REFUSAL: usize = 20;

/// Where the other side's runs come from.
pub(super) enum Reference {
    Mainline,
    Release(Release),
    /// With the names that they have on this side.
    Runs(Measured),
}

/// Whether `task`, a name or `variant/name`, is that of the metric.
pub(super) fn is_of_task(name: &SeriesName, task: &str) -> bool {
    name.task == task || Task::label(&name.task, name.variant.as_deref()) == task
}

fn nothing_measured(id: &BuildId) -> String {
    format!("no test of build {id} passed and reported a metric")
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

impl Dispatcher {
    pub(crate) async fn compare(
        &self,
        id: &BuildId,
        against: &Against,
    ) -> Result<Comparison, Error> {
        against.check()?;
        let (build, ours) = self.results(id, against.task.as_deref()).await?;
        let project = Project {
            dispatcher: self,
            build: &build,
            ours: &ours,
            series: self.fleet.series_names(&build.origin.project).await?,
            excluded: self.fleet.excluded_builds(&build.origin.project).await?,
        };
        let mainline = project.mainline(against).await?;
        let (reference, name) = self.reference(&build, &ours.measured, against).await?;
        let missing = project
            .missing(&mainline, &reference, against.task.as_deref())
            .await?;
        if ours.measured.is_empty() {
            let listed = missing.iter().take(MISSING_IN_REFUSAL);
            let listed =
                listed.map(|one| format!("; `{}` is missing, as {}", one.metric, one.reason));
            return Err(Error::Conflict(
                nothing_measured(id) + &listed.collect::<String>(),
            ));
        }
        let (measured, mut samples) = (Vec::from_iter(&ours.measured), Vec::new());
        for some in measured.chunks(SERIES_AT_ONCE) {
            let sample = |(name, runs)| project.sample(name, runs, &mainline, &reference);
            samples
                .extend(try_join_all(some.iter().copied().map(sample).collect::<Vec<_>>()).await?);
        }
        let (known, samples): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
        let judged = calculate(move || perflane_stats::compare(&samples)).await;
        let mut metrics = Vec::new();
        for (((name, _), (read, has_history)), judged) in
            measured.into_iter().zip(known).zip(judged)
        {
            let name = on(&mainline.branch, name);
            metrics.push(ComparisonRow::new(name, read, has_history, judged));
        }
        metrics.sort_by_key(|row| row.verdict);
        Ok(Comparison {
            build: id.to_string(),
            against: name.unwrap_or(mainline.name),
            metrics,
            missing,
        })
    }

    /// With only the metrics of `task`, which must have some if the build has any.
    async fn results(
        &self,
        id: &BuildId,
        task: Option<&str>,
    ) -> Result<(Build, BuildMetrics), Error> {
        let build = self.build(id).await?.into_record();
        if build.ended.is_none() {
            return Err(Error::Conflict(format!("build {id} has not ended yet")));
        }
        let mut metrics = BuildMetrics::read(&self.fleet, &build).await?;
        if let Some(task) = task.filter(|_| !metrics.measured.is_empty()) {
            metrics.measured.retain(|name, _| is_of_task(name, task));
            if metrics.measured.is_empty() {
                let cause = format!("build {id} has no metrics of a task `{task}`");
                return Err(Error::Request(cause));
            }
        }
        Ok((build, metrics))
    }

    /// With its name in words, unless it is mainline.
    async fn reference(
        &self,
        build: &Build,
        ours: &Measured,
        against: &Against,
    ) -> Result<(Reference, Option<String>), Error> {
        if let Some(tag) = &against.tag {
            let releases = self.fleet.releases(&build.origin.project).await?;
            let release = releases.into_iter().find(|release| release.tag == *tag);
            let release = release.ok_or_else(|| Error::not_found("measured release", tag))?;
            return Ok((Reference::Release(release), Some(format!("release {tag}"))));
        }
        let other_task = against.against_task.as_deref();
        if against.build.is_none() && other_task.is_none() {
            return Ok((Reference::Mainline, None));
        }
        let id = against.build.clone().unwrap_or(build.id.clone());
        let theirs = self.results(&id, other_task).await?.1.measured;
        if theirs.is_empty() {
            return Err(Error::Conflict(nothing_measured(&id)));
        }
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
        let runs = Reference::Runs(theirs.into_iter().map(rename).collect());
        Ok((runs, Some(format!("{task}build {id}"))))
    }
}

/// The same metric on another branch.
pub(super) fn on(branch: &Option<String>, name: &SeriesName) -> SeriesName {
    SeriesName {
        branch: branch.clone(),
        ..name.clone()
    }
}

impl Project<'_> {
    /// In the sign and the unit of the build's own `runs`, with how those are read and whether the
    /// metric has a history.
    async fn sample(
        &self,
        name: &SeriesName,
        runs: &DetailedMeasurement,
        mainline: &Mainline,
        reference: &Reference,
    ) -> Result<((MeasurementDetail, bool), Sample), Error> {
        let there = on(&mainline.branch, name);
        let log = self.dispatcher.counted(&there, &self.excluded).await?;
        let has_history = !log.is_empty();
        let theirs = match reference {
            Reference::Mainline => Vec::new(),
            Reference::Release(release) => {
                let there = on(&release.branch, name);
                self.dispatcher.counted(&there, &self.excluded).await?
            }
            Reference::Runs(theirs) => theirs.get(name).cloned().into_iter().collect(),
        };
        let others = if theirs.is_empty() { &log } else { &theirs };
        let convention = Convention::of_runs(&name.metric, runs, others);
        let [points, theirs] = [log, theirs].map(|log| points(convention.fit(log).measurements));
        let part = mainline.part(&points);
        let mut history = values(&part[part.len().saturating_sub(NOISE_POINTS)..]);
        let baseline = match reference {
            Reference::Mainline => None,
            Reference::Release(release) => Some(tagged(&theirs, &release.tag)),
            Reference::Runs(_) => Some(theirs.into_iter().flat_map(|point| point.values).collect()),
        };
        // Mainline must not stand in for a reference that lacks the metric.
        if baseline.as_ref().is_some_and(Vec::is_empty) {
            history.clear();
        }
        let sample = Sample {
            candidate: runs.record.values.clone(),
            baseline: baseline.unwrap_or_default(),
            history,
        };
        let mut read = runs.detail.clone();
        read.better = convention.better;
        Ok(((read, has_history), sample))
    }
}
