//! Runs units through the stages, and keeps hosts and set-ups between them.

mod batch;
mod batch_run;
mod binary;
mod build_script;
mod dsi_task;
mod keep;
mod machine;
mod plain;
mod quota;
mod reading;
mod reports;
mod saved_setup;
mod scratch;
mod sides;
mod work_dir;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use perflane_dsi::{Blame, Cluster, Context, Error, Event, Profiler, Result};
use perflane_fleet::artifacts::{ArtifactPath, Artifacts};
use perflane_fleet::records::{
    Abilities, Machine, RunNumber, TestDetail, TestResult, TestStatus, UnitResult,
};
use perflane_fleet::{Fleet, now};
use perflane_scheduler::{ClusterKey, Labels};

use self::binary::HeldBinaries;
pub(crate) use self::keep::tail_of;
use self::plain::Session;
use self::quota::QuotaWaits;
use self::scratch::Scratch;
use self::work_dir::WorkDir;
use crate::runner::{
    Assignment, Outcome, Runner, Shortage, UnitProgress, Warmth, is_sound, quarantine_of,
};

/// Another job of the same task comes at once or not at all, and `setup` may have left servers.
const KEEP_SESSION: Duration = Duration::from_secs(3);

pub struct StageRunner {
    fleet: Fleet,
    artifacts: Artifacts,
    context: Context,
    labels: Labels,
    scratch: Scratch,
    binaries: HeldBinaries,
    hosts: Option<Hosts>,
    session: Option<Session>,
    /// In a paired task, the session of the side whose turn it is not.
    other_side: Option<Session>,
    /// Empty until it is needed.
    own_machine: Vec<Machine>,
    /// Of the tests of the unit that ran last.
    details: Vec<TestDetail>,
    quota: QuotaWaits,
}

struct Hosts {
    cluster: Cluster,
    key: ClusterKey,
    /// The limit on the secrets of the builds that have used them, which may have left some there.
    secrets: Option<Vec<String>>,
    /// False once a failure may have left something on them.
    reusable: bool,
    /// Empty until they are needed.
    machines: Vec<Machine>,
}

impl StageRunner {
    /// Work directories are made below `work`, which workers may share.
    pub async fn new(
        fleet: Fleet,
        artifacts: Artifacts,
        context: Context,
        work: &Path,
    ) -> io::Result<Self> {
        perflane_dsi::sweep(&context.cache_dir).await;
        Ok(Self {
            scratch: Scratch::new(work, &context.owner)?,
            binaries: HeldBinaries::default(),
            fleet,
            artifacts,
            context,
            labels: Labels::NONE,
            hosts: None,
            session: None,
            other_side: None,
            own_machine: Vec::new(),
            details: Vec::new(),
            quota: QuotaWaits::default(),
        })
    }

    /// Gives its worker these labels too.
    #[must_use]
    pub fn with_labels(self, labels: Labels) -> Self {
        Self { labels, ..self }
    }

    /// The context for a step of `unit` in `dir`, whose progress it shows.
    fn context(&self, unit: &Assignment<'_>, dir: &Path) -> Context {
        let (glimpse, dir) = (unit.glimpse.clone(), dir.to_owned());
        let (logs, run) = (unit.logs.clone(), RunNumber::new(unit.retry, 0));
        let mut context = self.context.clone();
        context.cancel = unit.cancel.clone();
        context
            .allowed_secrets
            .clone_from(&unit.build_detail.secrets);
        context.metric_rules.clone_from(&unit.detail.metrics);
        let profiler = unit.detail.profiler.clone();
        let profiler = profiler.map_or(Profiler::Perf, Profiler::Command);
        context.profiler = unit.build_detail.profile.then_some(profiler);
        context.progress = Arc::new(move |event| match event {
            Event::StageStarted(stage) => drop(glimpse.send_replace(UnitProgress {
                stage: Some(stage.name_in(&dir).to_owned()),
                ..UnitProgress::default()
            })),
            Event::TestStarted { id, log } => glimpse.send_modify(|glimpse| {
                let log = dir.join(log);
                logs.begin_test(&log, run, &id);
                (glimpse.test, glimpse.log) = (Some(id), Some(log));
            }),
            _ => {}
        });
        context
    }

    fn has_hosts(&self, key: &ClusterKey, unit: &Assignment<'_>) -> bool {
        let hosts = self.hosts.as_ref();
        hosts.is_some_and(|hosts| {
            hosts.reusable && hosts.key == *key && hosts.secrets == unit.build_detail.secrets
        })
    }

    /// Whether another worker would run the unit on other machines. On EC2 it would start the same
    /// kind of instance.
    fn owns_hosts(&self, unit: &Assignment<'_>) -> bool {
        let is_on_ec2 =
            unit.task().hardware.is_some() && unit.detail.requires.get(Abilities::EC2).is_some();
        !is_on_ec2 || self.context.hosts_file.is_some()
    }

    fn hosts(&mut self) -> Result<&mut Hosts> {
        let missing = || Error::infrastructure("the worker has no hosts for this task");
        self.hosts.as_mut().ok_or_else(missing)
    }

    async fn release_hosts(&mut self) {
        if let Some(hosts) = self.hosts.take()
            && let Err(error) = hosts.cluster.teardown(&self.context).await
        {
            tracing::error!("{error}");
        }
    }

