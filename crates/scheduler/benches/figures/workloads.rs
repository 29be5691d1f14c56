//! Seeded, synthetic loads for the simulator.

use std::f64::consts::TAU;
use std::time::Duration;

use perflane_scheduler::sim::{Scenario, ScenarioBuild};
use perflane_scheduler::{Admission, Lane};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub(crate) const DAY: f64 = 86_400.0;

pub(crate) type Suite = Vec<(String, f64)>;

pub(crate) struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub(crate) fn unit(&mut self) -> f64 {
        self.0.random()
    }

    /// A log-normal factor with a median of 1.
    pub(crate) fn factor(&mut self, sigma: f64) -> f64 {
        let normal = (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (TAU * self.unit()).cos();
        (sigma * normal).exp()
    }

    pub(crate) fn suite(&mut self, name: &str, tests: usize, median: f64, sigma: f64) -> Suite {
        (0..tests)
            .map(|test| (format!("{name}{test}"), median * self.factor(sigma)))
            .collect()
    }

    /// The same tests on another day.
    pub(crate) fn rerun(&mut self, suite: &Suite, sigma: f64) -> Suite {
        suite
            .iter()
            .map(|(test, took)| (test.clone(), took * self.factor(sigma)))
            .collect()
    }
}

pub(crate) fn total(suite: &Suite) -> f64 {
    suite.iter().map(|test| test.1).sum()
}

/// One build on an idle pool.
pub(crate) fn one_build(history: &Suite, tests: &Suite, workers: u32, setup_s: f64) -> Scenario {
    Scenario {
        setup_s,
        history: history.iter().cloned().collect(),
        builds: vec![ScenarioBuild::new("build", "lane", 0.0, tests.clone())],
        ..Scenario::new(
            workers,
            vec![Lane {
                timeout: Duration::MAX,
                ..Lane::new("lane")
            }],
        )
    }
}

/// Name, weight, tests in a build, their median seconds, and part of the load.
const LANES: [(&str, f64, usize, f64, f64); 8] = [
    ("release", 3.0, 150, 120.0, 0.05),
    ("mainline", 2.0, 120, 90.0, 0.20),
    ("next-gen", 2.0, 80, 120.0, 0.15),
    ("legacy", 1.0, 100, 60.0, 0.10),
    ("patch", 2.0, 60, 45.0, 0.25),
    ("personal", 1.0, 20, 60.0, 0.10),
    ("stress", 1.0, 12, 600.0, 0.10),
    ("nightly", 1.0, 200, 60.0, 0.05),
];

/// A day of eight lanes that asks for `load` times what `workers` can do in it. Half of each
/// lane's builds come in three ten-minute bursts; one test in 1,000 hangs until its one-hour
/// timeout; set-up takes 60 s. Suites grow with the square root of the pool.
pub(crate) fn day(workers: u32, load: f64, seed: u64) -> Scenario {
    let mut dice = Dice::new(seed);
    let mut scenario = Scenario {
        setup_s: 60.0,
        seed,
        ..Scenario::new(workers, Vec::new())
    };
    let growth = (f64::from(workers) / 20.0).sqrt();
    for (name, weight, tests, median, part) in LANES {
        let admission = if name == "release" {
            Admission::Serial
        } else {
            Admission::Overlap
        };
        let timeout = Duration::from_secs(3600);
        scenario.lanes.push(Lane {
            weight,
            admission,
            timeout,
            ..Lane::new(name)
        });
        let suite = dice.suite(name, (tests as f64 * growth) as usize, median, 0.7);
        let wanted = part * load * f64::from(workers) * DAY / total(&suite);
        // A serial lane gets through one build at a time, however large the pool.
        let builds = if admission == Admission::Serial {
            wanted.min(12.0)
        } else {
            wanted
        };
        let bursts = [(); 3].map(|()| dice.unit() * (DAY - 600.0));
        for number in 0..builds.round() as usize {
            let at_s = match bursts.get(number % 6) {
                Some(burst) => burst + 600.0 * dice.unit(),
                None => DAY * dice.unit(),
            };
            let mut tests = dice.rerun(&suite, 0.15);
            for test in tests.iter_mut().filter(|_| dice.unit() < 0.001) {
                test.1 = DAY;
            }
            scenario.builds.push(ScenarioBuild::new(
                format!("{name}-{number}"),
                name,
                at_s,
                tests,
            ));
        }
        scenario.history.extend(suite);
    }
    scenario
}
