//! Grows the pool when the scheduler needs more workers, and stops the machines of retired workers.
//!
//! The [`Scaler`] runs in the leader's loop and never waits. Its [`Reconciler`] calls the provider
//! in the background, so a slow provider delays no job.

mod reconciler;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_fleet::instances::{LaunchError, Launcher};
use perflane_fleet::lanes::{LanesFile, Scaling, ScalingDetail, ScalingKind};
use perflane_fleet::records::{Abilities, Activity, Worker};
use perflane_fleet::{Lead, now};
use perflane_scheduler::{Labels, Note, Scheduler, Sizer};
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use self::reconciler::Reconciler;

/// Sizing reads the whole backlog, so a busy leader does not do it at every turn of its loop.
const SIZE_EVERY: Duration = Duration::from_millis(50);

/// Gives the launcher that a lanes file asks for. It is asked again whenever `scaling` changes.
pub type Launchers = Arc<dyn Fn(&Scaling) -> Result<Arc<dyn Launcher>, LaunchError> + Send + Sync>;

enum Report {
    /// `booting` machines have no worker yet, and `room` more may be started.
    Surveyed {
        booting: u32,
        room: u32,
    },
    /// The answer to a request to start machines.
    Requested {
        refused: u32,
    },
    DiedBooting,
}

pub(crate) struct Scaler {
    lead: Lead,
    launchers: Option<Launchers>,
    settings: Scaling,
    pool: Option<Pool>,
}

/// The state that goes with one provider and its settings.
struct Pool {
    sizer: Sizer,
    /// Of the provider's workers, besides those in the lanes file.
    labels: Labels,
    /// The settings from which the scheduler was last told of new workers.
    told: Option<ScalingDetail>,
    sized: Instant,
    /// None before the first survey.
    room: Option<u32>,
    awaits_answer: bool,
    requests: mpsc::UnboundedSender<u32>,
    reports: mpsc::UnboundedReceiver<Report>,
    wake: Arc<Notify>,
    _reconciler: AbortOnDropHandle<()>,
}

impl Scaler {
    pub(crate) fn new(lead: Lead, launchers: Option<Launchers>) -> Self {
        Self {
            lead,
            launchers,
            settings: Scaling::default(),
            pool: None,
        }
    }

    /// Takes note of a worker's latest record.
    pub(crate) fn note(&mut self, worker: &Worker, is_new: bool) {
        match &mut self.pool {
            Some(pool) if is_new && worker.machine.is_some() => pool.sizer.joined(now()),
            _ if worker.activity == Activity::Draining => self.reconcile_now(),
            _ => {}
        }
    }

    /// A worker has left or begun to, which may free a machine or make room for one.
    pub(crate) fn reconcile_now(&self) {
        if let Some(pool) = &self.pool {
            pool.wake.notify_one();
        }
    }

    pub(crate) fn adjust(&mut self, lanes: &LanesFile, scheduler: &mut Scheduler) {
        if lanes.scaling != self.settings {
            self.settings = lanes.scaling.clone();
            self.pool = self.open();
        }
        if let Some(pool) = &mut self.pool {
            pool.describe_growth(&lanes.scaling_detail, scheduler);
            pool.read_reports();
            pool.grow(scheduler);
        }
    }

    fn open(&self) -> Option<Pool> {
        let wanted = |_: &&Launchers| self.settings.provider != ScalingKind::None;
        let launcher = self.launchers.as_ref().filter(wanted)?(&self.settings)
            .inspect_err(|error| tracing::error!("the pool is not scaled: {error}"))
            .ok()?;
        let with_aws = || Abilities::for_ec2(true, false);
        let labels = launcher.labels().unwrap_or_else(with_aws);
        let (requests, inbox) = mpsc::unbounded_channel();
        let (outbox, reports) = mpsc::unbounded_channel();
        let wake = Arc::new(Notify::new());
        let reconciler = Reconciler::new(self.lead.clone(), launcher, &self.settings, outbox);
        let reconciler = tokio::spawn(reconciler.run(inbox, Arc::clone(&wake)));
        Some(Pool {
            sizer: Sizer::default(),
            labels,
            told: None,
            sized: Instant::now(),
            room: None,
            awaits_answer: false,
            requests,
            reports,
            wake,
            _reconciler: AbortOnDropHandle::new(reconciler),
        })
    }
}

impl Pool {
    fn describe_growth(&mut self, detail: &ScalingDetail, scheduler: &mut Scheduler) {
        if self.told.as_ref() == Some(detail) {
            return;
        }
        let own = Abilities::here(&detail.labels.clone().with(&self.labels));
        let growth = Note::Growth {
            labels: own.features.beside(&own.labels),
            preference: detail.prefer.unwrap_or_default(),
        };
        scheduler.note(growth, now());
        self.told = Some(detail.clone());
    }

    fn read_reports(&mut self) {
        while let Ok(report) = self.reports.try_recv() {
            match report {
                Report::Surveyed { .. } if self.awaits_answer => {}
                Report::Surveyed { booting, room } => {
                    // Machines that an earlier leader requested count as starting too.
                    if self.room.replace(room).is_none() {
                        self.sizer.started(booting, now());
                    }
                }
                Report::Requested { refused } => {
                    self.awaits_answer = false;
                    (0..refused).for_each(|_| self.sizer.failed(now()));
                }
                Report::DiedBooting => self.sizer.failed(now()),
            }
        }
    }

    fn grow(&mut self, scheduler: &Scheduler) {
        let room = self.room.unwrap_or(0);
        if room == 0 || self.sized.elapsed() < SIZE_EVERY {
            return;
        }
        self.sized = Instant::now();
        let count = self.sizer.to_start(scheduler, now()).min(room);
        if count > 0 && self.requests.send(count).is_ok() {
            self.sizer.started(count, now());
            (self.room, self.awaits_answer) = (Some(0), true);
        }
    }
}
