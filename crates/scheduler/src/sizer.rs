//! How many workers to start. None is ever stopped from here: idle workers retire by themselves.

use std::collections::VecDeque;
use std::time::Duration;

use crate::build::{Build, Span};
use crate::cut::Helper;
use crate::history::Durations;
use crate::ids::Timestamp;
use crate::labels::Labels;
use crate::lane::LaneState;
use crate::scheduler::Scheduler;
use crate::settings::Preference;

const BOOTS_OF_PATIENCE: u32 = 4;
const LEAST_PATIENCE: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

impl Preference {
    /// A new worker should find work for this many times its boot time.
    fn boots_of_work(self) -> f64 {
        match self {
            Self::Wait => 10.0,
            Self::Cost => 30.0,
        }
    }
}

/// Sizes the pool from the scheduler's backlog, and keeps track of the workers on their way.
#[derive(Clone, Debug, Default)]
pub struct Sizer {
    /// When each worker that has yet to appear was asked for, oldest first.
    booting: VecDeque<Timestamp>,
    boots: Durations,
    /// How many times in a row workers have failed to appear.
    failures: u32,
    paused_until: Timestamp,
}

impl Sizer {
    /// How long a worker that should take `boot` to appear is waited for.
    pub fn patience(boot: Duration) -> Duration {
        boot.saturating_mul(BOOTS_OF_PATIENCE).max(LEAST_PATIENCE)
    }

    /// How many workers to start now. Report those that were with [`Sizer::started`].
    pub fn to_start(&mut self, scheduler: &Scheduler, now: Timestamp) -> u32 {
        let sizing = &scheduler.sizing;
        let boot = self.boots.estimate().unwrap_or(sizing.boot_time);
        let patience = Self::patience(boot);
        while self
            .booting
            .front()
            .is_some_and(|&asked| now.since(asked) > patience)
        {
            self.failed(now);
        }
        let there = scheduler.pool.all().live + self.booting.len();
        let room = (sizing.max_workers as usize).saturating_sub(there);
        if room == 0 || now < self.paused_until {
            return 0;
        }
        let boot = boot.as_secs_f64().max(0.001);
        let window = match sizing.drain_within {
            Some(target) => (target.as_secs_f64() - boot).max(boot),
            None => boot * scheduler.preference.boots_of_work(),
        };
        let short = Outlook {
            scheduler,
            boot,
            window,
            now,
        }
        .shortage();
        let wanted = short
            .saturating_sub(self.booting.len())
            .max((sizing.min_workers as usize).saturating_sub(there));
        // After a failure, one worker at a time finds out whether starting works again.
        let most = if self.failures > 0 {
            usize::from(self.booting.is_empty())
        } else {
            room
        };
        wanted.min(most) as u32
    }

    /// The provider has agreed to start this many workers.
    pub fn started(&mut self, count: u32, now: Timestamp) {
        self.booting.extend((0..count).map(|_| now));
    }

    /// A worker that the provider started has appeared.
    pub fn joined(&mut self, now: Timestamp) {
        if let Some(asked) = self.booting.pop_front() {
            self.boots.record(now.since(asked));
        }
        (self.failures, self.paused_until) = (0, Timestamp::default());
    }

    /// A worker could not be started, or is known to have died before it appeared.
    pub fn failed(&mut self, now: Timestamp) {
        self.booting.pop_front();
        // Workers that were asked for together fail together, and count once.
        if now >= self.paused_until {
            let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures));
            self.paused_until = now + pause.min(LONGEST_PAUSE);
            self.failures = self.failures.saturating_add(1);
        }
    }
}

/// The backlog, as seen by someone who has `window` seconds to finish it.
struct Outlook<'a> {
    scheduler: &'a Scheduler,
    boot: f64,
    window: f64,
    now: Timestamp,
}

