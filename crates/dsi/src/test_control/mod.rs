//! The `test_control` stage: the `run` entries one after another, with their hooks.

mod beside;
mod entry;
mod socket;
mod workload_config;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use perflane_formats::yaml::Node;

use self::entry::Entry;
use crate::context::Event;
use crate::error::{Blame, Error, OrBlame, Result};
use crate::host::Ending;
use crate::outcome::{TaskOutcome, TestResult, TestStatus};
use crate::run::{Run, write_file};
use crate::transcript::Transcript;
use crate::{hooks, mongodb, network_delays, results, workload_setup};

const MODULE: &str = "test_control";
const KEYS: [&str; 6] = [
    "task_name",
    "timeouts",
    "test_delay_seconds",
    "dsisocket",
    "output_file",
    "jstests_dir",
];
/// How long hooks and the fetching of evidence may go on after a cancellation or a timeout.
pub(crate) const GRACE: Duration = Duration::from_secs(30);

/// Runs the tests and adds their results to `tests`. A test that fails is a result, not an error.
pub(crate) async fn run(run: &Run, tests: &mut Vec<TestResult>) -> Result<()> {
    let entries = Entry::read_all(run)?;
    hooks::check_module(run, MODULE, &KEYS)?;
    set_earlier_results_aside(run)?;
    let mut exit_codes = Node::empty_map();
    run.save_out(MODULE, "exit_codes", exit_codes.clone())?;
    for entry in entries.iter().filter(|entry| entry.may_use_perflane(run)) {
        workload_setup::ship_perflane(run, &*entry.host).await?;
    }
    network_delays::begin_task(run).await?;
    if let Err(error) = hooks::run_both(run, "pre_task", "pre_task").await {
        look_into(run, &error, "upon_error/test_control").await;
        return Err(error);
    }
    network_delays::hold(run).await;
    let mut outcome = TaskOutcome::default();
    for (index, entry) in entries.iter().enumerate() {
        let mut test = Test::new(run, entry);
        outcome.note(test.carry_out(index == 0).await);
        if let Some((status, message)) = test.exit.take() {
            let exit = Node::map([
                ("status", Node::from(status)),
                ("message", run.redact(&message).into()),
            ]);
            exit_codes.insert(&entry.id, exit);
            outcome.note(
                run.save_out(MODULE, "exit_codes", exit_codes.clone())
                    .map(drop),
            );
        }
        test.result.message = test.result.message.map(|message| run.redact(&message));
        (run.context.progress)(Event::TestEnded(test.result.clone()));
        tests.push(test.result);
        if outcome.error.is_some() {
            break;
        }
    }
    let levels = [
        "test_control.post_task".to_owned(),
        "mongodb_setup.post_task".to_owned(),
    ];
    outcome.note(run_closing_hooks(run, &levels, "post_task").await);
    outcome.note(network_delays::clear(&run.with_grace(GRACE).0).await);
    outcome.note(copy_settings_to_reports(run));
    outcome.error.map_or(Ok(()), Err)
}

/// Runs each hook whatever became of the one before. Only a lost host is an error.
pub(crate) async fn run_closing_hooks(run: &Run, hooks: &[String], prefix: &str) -> Result<()> {
    let (run, _timer) = run.with_grace(GRACE);
    let mut outcome = TaskOutcome::default();
    for hook in hooks {
        match hooks::run(&run, hook, prefix).await {
            Err(error) if error.blame() == Blame::Infrastructure => outcome.note(Err(error)),
            Err(error) => hooks::report(&run, prefix, error),
            Ok(()) => {}
        }
    }
    outcome.error.map_or(Ok(()), Err)
}

/// Gathers evidence for an error that no test's own reports will cover.
async fn look_into(run: &Run, error: &Error, prefix: &str) {
    let (run, _timer) = run.with_grace(GRACE);
    if error.blame() != Blame::Cancelled {
        hooks::run_regardless(&run, "test_control.upon_error", prefix).await;
    }
    if let Err(error) = mongodb::fetch_evidence(&run, &run.reports().join(prefix)).await {
        tracing::warn!("{}", run.redact_error(error));
    }
}

