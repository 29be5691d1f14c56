//! What happens around the tests of a task, plain or DSI: hooks, restarts and checks of services.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::background::{self, Missed};
use crate::base::error::{Blame, Error, Result};
use crate::base::outcome::{Observed, TaskOutcome};
use crate::host::{Command, Ending, Host, Output};
use crate::runtime::observe::{Machines, Observer};
use crate::runtime::service::{Fault, Restart};
use crate::runtime::task_run::{GRACE, TaskRun};
use crate::runtime::{hooks, network_delays};

/// The places in the configuration whose hooks apply, outermost first.
#[derive(Clone)]
pub(crate) struct Levels(Vec<String>);

/// How a test's command went.
pub(crate) struct Watched {
    pub(crate) ending: Result<Ending>,
    pub(crate) duration: Duration,
    /// Not empty if the command was ended because a service went down.
    pub(crate) faults: Vec<Fault>,
    pub(crate) missed_hooks: Vec<Missed>,
    pub(crate) observed: Observed,
    /// What could not be observed, without secrets.
    pub(crate) warnings: Vec<String>,
}

impl Levels {
    pub(crate) fn new<'a>(levels: impl IntoIterator<Item = &'a str>) -> Self {
        Self(levels.into_iter().map(str::to_owned).collect())
    }

    /// These and one more inside them.
    pub(crate) fn and(mut self, inner: &str) -> Self {
        self.0.push(inner.to_owned());
        self
    }

    pub(crate) fn paths(&self, hook: &str) -> impl DoubleEndedIterator<Item = String> {
        self.0.iter().map(move |level| format!("{level}.{hook}"))
    }

    /// Runs a hook from the outermost level inwards, up to its first error.
    pub(crate) async fn open(&self, run: &TaskRun, hook: &str, prefix: &str) -> Result<()> {
        for path in self.paths(hook) {
            hooks::run(run, &path, prefix).await?;
        }
        Ok(())
    }

    /// Runs a hook from the innermost level outwards, whatever fails. Only a lost host is an error.
    pub(crate) async fn close(&self, run: &TaskRun, hook: &str, prefix: &str) -> Result<()> {
        let (run, _timer) = run.with_grace(GRACE);
        let mut outcome = TaskOutcome::default();
        for path in self.paths(hook).rev() {
            match hooks::run(&run, &path, prefix).await {
                Err(error) if error.blame() == Blame::Infrastructure => outcome.note(Err(error)),
                Err(error) => hooks::report(&run, prefix, error),
                Ok(()) => {}
            }
        }
        outcome.error.map_or(Ok(()), Err)
    }

    /// Comes before the first test.
    pub(crate) async fn begin_tests(&self, run: &TaskRun) -> Result<()> {
        network_delays::begin_task(run).await?;
        if let Err(error) = self.open(run, "pre_task", "pre_task").await {
            collect_after_error(run, &error, "upon_error/test_control").await;
            return Err(error);
        }
        network_delays::hold(run).await;
        Ok(())
    }

    /// Comes after the last test.
    pub(crate) async fn end_tests(&self, run: &TaskRun) -> Result<()> {
        let closed = self.close(run, "post_task", "post_task").await;
        let (cleanup, _timer) = run.with_grace(GRACE);
        closed.and(network_delays::clear(&cleanup).await)
    }

    /// `prepared` is as for `Service::restarts_between_tests`. Logs that a restart would lose go
    /// under `reports/<prefix>`.
    pub(crate) async fn between_tests(
        &self,
        run: &TaskRun,
        prepared: bool,
        prefix: &str,
    ) -> Result<()> {
        let mut restarts = false;
        for service in run.services.iter() {
            restarts |= service.restarts_between_tests(run, prepared)?;
        }
        if restarts {
            let restart = Restart {
                reset: true,
                only: &[],
                prefix,
            };
            let restarted = run.services.restart(run, &restart).await;
            restarted.map_err(|error| error.within("the restart between tests"))?;
        }
        self.open(run, "between_tests", "between_tests").await
    }

    /// Runs a test's command with its `during_test` hooks. If `watched`, the command is ended
    /// when a service goes down, because many clients wait for ever on a frozen server.
    pub(crate) async fn run_watched(
        &self,
        run: &TaskRun,
        id: &str,
        (host, command): (&Arc<dyn Host>, &Command),
        output: Output<'_>,
        watched: bool,
    ) -> Result<Watched> {
        let schedule = background::schedule(run, self)?;
        let (stop, over) = (run.cancel().child_token(), run.cancel().child_token());
        let (machines, mut command) = (Machines::of_cluster(run, host), command.clone());
        let profiler = run.context.profiler.as_ref();
        let observer = Observer::begin(machines, profiler, host, &mut command, run.cancel()).await;
        let test = async {
            let started = Instant::now();
            let ending = host.run(&command, output, &stop).await;
            over.cancel();
            (ending, started.elapsed())
        };
        let watch = async {
            if !watched {
                return Vec::new();
            }
            let faults = over.run_until_cancelled(run.services.watch(run)).await;
            faults.inspect(|_| stop.cancel()).unwrap_or_default()
        };
        // A hook may wait for the service that went down, so it ends with the command.
        let until_stop = run.with_cancel(stop.clone());
        let hooks = background::follow(&until_stop, schedule, id, &over);
        let observe = Box::pin(observer.watch(&over, run.cancel()));
        let ((mut ending, duration), mut faults, missed_hooks, (mut observed, warnings)) =
            tokio::join!(test, watch, hooks, observe);
        for service in run.services.iter() {
            observed.versions.extend(service.versions(&run.config));
        }
        if let (Some(fault), Ok(Ending::Cancelled)) = (faults.first_mut(), &ending) {
            fault.message = format!("perflane ended the test because {}", fault.message);
            ending = Ok(Ending::Exited(128 + Signal::SIGTERM as i32));
        }
        Ok(Watched {
            ending,
            duration,
            faults,
            missed_hooks,
            observed,
            warnings: warnings.iter().map(|text| run.redact(text)).collect(),
        })
    }

    /// Comes after each test, however it went.
    pub(crate) async fn after_test(&self, run: &TaskRun, prefix: &str) -> Result<()> {
        let closed = self.close(run, "post_test", prefix).await;
        let (cleanup, _timer) = run.with_grace(GRACE);
        closed.and(network_delays::restore(&cleanup).await)
    }
}

/// Collects the services' logs for an error that is in no test's reports.
async fn collect_after_error(run: &TaskRun, error: &Error, prefix: &str) {
    let (run, _timer) = run.with_grace(GRACE);
    if error.blame() != Blame::Cancelled {
        hooks::run_regardless(&run, "test_control.upon_error", prefix).await;
    }
    let target = run.reports().join(prefix);
    if let Err(error) = run.services.collect(&run, &target).await {
        tracing::warn!("{}", run.redact_error(error));
    }
}
