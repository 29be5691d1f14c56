//! A worker from joining the fleet to leaving it: wait, claim, run, and wait again.

use std::sync::Arc;
use std::time::Duration;

use perflane_fleet::lanes::UnknownLane;
use perflane_fleet::queue::{Delivery, Queue};
use perflane_fleet::records::{self, Activity};
use perflane_fleet::{Backoff, Claim, Fleet, Presence, persist};
use perflane_scheduler::LaneName;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use crate::health::Health;
use crate::job::{JobEnd, JobRun, LastInputs};
use crate::lookout::{self, Outlook};
use crate::recent::RecentLanes;
use crate::runner::Runner;
use crate::signals::{LAST_WORDS_WITHIN, Signals};

const LONGEST_LOAN: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Lane(#[from] UnknownLane),
    #[error("the fleet has no lanes yet; start a dispatcher first")]
    NoLanes,
    #[error(transparent)]
    Fleet(#[from] perflane_fleet::Error),
    #[error("stopped while the store did not answer; the leader will take back this worker's job")]
    Unheard,
    #[error("this worker keeps failing at what other workers can run, so it has left the fleet")]
    Unfit,
}

/// Why a worker left in good order.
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
struct Life {
    worker: Worker,
    presence: Arc<Presence>,
    outlook: watch::Receiver<Outlook>,
    health: Health,
    inputs: LastInputs,
    recent: RecentLanes,
}

enum Woken {
    Delivery(Box<dyn Delivery>),
    Cool,
    IdleTooLong,
    Drain,
    LookAgain,
}

impl Worker {
    pub async fn run(self) -> Result<Departure, Error> {
        let span = tracing::info_span!("worker", id = %self.record.id);
        self.join_and_live().instrument(span).await
    }

    async fn join_and_live(self) -> Result<Departure, Error> {
        let lanes = self.fleet.lanes().await?.ok_or(Error::NoLanes)?;
        for lane in self.record.only.iter().flatten() {
            lanes.settings.lane(lane)?;
        }
        let presence = Arc::new(Presence::new(self.fleet.clone(), self.record.clone()));
        let (outlook, _lookout) = lookout::start(
            &self.fleet,
            &presence,
            lanes.into_record(),
            &self.signals.drain,
        )
        .await?;
        tracing::info!("joined the fleet");
        let mut life = Life {
            worker: self,
            presence,
            outlook,
            health: Health::default(),
            inputs: LastInputs::default(),
            recent: RecentLanes::default(),
        };
        let departure = life.live().await;
        // The lock is kept through the teardown, or the reaper would go for the same hosts.
        life.worker.signals.drain();
        life.worker.runner.cool().await;
        let _ = timeout(LAST_WORDS_WITHIN, life.presence.leave()).await;
        departure
    }
}

impl Life {
    async fn live(&mut self) -> Result<Departure, Error> {
        let mut idle_since = Instant::now();
        let mut outage = None;
        loop {
            match self.wait(idle_since, &mut outage).await {
                Woken::Delivery(delivery) => {
                    if let Some(claim) = self.claim(delivery).await? {
                        self.work(claim).await?;
                        idle_since = Instant::now();
                    }
                }
                Woken::Cool => {
                    self.tell(Activity::Resting).await;
                    self.worker.runner.cool().await;
                    self.tell(Activity::Idle).await;
                }
                Woken::IdleTooLong if self.retire().await? => return Ok(Departure::Idle),
                Woken::IdleTooLong => idle_since = Instant::now(),
                Woken::Drain => return Ok(Departure::Drained),
                Woken::LookAgain => {}
            }
        }
    }

    async fn wait(&mut self, idle_since: Instant, outage: &mut Option<(String, Backoff)>) -> Woken {
        let Worker { record, queue, .. } = &self.worker;
        let terms = |outlook: &Outlook| {
            let served = outlook.lanes.served().map(|lane| lane.name.clone());
            let ours = |lane: &LaneName| record.only.as_ref().is_none_or(|o| o.contains(lane));
            let lanes: Vec<_> = served.filter(ours).collect();
            (lanes, outlook.lanes.settings.workers.idle_timeout)
        };
        let current = terms(&self.outlook.borrow());
        let (lanes, idle_timeout) = &current;
        let keep = self.worker.runner.warm().map(|(_, keep)| keep);
        let cool_at = idle_since + keep.unwrap_or_default().min(*idle_timeout);
        let take = async {
            let error = match self.recent.take(queue.as_ref(), lanes).await {
                Ok(delivery) => {
                    *outage = None;
                    return Woken::Delivery(delivery);
                }
                Err(error) => error,
            };
            let (said, backoff) = outage.get_or_insert_default();
            if *said != error.to_string() {
                *said = error.to_string();
                tracing::warn!("{error}; trying again until it answers");
            }
            backoff.pause().await;
            Woken::LookAgain
        };
        tokio::select! {
            biased;
            () = self.worker.signals.drain.cancelled() => Woken::Drain,
            woken = take => woken,
            () = sleep_until(cool_at), if keep.is_some() => Woken::Cool,
            () = sleep_until(idle_since + *idle_timeout), if !record.permanent => Woken::IdleTooLong,
            _ = self.outlook.wait_for(|outlook| terms(outlook) != current) => Woken::LookAgain,
        }
    }

    async fn claim(&self, delivery: Box<dyn Delivery>) -> Result<Option<Claim>, Error> {
        let ticket = delivery.ticket().clone();
        let claim = self.worker.signals.patiently(self.presence.claim(&ticket));
        let mut claim = std::pin::pin!(claim);
        // While the store is away the claim waits, but the delivery must not.
        let early = timeout(LONGEST_LOAN, &mut claim).await;
        delivery.acknowledge();
        match early {
            Ok(claim) => claim,
            Err(_) => claim.await,
        }
    }

    async fn work(&mut self, claim: Claim) -> Result<(), Error> {
        let job = claim.job().id.clone();
        self.recent.note(&claim.job().lane);
        let Worker {
            fleet,
            runner,
            signals,
            ..
        } = &mut self.worker;
        let run = JobRun::new(fleet, self.presence.id(), claim, &self.outlook, signals);
        let end = run.run(runner.as_mut(), &mut self.inputs).await?;
        if runner.warm().is_none() {
            runner.cool().await;
        }
        match end {
            JobEnd::Ran => self.health = Health::default(),
            JobEnd::Spoiled { unit } => {
                let (fleet, signals) = (&self.worker.fleet, &self.worker.signals);
                self.health.note_failure(&job, unit);
                if signals
                    .patiently(persist(|| self.health.is_unfit(fleet)))
                    .await?
                {
                    return Err(Error::Unfit);
                }
                self.tell(Activity::Resting).await;
                let rest = Health::rest(fleet, self.presence.id(), &job);
                signals.drain.run_until_cancelled(rest).await;
            }
            JobEnd::NothingLearned => {}
        }
        self.tell(Activity::Idle).await;
        Ok(())
    }

    /// A draining worker has said its last.
    async fn tell(&self, activity: Activity) {
        let warm = self.worker.runner.warm().map(|(cluster, _)| cluster);
        let change = |worker: &mut records::Worker| {
            worker.warm.clone_from(&warm);
            if worker.activity != Activity::Draining {
                worker.activity = activity.clone();
            }
        };
        let tell = persist(|| self.presence.tell(change));
        self.worker.signals.drain.run_until_cancelled(tell).await;
    }

    async fn retire(&self) -> Result<bool, Error> {
        let floor = self
            .outlook
            .borrow()
            .lanes
            .settings
            .scaling
            .sizing()
            .min_workers;
        let retire = persist(|| self.presence.retire(floor as usize));
        let retired = self.worker.signals.drain.run_until_cancelled(retire).await;
        Ok(retired.transpose()?.unwrap_or(false))
    }
}
