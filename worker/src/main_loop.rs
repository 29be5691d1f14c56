//! A worker from joining the fleet to leaving it: wait, claim, run, and wait again.

use std::sync::Arc;
use std::time::Duration;

use perflane_fleet::queue::{Delivery, Queue};
use perflane_fleet::records::{self, Activity, JobQueue};
use perflane_fleet::{Backoff, Claim, Fleet, Presence, retry_store};
use perflane_scheduler::JobId;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use crate::error::Error;
use crate::health::{Failure, Health};
use crate::heartbeat::{self, FleetState};
use crate::job::{JobEnd, JobRun, LastInputs, Loaded};
use crate::runner::Runner;
use crate::signals::{FINAL_WRITE_TIMEOUT, Signals};

const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(5);

/// Why a worker left without an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Idle,
    Drained,
}

pub struct Worker {
    pub fleet: Fleet,
    pub queue: Arc<dyn Queue>,
    pub record: records::Worker,
    pub runner: Box<dyn Runner>,
    pub signals: Signals,
}

/// A worker that has joined.
struct MainLoop {
    worker: Worker,
    presence: Arc<Presence>,
    fleet_state: watch::Receiver<FleetState>,
    health: Health,
    inputs: LastInputs,
}

enum Wakeup {
    Delivery(Box<dyn Delivery>),
    TearDown,
    IdleTooLong,
    Drain,
    Resubscribe,
}

impl Worker {
    pub async fn run(self) -> Result<Departure, Error> {
        let span = tracing::info_span!("worker", id = %self.record.id);
        self.join_and_run().instrument(span).await
    }

    async fn join_and_run(self) -> Result<Departure, Error> {
        let lanes = self.fleet.lanes().await?.ok_or(Error::NoLanes)?;
        for lane in self.record.only.iter().flatten() {
            lanes.settings.lane(lane)?;
        }
        let scaled = self
            .record
            .machine
            .as_ref()
            .map(|_| &lanes.settings.scaling_detail.labels);
        let labels = scaled
            .cloned()
            .unwrap_or_default()
            .with(&self.runner.labels());
        let presence = Presence::with_labels(self.fleet.clone(), self.record.clone(), &labels);
        let presence = Arc::new(presence);
        let (fleet_state, _heartbeat) = heartbeat::start(
            &self.fleet,
            &presence,
            lanes.into_record(),
            &self.signals.drain,
        )
        .await?;
        tracing::info!("joined the fleet");
        let mut main_loop = MainLoop {
            worker: self,
            presence,
            fleet_state,
            health: Health::default(),
            inputs: LastInputs::default(),
        };
        let departure = main_loop.run().await;
        // The lock is kept through the teardown, or the reaper would start removing the same hosts.
        main_loop.worker.signals.drain();
        main_loop.worker.runner.cool().await;
        let _ = timeout(FINAL_WRITE_TIMEOUT, main_loop.presence.leave()).await;
        departure
    }
}

impl MainLoop {
    async fn run(&mut self) -> Result<Departure, Error> {
        let mut idle_since = Instant::now();
        let mut outage = None;
        loop {
            match self.wait(idle_since, &mut outage).await {
                Wakeup::Delivery(delivery) => {
                    if let Some((claim, early)) = self.claim_and_load(delivery).await? {
                        self.work(claim, early).await?;
                        idle_since = Instant::now();
                    }
                }
                Wakeup::TearDown => {
                    self.set_activity(Activity::Resting).await;
                    self.worker.runner.cool().await;
                    self.set_activity(Activity::Idle).await;
                }
                Wakeup::IdleTooLong if self.retire().await? => return Ok(Departure::Idle),
                Wakeup::IdleTooLong => idle_since = Instant::now(),
                Wakeup::Drain => return Ok(Departure::Drained),
                Wakeup::Resubscribe => {}
            }
        }
    }

    async fn wait(
        &mut self,
        idle_since: Instant,
        outage: &mut Option<(String, Backoff)>,
    ) -> Wakeup {
        let Worker { record, queue, .. } = &self.worker;
        let subscription = |fleet_state: &FleetState| {
            let idle_timeout = fleet_state.lanes.settings.workers.idle_timeout;
            (
                fleet_state.queues_of(record, self.presence.abilities()),
                idle_timeout,
            )
        };
        let current = subscription(&self.fleet_state.borrow());
        let (queues, idle_timeout) = &current;
        let keep = self.worker.runner.warm().map(|(_, keep)| keep);
        let tear_down_at = idle_since + keep.unwrap_or_default().min(*idle_timeout);
        let take = async {
            let names: Vec<_> = queues.iter().map(JobQueue::name).collect();
            let error = match queue.take(&names).await {
                Ok(delivery) => {
                    *outage = None;
                    return Wakeup::Delivery(delivery);
                }
                Err(error) => error,
            };
            let (logged, backoff) = outage.get_or_insert_default();
            if *logged != error.to_string() {
                *logged = error.to_string();
                tracing::warn!("{error}; trying again until it answers");
            }
            backoff.pause().await;
            Wakeup::Resubscribe
        };
        tokio::select! {
            biased;
            () = self.worker.signals.drain.cancelled() => Wakeup::Drain,
            wakeup = take => wakeup,
            () = sleep_until(tear_down_at), if keep.is_some() => Wakeup::TearDown,
            () = sleep_until(idle_since + *idle_timeout), if !record.permanent => Wakeup::IdleTooLong,
            _ = self.fleet_state.wait_for(|new| subscription(new) != current) => Wakeup::Resubscribe,
        }
    }