fn perf_json(run: &Run) -> Result<PathBuf> {
    Ok(run
        .dir()
        .join(run.config.read::<String>("test_control.perf_json.path")?))
}

/// Keeps the reports of an earlier run, as `reports-<the time of that run>`.
fn set_earlier_results_aside(run: &Run) -> Result<()> {
    let reports = run.reports();
    let earlier =
        fs::metadata(run.dir().join("test_control.out.yml")).and_then(|file| file.modified());
    if let Ok(time) = earlier
        && reports.exists()
    {
        let time = jiff::Timestamp::try_from(time).unwrap_or_default();
        let aside = format!(
            "{}-{}",
            reports.display(),
            time.strftime("%Y-%m-%dT%H.%M.%S%.3fZ")
        );
        fs::rename(&reports, &aside).or_infrastructure(format!("cannot make {aside}"))?;
    }
    let _ = fs::remove_file(perf_json(run)?);
    fs::create_dir_all(&reports).or_infrastructure(format!("cannot make {}", reports.display()))
}

/// The reports directory tells on its own what was run and what came of it.
fn copy_settings_to_reports(run: &Run) -> Result<()> {
    let modules = crate::config::MODULES
        .iter()
        .filter(|module| **module != "runtime_secret");
    let names = modules.flat_map(|module| [format!("{module}.yml"), format!("{module}.out.yml")]);
    let paths = names
        .chain(["overrides.yml".to_owned()])
        .map(|name| run.dir().join(name));
    for path in paths.chain([perf_json(run)?]) {
        if let (Ok(bytes), Some(name)) = (fs::read(&path), path.file_name()) {
            let text = perflane_formats::text::decode_lossy(&bytes);
            write_file(&run.reports().join(name), run.redact(&text))?;
        }
    }
    Ok(())
}

/// One `run` entry on its way to a result.
struct Test<'a> {
    run: &'a Run,
    entry: &'a Entry,
    reports: PathBuf,
    result: TestResult,
    /// The status and message for `test_control.out.yml`, once the command has run.
    exit: Option<(i32, String)>,
}

impl<'a> Test<'a> {
    fn new(run: &'a Run, entry: &'a Entry) -> Self {
        Self {
            run,
            entry,
            reports: run.reports().join(&entry.id),
            result: TestResult::skipped(entry.id.clone()),
            exit: None,
        }
    }

    /// An error ends the task.
    async fn carry_out(&mut self, first: bool) -> Result<()> {
        let (run, id) = (self.run, &self.entry.id);
        let mut outcome = TaskOutcome::default();
        let mut window = None;
        match self.prepare(first).await {
            Ok(()) => outcome.note(self.execute(&mut window).await),
            Err(error) => outcome.note(Err(error)),
        }
        if outcome.error.is_none() {
            outcome.note(self.examine_database().await);
        }
        if self.result.status != TestStatus::Passed && !run.cancel().is_cancelled() {
            hooks::run_regardless(run, "test_control.upon_error", &format!("upon_error/{id}"))
                .await;
        }
        let levels = [&self.entry.path, "test_control", "mongodb_setup"]
            .map(|level| format!("{level}.post_test"));
        outcome.note(run_closing_hooks(run, &levels, id).await);
        let (patient, _timer) = run.with_grace(GRACE);
        outcome.note(network_delays::restore(&patient).await);
        outcome.note(mongodb::fetch_evidence(&patient, &self.reports).await);
        if let Some(window) = window {
            outcome.note(self.parse(window).await);
        }
        if let (Some(error), None) = (&outcome.error, &self.result.message) {
            self.result.message = Some(run.explain(error.clone()).to_string());
        }
        outcome.error.map_or(Ok(()), Err)
    }

    async fn prepare(&self, first: bool) -> Result<()> {
        let (run, entry) = (self.run, self.entry);
        if !first {
            hooks::run_both(run, "between_tests", "between_tests").await?;
        }
        hooks::run_both(run, "pre_test", &entry.id).await?;
        hooks::run(run, &format!("{}.pre_test", entry.path), &entry.id).await?;
        workload_config::deliver(run, entry, &self.reports).await
    }

