//! The steps of a task, their order, and when each is due.
//!
//! The worker, `dsi all`, the single stages and plain tasks differ only in which steps they ask
//! for.

use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use super::cluster::Cluster;
use crate::base::error::{Blame, Error, Result};
use crate::base::outcome::{FailedCheck, TaskOutcome, TestResult};
use crate::base::stage::Stage;
use crate::config::bootstrap;
use crate::config::options::TaskOptions;
use crate::provider::context::Context;
use crate::runtime::task_run::{TaskRun, blocking};
use crate::services;
use crate::stages::{analysis, diagnostics, service_setup, test_control, workload_setup};

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Bootstrap,
    Provision,
    SystemSetup,
    /// Removes what an earlier task left on the hosts.
    ResetHosts,
    ShipFiles,
    WorkloadSetup,
    ServiceSetup,
    Tests,
    Diagnose,
    /// Stops the services and ends every process.
    Stop,
    Analysis,
    Teardown,
}

impl Step {
    const ALL: [Self; 12] = [
        Self::Bootstrap,
        Self::Provision,
        Self::SystemSetup,
        Self::ResetHosts,
        Self::ShipFiles,
        Self::WorkloadSetup,
        Self::ServiceSetup,
        Self::Tests,
        Self::Diagnose,
        Self::Stop,
        Self::Analysis,
        Self::Teardown,
    ];

    /// The stage by whose name users run or skip it.
    pub(super) fn stage(self) -> Option<Stage> {
        match self {
            Self::Bootstrap => Some(Stage::Bootstrap),
            Self::Provision => Some(Stage::InfrastructureProvisioning),
            Self::SystemSetup => Some(Stage::SystemSetup),
            Self::WorkloadSetup => Some(Stage::WorkloadSetup),
            Self::ServiceSetup => Some(Stage::SERVICE_SETUP),
            Self::Tests => Some(Stage::TestControl),
            Self::Analysis => Some(Stage::Analysis),
            Self::Teardown => Some(Stage::InfrastructureTeardown),
            Self::ResetHosts | Self::ShipFiles | Self::Diagnose | Self::Stop => None,
        }
    }
}

/// Who owns the hosts.
enum Hosts<'a> {
    /// The first step that needs them finds those of the work directory.
    Unknown,
    Own(Box<Cluster>),
    Lent(&'a mut Cluster),
}

/// The state of one task between its steps.
pub(super) struct Lifecycle<'a> {
    context: &'a Context,
    dir: &'a Path,
    options: &'a TaskOptions,
    /// Whether hosts and processes end with this process.
    supervised: bool,
    hosts: Hosts<'a>,
    run: Option<TaskRun>,
    /// When the first step that `options.timeout` limits began.
    started: Option<Instant>,
    hook_timeout: Option<Duration>,
    tested: bool,
    outcome: TaskOutcome,
}

impl<'a> Lifecycle<'a> {
    pub(super) fn new(
        context: &'a Context,
        dir: &'a Path,
        options: &'a TaskOptions,
        supervised: bool,
    ) -> Self {
        Self {
            context,
            dir,
            options,
            supervised,
            hosts: Hosts::Unknown,
            run: None,
            started: None,
            hook_timeout: None,
            tested: false,
            outcome: TaskOutcome::default(),
        }
    }

    /// On hosts that are provisioned already.
    pub(super) fn on(mut self, cluster: &'a mut Cluster) -> Self {
        self.hosts = Hosts::Lent(cluster);
        self
    }

    /// Limits each command of a hook in a task that declares services, where a hook may wait for
    /// a frozen server. Other tasks were released without this limit.
    pub(super) fn with_hook_timeout(mut self, limit: Option<Duration>) -> Self {
        self.hook_timeout = limit;
        self
    }

    /// Goes on with a task that is deployed.
    pub(super) fn resume(run: &'a TaskRun) -> Self {
        Self {
            run: Some(run.clone()),
            ..Self::new(&run.context, run.dir(), &run.options, true)
        }
    }

    /// Runs, in order, each step that is `wanted` and due.
    pub(super) async fn advance(&mut self, wanted: impl Fn(Step) -> bool + Send) {
        for step in Step::ALL {
            if wanted(step) && self.is_due(step) {
                let done = self.perform(step).await;
                self.note(done);
            }
        }
    }

    /// Keeps the first error, without secrets.
    pub(super) fn note(&mut self, done: Result<()>) {
        self.outcome.note(done.map_err(|error| match &self.run {
            Some(run) => run.redact_error(error),
            None => error,
        }));
    }

    /// After an error, only the steps that keep evidence and clean up are due.
    fn is_due(&self, step: Step) -> bool {
        let error = self.outcome.error.as_ref();
        let is_skipped = step.stage().is_some_and(|stage| !self.options.runs(stage));
        match step {
            // If it is skipped, it finds the hosts that exist.
            Step::Provision => error.is_none(),
            _ if is_skipped => false,
            Step::Diagnose | Step::Stop => self.run.is_some(),
            Step::Analysis => {
                self.options.runs(Stage::TestControl)
                    && error.is_none_or(|error| self.tested && error.blame() == Blame::Test)
            }
            Step::Teardown => true,
            _ => error.is_none(),
        }
    }

