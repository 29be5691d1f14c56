//! The workers, and which of them are free for which lane.

use std::collections::{BTreeMap, HashMap};

use crate::event::WorkerState;
use crate::ids::{ClusterKey, LaneName, WorkerId};

/// The lanes that a worker serves; `None` is all.
type Only = Option<Vec<LaneName>>;

fn serves(only: &Only, lane: &LaneName) -> bool {
    only.as_ref().is_none_or(|lanes| lanes.contains(lane))
}

#[derive(Clone, Debug)]
pub(crate) struct Worker {
    pub only: Only,
    pub permanent: bool,
    pub warm: Option<ClusterKey>,
    pub state: WorkerState,
}

/// Workers that are not draining.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count {
    pub live: usize,
    pub idle: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Pool {
    /// Hash maps are only looked up and counted, so their order never reaches a decision.
    pub workers: HashMap<WorkerId, Worker>,
    /// A worker that a job names is busy, even if its own record has yet to say so.
    claims: HashMap<WorkerId, usize>,
    kinds: BTreeMap<Only, Count>,
    warm_idle: BTreeMap<ClusterKey, usize>,
}

impl Pool {
    pub(crate) fn set(&mut self, id: WorkerId, worker: Option<Worker>) {
        self.count(&id, -1);
        match worker {
            Some(worker) => self.workers.insert(id.clone(), worker),
            None => self.workers.remove(&id),
        };
        self.count(&id, 1);
    }

    pub(crate) fn add_claims(&mut self, id: &WorkerId, change: isize) {
        self.count(id, -1);
        let claims = self
            .claims
            .remove(id)
            .unwrap_or(0)
            .saturating_add_signed(change);
        if claims > 0 {
            self.claims.insert(id.clone(), claims);
        }
        self.count(id, 1);
    }

    /// Adds a worker to the totals, or takes it out of them.
    fn count(&mut self, id: &WorkerId, change: isize) {
        let live = |worker: &&Worker| worker.state != WorkerState::Draining;
        let Some(worker) = self.workers.get(id).filter(live) else {
            return;
        };
        let idle = worker.state == WorkerState::Idle && !self.claims.contains_key(id);
        let kind = self.kinds.entry(worker.only.clone()).or_default();
        kind.live = kind.live.saturating_add_signed(change);
        kind.idle = kind.idle.saturating_add_signed(change * isize::from(idle));
        if kind.live == 0 {
            self.kinds.remove(&worker.only);
        }
        if idle && let Some(cluster) = &worker.warm {
            let warm = self
                .warm_idle
                .remove(cluster)
                .unwrap_or(0)
                .saturating_add_signed(change);
            if warm > 0 {
                self.warm_idle.insert(cluster.clone(), warm);
            }
        }
    }

    fn sum(&self, wanted: impl Fn(&Only) -> bool) -> Count {
        let kinds = self.kinds.iter().filter(|(only, _)| wanted(only));
        kinds.fold(Count::default(), |sum, (_, kind)| Count {
            live: sum.live + kind.live,
            idle: sum.idle + kind.idle,
        })
    }

    pub(crate) fn all(&self) -> Count {
        self.sum(|_| true)
    }

    pub(crate) fn serving(&self, lane: &LaneName) -> Count {
        self.sum(|only| serves(only, lane))
    }

    pub(crate) fn serving_any<'a>(
        &self,
        lanes: impl Iterator<Item = &'a LaneName> + Clone,
    ) -> Count {
        self.sum(|only| lanes.clone().any(|lane| serves(only, lane)))
    }

    /// Whether this worker would take a job of this lane once it is free.
    pub(crate) fn would_serve(&self, id: &WorkerId, lane: &LaneName) -> bool {
        self.workers.get(id).is_some_and(|worker| {
            worker.state != WorkerState::Draining && serves(&worker.only, lane)
        })
    }

    pub(crate) fn is_warm(&self, id: &WorkerId, cluster: &ClusterKey) -> bool {
        self.workers
            .get(id)
            .is_some_and(|worker| worker.warm.as_ref() == Some(cluster))
    }

    pub(crate) fn idle_and_warm(&self, cluster: &ClusterKey) -> usize {
        self.warm_idle.get(cluster).copied().unwrap_or(0)
    }

    /// The idle workers, with none promised yet. Lanes are numbered as `lanes` yields them.
    pub(crate) fn supply<'a>(&self, lanes: impl Iterator<Item = &'a LaneName> + Clone) -> Supply {
        let idle = self.kinds.iter().filter(|(_, kind)| kind.idle > 0);
        let kinds = idle.map(|(only, kind)| Kind {
            free: kind.idle,
            promised: lanes
                .clone()
                .map(|lane| serves(only, lane).then_some(0))
                .collect(),
        });
        Supply {
            kinds: kinds.collect(),
        }
    }
}

/// Idle workers that serve the same lanes.
#[derive(Clone, Debug)]
struct Kind {
    free: usize,
    /// How many are promised to each lane that they serve.
    promised: Vec<Option<usize>>,
}

/// A matching of released jobs to idle workers. Counting alone would go wrong with `--only`: a
/// general worker is free for one lane only if someone else can take the job promised to it.
#[derive(Clone, Debug)]
pub(crate) struct Supply {
    kinds: Vec<Kind>,
}

impl Supply {
    pub(crate) fn free(&self) -> usize {
        self.kinds.iter().map(|kind| kind.free).sum()
    }

    pub(crate) fn has(&self, lane: usize) -> bool {
        self.direct(lane).is_some() || (self.free() > 0 && self.clone().take(lane))
    }

    /// Promises a worker to the lane, if one can be found.
    pub(crate) fn take(&mut self, lane: usize) -> bool {
        self.find(lane, &mut Vec::new())
    }

    fn direct(&self, lane: usize) -> Option<usize> {
        self.kinds
            .iter()
            .position(|kind| kind.free > 0 && kind.promised[lane].is_some())
    }

    fn find(&mut self, lane: usize, tried: &mut Vec<usize>) -> bool {
        if let Some(kind) = self.direct(lane) {
            self.promise(kind, lane, 1);
            return true;
        }
        tried.push(lane);
        for kind in 0..self.kinds.len() {
            if self.kinds[kind].promised[lane].is_none() {
                continue;
            }
            for other in 0..self.kinds[kind].promised.len() {
                let holds = self.kinds[kind].promised[other] > Some(0);
                if holds && !tried.contains(&other) && self.find(other, tried) {
                    self.promise(kind, other, -1);
                    self.promise(kind, lane, 1);
                    return true;
                }
            }
        }
        false
    }

    fn promise(&mut self, kind: usize, lane: usize, change: isize) {
        let kind = &mut self.kinds[kind];
        kind.free = kind.free.saturating_add_signed(-change);
        kind.promised[lane] = kind.promised[lane].map(|count| count.saturating_add_signed(change));
    }
}
