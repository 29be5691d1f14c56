//! Measures a simulation from the outside: it asks the scheduler nothing.

use std::collections::BTreeSet;

use super::world::{Build, World};
use super::{BuildReport, BuildStatus, LaneReport, Report, TestRun};
use crate::ids::Timestamp;
use crate::overview::percentile;
use crate::settings::{Admission, Lane};

const HOUR: f64 = 3600.0;

/// The tests of a build, or of a lane, that have yet to get this far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backlog {
    pub unassigned: i64,
    pub unstarted: i64,
}

#[derive(Debug, Default)]
pub(super) struct LaneMeter {
    /// Its builds that have arrived and not ended: their order and index.
    pub open: BTreeSet<(u64, usize)>,
    pub backlog: Backlog,
    pub busy: u32,
    busy_seconds: f64,
}

/// Worker seconds.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    busy: f64,
    paid: f64,
}

impl Usage {
    fn utilisation(self) -> Option<f64> {
        (self.paid > 0.0).then(|| self.busy / self.paid)
    }
}

#[derive(Debug, Default)]
pub(super) struct Meter {
    pub lanes: Vec<LaneMeter>,
    /// Workers that are busy, idle or booting.
    pub paid: u32,
    pub setting_up: u32,
    pub jobs: u64,
    pub cuts: u64,
    pub runs: Vec<TestRun>,
    peak: u32,
    setup_seconds: f64,
    always: Usage,
    while_jobs_wait: Usage,
    while_tests_wait: Usage,
}

impl Meter {
    pub(super) fn new(lanes: usize) -> Self {
        Self {
            lanes: (0..lanes).map(|_| LaneMeter::default()).collect(),
            ..Self::default()
        }
    }

    /// Counts `seconds` in which nothing changed.
    pub(super) fn pass(&mut self, seconds: f64, lanes: &[Lane], builds: &[Build]) {
        let (mut busy, mut jobs_wait, mut tests_wait) = (0, false, false);
        for (meter, lane) in self.lanes.iter_mut().zip(lanes) {
            busy += meter.busy;
            meter.busy_seconds += f64::from(meter.busy) * seconds;
            let admissible = match (lane.admission, meter.open.first()) {
                (Admission::Serial, Some(&(_, first))) => builds[first].backlog,
                _ => meter.backlog,
            };
            if !lane.paused && lane.max_workers.is_none_or(|most| meter.busy < most) {
                jobs_wait |= admissible.unassigned > 0;
                tests_wait |= admissible.unstarted > 0;
            }
        }
        self.peak = self.peak.max(self.paid);
        self.setup_seconds += f64::from(self.setting_up) * seconds;
        for (usage, counts) in [
            (&mut self.always, true),
            (&mut self.while_jobs_wait, jobs_wait),
            (&mut self.while_tests_wait, tests_wait),
        ] {
            if counts {
                usage.busy += f64::from(busy) * seconds;
                usage.paid += f64::from(self.paid) * seconds;
            }
        }
    }
}

pub(super) fn seconds(time: Timestamp) -> f64 {
    time.seconds_since(Timestamp(0))
}

/// The median and the 95th percentile.
fn spread(values: impl Iterator<Item = f64>) -> (Option<f64>, Option<f64>) {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (percentile(&values, 0.5), percentile(&values, 0.95))
}

fn wait(build: &BuildReport) -> Option<f64> {
    Some((build.start_s? - build.at_s).max(0.0))
}

fn turnaround(build: &BuildReport) -> Option<f64> {
    let end = build
        .end_s
        .filter(|_| build.status == BuildStatus::Finished)?;
    Some((end - build.at_s).max(0.0))
}

impl World<'_> {
    pub(super) fn report(self) -> Report {
        let (scenario, meter) = (self.scenario, self.meter);
        let builds = scenario
            .builds
            .iter()
            .zip(&self.builds)
            .map(|(given, build)| BuildReport {
                id: given.id.clone(),
                lane: given.lane.clone(),
                status: build.status,
                at_s: given.at_s,
                start_s: build.started.map(seconds),
                end_s: build.ended.map(seconds),
            });
        let builds: Vec<BuildReport> = builds.collect();
        let lanes = scenario
            .lanes
            .iter()
            .zip(&meter.lanes)
            .map(|(lane, meter)| {
                let own = || builds.iter().filter(|build| build.lane == lane.name);
                let (wait_median_s, wait_p95_s) = spread(own().filter_map(wait));
                let (turnaround_median_s, turnaround_p95_s) = spread(own().filter_map(turnaround));
                LaneReport {
                    name: lane.name.clone(),
                    finished: own().filter_map(turnaround).count() as u32,
                    wait_median_s,
                    wait_p95_s,
                    turnaround_median_s,
                    turnaround_p95_s,
                    worker_hours: meter.busy_seconds / HOUR,
                }
            });
        let makespan_s = builds
            .iter()
            .filter_map(|build| build.end_s)
            .fold(0.0, f64::max);
        let span = makespan_s
            - builds
                .iter()
                .map(|build| build.at_s)
                .fold(makespan_s, f64::min);
        let finished = builds.iter().filter_map(turnaround).count() as f64;
        let (wait_median_s, wait_p95_s) = spread(builds.iter().filter_map(wait));
        let worker_hours = meter.always.paid / HOUR;
        Report {
            policy: self.policy,
            makespan_s,
            builds_per_hour: if span > 0.0 {
                finished * HOUR / span
            } else {
                0.0
            },
            utilisation: meter.always.utilisation().unwrap_or(0.0),
            utilisation_while_jobs_wait: meter.while_jobs_wait.utilisation(),
            utilisation_while_tests_wait: meter.while_tests_wait.utilisation(),
            worker_hours,
            test_hours: (meter.always.busy - meter.setup_seconds).max(0.0) / HOUR,
            setup_hours: meter.setup_seconds / HOUR,
            cost: scenario.price_per_hour.map(|price| price * worker_hours),
            peak_workers: meter.peak,
            jobs: meter.jobs,
            cuts: meter.cuts,
            wait_median_s,
            wait_p95_s,
            lanes: lanes.collect(),
            builds,
            runs: meter.runs,
        }
    }
}