    /// Replaces whatever is set up by what `unit` needs. On a failure, `result` has its evidence.
    async fn set_up_cold(&mut self, unit: &Assignment<'_>, result: &mut UnitResult) -> Result<()> {
        self.end_session().await;
        self.end_other_side(Some(unit)).await;
        let wanted = unit.task().hardware.as_ref();
        if !wanted.is_some_and(|key| self.has_hosts(key, unit)) {
            self.release_hosts().await;
            if wanted.is_some() && unit.turn.is_some_and(|turn| turn.is_second) {
                let cause = "the hosts of the pair's first run cannot be used again";
                return Err(Error::infrastructure(cause));
            }
        }
        let dir = WorkDir::lay_out(self, unit, result).await?;
        if let Some(key) = wanted.filter(|_| self.hosts.is_none()) {
            let context = self.context(unit, &dir.path);
            let limit = quota::limit(&context, &dir.path)?;
            let provisioned = Cluster::provision(&context, &dir.path, &dir.options).await;
            let waits = self
                .quota
                .note(&unit.build.id, provisioned.as_ref().err(), limit);
            if provisioned.is_err() && !waits {
                result.archive = self.keep_archive(unit, &dir.path).await.ok();
            }
            self.hosts = Some(Hosts {
                cluster: provisioned?,
                key: key.clone(),
                secrets: unit.build_detail.secrets.clone(),
                reusable: true,
                machines: Vec::new(),
            });
        }
        match &unit.task().script {
            Some(script) => self.begin_session(unit, script, dir, result).await,
            None => Ok(()),
        }
    }

    /// Ends a step. An `error` becomes the fate of all the unit's tests.
    fn outcome(
        &mut self,
        unit: &Assignment<'_>,
        mut result: UnitResult,
        step: Result<()>,
    ) -> Outcome {
        let blame = step.as_ref().err().map(Error::blame);
        let blame = blame.map(|b| {
            if unit.cancel.is_cancelled() {
                Blame::Cancelled
            } else {
                b
            }
        });
        if let (Err(error), Some(blame)) = (step, blame) {
            for test in &mut result.tests {
                test.status = status_for(blame);
                test.message = Some(error.to_string());
            }
            self.session.iter_mut().for_each(|s| s.reusable = false);
        }
        if !(is_sound(&result) || pairs_go_on(unit, &result)) || !unit.reuse_hosts {
            self.hosts.iter_mut().for_each(|h| h.reusable = false);
        }
        let spoiled = blame == Some(Blame::Infrastructure);
        Outcome { result, spoiled }
    }
}

/// Whether only tests in quarantine have failed in a pair, whose other run needs the same hosts.
fn pairs_go_on(unit: &Assignment<'_>, result: &UnitResult) -> bool {
    let is_quarantined = quarantine_of(unit.detail);
    let is_excused =
        |test: &TestResult| test.status == TestStatus::Failed && is_quarantined(&test.name);
    unit.turn.is_some()
        && result
            .tests
            .iter()
            .all(|test| test.status.is_green() || is_excused(test))
        && result
            .failed_checks
            .iter()
            .all(|check| is_quarantined(&check.name))
}

fn status_for(blame: Blame) -> TestStatus {
    match blame {
        Blame::Test => TestStatus::Failed,
        Blame::Input | Blame::Infrastructure => TestStatus::Error,
        Blame::Cancelled => TestStatus::Cancelled,
    }
}

#[async_trait]
impl Runner for StageRunner {
    fn labels(&self) -> Labels {
        let (cloud, hosts) = (&self.context.cloud, &self.context.hosts_file);
        Abilities::for_ec2(cloud.is_some(), hosts.is_some()).with(&self.labels)
    }

    async fn set_up(&mut self, unit: &Assignment<'_>) -> Result<Warmth, Box<Outcome>> {
        let task = unit.task();
        if unit.turn.is_some() {
            self.turn_to_side(unit).await;
        }
        let ready = match (&task.script, &self.session) {
            (Some(_), Some(session)) => session.reusable && session.key == task.cluster,
            (None, None) => self.has_hosts(&task.cluster, unit),
            _ => false,
        };
        if ready {
            return Ok(Warmth::Warm);
        }
        let mut result = unit.unjudged(TestStatus::Error, "");
        match self.set_up_cold(unit, &mut result).await {
            Ok(()) => Ok(Warmth::Cold),
            failed => Err(Box::new(self.outcome(unit, result, failed))),
        }
    }

    fn take_shortage(&mut self) -> Option<Shortage> {
        self.quota.take_shortage()
    }

    async fn run(&mut self, unit: &Assignment<'_>) -> Outcome {
        let mut result = unit.unjudged(TestStatus::Error, "");
        let (started_at, started) = (now(), Instant::now());
        let step = match &unit.task().script {
            Some(script) => self.run_plain(unit, script, &mut result).await,
            None => self.run_dsi_task(unit, &mut result).await,
        };
        (result.started_at, result.took) = (started_at, started.elapsed());
        self.note_machines(&result).await;
        self.outcome(unit, result, step)
    }

    fn take_details(&mut self) -> Vec<TestDetail> {
        std::mem::take(&mut self.details)
    }

    async fn collect(&mut self, last: &Assignment<'_>) -> Option<ArtifactPath> {
        let collected = self.collect_session(last).await;
        collected
            .inspect_err(|error| tracing::error!("the job's files are not kept: {error}"))
            .ok()?
    }

    fn warm(&self) -> Option<(ClusterKey, Duration)> {
        match (&self.session, &self.hosts) {
            (Some(session), _) => session
                .reusable
                .then(|| (session.key.clone(), KEEP_SESSION)),
            (None, Some(hosts)) => hosts.reusable.then(|| (hosts.key.clone(), Duration::MAX)),
            (None, None) => None,
        }
    }

    async fn cool(&mut self) {
        self.end_session().await;
        self.end_other_side(None).await;
        self.release_hosts().await;
        self.binaries = HeldBinaries::default();
        self.scratch.clear(None);
        self.scratch.remove_abandoned();
    }
}
