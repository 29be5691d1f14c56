//! Turns a build's units into a plan: one order, divided into jobs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use crate::event::{Cluster, Event, JobState, Position};
use crate::history::{BLIND_GUESS, mean_known, seconds};
use crate::ids::{BuildId, ClusterKey, JobId};

/// While others wait for workers, a job should run this many times as long as its set-up.
pub(crate) const PAYBACK: f64 = 10.0;

/// A job under this part of its build's longest unit is unlikely to be the last to finish, even
/// if its estimates are wrong, so nothing is gained by making it shorter.
pub(crate) const SLACK: f64 = 0.5;

/// A unit that fills more than this part of its job would end late if it did not start first.
const CRITICAL: f64 = 0.5;

/// The units of a build that need the same cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub cluster: ClusterKey,
    pub setup: Option<Duration>,
    pub hosts: u32,
    /// Each unit's index in the build, and its estimate.
    pub units: Vec<(u32, Option<Duration>)>,
}

/// A permutation of a build's units, and the jobs that it starts with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The unit at each position.
    pub order: Vec<u32>,
    /// Ranges of positions. None is empty, and each lies within one group.
    pub jobs: Vec<Range<u32>>,
    /// For [`Event::Planned`].
    pub positions: Vec<Position>,
    /// For [`Event::Planned`]: the groups as they were given, without their units.
    pub groups: Vec<Cluster>,
}

impl Plan {
    /// What to observe once this plan is stored.
    pub fn events(&self, build: &BuildId) -> Vec<Event> {
        let planned = Event::Planned {
            build: build.clone(),
            positions: self.positions.clone(),
            groups: self.groups.clone(),
        };
        let jobs = self.jobs.iter().map(|range| Event::Job {
            id: JobId {
                build: build.clone(),
                start: range.start,
            },
            next: range.start,
            end: range.end,
            state: JobState::Waiting,
        });
        std::iter::once(planned).chain(jobs).collect()
    }
}

/// How many workers a build can be planned for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    /// Those that have nothing else to do.
    pub idle: usize,
    /// Those that it could have at most.
    pub pool: usize,
    pub max_job: Duration,
    /// The fewest jobs to make, where there are units for them.
    pub at_least: usize,
}

/// Groups share a room if `room_of` gives them the same place in `rooms`.
pub(crate) fn plan(groups: &[Group], rooms: &[Room], room_of: impl Fn(&Group) -> usize) -> Plan {
    let estimates = || {
        groups
            .iter()
            .flat_map(|group| &group.units)
            .map(|unit| unit.1)
    };
    let known = mean_known(estimates());
    let guess = known.unwrap_or(BLIND_GUESS);
    let cost = |estimate: Option<Duration>| estimate.map_or(guess, seconds);
    let work_of = |group: &Group| group.units.iter().map(|unit| cost(unit.1)).sum::<f64>();
    let mut totals = vec![0.0; rooms.len()];
    for group in groups {
        totals[room_of(group)] += work_of(group);
    }
    let longest = estimates().map(cost).fold(0.0, f64::max);

    let mut plan = Plan::default();
    for (index, group) in (0..).zip(groups) {
        plan.groups.push(Cluster {
            cluster: group.cluster.clone(),
            setup: group.setup,
            hosts: group.hosts,
        });
        if group.units.is_empty() {
            continue;
        }
        let (work, room, total) = (
            work_of(group),
            rooms[room_of(group)],
            totals[room_of(group)],
        );
        // A limit in minutes means nothing while every duration is a guess.
        let max_job = known.map_or(f64::INFINITY, |_| seconds(room.max_job));
        let pool = room.pool as f64 * work / total;
        let count = match known {
            Some(_) => job_count(group, work, work / total, longest, room),
            None => pool.ceil() as usize,
        };
        let count = count.max(rounds(work, max_job, pool)).max(room.at_least);
        for job in pack(&group.units, count, max_job, cost) {
            let start = plan.order.len() as u32;
            for (unit, estimate) in job {
                plan.order.push(unit);
                plan.positions.push(Position {
                    estimate,
                    group: index,
                });
            }
            plan.jobs.push(start..plan.order.len() as u32);
        }
    }
    plan
}

/// How many jobs are worth their set-up, for a group that is `part` of its build's work.
fn job_count(group: &Group, work: f64, part: f64, longest: f64, room: Room) -> usize {
    let setup = group.setup.unwrap_or_default().as_secs_f64();
    let (idle, pool) = (room.idle as f64 * part, room.pool as f64 * part);
    // An idle worker is worth using for as much work as its set-up. One that others are waiting
    // for has to repay the set-up many times over.
    let worthwhile = idle
        .min(work / setup)
        .max(pool.min(work / (setup * PAYBACK)));
    let useful = (work / (longest * SLACK)).ceil();
    let unknown = group.units.iter().filter(|unit| unit.1.is_none()).count();
    let spread = idle.max(worthwhile).round().min(unknown as f64);
    let count = worthwhile.round().min(useful).max(spread);
    (count as usize).max(1)
}

/// The jobs needed to stay under `max_job`, in whole rounds of the pool if there are several.
fn rounds(work: f64, max_job: f64, pool: f64) -> usize {
    let (needed, pool) = (
        (work / max_job).ceil() as usize,
        (pool.round() as usize).max(1),
    );
    if needed > pool {
        needed.next_multiple_of(pool)
    } else {
        needed
    }
}

type Unit = (u32, Option<Duration>);

/// Gives each unit to the shortest job so far: first the critical ones, then those
/// without history, which may be as long, and then the rest, longest first.
fn pack(
    units: &[Unit],
    count: usize,
    max_job: f64,
    cost: impl Fn(Option<Duration>) -> f64,
) -> Vec<Vec<Unit>> {
    let mut units = units.to_vec();
    let even = units.iter().map(|unit| cost(unit.1)).sum::<f64>() / count as f64;
    units.sort_by_key(|unit| {
        let critical = unit.1.is_some_and(|known| seconds(known) > even * CRITICAL);
        (!critical, unit.1.map(Reverse))
    });
    let mut jobs = vec![Vec::new(); count.min(units.len())];
    // The bits of positive floats sort as the floats do.
    let mut loads: BinaryHeap<_> = (0..jobs.len()).map(|job| Reverse((0, job))).collect();
    for unit in units {
        let took = cost(unit.1);
        let shortest = loads
            .peek()
            .map(|&Reverse((load, job))| (f64::from_bits(load), job));
        let (load, job) = match shortest {
            Some((load, job)) if load == 0.0 || load + took <= max_job => {
                loads.pop();
                (load, job)
            }
            _ => {
                jobs.push(Vec::new());
                (0.0, jobs.len() - 1)
            }
        };
        jobs[job].push(unit);
        loads.push(Reverse(((load + took).to_bits(), job)));
    }
    jobs
}