    /// Boxed, so that each caller's future stays small.
    fn perform(&mut self, step: Step) -> BoxFuture<'_, Result<()>> {
        let (context, dir, options) = (self.context, self.dir, self.options);
        Box::pin(async move {
            match step {
                Step::Bootstrap => {
                    let lay_out = async { Ok(bootstrap::run(dir, &context.library, None)?) };
                    context.stage(Stage::Bootstrap, lay_out).await
                }
                Step::Provision => {
                    let cluster = Cluster::obtain(context, dir, options, self.supervised).await?;
                    self.hosts = Hosts::Own(Box::new(cluster));
                    Ok(())
                }
                Step::SystemSetup => self.cluster().await?.tune(context, dir, options).await,
                Step::ResetHosts => self.cluster().await?.reset(context, dir).await,
                Step::ShipFiles | Step::WorkloadSetup | Step::ServiceSetup | Step::Tests => {
                    self.perform_in_time(step).await
                }
                Step::Diagnose => {
                    diagnostics::record(&self.run().await?).await;
                    Ok(())
                }
                Step::Stop => {
                    let run = self.run().await?;
                    let stopped = service_setup::stop(&run).await;
                    run.end_processes().await.and(stopped)
                }
                Step::Analysis => {
                    let checks = context.stage(Stage::Analysis, analyse(context, dir));
                    self.outcome.failed_checks = checks.await?;
                    Ok(())
                }
                Step::Teardown => match std::mem::replace(&mut self.hosts, Hosts::Unknown) {
                    Hosts::Own(cluster) => cluster.teardown(context).await,
                    Hosts::Unknown | Hosts::Lent(_) => Ok(()),
                },
            }
        })
    }

    /// The steps that share the task's timeout.
    async fn perform_in_time(&mut self, step: Step) -> Result<()> {
        let run = self.run().await?;
        let spent = self.started.get_or_insert_with(Instant::now).elapsed();
        let left = |limit: Duration| limit.saturating_sub(spent);
        let (run, _timer) = &run.with_timeout(self.options.timeout.map(left));
        let work = async {
            match step {
                Step::WorkloadSetup => workload_setup::run(run).await,
                Step::ServiceSetup => service_setup::run(run).await,
                Step::Tests => {
                    self.tested = true;
                    test_control::run(&run.reloaded()?, &mut self.outcome.tests).await
                }
                _ => workload_setup::ship_files(run).await,
            }
        };
        let done = match step.stage() {
            Some(stage) => {
                let name = stage.name_in(run.dir());
                run.context.stage_named(stage, name, work).await
            }
            None => work.await,
        };
        done.map_err(|error| run.as_timeout(error))
    }

    async fn cluster(&mut self) -> Result<&mut Cluster> {
        if matches!(self.hosts, Hosts::Unknown) {
            let cluster = Cluster::attach(self.context, self.dir, self.supervised).await?;
            self.hosts = Hosts::Own(Box::new(cluster));
        }
        match &mut self.hosts {
            Hosts::Own(cluster) => Ok(cluster),
            Hosts::Lent(cluster) => Ok(cluster),
            Hosts::Unknown => unreachable!("the hosts were attached above"),
        }
    }

    /// The task on its hosts, which are attached now if no step has needed them yet.
    pub(super) async fn run(&mut self) -> Result<TaskRun> {
        if let Some(run) = &self.run {
            return Ok(run.clone());
        }
        let (context, dir, options) = (self.context, self.dir, self.options);
        let mut run = self.cluster().await?.run(context, dir, options)?;
        run.hook_timeout = self.hook_timeout.filter(|_| run.config.has_service_setup());
        Ok(self.run.insert(run).clone())
    }

    /// The task as the steps so far have left it, or their first error.
    pub(super) async fn checked_run(&mut self) -> Result<TaskRun> {
        match &self.outcome.error {
            Some(error) => Err(error.clone()),
            None => self.run().await?.reloaded(),
        }
    }

    /// The hosts that [`Step::Provision`] made, if it did, and the first error.
    pub(super) fn into_cluster(self) -> (Option<Cluster>, Option<Error>) {
        match self.hosts {
            Hosts::Own(cluster) => (Some(*cluster), self.outcome.error),
            Hosts::Unknown | Hosts::Lent(_) => (None, self.outcome.error),
        }
    }

    pub(super) fn into_outcome(self) -> TaskOutcome {
        self.outcome
    }

    /// The outcome of a whole task, in which the tests that never started are `Skipped`.
    pub(super) fn into_task_outcome(mut self) -> TaskOutcome {
        let ids = self.run.and_then(|run| run.config.run_ids().ok());
        let unrun = ids.into_iter().flatten().skip(self.outcome.tests.len());
        self.outcome.tests.extend(unrun.map(TestResult::skipped));
        self.outcome
    }
}

async fn analyse(context: &Context, dir: &Path) -> Result<Vec<FailedCheck>> {
    let config = context.config(dir)?;
    let checks = services::checks(&config);
    let verdict = blocking(move || Ok(analysis::run(&config, &checks)?)).await?;
    let failed = verdict.failed.into_iter().map(|check| FailedCheck {
        name: check.test_file,
        evidence: check.log_raw,
    });
    Ok(failed.collect())
}
