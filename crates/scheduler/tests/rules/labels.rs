//! Jobs that require labels: who gets them, whom they hold up, and whether the pool grows for them.

use std::collections::BTreeMap;

use perflane_scheduler::sim::{
    BuildStatus, Policy, Report, Scenario, ScenarioBuild, ScenarioBuildDetail, ScenarioDetail,
    simulate_detailed,
};
use perflane_scheduler::{Labels, Lane, Note, Preference, Sizing, Wait};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::fleet::Fleet;

fn labels(text: &str) -> Labels {
    let mut labels = Labels::NONE;
    for (key, value) in text.split(',').filter_map(|label| label.split_once('=')) {
        labels.set(key, value).unwrap();
    }
    labels
}

/// A scenario with its detail.
struct Day(Scenario, ScenarioDetail);

impl Day {
    fn new(lanes: &[&str], workers: &[&str]) -> Self {
        let lanes = lanes.iter().map(|name| Lane::new(*name)).collect();
        let mut detail = ScenarioDetail::default();
        let named = (1..).zip(workers);
        detail.labels = named
            .map(|(n, own)| (format!("w{n}"), labels(own)))
            .collect();
        Self(Scenario::new(workers.len() as u32, lanes), detail)
    }

    /// Each test takes 10 s, and requires the labels given for it.
    fn submit(&mut self, id: &str, lane: &str, at_s: f64, tests: &[&str]) {
        let name = |test| format!("{id}-{test}");
        let times: Vec<_> = (0..tests.len()).map(|test| (name(test), 10.0)).collect();
        self.0.history.extend(times.clone());
        self.0
            .builds
            .push(ScenarioBuild::new(id, lane, at_s, times));
        let mut detail = ScenarioBuildDetail::default();
        let requires = tests.iter().enumerate();
        detail.test_requires = requires.map(|(n, own)| (name(n), labels(own))).collect();
        self.1.builds.push(detail);
    }

    fn run(&self) -> Report {
        simulate_detailed(&self.0, &self.1, Policy::Perflane).unwrap()
    }
}

#[test]
fn every_test_that_some_worker_can_take_runs_once_on_such_a_worker() {
    const KINDS: [&str; 5] = ["", "a=1", "a=2", "b=1", "a=1,b=1"];
    for seed in 0..100 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut some = |most: usize| -> Vec<_> {
            let count = random.random_range(1..=most);
            (0..count)
                .map(|_| KINDS[random.random_range(0..5)])
                .collect()
        };
        let (workers, builds) = (some(5), [(); 8].map(|()| some(6)));
        let mut day = Day::new(&["x", "y"], &workers);
        (day.0.seed, day.0.setup_s) = (seed, (seed % 3) as f64);
        for (number, tests) in builds.iter().enumerate() {
            let (lane, at_s) = (["x", "y", "x"][number % 3], random.random_range(0.0..60.0));
            day.submit(&format!("b{number}"), lane, at_s, tests);
            day.1.builds[number].owner = (seed % 2 == 0).then(|| format!("{}", number % 2));
        }

        let runs = day.run().runs;

        for (test, requires) in day.1.builds.iter().flat_map(|build| &build.test_requires) {
            let own: Vec<_> = runs.iter().filter(|run| run.test == *test).collect();
            let can_run = day.1.labels.values().any(|own| own.covers(requires));
            assert_eq!(own.len(), usize::from(can_run), "{test} of seed {seed}");
            let is_right = |worker: &str| day.1.labels[worker].covers(requires);
            assert!(own.iter().all(|run| is_right(run.worker.as_str())));
        }
    }
}

#[test]
fn a_backlog_for_one_kind_of_worker_does_not_idle_the_others() {
    let mut day = Day::new(&["main"], &["gpu=1", "", ""]);
    for number in 0..20 {
        day.submit(&format!("gpu{number}"), "main", 0.0, &["gpu=1"; 3]);
    }
    day.submit("nobody", "main", 1.0, &["gpu=2"]);
    day.submit("plain", "main", 2.0, &[""; 4]);

    let builds = day.run().builds;

    assert_eq!(builds[20].status, BuildStatus::Unfinished);
    assert_eq!(
        (builds[21].start_s, builds[21].end_s),
        (Some(2.0), Some(22.0))
    );
    assert_eq!(builds[19].end_s, Some(600.0));
}

#[test]
fn a_lane_of_jobs_that_nobody_can_take_gets_no_share_and_causes_no_cut() {
    let mut day = Day::new(&["stuck", "main"], &["", ""]);
    day.submit("main", "main", 0.0, &[""; 20]);
    day.submit("stuck", "stuck", 5.0, &["gpu=1"; 20]);

    let report = day.run();

    assert_eq!((report.cuts, report.builds[0].end_s), (0, Some(100.0)));
}

#[test]
fn the_pool_grows_only_for_jobs_that_its_new_workers_can_take() {
    let peak = |new_workers: &str, preference| {
        let mut day = Day::new(&["main"], &[""]);
        day.0.scaling = Some(Sizing {
            max_workers: 30,
            ..Sizing::default()
        });
        (day.1.new_labels, day.1.preference) = (labels(new_workers), preference);
        day.submit("b", "main", 0.0, &["gpu=1"; 600]);
        day.run().peak_workers
    };

    assert_eq!(peak("", Preference::Wait), 1);
    // The work is 6,000 s, and a worker takes 90 s to start.
    assert_eq!(peak("gpu=1", Preference::Cost), 1 + 3);
    assert_eq!(peak("gpu=1", Preference::Wait), 1 + 7);
}

#[test]
fn a_waiting_build_names_what_the_closest_worker_lacks() {
    let mut fleet = Fleet::new(&[Lane::new("main")], 2);
    let mut label = |worker: &str, own| {
        let (worker, labels) = (worker.into(), labels(own));
        fleet
            .scheduler
            .note(Note::Labels { worker, labels }, fleet.now);
    };
    label("w0", "os=linux,arch=arm64");
    label("w1", "os=mac");
    fleet.submit_times("b", "main", &[1.0]);
    let clusters = BTreeMap::from([("b".into(), labels("os=linux,arch=aarch64,gpu=1"))]);
    let build = "b".into();
    fleet
        .scheduler
        .note(Note::Requires { build, clusters }, fleet.now);

    fleet.settle();

    let shown = fleet.explain("b");
    assert_eq!(
        (shown.waits, shown.finishes_at),
        (Some(Wait::NoWorker), None)
    );
    assert_eq!(
        fleet.scheduler.missing_labels(&shown.id),
        Some(labels("gpu=1"))
    );
}