    /// Reads the job's build meanwhile, as if the job had not been begun. That is given up if it
    /// fails or outlasts the claim.
    async fn claim_and_load(
        &self,
        delivery: Box<dyn Delivery>,
    ) -> Result<Option<(Claim, Option<Loaded>)>, Error> {
        let (job, mut early) = (delivery.ticket().job.clone(), None);
        let load = async {
            let load = self.inputs.load(
                &self.worker.fleet,
                (&job.build, job.start),
                &self.fleet_state,
            );
            early = load.await.ok();
            std::future::pending().await
        };
        let claim = tokio::select! {
            biased;
            never = load => never,
            claim = self.claim(delivery) => claim?,
        };
        Ok(claim.map(|claim| (claim, early)))
    }

    async fn claim(&self, delivery: Box<dyn Delivery>) -> Result<Option<Claim>, Error> {
        let (ticket, record) = (
            delivery.ticket().clone(),
            delivery.record().map(str::to_owned),
        );
        let claim = self
            .worker
            .signals
            .unless_aborted(self.presence.claim_with(&ticket, record.as_deref()));
        let mut claim = std::pin::pin!(claim);
        // The claim waits through an outage of the store, but the broker limits how long a delivery
        // may stay unacknowledged.
        let early = timeout(ACKNOWLEDGE_WITHIN, &mut claim).await;
        delivery.acknowledge();
        match early {
            Ok(claim) => claim,
            Err(_) => claim.await,
        }
    }

    async fn work(&mut self, claim: Claim, early: Option<Loaded>) -> Result<(), Error> {
        let job = claim.job().id.clone();
        let (fleet, signals) = (self.worker.fleet.clone(), self.worker.signals.clone());
        let id = self.presence.id().clone();
        let mut run = JobRun::new(&fleet, &id, claim, &self.fleet_state, &signals);
        match run
            .run(self.worker.runner.as_mut(), &mut self.inputs, early)
            .await?
        {
            JobEnd::Ran => self.health = Health::default(),
            JobEnd::Failed(failure) => {
                self.cool_unless_warm().await;
                self.stand_back(&job, *failure).await?;
            }
            JobEnd::Inconclusive => {}
        }
        let become_idle = async {
            self.cool_unless_warm().await;
            self.set_activity(Activity::Idle).await;
        };
        // The store then syncs the two writes together. To the scheduler, a worker is busy for as
        // long as a job names it.
        tokio::join!(run.end(), become_idle).0
    }

    async fn cool_unless_warm(&mut self) {
        if self.worker.runner.warm().is_none() {
            self.worker.runner.cool().await;
        }
    }

    /// Leaves the fleet if the failures are this worker's own, and otherwise lets another try.
    async fn stand_back(&mut self, job: &JobId, failure: Failure) -> Result<(), Error> {
        let queue = failure.queue.clone();
        self.health.note(failure);
        self.check_fitness().await?;
        self.set_activity(Activity::Resting).await;
        let rest = Health::rest(&self.worker.fleet, self.presence.id(), job, &queue);
        self.worker.signals.drain.run_until_cancelled(rest).await;
        self.check_fitness().await
    }

    async fn check_fitness(&self) -> Result<(), Error> {
        let (fleet, signals) = (&self.worker.fleet, &self.worker.signals);
        let unfit_by = retry_store(|| self.health.unfit_by(fleet, self.presence.id()));
        let Some(failure) = signals.unless_aborted(unfit_by).await? else {
            return Ok(());
        };
        let cause = format!("in build {}: {}", failure.build, failure.cause);
        let take_out = retry_store(|| self.presence.take_out(&cause));
        signals.unless_aborted(take_out).await?;
        Err(Error::Unfit)
    }

    /// Never overwrites `Draining`, or the leader would release jobs for a worker that is leaving.
    async fn set_activity(&self, activity: Activity) {
        let warm = self.worker.runner.warm().map(|(cluster, _)| cluster);
        let change = |worker: &mut records::Worker| {
            worker.warm.clone_from(&warm);
            if worker.activity != Activity::Draining {
                worker.activity = activity.clone();
            }
        };
        let tell = retry_store(|| self.presence.tell(change));
        self.worker.signals.drain.run_until_cancelled(tell).await;
    }

    async fn retire(&self) -> Result<bool, Error> {
        let floor = self
            .fleet_state
            .borrow()
            .lanes
            .settings
            .scaling
            .sizing()
            .min_workers;
        let retire = retry_store(|| self.presence.retire(floor as usize));
        let retired = self.worker.signals.drain.run_until_cancelled(retire).await;
        Ok(retired.transpose()?.unwrap_or(false))
    }
}
