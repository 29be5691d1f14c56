//! One claimed job: its units in order, each set up, run and recorded.

mod failure;
mod load;
mod pairs;
mod progress;
mod retries;
mod samples;

use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_fleet::records::{Archive, Build, PlannedUnit, TestDetail, UnitResult};
use perflane_fleet::{Claim, Error as FleetError, Fleet, Token, now, retry_store};
use perflane_scheduler::{Lane, WorkerId};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::load::DetailedInputs;
pub(crate) use self::load::{LastInputs, Loaded};
use crate::error::Error;
use crate::health::Failure;
use crate::heartbeat::FleetState;
use crate::live_logs::LiveLogs;
use crate::runner::{Assignment, Outcome, Runner, UnitProgress, Warmth};
use crate::signals::Signals;

/// A warm worker tells that its set-up is over only once the unit has lasted this long.
const BRIEF: Duration = Duration::from_millis(20);

/// How a job ended, as far as that shows whether the worker is healthy.
pub(crate) enum JobEnd {
    Ran,
    Failed(Box<Failure>),
    Inconclusive,
}

/// One run of a unit, or its set-up if that failed.
struct Attempt {
    outcome: Outcome,
    was_set_up: bool,
    details: Vec<TestDetail>,
}

impl Attempt {
    /// Whether its result is that of its tests.
    fn has_run(&self) -> bool {
        self.was_set_up && !self.outcome.spoiled
    }
}

pub(crate) struct JobRun<'a> {
    fleet: &'a Fleet,
    worker: &'a WorkerId,
    signals: &'a Signals,
    claim: Claim,
    fleet_state: watch::Receiver<FleetState>,
    /// The notice count at the last check for a cancel or a lost claim.
    checked_at_count: u64,
    /// Ends the current unit: the build is cancelled, the claim is lost or the worker must stop.
    cancel: CancellationToken,
    /// The plan from the position `ahead_from` on, as far as it has been read.
    ahead: Vec<PlannedUnit>,
    ahead_from: u32,
    /// What its units shared, once they have run.
    archive: Option<Archive>,
    /// A task for which no other worker is going to find the program either.
    lacks_everywhere: Option<u32>,
}

/// What stays the same through a job.
struct JobContext {
    build: Build,
    inputs: Arc<DetailedInputs>,
    claim: Token,
    cancel: CancellationToken,
    glimpse: watch::Sender<UnitProgress>,
    logs: LiveLogs,
}

impl<'a> JobRun<'a> {
    pub(crate) fn new(
        fleet: &'a Fleet,
        worker: &'a WorkerId,
        claim: Claim,
        fleet_state: &watch::Receiver<FleetState>,
        signals: &'a Signals,
    ) -> Self {
        Self {
            fleet,
            worker,
            signals,
            claim,
            checked_at_count: fleet_state.borrow().notice_count,
            fleet_state: fleet_state.clone(),
            cancel: signals.abort.child_token(),
            ahead: Vec::new(),
            ahead_from: 0,
            archive: None,
            lacks_everywhere: None,
        }
    }

    /// [`JobRun::end`] must follow.
    pub(crate) async fn run(
        &mut self,
        runner: &mut dyn Runner,
        inputs: &mut LastInputs,
        early: Option<Loaded>,
    ) -> Result<JobEnd, Error> {
        let id = self.claim.job().id.clone();
        tracing::info!("took job {id}");
        match self.run_units(runner, inputs, early).await {
            Err(Error::Fleet(error)) => {
                self.signals.unless_aborted(self.end_build(&error)).await?;
                Ok(JobEnd::Inconclusive)
            }
            outcome => outcome,
        }
    }

    /// Every other worker would fail to read the build's records too.
    async fn end_build(&mut self, error: &FleetError) -> Result<(), FleetError> {
        // A failover that has lost the plan has also lost the claim.
        if !self.claim.refresh().await? {
            return Ok(());
        }
        let (id, reason) = (&self.claim.job().id, error.to_string());
        tracing::error!("job {id} cannot run: {reason}");
        if !retry_store(|| self.fleet.repair_after(error)).await? {
            retry_store(|| self.fleet.cancel(&id.build, &reason)).await?;
        }
        Ok(())
    }

