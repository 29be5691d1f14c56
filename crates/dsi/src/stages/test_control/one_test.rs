//! One `run` entry, from its hooks to its result.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use perflane_formats::results::{Findings, Reader};

use super::around::Watched;
use super::background::{self, Missed};
use super::entry::Entry;
use super::{socket, workload_config};
use crate::base::error::{Blame, Error, Result};
use crate::base::outcome::{TaskOutcome, TestResult, TestStatus};
use crate::host::Ending;
use crate::host::transcript::Transcript;
use crate::provider::context::Event;
use crate::reports;
use crate::reports::Window;
use crate::runtime::hooks;
use crate::runtime::service::Fault;
use crate::runtime::task_run::{GRACE, TaskRun, blocking, write_file};

/// One `run` entry while it runs.
pub(super) struct Test<'a> {
    run: &'a TaskRun,
    entry: &'a Entry,
    reports: PathBuf,
    pub(super) result: TestResult,
    /// The status and message for `test_control.out.yml`, once the command has run.
    pub(super) exit: Option<(i32, String)>,
    /// The results in what the command printed.
    printed: Option<Findings>,
    /// Not empty if the command was ended because a service went down.
    faults: Vec<Fault>,
}

impl<'a> Test<'a> {
    pub(super) fn new(run: &'a TaskRun, entry: &'a Entry) -> Self {
        Self {
            run,
            entry,
            reports: run.reports().join(&entry.id),
            result: TestResult::skipped(entry.id.clone()),
            exit: None,
            printed: None,
            faults: Vec::new(),
        }
    }

    /// An error ends the task.
    pub(super) async fn perform(&mut self, first: bool) -> Result<()> {
        let (run, id) = (self.run, &self.entry.id);
        let mut outcome = TaskOutcome::default();
        let mut window = None;
        match self.prepare(first).await {
            Ok(()) => outcome.note(self.execute(&mut window).await),
            Err(error) => outcome.note(Err(error)),
        }
        if outcome.error.is_none() {
            outcome.note(self.examine_services().await);
        }
        if self.result.status != TestStatus::Passed && !run.cancel().is_cancelled() {
            hooks::run_regardless(run, "test_control.upon_error", &format!("upon_error/{id}"))
                .await;
        }
        outcome.note(self.entry.levels(run).after_test(run, id).await);
        let (cleanup, _timer) = run.with_grace(GRACE);
        outcome.note(run.services.collect(&cleanup, &self.reports).await);
        if let Some(window) = window {
            outcome.note(self.parse(window).await);
            outcome.note(self.keep_telemetry(window).await);
        }
        if let (Some(error), None) = (&outcome.error, &self.result.message) {
            self.result.message = Some(run.as_timeout(error.clone()).to_string());
        }
        outcome.error.map_or(Ok(()), Err)
    }

    async fn prepare(&self, first: bool) -> Result<()> {
        let (run, entry) = (self.run, self.entry);
        if !first {
            let levels = super::task_levels(run);
            levels.between_tests(run, false, "between_tests").await?;
        }
        entry.levels(run).open(run, "pre_test", &entry.id).await?;
        workload_config::deliver(run, entry, &self.reports).await
    }

    /// Runs the command with its hooks, socket and background tasks. `window` is when it ran.
    async fn execute(&mut self, window: &mut Option<Window>) -> Result<()> {
        let (run, entry) = (self.run, self.entry);
        let mut command = entry.command(run)?;
        let socket = socket::Socket::open(run, &*entry.host).await?;
        command
            .env
            .extend(socket.iter().map(socket::Socket::variable));
        let watched = !run.config.flag(&entry.key("allow_stopped_servers"))?;
        let delay = run
            .config
            .read_opt::<f64>("test_control.test_delay_seconds")?
            .unwrap_or(0.0);
        let delay = Duration::try_from_secs_f64(delay)
            .map_err(|cause| run.config.refuse("test_control.test_delay_seconds", cause))?;
        let log = PathBuf::from(run.reports_name())
            .join(&entry.id)
            .join(reports::OUTPUT_LOG);
        let mut transcript = Transcript::create(&run.dir().join(&log), &run.redactor)?;
        let reader = Reader::new(entry.format, &entry.id, &log.display().to_string());
        transcript.readers.push(reader);
        self.result.log = Some(log.clone());

        let background = background::Background::start(run, entry)?;
        let _ = run
            .cancel()
            .run_until_cancelled(tokio::time::sleep(delay))
            .await;
        (run.context.progress)(Event::TestStarted {
            id: entry.id.clone(),
            log,
        });
        let over = run.cancel().child_token();
        let (start, levels) = (SystemTime::now(), entry.levels(run));
        let test = async {
            let target = (&entry.host, &command);
            let ran = levels.run_watched(run, &entry.id, target, &mut transcript, watched);
            let ran = ran.await;
            over.cancel();
            ran
        };
        let serve = async {
            if let Some(socket) = &socket {
                socket.serve(run, &over).await;
            }
        };
        let (ran, ()) = tokio::join!(test, serve);
        background.stop().await;
        let Watched {
            ending,
            duration,
            faults,
            missed_hooks,
            observed,
            warnings,
        } = ran?;
        (self.faults, self.result.observed) = (faults, observed);
        self.result.warnings.extend(warnings);
        let start = start.duration_since(UNIX_EPOCH).unwrap_or_default();
        *window = Some(Window {
            start: start.as_secs_f64(),
            end: (start + duration).as_secs_f64(),
        });
        self.printed = transcript.readers.pop().map(Reader::finish);
        self.result.duration = duration;

        let interruption = self.judge(ending, &command.script, &transcript.last_lines());
        for missed in missed_hooks {
            match missed {
                // A hook that failed because of a cancellation or a lost host is not reported.
                _ if interruption.is_err() => {}
                Missed::Failed(cause) => self.fail(cause),
                Missed::NeverDue(warning) => self.result.warnings.push(warning),
            }
        }
        let (status, message) = self.exit.clone().unwrap_or_default();
        let message = run.redact(&message);
        transcript.finish(&format!(
            "\nexit_status: {status} '{}'\n",
            message.escape_default()
        ))?;
        let (cleanup, _timer) = run.with_grace(GRACE);
        let fetched = entry.fetch_outputs(&cleanup, &self.reports).await;
        interruption.and(fetched)
    }

