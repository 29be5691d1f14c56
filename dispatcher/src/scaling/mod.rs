//! Grows the pool when the scheduler calls for it, and clears away the machines of retired workers.
//!
//! The [`Scaler`] sits in the leader's loop and never waits. Its [`Keeper`] talks to the provider
//! in the background, so a slow cloud holds up no job.

mod keeper;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_fleet::lanes::{Provider, Scaling};
use perflane_fleet::machines::{LaunchError, Launcher};
use perflane_fleet::records::{Activity, Worker};
use perflane_fleet::{Lead, now};
use perflane_scheduler::{Scheduler, Sizer};
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use self::keeper::Keeper;

/// Sizing reads the whole backlog, so a busy leader does not do it at every turn of its loop.
const SIZE_EVERY: Duration = Duration::from_millis(50);

/// Gives the launcher that a lanes file asks for. It is asked again whenever `scaling` changes.
pub type Launchers = Arc<dyn Fn(&Scaling) -> Result<Arc<dyn Launcher>, LaunchError> + Send + Sync>;

enum Report {
    /// `coming` machines have no worker yet, and there is `room` for that many more.
    Surveyed {
        coming: u32,
        room: u32,
    },
    /// The answer to an order.
    Ordered {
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
    sized: Instant,
    /// None before the first survey.
    room: Option<u32>,
    awaits_answer: bool,
    orders: mpsc::UnboundedSender<u32>,
    reports: mpsc::UnboundedReceiver<Report>,
    nudge: Arc<Notify>,
    _keeper: AbortOnDropHandle<()>,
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
            _ if worker.activity == Activity::Draining => self.look_again(),
            _ => {}
        }
    }

    /// A worker has left or begun to, which may free a machine or make room for one.
    pub(crate) fn look_again(&self) {
        if let Some(pool) = &self.pool {
            pool.nudge.notify_one();
        }
    }

    pub(crate) fn adjust(&mut self, settings: &Scaling, scheduler: &Scheduler) {
        if *settings != self.settings {
            self.settings = settings.clone();
            self.pool = self.open();
        }
        if let Some(pool) = &mut self.pool {
            pool.read_reports();
            pool.grow(scheduler);
        }
    }

    fn open(&self) -> Option<Pool> {
        let wanted = |_: &&Launchers| self.settings.provider != Provider::None;
        let launcher = self.launchers.as_ref().filter(wanted)?(&self.settings)
            .inspect_err(|error| tracing::error!("the pool is not scaled: {error}"))
            .ok()?;
        let (orders, inbox) = mpsc::unbounded_channel();
        let (outbox, reports) = mpsc::unbounded_channel();
        let nudge = Arc::new(Notify::new());
        let keeper = Keeper::new(self.lead.clone(), launcher, &self.settings, outbox);
        let keeper = tokio::spawn(keeper.run(inbox, Arc::clone(&nudge)));
        Some(Pool {
            sizer: Sizer::default(),
            sized: Instant::now(),
            room: None,
            awaits_answer: false,
            orders,
            reports,
            nudge,
            _keeper: AbortOnDropHandle::new(keeper),
        })
    }
}

impl Pool {
    fn read_reports(&mut self) {
        while let Ok(report) = self.reports.try_recv() {
            match report {
                Report::Surveyed { .. } if self.awaits_answer => {}
                Report::Surveyed { coming, room } => {
                    // What an earlier leader asked for is on its way too.
                    if self.room.replace(room).is_none() {
                        self.sizer.started(coming, now());
                    }
                }
                Report::Ordered { refused } => {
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
        if count > 0 && self.orders.send(count).is_ok() {
            self.sizer.started(count, now());
            (self.room, self.awaits_answer) = (Some(0), true);
        }
    }
}