    /// Does nothing if the job was handed back or taken away.
    pub(crate) async fn end(&mut self) -> Result<(), Error> {
        let end = self.claim.end(self.archive.as_ref());
        self.signals.unless_aborted(end).await
    }

    async fn run_units(
        &mut self,
        runner: &mut dyn Runner,
        inputs: &mut LastInputs,
        early: Option<Loaded>,
    ) -> Result<JobEnd, Error> {
        let Some(context) = self.load(inputs, early).await? else {
            return Ok(JobEnd::Inconclusive);
        };
        let (mut end, mut last) = (JobEnd::Inconclusive, None);
        while self.may_go_on().await? {
            let planned = last.insert(self.current().await?);
            let Some(mut attempt) = self.attempt(runner, &context, planned, 0).await? else {
                break;
            };
            if self.waits_for_quota(runner, &context, planned).await {
                // Ending the claim costs no attempt, and a worker that has such hosts may take it.
                return Ok(JobEnd::Inconclusive);
            }
            let elsewhere = self.goes_elsewhere(&context, planned, &attempt).await?;
            if elsewhere || !attempt.has_run() {
                let shared = runner.collect(&self.assign(&context, planned)).await;
                let result = &mut attempt.outcome.result;
                result.archive = result.archive.take().or(shared);
                return self.fail(&context, attempt, elsewhere).await;
            }
            let Some(attempt) = self.retry(runner, &context, planned, attempt).await? else {
                break;
            };
            self.record(&attempt.outcome.result, &attempt.details)
                .await?;
            end = JobEnd::Ran;
        }
        if let Some(planned) = &last {
            let path = runner.collect(&self.assign(&context, planned)).await;
            self.archive = path.map(|path| Archive {
                task: planned.unit.task,
                worker: self.worker.clone(),
                path,
            });
        }
        Ok(end)
    }

    /// Sets a unit up and runs it, after `retry` runs in which it failed.
    async fn attempt(
        &mut self,
        runner: &mut dyn Runner,
        context: &JobContext,
        planned: &PlannedUnit,
        retry: u32,
    ) -> Result<Option<Attempt>, Error> {
        let mut unit = self.assign(context, planned);
        unit.retry = retry;
        let pairing = context.inputs.detail.pairing.as_ref();
        if let Some(pairing) = pairing.filter(|_| unit.task().runs_in_pairs()) {
            return self
                .run_pairs(runner, context, planned, pairing, retry)
                .await;
        }
        let set_up = self.set_up(runner, &unit).await?;
        self.run_after(set_up, runner, &unit).await
    }

    /// None if the unit gets no result, as the job was taken away or the worker must stop.
    async fn run_after(
        &mut self,
        set_up: Result<(), Box<Outcome>>,
        runner: &mut dyn Runner,
        unit: &Assignment<'_>,
    ) -> Result<Option<Attempt>, Error> {
        let (outcome, was_set_up) = match set_up {
            Ok(()) if !self.claim.is_held() || self.cancel.is_cancelled() => return Ok(None),
            Ok(()) => (self.run_unit(runner, unit).await?, true),
            Err(outcome) => (*outcome, false),
        };
        let cut_short = outcome.result.tests.iter().any(|t| !t.status.is_green());
        if self.signals.abort.is_cancelled() && cut_short {
            return Ok(None);
        }
        Ok(Some(Attempt {
            outcome,
            was_set_up,
            details: runner.take_details(),
        }))
    }

    async fn run_unit(
        &mut self,
        runner: &mut dyn Runner,
        unit: &Assignment<'_>,
    ) -> Result<Outcome, Error> {
        let mut run = runner.run(unit);
        if self.is_setting_up() {
            if let Ok(outcome) = tokio::time::timeout(BRIEF, &mut run).await {
                return Ok(outcome);
            }
            // A write is never given up half-way, or the next would take its effect for its own.
            let write = self.claim.set_up(unit.planned.unit.task, None);
            let mut write = std::pin::pin!(self.signals.unless_aborted(write));
            tokio::select! {
                outcome = &mut run => return write.await.map(|()| outcome),
                written = &mut write => if let Err(error) = written {
                    run.await;
                    return Err(error);
                },
            }
        }
        Ok(self.watched(unit, run).await)
    }