    /// Sets the status from how the command ended. An error is one that ends the task as well.
    fn judge(&mut self, ending: Result<Ending>, script: &str, last_lines: &str) -> Result<()> {
        let error = match ending {
            Ok(Ending::Exited(status)) => {
                self.result.lacked_program = Ending::Exited(status).lacked_program();
                self.exit = Some((status, script.to_owned()));
                self.result.status = TestStatus::Passed;
                if status != 0 {
                    self.result.status = TestStatus::Failed;
                    self.result.message = Some(
                        format!("exited with status {status}\n{last_lines}")
                            .trim_end()
                            .to_owned(),
                    );
                }
                return Ok(());
            }
            Ok(Ending::Cancelled) => self.run.as_timeout(Error::cancelled()),
            Ok(ending) => {
                self.fail(ending.to_string());
                return Ok(());
            }
            Err(error) => error,
        };
        self.fail(error.to_string());
        if error.blame() == Blame::Cancelled {
            self.result.status = TestStatus::Cancelled;
        }
        Err(error)
    }

    fn fail(&mut self, reason: String) {
        let message = match self.result.message.take() {
            Some(earlier) => format!("{earlier}\n{reason}"),
            None => reason,
        };
        let status = self
            .exit
            .as_ref()
            .map(|exit| exit.0)
            .filter(|status| *status != 0);
        self.exit = Some((status.unwrap_or(1), message.clone()));
        self.result.status = TestStatus::Failed;
        self.result.message = Some(message);
    }

    async fn examine_services(&mut self) -> Result<()> {
        let config = &self.run.config;
        let flag = |name| config.flag(&format!("{}.{name}", self.entry.path));
        let mut faults = std::mem::take(&mut self.faults);
        if faults.is_empty() {
            faults = self.run.services.faults(self.run).await?;
        }
        if !faults.is_empty() {
            let may_be_down = flag("allow_stopped_servers")?;
            faults.retain(|fault| !(fault.is_down && may_be_down));
            for fault in faults {
                self.fail(fault.message);
            }
            return Ok(());
        }
        // An empty `jstests_dir` is how DSI's files turn validation off for a whole task.
        let turned_off = config
            .read_opt::<String>("test_control.jstests_dir")?
            .is_none_or(|dir| dir.is_empty());
        if turned_off || flag("skip_validate")? {
            return Ok(());
        }
        for service in self.run.services.iter() {
            service.validate(self.run, &self.reports).await?;
        }
        Ok(())
    }

    /// Adds what the servers counted, which is in the files that were just collected.
    async fn keep_telemetry(&mut self, window: Window) -> Result<()> {
        let (services, reports) = (self.run.services.clone(), self.reports.clone());
        let counters = blocking(move || {
            let each = services
                .iter()
                .flat_map(|one| one.counters(&reports, window));
            Ok(each.collect())
        });
        let telemetry = &mut self.result.observed.telemetry;
        telemetry.counters = counters.await?;
        if telemetry.hosts.is_empty() {
            return Ok(());
        }
        write_file(
            &self.reports.join(reports::TELEMETRY_FILE),
            telemetry.to_json(),
        )
    }

    async fn parse(&mut self, window: Window) -> Result<()> {
        let (run, path, printed) = (
            self.run.clone(),
            self.entry.path.clone(),
            self.printed.take(),
        );
        let results = blocking(move || {
            let rules = &run.context.metric_rules;
            Ok(reports::record_test(
                &run.config,
                &path,
                window,
                printed,
                rules,
                &run.redactor,
                &run.services.describe(&run.config)?,
            )?)
        })
        .await?;
        (self.result.metrics, self.result.details) = results.split();
        self.result.warnings.extend(results.all_warnings());
        if self.result.status == TestStatus::Passed
            && let Some(reason) = results.objection()
        {
            self.fail(reason);
        }
        Ok(())
    }
}
