//! Every log of one test: those of its repetitions, attempts and retries, ended or running.

use perflane_fleet::Running;
use perflane_fleet::records::{
    JournalEntry, LiveLog, Log, RunNumber, Setback, Task, TestDetail, TestStatus, Unit, UnitResult,
};
use perflane_scheduler::{BuildId, WorkerId};
use serde::Serialize;
use utoipa::ToSchema;

use super::{RunningUnit, TaskName, damaged};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

const ENTRIES_AT_ONCE: usize = 500;

#[derive(Serialize, ToSchema)]
pub(crate) struct TestLogs {
    /// Those that have ended since `after`, oldest first. They never change.
    ended: Vec<TestLog>,
    running: Vec<TestLog>,
    /// The `after` of the next request.
    after: u64,
    build_has_ended: bool,
    artifacts_expired: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TestLogKind {
    /// What a run of the test, or of its batch, printed.
    Output,
    /// What a running `setup` or `build` has printed.
    SetUp,
    /// An attempt that infrastructure spoiled.
    Spoiled,
    /// What the JUnit report of a batch has for the test.
    Report,
}

#[derive(Clone, Serialize, ToSchema)]
struct TestLog {
    kind: TestLogKind,
    unit: u32,
    repetition: u32,
    /// Counts from 0.
    retry: u32,
    /// Counts from 0. A batch whose runner crashes or hangs runs again in parts.
    part: u32,
    /// How many tests share it.
    test_count: usize,
    /// The test's. Not known for a run of a batch that was followed by another.
    status: Option<TestStatus>,
    worker: String,
    message: Option<String>,
    /// The end of the output.
    tail: String,
    /// Whether `tail` is known to be all of it.
    is_whole: bool,
    /// The name of the whole output among the build's artifacts.
    artifact: Option<String>,
    /// Where the whole output is read while the test runs.
    live: Option<LiveSource>,
}

#[derive(Clone, Serialize, ToSchema)]
struct LiveSource {
    claim: String,
    log: u32,
    /// Its length so far.
    bytes: u64,
}

impl TestLog {
    fn new(unit: u32, repetition: u32, worker: &WorkerId) -> Self {
        Self {
            kind: TestLogKind::Output,
            unit,
            repetition,
            retry: 0,
            part: 0,
            test_count: 1,
            status: None,
            worker: worker.to_string(),
            message: None,
            tail: String::new(),
            is_whole: true,
            artifact: None,
            live: None,
        }
    }

    fn with(&self, run: RunNumber, log: Option<&Log>) -> Self {
        let artifact = log.and_then(|log| Some(log.whole.as_ref()?.file_name().to_owned()));
        Self {
            retry: run.retry,
            part: run.part,
            tail: log.map(|log| log.tail.clone()).unwrap_or_default(),
            is_whole: artifact.is_none(),
            artifact,
            ..self.clone()
        }
    }

    fn of_setback(setback: &Setback, unit: &Unit) -> Self {
        let base = Self::new(setback.unit, unit.repetition, &setback.worker);
        Self {
            test_count: unit.tests.len(),
            kind: TestLogKind::Spoiled,
            status: Some(TestStatus::Error),
            message: Some(setback.message.clone()),
            ..base.with(RunNumber::default(), setback.log.as_ref())
        }
    }

    /// The runs of the test at `place`, in their order.
    fn of_result(
        result: &UnitResult,
        details: &[TestDetail],
        place: usize,
        is_batch: bool,
    ) -> Vec<Self> {
        let (test, first) = (&result.tests[place], RunNumber::default());
        let base = Self::new(result.unit, result.repetition, &result.worker);
        let others = details.iter().flat_map(|detail| &detail.other_runs);
        let others = others.filter(|other| other.tests.contains(&place));
        let mut logs = Vec::from_iter(others.map(|other| Self {
            test_count: other.tests.len(),
            status: other.status,
            message: other.message.clone(),
            ..base.with(other.run, other.log.as_ref())
        }));
        if is_batch {
            logs.insert(0, base.with(first, result.log.as_ref()));
            logs[0].test_count = result.tests.len();
        } else {
            if let Some(detail) = details.get(place).filter(|_| logs.is_empty()) {
                logs = base.retried_by_earlier_release(detail, test.status);
            }
            let log = test.log.as_ref().or(result.log.as_ref());
            logs.push(base.with(RunNumber::new(logs.len() as u32, 0), log));
        }
        let last = logs.last_mut().expect("one has just been added");
        (last.status, last.message) = (Some(test.status), test.message.clone());
        let reported = test.log.as_ref().filter(|own| own.tail != last.tail);
        let reported = reported.map(|own| Self {
            kind: TestLogKind::Report,
            test_count: 1,
            ..last.with(first, Some(own))
        });
        logs.extend(reported);
        logs
    }