    fn is_setting_up(&self) -> bool {
        self.claim.job().holder().is_some_and(|h| h.setting_up)
    }

    async fn may_go_on(&mut self) -> Result<bool, Error> {
        self.signals.unless_aborted(self.check_claim()).await?;
        let stopped = self.cancel.is_cancelled() || self.signals.drain.is_cancelled();
        Ok(self.claim.is_held() && self.claim.job().has_units() && !stopped)
    }

    async fn check_claim(&mut self) -> Result<(), FleetError> {
        let notice_count = self.fleet_state.borrow().notice_count;
        if notice_count == self.checked_at_count {
            return Ok(());
        }
        let id = self.claim.job().id.clone();
        let build = retry_store(|| self.fleet.build_or_stand_in(&id.build)).await?;
        let cancelled = build.is_none_or(|b| b.cancelled.is_some() || b.ended.is_some());
        if !self.claim.refresh().await? || cancelled {
            let why = if cancelled { "cancelled" } else { "revoked" };
            tracing::info!("job {id} is {why}");
            self.cancel.cancel();
        }
        self.checked_at_count = notice_count;
        Ok(())
    }

    async fn current(&mut self) -> Result<PlannedUnit, Error> {
        let job = self.claim.job();
        loop {
            let offset = job.next.checked_sub(self.ahead_from);
            if let Some(planned) = offset.and_then(|offset| self.ahead.get(offset as usize)) {
                return Ok(planned.clone());
            }
            let read = retry_store(|| self.fleet.plan_from(&job.id.build, job.next));
            (self.ahead, self.ahead_from) = (self.signals.unless_aborted(read).await?, job.next);
        }
    }

    fn assign<'s>(&self, context: &'s JobContext, planned: &'s PlannedUnit) -> Assignment<'s>
    where
        'a: 's,
    {
        let lanes = &self.fleet_state.borrow().lanes;
        let lane = lanes.served().find(|lane| lane.name == context.build.lane);
        let by_lane = lane.map_or_else(|| Lane::new("").timeout, |lane| lane.timeout);
        let task = &context.inputs.record.tasks[planned.unit.task as usize];
        context.glimpse.send_replace(UnitProgress::default());
        context.logs.clear();
        Assignment {
            worker: self.worker,
            build: &context.build,
            inputs: &context.inputs.record,
            detail: context.inputs.detail.task(planned.unit.task),
            planned,
            claim: &context.claim,
            timeout: task.timeout.unwrap_or(by_lane),
            reuse_hosts: lanes.settings.workers.reuse_hosts,
            cancel: &context.cancel,
            glimpse: &context.glimpse,
            logs: &context.logs,
            build_detail: &context.inputs.detail,
            turn: None,
            retry: 0,
        }
    }

    async fn set_up(
        &mut self,
        runner: &mut dyn Runner,
        unit: &Assignment<'_>,
    ) -> Result<Result<(), Box<Outcome>>, Error> {
        let (started_at, started) = (now(), Instant::now());
        let cold = match self.watched(unit, runner.set_up(unit)).await {
            Ok(warmth) => (warmth == Warmth::Cold).then(|| (started_at, started.elapsed())),
            Err(outcome) => return Ok(Err(outcome)),
        };
        if cold.is_some() || (self.is_setting_up() && started.elapsed() > BRIEF) {
            let task = unit.planned.unit.task;
            self.signals
                .unless_aborted(self.claim.set_up(task, cold))
                .await?;
        }
        Ok(Ok(()))
    }

    async fn record(&mut self, result: &UnitResult, details: &[TestDetail]) -> Result<(), Error> {
        self.signals
            .unless_aborted(self.claim.record_detailed(result, details))
            .await
    }
}
