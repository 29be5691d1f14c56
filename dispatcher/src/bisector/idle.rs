//! The workers that automatic bisections may use: those that no other build waits for.

use std::collections::HashSet;

use perflane_fleet::records::{Abilities, Activity, Build, JobQueue, Worker};
use perflane_fleet::{Error, Fleet, Seen};
use perflane_scheduler::{BuildId, Overview, Wait};

use crate::bisection::Bisection;

#[derive(Default)]
pub(super) struct IdleWorkers(Vec<(Worker, Abilities)>);

/// Whether a step that took a worker would delay `build`.
fn wants_a_worker(build: &Build, overview: &Overview, steps: &HashSet<&BuildId>) -> bool {
    let Some(shown) = overview.builds.iter().find(|shown| shown.id == build.id) else {
        // It has only just arrived.
        return true;
    };
    match &shown.waits {
        Some(Wait::WorkersBusy | Wait::Starting | Wait::NoWorker) => true,
        Some(Wait::Hosts { needed, max_hosts }) => needed <= max_hosts,
        Some(Wait::Behind { build } | Wait::Serial { build }) => steps.contains(build),
        _ => false,
    }
}

impl IdleWorkers {
    /// Reads nothing unless one of the `open` bisections is automatic.
    pub(super) async fn read(fleet: &Fleet, open: &[Seen<Bisection>]) -> Result<Self, Error> {
        let automatic = || open.iter().filter(|one| one.daily_budget.is_some());
        if automatic().next().is_none() {
            return Ok(Self::default());
        }
        let (mut workers, builds, overview) = futures::try_join!(
            fleet.workers_with_abilities(),
            fleet.open_builds(),
            fleet.overview()
        )?;
        let overview = overview.unwrap_or_default();
        let steps: HashSet<_> = automatic()
            .flat_map(|one| one.unfinished_builds())
            .collect();
        let others = builds
            .iter()
            .filter(|b| !steps.contains(&b.id) && b.cancelled.is_none());
        let waiting = others.filter(|build| wants_a_worker(build, &overview, &steps));
        let lanes: HashSet<_> = waiting.map(|build| &build.lane).collect();
        workers.retain(|(worker, _)| {
            matches!(worker.activity, Activity::Idle | Activity::Resting)
                && !lanes.iter().any(|lane| worker.serves(lane))
        });
        Ok(Self(workers))
    }

    fn able(&self, queue: &JobQueue) -> impl Iterator<Item = (usize, &Worker)> {
        let workers = self.0.iter().enumerate();
        let able =
            workers.filter(|(_, (w, abilities))| w.serves(&queue.lane) && abilities.cover(queue));
        able.map(|(place, (worker, _))| (place, worker))
    }

    /// Whether a new step would start at once.
    pub(super) fn has_one(&self, queue: &JobQueue) -> bool {
        self.able(queue).any(|(_, w)| w.activity == Activity::Idle)
    }

    /// Sets a worker aside for a step, and tells whether there was one. A resting worker counts, as
    /// it is about to be idle.
    pub(super) fn take(&mut self, queue: &JobQueue) -> bool {
        let found = self.able(queue).next().map(|(place, _)| place);
        found.map(|place| self.0.remove(place)).is_some()
    }
}
