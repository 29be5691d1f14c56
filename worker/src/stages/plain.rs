//! Runs the commands of a plain task, on the worker or on its cluster's workload client.

use std::fs;
use std::path::PathBuf;

use perflane_dsi::host::{Command, Ending};
use perflane_dsi::{Error, Ran, Result, Shell};
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{RunNumber, Script, TestDetail, TestResult, TestStatus, UnitResult};
use perflane_formats::junit;
use perflane_formats::results::{Reader, Results};
use perflane_scheduler::{BuildId, ClusterKey};

use super::build_script::does_not_build;
use super::dsi_task::failed;
use super::reading::Reading;
use super::reports::{Reported, Reports};
use super::saved_setup::{SavedSetup, count_files};
use super::scratch::SharedDir;
use super::work_dir::WorkDir;
use super::{StageRunner, batch};
use crate::runner::{Assignment, UnitProgress};

/// What the commands of a task without a cluster put here is kept with the build.
const REPORTS: &str = "reports";

/// A plain task that has been set up.
pub(super) struct Session {
    pub(super) key: ClusterKey,
    pub(super) reusable: bool,
    /// Its build, and its place among that build's tasks.
    pub(super) task: (BuildId, u32),
    pub(super) shell: Shell,
    pub(super) dir: PathBuf,
    _shared: Option<SharedDir>,
}

impl StageRunner {
    pub(super) async fn begin_session(
        &mut self,
        unit: &Assignment<'_>,
        script: &Script,
        dir: WorkDir,
        result: &mut UnitResult,
    ) -> Result<()> {
        let context = self.context(unit, &dir.path);
        let shell = match self.hosts.as_mut() {
            Some(hosts) => {
                hosts
                    .cluster
                    .deploy(&context, &dir.path, &dir.options)
                    .await
            }
            None => Shell::on_worker(&context, &dir.path, &dir.options),
        };
        if shell.is_err() {
            result.archive = self.keep_archive(unit, &dir.path).await.ok();
        }
        self.session = Some(Session {
            key: unit.task().cluster.clone(),
            // Another worker may be waiting for a shared directory.
            reusable: dir.shared.is_none(),
            task: (unit.build.id.clone(), unit.planned.unit.task),
            shell: shell?,
            dir: dir.path.clone(),
            _shared: dir.shared,
        });
        let Some(setup) = &script.setup else {
            return Ok(());
        };
        let saved = SavedSetup::of(unit).map(|saved| (saved, count_files(&dir.path)));
        if let Some((saved, _)) = &saved
            && self.restore_setup(unit, saved, &dir.path).await?
        {
            return Ok(());
        }
        let (ran, log) = self
            .command(unit, None, Command::new(setup), &mut Vec::new())
            .await?;
        if ran.ending == Ending::Exited(0) {
            self.session
                .iter_mut()
                .for_each(|s| s.shell.mark_prepared());
            if let Some((saved, files_before)) = saved {
                self.save_setup(unit, &saved, &dir.path, files_before)
                    .await?;
            }
            return Ok(());
        }
        result.log = self.keep_log(unit, "setup", &log).await?;
        let cause = format!("`setup` {}", ran.ending);
        Err(match unit.build_detail.step {
            // Old revisions often do not compile, and trying again would cost as much each time.
            Some(_) => does_not_build(result, cause),
            // No test has run, and the cause is often the machine or the network.
            None => Error::infrastructure(cause),
        })
    }

    pub(super) fn shell(&self) -> Result<&Shell> {
        let shell = self.session.as_ref().map(|session| &session.shell);
        shell.ok_or_else(|| Error::infrastructure("the task is not set up"))
    }

    /// Runs the command of a test, given with the number of its batch's part, or else `setup`.
    pub(super) async fn command(
        &self,
        unit: &Assignment<'_>,
        test: Option<(&str, u32)>,
        command: Command,
        readers: &mut Vec<Reader>,
    ) -> Result<(Ran, PathBuf)> {
        let log = self.scratch.file("output.log");
        let run = test.map(|(_, part)| RunNumber::new(unit.retry, part));
        unit.logs.begin_command(&log, run);
        unit.glimpse.send_replace(UnitProgress {
            log: Some(log.clone()),
            ..UnitProgress::default()
        });
        let command = command.timeout(unit.timeout);
        let (shell, cancel) = (self.shell()?, unit.cancel);
        let ran = match test {
            Some((name, _)) => shell.run_test(name, command, &log, readers, cancel).await?,
            None => shell.run_reading(command, &log, readers, cancel).await?,
        };
        Ok((ran, log))
    }

