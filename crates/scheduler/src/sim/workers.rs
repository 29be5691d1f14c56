//! The simulator's workers, and its stand-in for the queues.

use std::time::Duration;

use rand::RngExt;

use super::TestRun;
use super::meter::seconds;
use super::scenario::worker_name;
use super::world::{Happening, JobKey, World, duration};
use crate::event::{Event, JobState, Note, WorkerState};
use crate::ids::{ClusterKey, LaneName, Timestamp, WorkerId};
use crate::pool::{Kind, Queue};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Idle,
    SetUp(JobKey),
    Test(JobKey),
    /// Dead, and its claim still stands.
    Lost(JobKey),
    Gone,
}

#[derive(Debug)]
pub(super) struct Worker {
    id: WorkerId,
    kind: Kind,
    permanent: bool,
    /// The cluster that it last set up.
    warm: Option<ClusterKey>,
    draining: bool,
    step: Step,
    since: Timestamp,
    /// Counts its steps, so that the timer of one that was interrupted is ignored.
    pub epoch: u64,
}

impl World<'_> {
    pub(super) fn add_worker(&mut self, kind: Kind, permanent: bool) {
        let (index, labels) = (self.workers.len(), kind.labels.clone());
        self.workers.push(Worker {
            id: worker_name(index).into(),
            kind,
            permanent,
            warm: None,
            draining: false,
            step: Step::Gone,
            since: self.now,
            epoch: 0,
        });
        self.rest(index);
        let worker = self.workers[index].id.clone();
        self.note(Note::Labels { worker, labels });
    }

    /// Moves a worker on to a step, which ends after `lasts`.
    fn begin(&mut self, index: usize, step: Step, lasts: Option<Duration>) {
        let worker = &mut self.workers[index];
        let before = std::mem::replace(&mut worker.step, step);
        (worker.since, worker.epoch) = (self.now, worker.epoch + 1);
        let timer = Happening::Timer {
            worker: index,
            epoch: worker.epoch,
        };
        for (step, change) in [(before, -1), (step, 1)] {
            if let Step::SetUp((build, _)) | Step::Test((build, _)) = step {
                let lane = &mut self.meter.lanes[self.builds[build].lane];
                lane.busy = lane.busy.saturating_add_signed(change);
            }
            if let Step::SetUp(_) = step {
                self.meter.setting_up = self.meter.setting_up.saturating_add_signed(change);
            }
        }
        if let Some(lasts) = lasts {
            self.after(lasts, timer);
        }
    }

    fn announce(&mut self, index: usize, state: WorkerState) {
        let worker = &self.workers[index];
        self.observe(Event::Worker {
            id: worker.id.clone(),
            only: worker.kind.only.clone(),
            permanent: worker.permanent,
            warm: worker.warm.clone(),
            state,
        });
    }

    fn rest(&mut self, index: usize) {
        if self.workers[index].draining {
            return self.leave(index);
        }
        let patience = duration(self.scenario.idle_timeout_s);
        self.begin(
            index,
            Step::Idle,
            (!self.workers[index].permanent).then_some(patience),
        );
        self.idle.push(index);
        self.announce(index, WorkerState::Idle);
    }

    fn power_off(&mut self, index: usize, step: Step) {
        self.begin(index, step, None);
        self.idle.retain(|&idle| idle != index);
        self.meter.paid -= 1;
    }

    fn leave(&mut self, index: usize) {
        self.power_off(index, Step::Gone);
        self.observe(Event::WorkerGone(self.workers[index].id.clone()));
    }

    /// Hands each queued job to any one of the workers that listen to its queue, as RabbitMQ would.
    pub(super) fn deliver(&mut self) {
        for (job, lane) in std::mem::take(&mut self.queues) {
            match self.consumer(job, &lane) {
                Some(worker) => self.claim(worker, job),
                None => self.queues.push((job, lane)),
            }
        }
    }

    fn consumer(&mut self, job: JobKey, lane: &LaneName) -> Option<usize> {
        let requires = self.requires(job);
        let queue = Queue { lane, requires };
        let listens = |slot: &usize| self.workers[self.idle[*slot]].kind.takes(queue);
        let mut any = |count: usize| (count > 0).then(|| self.random.random_range(0..count));
        // Mostly every worker listens, and one draw is enough.
        let slot = any(self.idle.len()).filter(listens).or_else(|| {
            let slots: Vec<usize> = (0..self.idle.len()).filter(listens).collect();
            Some(slots[any(slots.len())?])
        })?;
        Some(self.idle.swap_remove(slot))
    }

    fn claim(&mut self, index: usize, key: JobKey) {
        let build = &mut self.builds[key.0];
        build.started.get_or_insert(self.now);
        let (setup, job) = (build.setup, &build.jobs[&key.1]);
        let (next, left) = (job.next, job.end - job.next);
        self.add_backlog(key.0, -i64::from(left), 0);
        self.meter.jobs += 1;
        if self.workers[index].warm == Some(self.cluster(key.0, self.requires(key))) {
            self.start_test(index, key, next);
        } else {
            self.workers[index].warm = None;
            self.begin(index, Step::SetUp(key), Some(setup));
            self.record_claim(index, key, next, true);
        }
        self.announce(index, WorkerState::Busy);
    }

    fn record_claim(&mut self, index: usize, key: JobKey, next: u32, setting_up: bool) {
        let (worker, since) = (self.workers[index].id.clone(), self.now);
        let state = JobState::Claimed {
            worker,
            since,
            setting_up,
        };
        self.write(key, |job| (job.next, job.state) = (next, state));
    }

    fn start_test(&mut self, index: usize, key: JobKey, position: u32) {
        let build = &self.builds[key.0];
        let takes = self.scenario.builds[key.0].tests[build.plan[position as usize] as usize];
        let lasts = duration(takes).min(self.scenario.lanes[build.lane].timeout);
        self.begin(index, Step::Test(key), Some(lasts));
        self.add_backlog(key.0, 0, -1);
        self.record_claim(index, key, position, false);
    }

    /// The worker's step is over.
    pub(super) fn ring(&mut self, index: usize) {
        match self.workers[index].step {
            Step::Idle => {
                let least = self
                    .scenario
                    .scaling
                    .as_ref()
                    .map_or(0, |sizing| sizing.min_workers);
                if self.scheduler.pool.all().live > least as usize {
                    self.leave(index);
                }
            }
            Step::SetUp(key) => {
                self.workers[index].warm = Some(self.cluster(key.0, self.requires(key)));
                self.go_on(index, key, self.builds[key.0].jobs[&key.1].next);
            }
            Step::Test(key) => {
                let position = self.builds[key.0].jobs[&key.1].next;
                self.record_result(index, key.0, position);
                self.go_on(index, key, position + 1);
            }
            Step::Lost(_) | Step::Gone => {}
        }
    }

    fn record_result(&mut self, index: usize, build: usize, position: u32) {
        let (given, worker) = (&self.scenario.builds[build], &self.workers[index]);
        let unit = self.builds[build].plan[position as usize];
        let Some((test, &takes)) = given.tests.get_index(unit as usize) else {
            return;
        };
        let took = self.now.since(worker.since);
        let timed_out = took < duration(takes);
        self.meter.runs.push(TestRun {
            build: given.id.clone(),
            test: test.clone(),
            worker: worker.id.clone(),
            start_s: seconds(worker.since),
            end_s: seconds(self.now),
            timed_out,
        });
        if !timed_out {
            self.history.entry(test).or_default().record(took);
            self.observe(Event::Ran {
                build: given.id.clone(),
                position,
                took,
            });
        }
    }

    fn go_on(&mut self, index: usize, key: JobKey, next: u32) {
        if next == self.builds[key.0].jobs[&key.1].end {
            self.builds[key.0].jobs.remove(&key.1);
            self.observe(Event::JobGone(self.job_id(key)));
        } else if self.workers[index].draining {
            self.hand_back(key, next);
        } else {
            return self.start_test(index, key, next);
        }
        self.rest(index);
    }

    fn hand_back(&mut self, key: JobKey, next: u32) {
        let end = self.builds[key.0].jobs[&key.1].end;
        self.add_backlog(key.0, (end - next).into(), 0);
        self.write(key, |job| (job.next, job.state) = (next, JobState::Waiting));
    }

    /// Stops the workers of a build that has been cancelled.
    pub(super) fn interrupt(&mut self, build: usize) {
        for index in 0..self.workers.len() {
            if matches!(self.workers[index].step, Step::SetUp(key) | Step::Test(key) if key.0 == build)
            {
                self.rest(index);
            }
        }
    }

    pub(super) fn drain(&mut self, index: usize) {
        self.workers[index].draining = true;
        match self.workers[index].step {
            Step::Idle => self.leave(index),
            Step::SetUp(_) | Step::Test(_) => self.announce(index, WorkerState::Draining),
            Step::Lost(_) | Step::Gone => {}
        }
    }

    pub(super) fn die(&mut self, index: usize) {
        let remains = match self.workers[index].step {
            Step::Idle => Step::Gone,
            Step::SetUp(key) => Step::Lost(key),
            Step::Test(key) => {
                self.add_backlog(key.0, 0, 1);
                Step::Lost(key)
            }
            Step::Lost(_) | Step::Gone => return,
        };
        self.power_off(index, remains);
        self.after(
            duration(self.scenario.lock_ttl_s),
            Happening::LockLapsed { worker: index },
        );
    }

    /// A dead worker's lock has lapsed. Its job is gone if the build was superseded meanwhile.
    pub(super) fn revoke(&mut self, index: usize) {
        if let Step::Lost(key) = self.workers[index].step
            && let Some(job) = self.builds[key.0].jobs.get(&key.1)
        {
            self.hand_back(key, job.next);
        }
        self.workers[index].step = Step::Gone;
        self.observe(Event::WorkerGone(self.workers[index].id.clone()));
    }
}
