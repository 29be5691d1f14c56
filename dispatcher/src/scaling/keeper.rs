//! Keeps a provider's machines in step with the fleet's workers.
//!
//! Each round starts from a fresh survey and the stored records, so a call that failed, or a
//! leader that died, leaves nothing undone for long.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_fleet::lanes::Scaling;
use perflane_fleet::machines::{LaunchError, Launcher, Standing};
use perflane_fleet::records::{Activity, Worker};
use perflane_fleet::{Backoff, Lead};
use perflane_scheduler::Sizer;
use tokio::sync::{Notify, mpsc};

use super::Report;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Keeper {
    lead: Lead,
    launcher: Arc<dyn Launcher>,
    max_workers: u32,
    pub(super) patience: Duration,
    reports: mpsc::UnboundedSender<Report>,
    /// When each running machine was first seen.
    running: HashMap<String, Instant>,
    /// Those that the last survey listed as ended.
    ended: HashSet<String>,
}

impl Keeper {
    pub(super) fn new(
        lead: Lead,
        launcher: Arc<dyn Launcher>,
        settings: &Scaling,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        Self {
            lead,
            launcher,
            max_workers: settings.max_workers,
            patience: Sizer::patience(settings.boot_time),
            reports,
            running: HashMap::new(),
            ended: HashSet::new(),
        }
    }

    pub(super) async fn run(
        mut self,
        mut orders: mpsc::UnboundedReceiver<u32>,
        nudge: Arc<Notify>,
    ) {
        let mut retry = None;
        loop {
            let pause = match self.round().await {
                Ok(()) => {
                    retry = None;
                    None
                }
                Err(error) => {
                    tracing::warn!("scaling: {error}; trying again");
                    let retry = retry.get_or_insert(Backoff::new(FIRST_RETRY, SLOWEST_RETRY));
                    Some(retry.next_pause())
                }
            };
            tokio::select! {
                Some(count) = orders.recv() => self.start(count).await,
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                () = nudge.notified(), if pause.is_none() => {}
                () = self.launcher.stale(), if pause.is_none() => {}
            }
        }
    }

    fn report(&self, report: Report) {
        // Without a scaler to hear it, this task is about to be aborted.
        let _ = self.reports.send(report);
    }

    async fn start(&self, count: u32) {
        tracing::info!("starting {count} worker(s)");
        let started = self.launcher.start(count).await;
        let started = started.inspect_err(|error| tracing::warn!("cannot start workers: {error}"));
        let refused = if started.is_ok() { 0 } else { count };
        self.report(Report::Ordered { refused });
        let count_in = self.lead.count_scaling(|totals| {
            totals.started += u64::from(count - refused);
            totals.failed += u64::from(refused);
        });
        count_in.await;
    }

    pub(super) async fn round(&mut self) -> Result<(), LaunchError> {
        let survey = self.launcher.survey().await?;
        // In this order, a worker that joins meanwhile is either seen or fails the condemnation.
        let standings = self.lead.fleet().machines().await?;
        let workers = self.lead.fleet().workers().await?;
        let standing = |machine: &str| standings.get(machine).cloned().unwrap_or_default();

        for machine in self.newly_ended(&survey.running, survey.ended) {
            self.mourn(&machine, &standing(&machine), &workers).await?;
        }
        for (machine, standing) in &standings {
            let listed = self.running.contains_key(machine) || self.ended.contains(machine);
            if !listed && residents(&workers, machine).is_empty() {
                self.lead.forget_machine(machine, standing).await?;
            }
        }

        let (mut serving, mut coming, mut spent) = (0, survey.pending, Vec::new());
        for (machine, since) in &self.running {
            let standing = standing(machine);
            let residents = residents(&workers, machine);
            if !residents.is_empty() {
                serving += u32::from(residents.iter().any(|w| w.activity != Activity::Draining));
            } else if standing.worker.is_some() || standing.condemned {
                spent.push((machine, standing));
            } else if since.elapsed() >= self.patience && !workers.iter().any(is_nameless) {
                tracing::warn!("no worker has joined from {machine}; is its image sound?");
                spent.push((machine, standing));
            } else {
                coming += 1;
            }
        }
        let room = self.max_workers.saturating_sub(serving + coming);
        let room = room.min(survey.room.unwrap_or(u32::MAX));
        self.report(Report::Surveyed { coming, room });
        self.lead
            .count_scaling(|totals| totals.booting = coming)
            .await;
        self.stop(spent).await
    }

    fn newly_ended(&mut self, running: &[String], listed: Vec<String>) -> HashSet<String> {
        let mut before = std::mem::take(&mut self.running);
        for machine in running {
            let since = before.remove(machine).unwrap_or_else(Instant::now);
            self.running.insert(machine.clone(), since);
        }
        let mourned = std::mem::replace(&mut self.ended, listed.into_iter().collect());
        let news = self.ended.difference(&mourned).cloned();
        news.chain(before.into_keys()).collect()
    }

    async fn mourn(
        &self,
        machine: &str,
        standing: &Standing,
        workers: &[Worker],
    ) -> Result<(), LaunchError> {
        for worker in residents(workers, machine) {
            tracing::warn!("worker {} has ended with its machine", worker.id);
            self.lead.dismiss(&worker.id).await?;
        }
        if standing.worker.is_none() && !standing.condemned {
            tracing::warn!("{machine} ended before its worker joined");
            self.report(Report::DiedBooting);
            self.lead.count_scaling(|totals| totals.failed += 1).await;
        }
        Ok(())
    }

    /// One machine that cannot be stopped does not keep the others running.
    async fn stop(&self, spent: Vec<(&String, Standing)>) -> Result<(), LaunchError> {
        let mut outcome = Ok(());
        for (machine, standing) in spent {
            if standing.condemned || self.lead.condemn(machine, &standing).await? {
                if standing.worker.is_none() && !standing.condemned {
                    self.lead.count_scaling(|totals| totals.failed += 1).await;
                }
                tracing::debug!("stopping {machine}");
                outcome = outcome.and(self.launcher.stop(machine).await);
            }
        }
        outcome
    }
}

fn residents<'a>(workers: &'a [Worker], machine: &str) -> Vec<&'a Worker> {
    let is_here = |worker: &&Worker| worker.machine.as_deref() == Some(machine);
    workers.iter().filter(is_here).collect()
}

/// Such a worker may be on any machine that seems silent, so none of those can be stopped.
fn is_nameless(worker: &Worker) -> bool {
    worker.machine.is_none() && !worker.permanent
}
