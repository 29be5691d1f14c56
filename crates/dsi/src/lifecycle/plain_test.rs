//! The tests of a plain task on a cluster. They take the place of the `test_control` stage.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::base::error::Result;
use crate::base::outcome::Observed;
use crate::host::{Command, Ending, Output};
use crate::runtime::task_run::{GRACE, TaskRun};
use crate::stages::test_control::around::Levels;
use crate::stages::test_control::background::Missed;
use crate::stages::workload_setup;

/// The folder of the reports for the services' logs.
const SERVERS: &str = "servers";
const LONGEST_FOLDER_NAME: usize = 100;

pub(super) struct PlainTests {
    pub(super) run: TaskRun,
    /// Whether the task's `setup` has run.
    pub(super) prepared: bool,
    /// The folder of the reports for the test that ran last.
    previous: Mutex<Option<String>>,
}

/// How a command went. Its texts hold no secret.
pub(super) struct Verdict {
    pub(super) ending: Ending,
    pub(super) duration: Duration,
    pub(super) service_faults: Vec<String>,
    pub(super) hook_failures: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) observed: Observed,
}

impl Verdict {
    pub(super) fn new(ending: Ending, duration: Duration) -> Self {
        Self {
            ending,
            duration,
            service_faults: Vec::new(),
            hook_failures: Vec::new(),
            warnings: Vec::new(),
            observed: Observed::default(),
        }
    }
}

impl PlainTests {
    pub(super) async fn begin(run: TaskRun) -> Result<Self> {
        let begun = async {
            workload_setup::ship_perflane(&run, &**run.client()).await?;
            Levels::new(run.services.modules()).begin_tests(&run).await
        };
        begun.await.map_err(|error| run.redact_error(error))?;
        Ok(Self {
            run,
            prepared: false,
            previous: Mutex::default(),
        })
    }

    pub(super) async fn run(
        &self,
        name: &str,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Verdict> {
        let run = &self.run.with_cancel(cancel.clone());
        let services = run.services.iter();
        let with_hooks = services.filter(|service| service.has_hooks_in_plain_tests());
        let levels = &Levels::new(with_hooks.map(|service| service.module()));
        let folder = &folder_for(name);
        let test = async {
            let previous = self.previous.lock().await.replace(folder.clone());
            if let Some(previous) = previous {
                levels.between_tests(run, self.prepared, &previous).await?;
            }
            levels.open(run, "pre_test", folder).await?;
            run_watched(run, levels, folder, command, output).await
        };
        let verdict = test.await;
        let closed = levels.after_test(run, folder).await;
        let verdict = verdict.and_then(|verdict| closed.map(|()| verdict));
        verdict.map_err(|error| run.redact_error(error))
    }

    /// Runs the closing hooks, and collects the services' logs.
    pub(super) async fn end(&self) -> Result<()> {
        let run = &self.run;
        let ended = Levels::new(run.services.modules()).end_tests(run).await;
        let (cleanup, _timer) = run.with_grace(GRACE);
        let target = run.reports().join(SERVERS);
        ended.and(run.services.collect(&cleanup, &target).await)
    }
}

async fn run_watched(
    run: &TaskRun,
    levels: &Levels,
    folder: &str,
    command: &Command,
    output: Output<'_>,
) -> Result<Verdict> {
    let target = (run.client(), command);
    let ran = levels
        .run_watched(run, folder, target, output, true)
        .await?;
    let mut verdict = Verdict::new(ran.ending?, ran.duration);
    (verdict.observed, verdict.warnings) = (ran.observed, ran.warnings);
    if verdict.ending == Ending::Cancelled {
        return Ok(verdict);
    }
    let mut faults = ran.faults;
    if faults.is_empty() {
        faults = run.services.faults(run).await?;
    }
    let messages = faults.iter().map(|fault| run.redact(&fault.message));
    verdict.service_faults = messages.collect();
    for missed in ran.missed_hooks {
        match missed {
            Missed::Failed(cause) => verdict.hook_failures.push(run.redact(&cause)),
            Missed::NeverDue(warning) => verdict.warnings.push(warning),
        }
    }
    Ok(verdict)
}

/// The name of a plain test may be any text, so only its plain characters go into a path.
fn folder_for(test: &str) -> String {
    let plain = |c: char| match c.is_ascii_alphanumeric() || c == '-' {
        true => c,
        false => '_',
    };
    let name: String = test.chars().take(LONGEST_FOLDER_NAME).map(plain).collect();
    format!("tests/{name}")
}