    /// Runs the command with all that goes on beside it. `window` is when it ran, in epoch seconds.
    async fn execute(&mut self, window: &mut Option<(f64, f64)>) -> Result<()> {
        let (run, entry) = (self.run, self.entry);
        let mut command = entry.command(run)?;
        let socket = socket::Socket::open(run, &*entry.host).await?;
        command
            .env
            .extend(socket.iter().map(socket::Socket::variable));
        let schedule = beside::schedule(run, entry)?;
        let delay = run
            .config
            .read_opt::<f64>("test_control.test_delay_seconds")?
            .unwrap_or(0.0);
        let delay = Duration::try_from_secs_f64(delay)
            .map_err(|cause| run.config.refuse("test_control.test_delay_seconds", cause))?;
        let log = PathBuf::from(run.reports_name())
            .join(&entry.id)
            .join("test_output.log");
        let mut transcript = Transcript::create(&run.dir().join(&log), &run.redactor)?;
        self.result.log = Some(log.clone());

        let background = beside::Background::start(run, entry)?;
        let _ = run
            .cancel()
            .run_until_cancelled(tokio::time::sleep(delay))
            .await;
        (run.context.progress)(Event::TestStarted {
            id: entry.id.clone(),
            log,
        });
        let over = run.cancel().child_token();
        let (start, clock) = (SystemTime::now(), Instant::now());
        let test = async {
            let ending = entry
                .host
                .run(&command, &mut transcript, run.cancel())
                .await;
            over.cancel();
            (ending, clock.elapsed())
        };
        let serve = async {
            if let Some(socket) = &socket {
                socket.serve(run, &over).await;
            }
        };
        let ((ending, duration), (), ()) =
            tokio::join!(test, beside::follow(run, schedule, &entry.id, &over), serve);
        background.stop().await;
        let start = start.duration_since(UNIX_EPOCH).unwrap_or_default();
        *window = Some((start.as_secs_f64(), (start + duration).as_secs_f64()));
        self.result.duration = duration;

        let interruption = self.judge(ending, &command.script, &transcript.last_lines());
        let (status, message) = self.exit.clone().unwrap_or_default();
        let message = run.redact(&message);
        transcript.finish(&format!(
            "\nexit_status: {status} '{}'\n",
            message.escape_default()
        ))?;
        let (patient, _timer) = run.with_grace(GRACE);
        let fetched = entry.fetch_outputs(&patient, &self.reports).await;
        interruption.and(fetched)
    }

    /// Sets the status from how the command ended. An error is one that ends the task as well.
    fn judge(&mut self, ending: Result<Ending>, script: &str, last_lines: &str) -> Result<()> {
        let error = match ending {
            Ok(Ending::Exited(status)) => {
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
            Ok(Ending::Cancelled) => self.run.explain(Error::cancelled()),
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

    async fn examine_database(&mut self) -> Result<()> {
        let config = &self.run.config;
        let flag = |name| config.flag(&format!("{}.{name}", self.entry.path));
        let stopped = mongodb::stopped_servers(self.run).await?;
        if !stopped.is_empty() {
            if !flag("allow_stopped_servers")? {
                self.fail(stopped.join("\n"));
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
        mongodb::validate(self.run, &self.reports).await
    }

    async fn parse(&mut self, (start, end): (f64, f64)) -> Result<()> {
        let (config, path) = (self.run.config.clone(), self.entry.path.clone());
        let parsed =
            crate::run::blocking(move || Ok(results::record(&config, &path, start, end)?)).await?;
        self.result.metrics = parsed.metrics;
        // A benchmark whose figures cannot be read has not passed.
        if self.result.status == TestStatus::Passed && !parsed.problems.is_empty() {
            self.fail(format!(
                "its results cannot be read: {}",
                parsed.problems.join("\n")
            ));
        }
        Ok(())
    }
}
