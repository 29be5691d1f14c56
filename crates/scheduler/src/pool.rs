//! The workers, and which of them are free for which jobs.

use std::collections::{BTreeMap, HashMap};

use crate::event::WorkerState;
use crate::ids::{ClusterKey, LaneName, WorkerId};
use crate::labels::Labels;

/// The jobs of one lane that require the same labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Queue<'a> {
    pub lane: &'a LaneName,
    pub requires: &'a Labels,
}

/// What decides the jobs that a worker can take.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    /// The lanes that it serves; `None` is all.
    pub only: Option<Vec<LaneName>>,
    pub labels: Labels,
}

impl Kind {
    pub(crate) fn serves(&self, lane: &LaneName) -> bool {
        self.only.as_ref().is_none_or(|lanes| lanes.contains(lane))
    }

    pub(crate) fn takes(&self, queue: Queue<'_>) -> bool {
        self.serves(queue.lane) && self.labels.covers(queue.requires)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Worker {
    pub kind: Kind,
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
    kinds: BTreeMap<Kind, Count>,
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
        let kind = self.kinds.entry(worker.kind.clone()).or_default();
        kind.live = kind.live.saturating_add_signed(change);
        kind.idle = kind.idle.saturating_add_signed(change * isize::from(idle));
        if kind.live == 0 {
            self.kinds.remove(&worker.kind);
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

    pub(crate) fn sum(&self, wanted: impl Fn(&Kind) -> bool) -> Count {
        let kinds = self.kinds.iter().filter(|(kind, _)| wanted(kind));
        kinds.fold(Count::default(), |sum, (_, kind)| Count {
            live: sum.live + kind.live,
            idle: sum.idle + kind.idle,
        })
    }

    /// Those of the workers that are not draining.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.keys()
    }

    pub(crate) fn all(&self) -> Count {
        self.sum(|_| true)
    }

    pub(crate) fn serving(&self, queue: Queue<'_>) -> Count {
        self.sum(|kind| kind.takes(queue))
    }

    pub(crate) fn serving_any<'a>(&self, queues: impl Iterator<Item = Queue<'a>> + Clone) -> Count {
        self.sum(|kind| queues.clone().any(|queue| kind.takes(queue)))
    }

    /// Whether every worker that could take a job of `queue` also has the labels `other`.
    pub(crate) fn all_takers_have(&self, queue: Queue<'_>, other: &Labels) -> bool {
        let mut takers = self.kinds().filter(|kind| kind.takes(queue));
        takers.all(|kind| kind.labels.covers(other))
    }

    /// Whether this worker would take a job of this queue once it is free.
    pub(crate) fn would_serve(&self, id: &WorkerId, queue: Queue<'_>) -> bool {
        let worker = self.workers.get(id);
        worker.is_some_and(|w| w.state != WorkerState::Draining && w.kind.takes(queue))
    }

    pub(crate) fn is_warm(&self, id: &WorkerId, cluster: &ClusterKey) -> bool {
        self.workers
            .get(id)
            .is_some_and(|worker| worker.warm.as_ref() == Some(cluster))
    }

    pub(crate) fn idle_and_warm(&self, cluster: &ClusterKey) -> usize {
        self.warm_idle.get(cluster).copied().unwrap_or(0)
    }

    /// The idle workers, with none promised yet.
    pub(crate) fn supply(&self) -> Supply<'_> {
        let idle = self.kinds.iter().filter(|(_, count)| count.idle > 0);
        let idle = idle.map(|(kind, count)| Idle {
            kind,
            free: count.idle,
            promised: BTreeMap::new(),
        });
        Supply(idle.collect())
    }
}

/// Idle workers of one kind.
#[derive(Clone, Debug)]
struct Idle<'a> {
    kind: &'a Kind,
    free: usize,
    promised: BTreeMap<Queue<'a>, usize>,
}

/// A matching of released jobs to idle workers. Counting alone would go wrong with `--only` and
/// labels: a worker is free for one queue only if another can take the job promised to it.
#[derive(Clone, Debug)]
pub(crate) struct Supply<'a>(Vec<Idle<'a>>);

impl<'a> Supply<'a> {
    pub(crate) fn free(&self) -> usize {
        self.0.iter().map(|idle| idle.free).sum()
    }

    pub(crate) fn has(&self, queue: Queue<'a>) -> bool {
        self.direct(queue).is_some() || (self.free() > 0 && self.clone().take(queue))
    }

    /// Promises a worker to the queue, if one can be found.
    pub(crate) fn take(&mut self, queue: Queue<'a>) -> bool {
        self.find(queue, &mut Vec::new())
    }

    fn direct(&self, queue: Queue<'_>) -> Option<usize> {
        let fits = |idle: &Idle<'_>| idle.free > 0 && idle.kind.takes(queue);
        self.0.iter().position(fits)
    }

    fn find(&mut self, queue: Queue<'a>, tried: &mut Vec<Queue<'a>>) -> bool {
        if let Some(kind) = self.direct(queue) {
            self.promise(kind, queue, 1);
            return true;
        }
        tried.push(queue);
        for kind in 0..self.0.len() {
            if !self.0[kind].kind.takes(queue) {
                continue;
            }
            for other in Vec::from_iter(self.0[kind].promised.keys().copied()) {
                let holds = self.0[kind].promised[&other] > 0;
                if holds && !tried.contains(&other) && self.find(other, tried) {
                    self.promise(kind, other, -1);
                    self.promise(kind, queue, 1);
                    return true;
                }
            }
        }
        false
    }

    fn promise(&mut self, kind: usize, queue: Queue<'a>, change: isize) {
        let idle = &mut self.0[kind];
        idle.free = idle.free.saturating_add_signed(-change);
        let promised = idle.promised.entry(queue).or_default();
        *promised = promised.saturating_add_signed(change);
    }
}