    /// Those workers record only the end of a failed run's output.
    fn retried_by_earlier_release(&self, detail: &TestDetail, status: TestStatus) -> Vec<Self> {
        // The failure that a quarantine excuses is that of the last run.
        let is_excused = detail.quarantined && status == TestStatus::Skipped;
        let retried = detail.failures.len().saturating_sub(is_excused.into());
        let failures = (0..).zip(&detail.failures[..retried]);
        Vec::from_iter(failures.map(|(retry, failure)| Self {
            retry,
            status: Some(TestStatus::Failed),
            message: Some(failure.message.clone()),
            tail: failure.output.clone(),
            is_whole: false,
            ..self.clone()
        }))
    }

    fn of_running(tasks: &[Task], (running, logs): &(Running, Vec<LiveLog>), test: &str) -> Self {
        let (planned, progress) = (&running.planned, &running.progress);
        let mut log = Self {
            status: Some(TestStatus::Running),
            message: RunningUnit::new(tasks, running).stage,
            ..Self::new(
                planned.number,
                planned.unit.repetition,
                &running.holder.worker,
            )
        };
        let is_own = |name: &Option<String>| name.as_ref().is_none_or(|name| name == test);
        // The log of a `build` that has ended belongs to none of the tests.
        let is_shown =
            |live: &&LiveLog| is_own(&live.test) && (live.is_current || live.run.is_some());
        let Some(live) = logs.iter().rfind(is_shown) else {
            let latest = logs.last().and_then(|live| live.run);
            log.retry = latest.map_or(0, |run| run.retry);
            // A worker of an earlier release lists no logs.
            if is_own(&progress.test) && !progress.output.is_empty() {
                (log.tail, log.is_whole) = (progress.output.clone(), false);
            }
            return log;
        };
        match live.run {
            Some(run) => (log.retry, log.part) = (run.retry, run.part),
            None => log.kind = TestLogKind::SetUp,
        }
        if live.is_current {
            log.tail.clone_from(&progress.output);
        } else {
            log.message = Some("the test has ended, and the rest of its task is running".into());
        }
        log.is_whole = live.fits_in_tail || live.bytes == 0;
        log.live = Some(LiveSource {
            claim: running.holder.token.to_string(),
            log: live.number,
            bytes: live.bytes,
        });
        log
    }
}

/// The test whose logs are wanted.
struct Wanted<'a> {
    build: &'a BuildId,
    tasks: &'a [Task],
    task: &'a str,
    test: &'a str,
}

impl Wanted<'_> {
    fn is_of(&self, task: u32) -> bool {
        TaskName::of(self.tasks, task).label() == self.task
    }
}

impl Dispatcher {
    /// `task` is `variant/name`, or just the name.
    pub(crate) async fn test_logs(
        &self,
        id: &BuildId,
        (task, test): (&str, &str),
        mut after: u64,
    ) -> Result<TestLogs, Error> {
        let build = self.build(id).await?;
        let tasks = damaged::tasks(&self.fleet, id).await?;
        let wanted = Wanted {
            build: id,
            tasks: &tasks,
            task,
            test,
        };
        // The journal is read last, so that a unit that ends meanwhile is in at least one of them.
        let running = self.fleet.running_with_logs(id).await?;
        let mut ended = Vec::new();
        loop {
            let page = self.fleet.detailed_journal(id, after, ENTRIES_AT_ONCE);
            let page = page.await?;
            for (number, entry) in &page {
                after = *number;
                ended.extend(self.logs_in(&entry.record, &entry.detail, &wanted).await?);
            }
            if page.len() < ENTRIES_AT_ONCE {
                break;
            }
        }
        let is_result = |log: &&TestLog| log.kind != TestLogKind::Spoiled;
        let running = running.iter().filter(|(Running { planned, .. }, _)| {
            wanted.is_of(planned.unit.task)
                && planned.unit.tests.iter().any(|name| name == test)
                && (ended.iter().filter(is_result)).all(|log| log.unit != planned.number)
        });
        Ok(TestLogs {
            running: Vec::from_iter(running.map(|unit| TestLog::of_running(&tasks, unit, test))),
            ended,
            after,
            build_has_ended: build.ended.is_some(),
            artifacts_expired: build.artifacts_expired,
        })
    }

    async fn logs_in(
        &self,
        entry: &JournalEntry,
        details: &[TestDetail],
        wanted: &Wanted<'_>,
    ) -> Result<Vec<TestLog>, Error> {
        Ok(match entry {
            JournalEntry::Result(result) if wanted.is_of(result.task) => {
                let task = wanted.tasks.get(result.task as usize);
                let is_batch = task.and_then(|t| t.script.as_ref()?.batch).is_some();
                let place = result.tests.iter().position(|t| t.name == wanted.test);
                let logs = place.map(|place| TestLog::of_result(result, details, place, is_batch));
                logs.unwrap_or_default()
            }
            JournalEntry::Setback(setback) if wanted.is_of(setback.task) => {
                let unit = self.fleet.unit(wanted.build, setback.unit).await?;
                let unit = unit.filter(|unit| unit.tests.iter().any(|name| name == wanted.test));
                Vec::from_iter(unit.map(|unit| TestLog::of_setback(setback, &unit)))
            }
            _ => Vec::new(),
        })
    }
}
