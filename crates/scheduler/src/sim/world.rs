//! The simulator's clock and store, and its stand-in for the dispatcher.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::meter::{Backlog, Meter};
use super::scenario::worker_name;
use super::workers::Worker;
use super::{BadScenario, BuildStatus, FaultKind, Policy, Report, Scenario, ScenarioDetail};
use crate::event::{Action, Event, JobState, Note};
use crate::history::Durations;
use crate::ids::{BuildId, ClusterKey, JobId, LaneName, Timestamp};
use crate::labels::Labels;
use crate::pool::Kind;
use crate::scheduler::Scheduler;
use crate::sizer::Sizer;
use crate::split::Group;

/// The dispatcher's tick. While nothing happens the simulator looks ever less often, so it notices
/// an overrun at most this part of a quiet spell late.
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_QUIET_SPELL: u32 = 8;

const SIZING_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn duration(seconds: f64) -> Duration {
    Duration::from_micros((seconds * 1e6).round() as u64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Happening {
    /// First in this list, so that a build is seen before a unit boundary of the same instant.
    Arrival {
        build: usize,
    },
    /// A worker's set-up, test or idle time is over, unless it has been interrupted since.
    Timer {
        worker: usize,
        epoch: u64,
    },
    Booted,
    Death {
        worker: usize,
    },
    LockLapsed {
        worker: usize,
    },
    Drain {
        worker: usize,
    },
}

/// A build's index and a job's first position.
pub(super) type JobKey = (usize, u32);

#[derive(Clone, Debug)]
pub(super) struct Job {
    pub next: u32,
    pub end: u32,
    pub state: JobState,
}

#[derive(Debug)]
pub(super) struct Build {
    pub lane: usize,
    pub order: u64,
    pub setup: Duration,
    pub plan: Vec<u32>,
    pub jobs: BTreeMap<u32, Job>,
    pub backlog: Backlog,
    pub status: BuildStatus,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

pub(super) struct World<'a> {
    pub scenario: &'a Scenario,
    detail: &'a ScenarioDetail,
    pub policy: Policy,
    pub now: Timestamp,
    pub scheduler: Scheduler,
    pub sizer: Sizer,
    pub history: HashMap<&'a str, Durations>,
    pub builds: Vec<Build>,
    pub workers: Vec<Worker>,
    /// The workers that are listening to their queues.
    pub idle: Vec<usize>,
    pub queues: Vec<(JobKey, LaneName)>,
    pub random: Xoshiro256PlusPlus,
    pub meter: Meter,
    agenda: BinaryHeap<Reverse<(Timestamp, Happening)>>,
    index: HashMap<&'a BuildId, usize>,
    arrived: u64,
    ended: usize,
    next_sizing: Timestamp,
}

impl<'a> World<'a> {
    pub(super) fn new(
        scenario: &'a Scenario,
        detail: &'a ScenarioDetail,
        policy: Policy,
    ) -> Result<Self, BadScenario> {
        let mut world = Self {
            scenario,
            detail,
            policy,
            now: Timestamp(0),
            scheduler: Scheduler::new(),
            sizer: Sizer::default(),
            history: HashMap::new(),
            builds: Vec::new(),
            workers: Vec::new(),
            idle: Vec::new(),
            queues: Vec::new(),
            random: Xoshiro256PlusPlus::seed_from_u64(scenario.seed),
            meter: Meter::new(scenario.lanes.len()),
            agenda: BinaryHeap::new(),
            index: HashMap::new(),
            arrived: 0,
            ended: 0,
            next_sizing: Timestamp(0),
        };
        world.scheduler.never_cut = policy != Policy::Perflane;
        let sizing = scenario.scaling.clone().unwrap_or_default();
        world.observe(Event::Lanes(policy.lanes(&scenario.lanes), sizing));
        world.note(Note::Growth {
            labels: detail.new_labels.clone(),
            preference: detail.preference,
        });
        for (test, &seconds) in &scenario.history {
            world
                .history
                .entry(test)
                .or_default()
                .record(duration(seconds));
        }
        for (index, only) in policy.only(scenario)?.into_iter().enumerate() {
            let labels = detail.labels.get(&worker_name(index)).cloned();
            let labels = labels.unwrap_or_default();
            world.meter.paid += 1;
            world.add_worker(Kind { only, labels }, true);
        }
        for (index, build) in scenario.builds.iter().enumerate() {
            world.index.insert(&build.id, index);
            world.after(duration(build.at_s), Happening::Arrival { build: index });
            world.builds.push(Build {
                lane: scenario.lane_index(&[], &build.lane)?,
                order: 0,
                setup: duration(build.setup_s.unwrap_or(scenario.setup_s)),
                plan: Vec::new(),
                jobs: BTreeMap::new(),
                backlog: Backlog::default(),
                status: BuildStatus::Unfinished,
                started: None,
                ended: None,
            });
        }
        for fault in &scenario.faults {
            let worker = scenario.worker_index(&[], &fault.worker)?;
            let happening = match fault.kind {
                FaultKind::Die => Happening::Death { worker },
                FaultKind::Drain => Happening::Drain { worker },
            };
            world.after(duration(fault.at_s), happening);
        }
        Ok(world)
    }

    pub(super) fn run(mut self) -> Report {
        let mut quiet_since = self.now;
        self.size_pool();
        while let Some((due, first)) = self.upcoming() {
            let tick = self.now + (self.now.since(quiet_since) / TICKS_PER_QUIET_SPELL).max(TICK);
            self.pass_to(due.min(tick));
            let arrival = |happening| matches!(happening, Happening::Arrival { .. });
            while let Some((due, next)) = self.upcoming()
                && due == self.now
                && arrival(next) == arrival(first)
            {
                self.agenda.pop();
                self.happen(next);
                quiet_since = self.now;
            }
            self.dispatch();
            self.size_pool();
        }
        self.report()
    }

    pub(super) fn after(&mut self, delay: Duration, happening: Happening) {
        self.agenda.push(Reverse((self.now + delay, happening)));
    }

    pub(super) fn observe(&mut self, event: Event) {
        self.scheduler.observe(event, self.now);
    }

    pub(super) fn note(&mut self, note: Note) {
        self.scheduler.note(note, self.now);
    }

    /// What the tests of a job require.
    pub(super) fn requires(&self, (build, start): JobKey) -> &'a Labels {
        let unit = self.builds[build].plan[start as usize] as usize;
        let test = self.scenario.builds[build].tests.get_index(unit);
        self.detail
            .requires(build, test.map_or("", |(test, _)| test))
    }

    /// The tests of a build that require the same labels share a cluster.
    pub(super) fn cluster(&self, build: usize, requires: &Labels) -> ClusterKey {
        ClusterKey(format!("{} {requires}", self.scenario.builds[build].id))
    }

    /// The places of a build's tests, by what they require.
    fn tests_by_labels(&self, build: usize) -> BTreeMap<&'a Labels, Vec<u32>> {
        let mut tests = BTreeMap::<_, Vec<_>>::new();
        for (place, test) in (0..).zip(self.scenario.builds[build].tests.keys()) {
            let requires = self.detail.requires(build, test);
            tests.entry(requires).or_default().push(place);
        }
        tests
    }

    /// The next happening that still matters.
    fn upcoming(&mut self) -> Option<(Timestamp, Happening)> {
        while let Some(&Reverse((due, happening))) = self.agenda.peek() {
            match happening {
                Happening::Timer { worker, epoch } if self.workers[worker].epoch != epoch => {}
                Happening::Death { .. }
                | Happening::Drain { .. }
                | Happening::LockLapsed { .. }
                    if self.ended == self.builds.len() => {}
                _ => return Some((due, happening)),
            }
            self.agenda.pop();
        }
        None
    }

    fn pass_to(&mut self, time: Timestamp) {
        self.meter.pass(
            time.seconds_since(self.now),
            &self.scenario.lanes,
            &self.builds,
        );
        self.now = time;
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Arrival { build } => self.arrive(build),
            Happening::Timer { worker, .. } => self.ring(worker),
            Happening::Booted => {
                self.sizer.joined(self.now);
                let (only, labels) = (None, self.detail.new_labels.clone());
                self.add_worker(Kind { only, labels }, false);
            }
            Happening::Death { worker } => self.die(worker),
            Happening::LockLapsed { worker } => self.revoke(worker),
            Happening::Drain { worker } => self.drain(worker),
        }
    }

    fn size_pool(&mut self) {
        let Some(sizing) = &self.scenario.scaling else {
            return;
        };
        if self.now >= self.next_sizing || self.upcoming().is_none() {
            self.next_sizing = self.now + SIZING_INTERVAL;
            let count = self.sizer.to_start(&self.scheduler, self.now);
            self.sizer.started(count, self.now);
            self.meter.paid += count;
            for _ in 0..count {
                self.after(sizing.boot_time, Happening::Booted);
            }
        }
    }

    fn estimates(&self, build: usize) -> impl Iterator<Item = Option<Duration>> {
        let tests = self.scenario.builds[build].tests.keys();
        tests.map(|test| self.history.get(test.as_str())?.estimate())
    }

    fn arrive(&mut self, index: usize) {
        let (given, lane) = (&self.scenario.builds[index], self.builds[index].lane);
        let settings = &self.scenario.lanes[lane];
        if settings.supersede && given.branch.is_some() {
            let open = self.meter.lanes[lane].open.iter().map(|&(_, older)| older);
            let older = open.filter(|&older| self.scenario.builds[older].branch == given.branch);
            for older in older.collect::<Vec<_>>() {
                self.interrupt(older);
                self.end(older, BuildStatus::Superseded);
            }
        }
        self.arrived += 1;
        self.builds[index].order = self.arrived;
        self.meter.lanes[lane].open.insert((self.arrived, index));
        let units = given.tests.len() as u32;
        self.add_backlog(index, units.into(), units.into());
        let known: Vec<Duration> = self.estimates(index).flatten().collect();
        self.observe(Event::Build {
            id: given.id.clone(),
            lane: self.policy.queue(settings),
            order: self.arrived,
            accepted_at: self.now,
            units,
            work: known.iter().sum(),
            unknown: units - known.len() as u32,
            longest: known.iter().copied().max().unwrap_or_default(),
        });
        let requires = self.tests_by_labels(index).into_keys();
        let clusters = requires.map(|labels| (self.cluster(index, labels), labels.clone()));
        let (build, clusters) = (given.id.clone(), clusters.collect());
        self.note(Note::Requires { build, clusters });
        if let Some(detail) = self
            .detail
            .builds
            .get(index)
            .filter(|_| self.policy.knows_owners())
        {
            let (build, owner) = (given.id.clone(), detail.owner.clone());
            self.note(Note::Owner { build, owner });
        }
    }

    pub(super) fn add_backlog(&mut self, build: usize, unassigned: i64, unstarted: i64) {
        let build = &mut self.builds[build];
        for backlog in [
            &mut build.backlog,
            &mut self.meter.lanes[build.lane].backlog,
        ] {
            backlog.unassigned += unassigned;
            backlog.unstarted += unstarted;
        }
    }

    fn end(&mut self, index: usize, status: BuildStatus) {
        let left = self.builds[index].backlog;
        self.add_backlog(index, -left.unassigned, -left.unstarted);
        let build = &mut self.builds[index];
        (build.status, build.ended, build.plan) = (status, Some(self.now), Vec::new());
        build.jobs.clear();
        self.meter.lanes[build.lane]
            .open
            .remove(&(build.order, index));
        self.queues.retain(|((build, _), _)| *build != index);
        self.ended += 1;
        self.observe(Event::BuildGone(self.scenario.builds[index].id.clone()));
    }

    /// Changes a job in the store, and tells the scheduler.
    pub(super) fn write(&mut self, (build, start): JobKey, change: impl FnOnce(&mut Job)) {
        if let Some(job) = self.builds[build].jobs.get_mut(&start) {
            change(job);
            let Job { next, end, state } = job.clone();
            let id = self.job_id((build, start));
            self.observe(Event::Job {
                id,
                next,
                end,
                state,
            });
        }
    }

    pub(super) fn job_id(&self, (build, start): JobKey) -> JobId {
        JobId {
            build: self.scenario.builds[build].id.clone(),
            start,
        }
    }

    fn dispatch(&mut self) {
        loop {
            self.deliver();
            let actions = self.scheduler.decide(self.now);
            if actions.is_empty() {
                return;
            }
            for action in actions {
                self.apply(action);
            }
        }
    }

    fn apply(&mut self, action: Action) {
        let key = |job: &JobId| (self.index[&job.build], job.start);
        match action {
            Action::Split(build) => self.split(self.index[&build]),
            Action::Release { job, lane } => {
                let key = key(&job);
                self.write(key, |job| job.state = JobState::Released);
                self.queues.push((key, lane));
            }
            Action::Withdraw(job) => {
                let key = key(&job);
                self.write(key, |job| job.state = JobState::Waiting);
                self.queues.retain(|(queued, _)| *queued != key);
            }
            Action::Cut { job, at } => {
                let (build, start) = key(&job);
                let end = self.builds[build].jobs[&start].end;
                self.write((build, start), |job| job.end = at);
                self.builds[build].jobs.insert(
                    at,
                    Job {
                        next: at,
                        end,
                        state: JobState::Waiting,
                    },
                );
                self.write((build, at), |_| {});
                self.add_backlog(build, (end - at).into(), 0);
                self.meter.cuts += 1;
            }
            Action::Finish(build) => self.end(self.index[&build], BuildStatus::Finished),
        }
    }

    fn split(&mut self, index: usize) {
        let id = &self.scenario.builds[index].id;
        let estimates: Vec<_> = self.estimates(index).collect();
        let group = |(requires, tests): (_, Vec<u32>)| Group {
            cluster: self.cluster(index, requires),
            setup: Some(self.builds[index].setup),
            hosts: 1,
            units: tests.iter().map(|&t| (t, estimates[t as usize])).collect(),
        };
        let groups = self.tests_by_labels(index).into_iter().map(group).collect();
        let plan = self.policy.split(&self.scheduler, id, groups);
        for event in plan.events(id) {
            self.observe(event);
        }
        let jobs = plan.jobs.iter().map(|range| {
            (
                range.start,
                Job {
                    next: range.start,
                    end: range.end,
                    state: JobState::Waiting,
                },
            )
        });
        self.builds[index].jobs = jobs.collect();
        self.builds[index].plan = plan.order;
    }
}
