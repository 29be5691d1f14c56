//! A driver that a test steers by hand: it stores what the scheduler proposes, and lets the test
//! say who claims what and when.

use std::collections::BTreeMap;
use std::time::Duration;

use perflane_scheduler::{
    Action, BuildId, BuildOverview, ClusterKey, Event, Group, JobId, JobState, Lane, LaneName,
    Plan, Scheduler, Sizing, Timestamp, WorkerId, WorkerState,
};

pub(crate) fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// Units that need one host; a negative time is unknown.
pub(crate) fn group(cluster: &str, setup: f64, times: &[f64]) -> Group {
    let estimates = times.iter().map(|&time| (time >= 0.0).then(|| secs(time)));
    Group {
        cluster: cluster.into(),
        setup: Some(secs(setup)),
        hosts: 1,
        units: (0..).zip(estimates).collect(),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub next: u32,
    pub end: u32,
    pub state: JobState,
}

pub(crate) struct Build {
    pub lane: LaneName,
    pub groups: Vec<Group>,
    pub plan: Plan,
    pub ran: Vec<u32>,
    pub finished: bool,
}

pub(crate) struct Worker {
    pub only: Option<Vec<LaneName>>,
    pub job: Option<JobId>,
}

impl Worker {
    pub(crate) fn is_free_for(&self, lane: &LaneName) -> bool {
        self.job.is_none() && self.only.as_ref().is_none_or(|only| only.contains(lane))
    }
}

#[derive(Default)]
pub(crate) struct Fleet {
    pub scheduler: Scheduler,
    pub now: Timestamp,
    pub builds: BTreeMap<BuildId, Build>,
    pub jobs: BTreeMap<JobId, Job>,
    pub workers: BTreeMap<WorkerId, Worker>,
}

impl Fleet {
    /// With idle workers `w0`, `w1` and so on.
    pub(crate) fn new(lanes: &[Lane], workers: usize) -> Self {
        let mut fleet = Self::default();
        fleet.configure(lanes, Sizing::default());
        for number in 0..workers {
            fleet.add_worker(&format!("w{number}"), None);
        }
        fleet
    }

    /// Every event is observed twice, which must do no harm.
    pub(crate) fn observe(&mut self, event: Event) {
        self.scheduler.observe(event.clone(), self.now);
        self.scheduler.observe(event, self.now);
    }

    pub(crate) fn configure(&mut self, lanes: &[Lane], sizing: Sizing) {
        self.observe(Event::Lanes(lanes.to_vec(), sizing));
    }

    pub(crate) fn pass(&mut self, seconds: f64) {
        self.now = self.now + secs(seconds);
    }

    pub(crate) fn add_worker(&mut self, id: &str, only: Option<&str>) {
        let only = only.map(|lane| vec![lane.into()]);
        self.workers.insert(id.into(), Worker { only, job: None });
        self.announce(id, WorkerState::Idle, None);
    }

    pub(crate) fn announce(&mut self, id: &str, state: WorkerState, warm: Option<ClusterKey>) {
        let only = self.workers[id].only.clone();
        self.observe(Event::Worker {
            id: id.into(),
            only,
            permanent: false,
            warm,
            state,
        });
    }

    pub(crate) fn submit(&mut self, id: &str, lane: &str, groups: Vec<Group>) {
        let estimates = || {
            groups
                .iter()
                .flat_map(|group| &group.units)
                .map(|unit| unit.1)
        };
        self.observe(Event::Build {
            id: id.into(),
            lane: lane.into(),
            order: self.builds.len() as u64,
            accepted_at: self.now,
            units: estimates().count() as u32,
            work: estimates().flatten().sum(),
            unknown: estimates().filter(Option::is_none).count() as u32,
            longest: estimates().flatten().max().unwrap_or_default(),
        });
        let build = Build {
            lane: lane.into(),
            groups,
            plan: Plan::default(),
            ran: Vec::new(),
            finished: false,
        };
        self.builds.insert(id.into(), build);
    }

    /// Submits a build whose units need no set-up.
    pub(crate) fn submit_times(&mut self, id: &str, lane: &str, times: &[f64]) {
        self.submit(id, lane, vec![group(id, 0.0, times)]);
    }

    fn write(&mut self, id: &JobId, job: Job) {
        self.jobs.insert(id.clone(), job.clone());
        self.observe(Event::Job {
            id: id.clone(),
            next: job.next,
            end: job.end,
            state: job.state,
        });
    }

    fn set_state(&mut self, id: &JobId, state: JobState) {
        self.write(
            id,
            Job {
                state,
                ..self.jobs[id]
            },
        );
    }

    /// Applies proposals until there are none, and returns them all.
    pub(crate) fn settle(&mut self) -> Vec<Action> {
        let mut all = Vec::new();
        loop {
            let actions = self.scheduler.decide(self.now);
            if actions.is_empty() {
                return all;
            }
            actions.iter().for_each(|action| self.apply(action));
            all.extend(actions);
            assert!(
                all.len() < 10_000,
                "the scheduler never comes to rest: {:?}",
                all.last()
            );
        }
    }

    fn apply(&mut self, action: &Action) {
        match action {
            Action::Split(id) => {
                let plan = self.scheduler.split(id, &self.builds[id].groups);
                self.observe(plan.events(id).remove(0));
                for range in &plan.jobs {
                    let job = Job {
                        next: range.start,
                        end: range.end,
                        state: JobState::Waiting,
                    };
                    self.write(
                        &JobId {
                            build: id.clone(),
                            start: range.start,
                        },
                        job,
                    );
                }
                self.builds.get_mut(id).unwrap().plan = plan;
            }
            Action::Release { job, lane } => {
                assert_eq!(self.jobs[job].state, JobState::Waiting);
                assert_eq!(*lane, self.builds[&job.build].lane);
                self.set_state(job, JobState::Released);
            }
            Action::Withdraw(job) => {
                assert_eq!(self.jobs[job].state, JobState::Released);
                self.set_state(job, JobState::Waiting);
            }
            Action::Cut { job: id, at } => {
                let job = self.jobs[id].clone();
                assert!(job.next < *at && *at < job.end, "{action:?} of {job:?}");
                let tail = Job {
                    next: *at,
                    end: job.end,
                    state: JobState::Waiting,
                };
                self.write(id, Job { end: *at, ..job });
                self.write(
                    &JobId {
                        build: id.build.clone(),
                        start: *at,
                    },
                    tail,
                );
            }
            Action::Finish(id) => {
                assert!(self.jobs.keys().all(|job| job.build != *id));
                self.builds.get_mut(id).unwrap().finished = true;
                self.observe(Event::BuildGone(id.clone()));
            }
        }
    }

    pub(crate) fn in_state(&self, state: &JobState) -> Vec<JobId> {
        self.jobs
            .iter()
            .filter(|(_, job)| job.state == *state)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// The build of each released job.
    pub(crate) fn released(&self) -> Vec<String> {
        self.in_state(&JobState::Released)
            .into_iter()
            .map(|job| job.build.0)
            .collect()
    }

    pub(crate) fn claim(&mut self, job: &JobId, worker: &str) {
        self.workers.get_mut(worker).unwrap().job = Some(job.clone());
        self.set_state(
            job,
            JobState::Claimed {
                worker: worker.into(),
                since: self.now,
                setting_up: false,
            },
        );
        self.announce(worker, WorkerState::Busy, None);
    }

    /// Settles, with each released job claimed by the first worker that can take it.
    pub(crate) fn run(&mut self) -> Vec<Action> {
        let mut all = self.settle();
        while let Some(job) = self.in_state(&JobState::Released).pop() {
            let lane = &self.builds[&job.build].lane;
            let worker = self
                .workers
                .iter()
                .find(|(_, worker)| worker.is_free_for(lane));
            let worker = worker
                .expect("a job was released that nobody can take")
                .0
                .clone();
            self.claim(&job, worker.as_str());
            all.extend(self.settle());
        }
        all
    }

    /// The worker's current unit ends.
    pub(crate) fn finish_unit(&mut self, worker: &str) {
        let Some(id) = self.workers[worker].job.clone() else {
            return;
        };
        let Job { next, end, .. } = self.jobs[&id];
        let build = self.builds.get_mut(&id.build).unwrap();
        build.ran.push(build.plan.order[next as usize]);
        if next + 1 < end {
            self.jobs.get_mut(&id).unwrap().next += 1;
            return self.claim(&id, worker);
        }
        let warm = self.cluster(&id).cluster.clone();
        self.jobs.remove(&id);
        self.observe(Event::JobGone(id));
        self.workers.get_mut(worker).unwrap().job = None;
        self.announce(worker, WorkerState::Idle, Some(warm));
    }

    pub(crate) fn kill(&mut self, worker: &str) {
        self.observe(Event::WorkerGone(worker.into()));
        if let Some(job) = self.workers.remove(worker).and_then(|worker| worker.job) {
            self.set_state(&job, JobState::Waiting);
        }
    }

    pub(crate) fn cluster(&self, job: &JobId) -> &Group {
        let build = &self.builds[&job.build];
        &build.groups[build.plan.positions[job.start as usize].group as usize]
    }

    /// How many jobs of a lane are released or claimed.
    pub(crate) fn held(&self, lane: &str) -> usize {
        let held = self
            .jobs
            .iter()
            .filter(|(_, job)| job.state != JobState::Waiting);
        held.filter(|(id, _)| self.builds[&id.build].lane.as_str() == lane)
            .count()
    }

    pub(crate) fn explain(&self, build: &str) -> BuildOverview {
        let builds = self.scheduler.explain(self.now).builds;
        builds
            .into_iter()
            .find(|overview| overview.id.as_str() == build)
            .unwrap()
    }
}
