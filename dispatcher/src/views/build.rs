//! A build as a summary, in full, and as what is new since a client last asked.

use std::collections::BTreeMap;

use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{
    Build, BuildStatus, Counts, JournalEntry, Origin, Tally, Task, TestStatus,
};
use perflane_fleet::{Running, Seen, now};
use perflane_scheduler::{BuildId, Overview};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::damaged::{self, or_cause};
use super::{ArchiveView, CheckView, Rows, SetbackView, TaskName, TestRow, time};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

const ENTRIES_PER_PROGRESS: usize = 2_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BuildSummary {
    pub id: String,
    pub lane: String,
    pub status: BuildStatus,
    #[serde(flatten)]
    pub origin: Origin,
    pub accepted_at: String,
    pub started_at: Option<String>,
    /// Set once nothing of the build runs any more.
    pub ended_at: Option<String>,
    /// From its start to its end, or to now.
    pub duration_s: Option<f64>,
    pub test_count: u32,
    /// How many of its tests had run before, so that their durations were known.
    pub tests_with_history: u32,
    pub counts: Counts,
    pub failed_checks: u32,
    /// Why some or all of it is not running.
    pub waiting: Option<String>,
    /// Its place among the unfinished builds of its lane, from 1.
    pub position: Option<u32>,
    /// In how many seconds it should end.
    pub expected_in_s: Option<f64>,
    pub cancel_reason: Option<String>,
    /// What is wrong with its records, after damage to the store or a failover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    pub retry_of: Option<String>,
    /// The name of the API token that submitted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitter: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BuildView {
    #[serde(flatten)]
    pub summary: BuildSummary,
    /// Where a patch left mainline. `revision` is what was tested.
    pub base_revision: Option<String>,
    pub base_branch: Option<String>,
    /// Whether it ran in pairs with a base. Its metrics are then the patch's.
    #[serde(default)]
    pub paired: bool,
    pub tests: Vec<TestRow>,
    pub checks: Vec<CheckView>,
    pub setbacks: Vec<SetbackView>,
    pub archives: Vec<ArchiveView>,
    /// The tasks that have a `cmd`. Their output is in no archive.
    pub plain_tasks: Vec<TaskName>,
    /// Those of `plain_tasks` that run on a cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plain_tasks_with_hosts: Vec<TaskName>,
    /// The name of its build file, where it was submitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The keys of `runtime` that its submitter set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// Whether a binary was sent with it.
    #[serde(default)]
    pub has_binary: bool,
    /// The directory or S3 prefix of its artifacts.
    pub artifacts: String,
    /// Retention has removed them, so it lists no archives and has only the end of each log.
    pub artifacts_expired: bool,
    /// What looked wrong in the build file; only in the answer to a submission.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BuildList {
    pub builds: Vec<BuildSummary>,
    /// The `cursor` of the next page, if there is one.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BuildProgress {
    pub build: BuildSummary,
    /// The tests that have ended since `after`.
    pub ended: Vec<TestRow>,
    pub setbacks: Vec<SetbackView>,
    pub running: Vec<RunningUnit>,
    /// The `after` of the next request.
    pub after: u64,
    /// Whether the next request has more to give at once.
    pub more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunningUnit {
    #[serde(flatten)]
    pub of: TaskName,
    pub worker: String,
    /// The test that runs, if that is known.
    pub test: Option<String>,
    pub test_count: u32,
    pub stage: Option<String>,
    pub running_s: f64,
}

impl RunningUnit {
    pub(super) fn new(tasks: &[Task], running: &Running) -> Self {
        let (unit, progress) = (&running.planned.unit, &running.progress);
        let only = unit.tests.first().filter(|_| unit.tests.len() == 1);
        let setting_up = running.holder.setting_up.then(|| "set-up".to_owned());
        Self {
            of: TaskName::of(tasks, unit.task),
            worker: running.holder.worker.to_string(),
            test: progress.test.as_ref().or(only).cloned(),
            test_count: unit.tests.len() as u32,
            stage: progress.stage.clone().or(setting_up),
            running_s: now().since(running.holder.since).as_secs_f64(),
        }
    }
}

impl BuildSummary {
    pub(super) fn new(
        build: &Build,
        (tally, fault): (&Tally, Option<String>),
        overview: Option<&Overview>,
    ) -> Self {
        let open = build.ended.is_none();
        let scheduled = overview.and_then(|o| o.builds.iter().find(|b| b.id == build.id));
        let scheduled = scheduled.filter(|_| open);
        let undelivered = overview.and_then(|o| o.undelivered.clone());
        let waiting = match overview {
            None => open.then(|| "no dispatcher is scheduling".to_owned()),
            Some(_) => scheduled.and_then(|s| {
                s.waits
                    .as_ref()
                    .map(|why| undelivered.clone().unwrap_or_else(|| why.to_string()))
            }),
        };
        let mut counts = tally.counts;
        let unreported = build.tests.saturating_sub(counts.total());
        match never_run(build) {
            TestStatus::Cancelled => counts.cancelled += unreported,
            TestStatus::Error => counts.error += unreported,
            _ => {}
        }
        let end = build.ended.map_or_else(now, |ending| ending.at);
        Self {
            id: build.id.to_string(),
            lane: build.lane.to_string(),
            status: build.status(),
            origin: build.origin.clone(),
            accepted_at: time(build.accepted_at),
            started_at: build.planned_at.map(time),
            ended_at: build.ended.map(|ending| time(ending.at)),
            duration_s: build.planned_at.map(|at| end.since(at).as_secs_f64()),
            test_count: build.tests,
            tests_with_history: build.tests_with_history,
            counts,
            failed_checks: tally.failed_checks,
            waiting,
            position: scheduled.map(|scheduled| scheduled.position),
            expected_in_s: scheduled
                .filter(|_| undelivered.is_none())
                .and_then(|s| Some(s.finishes_at?.since(end).as_secs_f64())),
            cancel_reason: build.cancelled.clone(),
            fault,
            retry_of: build.retry_of.as_ref().map(ToString::to_string),
            submitter: build.submitter.clone(),
        }
    }
}

/// The status of a test that has no result and no worker.
fn never_run(build: &Build) -> TestStatus {
    match (build.ended, &build.cancelled) {
        (None, _) => TestStatus::Pending,
        (Some(_), Some(_)) => TestStatus::Cancelled,
        (Some(_), None) => TestStatus::Error,
    }
}

impl Dispatcher {
    pub(crate) async fn build(&self, id: &BuildId) -> Result<Seen<Build>, Error> {
        let build = self.fleet.build_or_stand_in(id).await?;
        build.ok_or_else(|| Error::not_found("build", id))
    }

    pub(super) async fn summaries(
        &self,
        builds: &[Seen<Build>],
        overview: Option<&Overview>,
    ) -> Result<Vec<BuildSummary>, Error> {
        let ids: Vec<_> = builds.iter().map(|build| &build.id).collect();
        let builds: Vec<_> = builds.iter().collect();
        let (tallies, faults) =
            futures::try_join!(self.fleet.tallies(&ids), self.fleet.faults(&builds))?;
        let mut summaries = Vec::with_capacity(builds.len());
        for (build, sums) in builds.iter().zip(tallies.iter().zip(faults)) {
            summaries.push(BuildSummary::new(build, sums, overview));
        }
        self.add_workers_waits(&mut summaries).await?;
        Ok(summaries)
    }

    /// The scheduler takes a job for running while its worker waits for a quota.
    async fn add_workers_waits(&self, summaries: &mut [BuildSummary]) -> Result<(), Error> {
        let mut running = Vec::from_iter(summaries);
        running.retain(|summary| summary.status == BuildStatus::Running);
        if running.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = running.iter().map(|s| BuildId(s.id.clone())).collect();
        let causes = self.fleet.noted_waits(&ids).await?;
        for (summary, cause) in running.into_iter().zip(causes) {
            if cause.is_some() {
                (summary.waiting, summary.expected_in_s) = (cause, None);
            }
        }
        Ok(())
    }

    pub async fn summary(&self, id: &BuildId) -> Result<BuildSummary, Error> {
        // The tally of an ended build is final only if it is read after the build.
        let build = self.build(id).await?;
        let overview = self.fleet.overview().await?;
        Ok(self.summaries(&[build], overview.as_ref()).await?.remove(0))
    }

    pub async fn list(&self, cursor: Option<&str>, limit: usize) -> Result<BuildList, Error> {
        let page = self.fleet.builds(cursor, limit).await?;
        let overview = self.fleet.overview().await?;
        Ok(BuildList {
            builds: self.summaries(&page.builds, overview.as_ref()).await?,
            next: page.next,
        })
    }

    pub async fn view(&self, id: &BuildId) -> Result<BuildView, Error> {
        self.view_of(&self.build(id).await?).await
    }

    pub(crate) async fn view_of(&self, build: &Seen<Build>) -> Result<BuildView, Error> {
        let units = async { Ok(or_cause(self.fleet.units(build)).await?) };
        let ((mut view, rows), units) = futures::try_join!(self.view_without_tests(build), units)?;
        view.summary.fault = view.summary.fault.or(units.as_ref().err().cloned());
        let units = units.unwrap_or_default();
        let others = rows.ended_from(units.len() as u32);
        let numbered = (0..).zip(units);
        let listed = numbered.flat_map(|(number, unit)| rows.of(number, unit));
        view.tests = listed.chain(others).collect();
        Ok(view)
    }

    pub(crate) async fn view_without_tests(
        &self,
        build: &Seen<Build>,
    ) -> Result<(BuildView, Rows), Error> {
        let (fleet, id) = (&self.fleet, &build.id);
        let activity = async {
            if build.planned_at.is_none() {
                return Ok(Default::default());
            }
            // The journal is read last, so that a unit which has just ended is not taken for one
            // that never began.
            Ok((
                fleet.running(id).await?,
                fleet.whole_detailed_journal(id).await?,
            ))
        };
        let own = [build];
        let (inputs, mut faults, overview, (running, detailed)) = futures::try_join!(
            or_cause(fleet.detailed_inputs(id)),
            fleet.faults(&own),
            fleet.overview(),
            activity,
        )?;
        let journal = || detailed.iter().map(|entry| &entry.record);
        let fault = faults.remove(0).or(inputs.as_ref().err().cloned());
        let has_binary = inputs.as_ref().is_ok_and(|i| i.record.binary.is_some());
        let (all_tasks, detail) = inputs
            .map(|i| (i.record.tasks, i.detail))
            .unwrap_or_default();
        let tasks = &all_tasks;
        let mut tally = Tally::default();
        (1..)
            .zip(journal())
            .for_each(|(n, entry)| tally.count(n, entry));
        let unread = build.tests.saturating_sub(tally.counts.total());
        let lacks_results = unread > 0 && never_run(build) == TestStatus::Error;
        let unread =
            lacks_results.then(|| format!("{unread} test(s) have no result that can be read"));
        let mut summary = BuildSummary::new(build, (&tally, fault.or(unread)), overview.as_ref());
        self.add_workers_waits(std::slice::from_mut(&mut summary))
            .await?;
        let results = || journal().filter_map(JournalEntry::result);
        let checks = results().flat_map(|result| {
            result.failed_checks.iter().map(|check| CheckView {
                of: TaskName::of(tasks, result.task),
                check: check.clone(),
            })
        });
        let archives = journal().filter_map(|e| ArchiveView::new(tasks, e));
        let plain = (0..).zip(tasks).filter(|(_, task)| task.script.is_some());
        let with_hosts = plain.clone().filter(|(_, task)| task.hardware.is_some());
        let name = |(index, _)| TaskName::of(tasks, index);
        let view = BuildView {
            summary,
            base_revision: detail.base.revision,
            base_branch: detail.base.branch,
            paired: detail.pairing.is_some(),
            tests: Vec::new(),
            checks: checks.collect(),
            setbacks: setbacks(tasks, journal()),
            archives: archives.filter(|_| !build.artifacts_expired).collect(),
            artifacts_expired: build.artifacts_expired,
            plain_tasks: plain.map(name).collect(),
            plain_tasks_with_hosts: with_hosts.map(name).collect(),
            file: detail.file,
            set: detail.set,
            has_binary,
            artifacts: self.artifacts.locate(&ArtifactPath::of_build(id)),
            warnings: Vec::new(),
        };
        let rows = Rows::new(all_tasks, detailed, running, never_run(build));
        Ok((view, rows))
    }

    /// Costs what is new, however large the build.
    pub async fn progress(&self, id: &BuildId, after: u64) -> Result<BuildProgress, Error> {
        let (fleet, build) = (&self.fleet, self.summary(id).await?);
        let (tasks, journal, running) = futures::try_join!(
            damaged::tasks(fleet, id),
            fleet.detailed_journal(id, after, ENTRIES_PER_PROGRESS),
            fleet.running(id),
        )?;
        let (tasks, entries) = (&tasks, journal.iter().map(|(_, entry)| entry));
        Ok(BuildProgress {
            build,
            ended: entries
                .clone()
                .flat_map(|e| TestRow::ended(tasks, e))
                .collect(),
            setbacks: setbacks(tasks, entries.map(|entry| &entry.record)),
            running: running.iter().map(|r| RunningUnit::new(tasks, r)).collect(),
            after: journal.last().map_or(after, |(number, _)| *number),
            more: journal.len() == ENTRIES_PER_PROGRESS,
        })
    }
}

fn setbacks<'a>(
    tasks: &[Task],
    journal: impl Iterator<Item = &'a JournalEntry>,
) -> Vec<SetbackView> {
    let view = |entry: &JournalEntry| match entry {
        JournalEntry::Setback(setback) => Some(SetbackView::new(tasks, setback)),
        _ => None,
    };
    journal.filter_map(view).collect()
}