    pub(super) async fn run_plain(
        &mut self,
        unit: &Assignment<'_>,
        script: &Script,
        result: &mut UnitResult,
    ) -> Result<()> {
        if script.batch.is_some() {
            return self.run_batch(unit, script, result).await;
        }
        let (shell, name) = (self.shell()?, &unit.planned.unit.tests[0]);
        let command = Command::new(&script.cmd).env("PERFLANE_TEST", name);
        let reports = Reports::begin(shell, script).await?;
        let mut reading = Reading::begin(shell, unit.detail, name).await?;
        let (ran, log) = self
            .command(unit, Some((name, 0)), command, &mut reading.readers)
            .await?;
        let kept = self.keep_log(unit, "output", &log).await?;
        result.timed_out = matches!(ran.ending, Ending::TimedOut(_));
        let reported = self.read_reports(reports).await?;
        let results = reading.finish(shell, &self.scratch.file("results")).await?;
        let (metrics, details) = results.split();
        result.tests[0] = TestResult {
            log: kept,
            metrics,
            ..judge_alone(name, &ran, &results, reported.as_ref())
        };
        let warnings = [results.all_warnings(), ran.warnings.clone()].concat();
        let mut detail = TestDetail::new(details, warnings);
        detail.observed = self.keep_observed(unit, 0, &ran.observed).await?;
        detail.lacked_program = ran.ending.lacked_program() && self.owns_hosts(unit);
        detail.flaky = result.tests[0].status == TestStatus::Passed
            && reported.is_some_and(|reported| !reported.parsed.rerun.is_empty());
        if detail != TestDetail::default() {
            self.details = vec![detail];
        }
        self.add_service_faults(script, &ran, result);
        Ok(())
    }

    /// A fault of a service fails the command, and the next command gets new services.
    pub(super) fn add_service_faults(
        &mut self,
        script: &Script,
        ran: &Ran,
        result: &mut UnitResult,
    ) {
        let faults = [&ran.service_faults[..], &ran.hook_failures]
            .concat()
            .join("\n");
        if faults.is_empty() {
            return;
        }
        self.session.iter_mut().for_each(|s| s.reusable = false);
        match &mut result.tests[..] {
            [test] if script.batch.is_none() => {
                let earlier = test.message.take().map(|message| message + "\n");
                test.message = Some(earlier.unwrap_or_default() + &faults);
                test.status = TestStatus::Failed;
            }
            _ => result.failed_checks.push(failed("servers", &faults)),
        }
    }

    pub(super) async fn read_reports(
        &self,
        reports: Option<Reports<'_>>,
    ) -> Result<Option<Reported>> {
        let Some(reports) = reports else {
            return Ok(None);
        };
        let copy = self.scratch.file("junit.xml");
        reports.finish(self.shell()?, &copy).await.map(Some)
    }

    /// A cluster's services end with its job. A session on the worker may serve the next one too.
    pub(super) async fn collect_session(
        &mut self,
        last: &Assignment<'_>,
    ) -> Result<Option<ArtifactPath>> {
        let Some(dir) = self.session.as_ref().map(|session| session.dir.clone()) else {
            return Ok(None);
        };
        if self.hosts.is_some() {
            self.end_session().await;
            return self.keep_archive(last, &dir).await.map(Some);
        }
        let reports = dir.join(REPORTS);
        if !fs::read_dir(&reports).is_ok_and(|mut entries| entries.next().is_some()) {
            return Ok(None);
        }
        // The rest of the directory is what was shipped and built, which can be large.
        let kept = tempfile::tempdir_in(self.scratch.file("")).map_err(Error::infrastructure)?;
        let moved = fs::rename(&reports, kept.path().join(REPORTS));
        moved
            .and_then(|()| fs::create_dir(&reports))
            .map_err(Error::infrastructure)?;
        self.keep_archive(last, kept.path()).await.map(Some)
    }

    pub(super) async fn end_session(&mut self) {
        if let Some(session) = self.session.take() {
            self.finish(session).await;
        }
    }

    pub(super) async fn finish(&mut self, session: Session) {
        if let Err(error) = session.shell.finish().await {
            tracing::warn!("{error}");
            self.hosts.iter_mut().for_each(|h| h.reusable = false);
        }
    }
}

/// The exit status decides. A report or the results can only add that it failed or was skipped.
fn judge_alone(name: &str, ran: &Ran, results: &Results, report: Option<&Reported>) -> TestResult {
    let mut test = TestResult::new(name, TestStatus::Passed);
    (test.status, test.message) = match (ran.ending, report) {
        (Ending::Exited(0), None) => (TestStatus::Passed, None),
        (Ending::Exited(0), Some(Reported { parsed, fault })) => match fault {
            Some(fault) => (TestStatus::Error, Some(fault.clone())),
            None if parsed.cases.is_empty() => {
                let own = junit::by_test(&[name], &parsed.empty_suites);
                batch::verdict_of(own[0].as_slice())
            }
            None => batch::verdict_of(&parsed.cases),
        },
        (Ending::Cancelled, _) => (TestStatus::Cancelled, None),
        (ending, _) => (TestStatus::Failed, Some(ending.to_string())),
    };
    test.duration = Some(ran.duration);
    if test.status == TestStatus::Passed
        && let Some(reason) = results.objection()
    {
        (test.status, test.message) = (TestStatus::Failed, Some(reason));
    }
    test
}