impl Outlook<'_> {
    /// How many more workers the backlog calls for and has jobs for.
    fn shortage(&self) -> usize {
        let (scheduler, pool) = (self.scheduler, &self.scheduler.pool);
        let active = scheduler.lanes.iter().filter(|lane| lane.cap() > 0);
        let mut hosts = scheduler.hosts_promised();
        let (mut needed, mut worst_queue, mut jobs) = (0.0, 0, 0);
        let mut served = Vec::new();
        for lane in active {
            let mut room = lane.cap().saturating_sub(lane.held());
            for (queue, wanted) in lane.queues() {
                if !scheduler.new_labels.covers(queue.requires) {
                    continue;
                }
                let more = self.jobs(lane, queue.requires, room, &mut hosts);
                let work = self.work(lane, queue.requires);
                let need = (work / self.window).min((wanted.held + more) as f64);
                let serving = pool.serving(queue).live;
                worst_queue = worst_queue.max((need.ceil() as usize).saturating_sub(serving));
                needed += need;
                jobs += more.saturating_sub(scheduler.room(lane, queue.requires).idle);
                room -= more;
                served.push(queue);
            }
        }
        let useful = pool.serving_any(served.iter().copied()).live;
        (needed.ceil() as usize)
            .saturating_sub(useful)
            .max(worst_queue)
            .min(jobs)
    }

    /// The seconds of work that a queued build has for each of its requirements, taken to be equal.
    fn queued_work(&self, build: &Build) -> f64 {
        build.outline.work(self.boot) / build.requires.len() as f64
    }

    /// The admissible seconds of work in one queue. A unit counts for no more than one worker.
    fn work(&self, lane: &LaneState, requires: &Labels) -> f64 {
        let queued = lane
            .admissible(requires, &self.scheduler.pool)
            .map(|build| {
                let units = f64::from(build.outline.units);
                self.queued_work(build)
                    .clamp(self.boot.min(units), units * self.window + self.boot)
            });
        let planned = lane.planned.values().filter(|build| !build.cancelled);
        queued
            .chain(planned.map(|build| self.work_left(build, requires)))
            .sum()
    }

    fn work_left(&self, build: &Build, requires: &Labels) -> f64 {
        let counts = |span: &Span| build.required_by(span) == requires;
        let running = build.running.values().filter(|job| counts(&job.span));
        let boundaries = running
            .clone()
            .map(|claimed| build.progress(claimed, self.now).boundary);
        // With nothing to go by, a unit is as long as a boot, or as the units that are running.
        let blind = build
            .timeline
            .is_blind()
            .then(|| boundaries.clone().fold(self.boot, f64::max));
        let work = |range: std::ops::Range<u32>| {
            let units = range.len() as f64;
            blind
                .map_or(build.timeline.work(range), |each| each * units)
                .min(units * self.window)
        };
        let heads: f64 = boundaries.map(|boundary| boundary.min(self.window)).sum();
        let tails: f64 = running.map(|claimed| work(claimed.span.tail())).sum();
        let rest: f64 = build
            .unclaimed()
            .filter(counts)
            .map(|span| build.setup(&span).cold + work(span.all()))
            .sum();
        heads + tails + rest
    }

    /// How many more workers one queue could give a job, up to `most`. It adds their clusters to
    /// `hosts`.
    fn jobs(&self, lane: &LaneState, requires: &Labels, most: usize, hosts: &mut u64) -> usize {
        let mut tails = lane.stragglers(self.now, |setup| Helper {
            delay: self.boot + setup.cold,
            contended: true,
        });
        tails.extend(lane.stuck_tails(self.now));
        tails.retain(|cut| cut.build.required_by(&cut.span) == requires);
        tails.sort_by_key(|cut| (&cut.build.id, cut.start));
        tails.dedup_by_key(|cut| (&cut.build.id, cut.start));
        let planned = lane.planned.values();
        let waiting = planned.flat_map(|build| {
            let own = build.waits_for().filter(|(_, labels)| *labels == requires);
            let jobs = own.flat_map(|(requirement, _)| build.waiting_for(requirement));
            jobs.map(|(_, span)| build.setup(&span).hosts)
        });
        let queued = lane
            .admissible(requires, &self.scheduler.pool)
            .flat_map(|build| {
                let least = self.queued_work(build) / lane.settings.max_job.as_secs_f64();
                0..(least.ceil() as u32).max(1).min(build.outline.units)
            });
        // The hosts of a build are known once it is planned; until then it is like its lane's last.
        let last = lane.planned.values().next_back();
        let usual = last
            .and_then(|build| build.timeline.setups.first())
            .map_or(0, |setup| setup.hosts);
        let cuts = tails.iter().map(|cut| cut.build.setup(&cut.span).hosts);
        let fitting = waiting
            .chain(cuts)
            .chain(queued.map(|_| usual))
            .filter(|&needed| {
                let fits = self.scheduler.hosts_fit(*hosts, needed);
                *hosts += if fits { u64::from(needed) } else { 0 };
                fits
            });
        fitting.take(most).count()
    }
}
