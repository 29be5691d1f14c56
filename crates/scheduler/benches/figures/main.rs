//! Prints the scheduler's figures for `docs/performance.md`.
//!
//! `cargo bench -p perflane-scheduler [SECTION...]`. The real suites are read from
//! `$PERFLANE_CORPUS/durations`.

mod workloads;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;

use indexmap::IndexMap;
use perflane_scheduler::sim::{
    BuildReport, Policy, Report, Scenario, ScenarioBuild, ScenarioDetail, simulate,
    simulate_detailed,
};
use perflane_scheduler::{Lane, Preference, Sizing};
use workloads::{DAY, Dice, Suite, day, one_build, total};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Section = (&'static str, fn() -> Outcome);

const POOLS: [u32; 3] = [4, 16, 64];
const SEEDS: u64 = 5;

fn main() -> Outcome {
    let sections: [Section; 6] = [
        ("makespan", makespan),
        ("shares", shares),
        ("newcomer", newcomer),
        ("day", busy_day),
        ("cost", cost),
        ("speed", speed),
    ];
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|a| !a.starts_with('-'))
        .collect();
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            section()?;
        }
    }
    Ok(())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// A suite's name, its history and its true durations.
type Pair = (String, Suite, Suite);

fn real_pairs(folder: &Path) -> Outcome<Vec<Pair>> {
    let read = |name: &str, when: &str| -> Outcome<Suite> {
        let path = folder.join(format!("{name}.{when}.json"));
        let text = perflane_formats::text::read(path)?;
        Ok(serde_json::from_str::<IndexMap<String, f64>>(&text)?
            .into_iter()
            .collect())
    };
    let names = [
        "aquakin",
        "localstack",
        "login-gov",
        "pytorch-gradcheck",
        "sbi-stale",
    ];
    names
        .iter()
        .map(|&name| Ok((name.into(), read(name, "before")?, read(name, "after")?)))
        .collect()
}

fn synthetic_pairs() -> Vec<Pair> {
    let mut dice = Dice::new(1);
    let shapes = [
        ("even, noisy", 1000, 0.3, 0.5, 0.0),
        ("skewed", 500, 1.2, 0.3, 0.05),
        ("heavy tail", 5000, 2.0, 0.3, 0.05),
        ("half new", 2000, 1.2, 0.2, 0.5),
        ("no history", 2000, 1.0, 0.0, 1.0),
    ];
    let pairs = shapes.map(|(name, tests, sigma, noise, new)| {
        let mut history = dice.suite("test", tests, 10.0, sigma);
        let tests = dice.rerun(&history, noise);
        history.retain(|_| dice.unit() >= new);
        (name.to_owned(), history, tests)
    });
    pairs.into()
}

/// Makespan over its lower bound, with set-up at 5% of total / workers.
fn over_bound((_, history, tests): &Pair, workers: u32, policy: Policy) -> Outcome<f64> {
    let even = total(tests) / f64::from(workers);
    let bound = 0.05 * even + tests.iter().map(|test| test.1).fold(even, f64::max);
    let mut scenario = one_build(history, tests, workers, 0.05 * even);
    let ratios = (0..SEEDS).map(|seed| {
        scenario.seed = seed;
        Ok(simulate(&scenario, policy)?.makespan_s / bound)
    });
    Ok(mean(&ratios.collect::<Outcome<Vec<_>>>()?))
}

fn makespan() -> Outcome {
    let mut sets = vec![("synthetic suites", synthetic_pairs())];
    match std::env::var_os("PERFLANE_CORPUS") {
        Some(corpus) => {
            let real = real_pairs(&Path::new(&corpus).join("durations"))?;
            let reversed = real
                .iter()
                .cloned()
                .map(|(name, before, after)| (name, after, before));
            sets.push(("real suites, reversed", reversed.collect()));
            sets.push(("real suites", real));
        }
        None => println!("PERFLANE_CORPUS is not set, so the real suites are skipped"),
    }
    for (title, pairs) in sets {
        println!("{title}: makespan / lower bound at {POOLS:?} workers, perflane (static)");
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for pair in &pairs {
            print!("  {:20}", pair.0);
            for workers in POOLS {
                let cut = over_bound(pair, workers, Policy::Perflane)?;
                let fixed = over_bound(pair, workers, Policy::Static)?;
                print!("  {cut:.3} ({fixed:.3})");
                ours.push(cut);
                theirs.push(fixed);
            }
            println!();
        }
        println!("  {:20}  {:.3} ({:.3})", "mean", mean(&ours), mean(&theirs));
    }
    Ok(())
}

/// Each lane's worker time over its due, while all three are backlogged.
fn lane_shares(workers: u32, weights: [f64; 3]) -> Outcome<Vec<f64>> {
    let mut scenario = Scenario {
        setup_s: 30.0,
        ..Scenario::new(workers, Vec::new())
    };
    let mut dice = Dice::new(2);
    let mut dues = Vec::new();
    for (weight, length) in weights.into_iter().zip([30.0, 120.0, 600.0]) {
        let name = format!("{length}s");
        let suite = dice.suite(&name, 50, length, 0.0);
        let due = f64::from(workers) * DAY * weight / weights.iter().sum::<f64>();
        for number in 0..(1.5 * due / total(&suite)).ceil() as usize {
            let (id, tests) = (format!("{name}-{number}"), dice.rerun(&suite, 0.1));
            scenario
                .builds
                .push(ScenarioBuild::new(id, name.as_str(), 0.0, tests));
        }
        scenario.history.extend(suite);
        scenario.lanes.push(Lane {
            weight,
            ..Lane::new(name)
        });
        dues.push(due);
    }
    let report = simulate(&scenario, Policy::Perflane)?;
    // A worker is a lane's from the end of its previous test, so that set-up counts too.
    let mut free_since = BTreeMap::new();
    let mut had = vec![0.0; dues.len()];
    for run in &report.runs {
        let from: f64 = free_since.insert(&run.worker, run.end_s).unwrap_or(0.0);
        let lane = scenario
            .lanes
            .iter()
            .position(|l| run.test.starts_with(l.name.as_str()));
        had[lane.ok_or("a test of no lane")?] += run.end_s.min(DAY) - from.min(DAY);
    }
    Ok(had.iter().zip(dues).map(|(had, due)| had / due).collect())
}

fn shares() -> Outcome {
    println!("worker time / weighted share over a day, for lanes of 30, 120 and 600 s tests");
    for weights in [[1.0, 1.0, 1.0], [3.0, 2.0, 1.0], [1.0, 2.0, 5.0]] {
        for workers in [1, 4, 7, 20, 200] {
            let shares = lane_shares(workers, weights)?;
            println!("  weights {weights:?}, {workers:3} workers: {shares:.3?}");
        }
    }
    Ok(())
}

/// The seconds from the arrival of one short test in an empty lane to its start.
fn newcomer_wait(at_s: f64, lanes: [(f64, f64); 3]) -> Outcome<f64> {
    let mut scenario = Scenario {
        setup_s: 10.0,
        ..Scenario::new(12, vec![Lane::new("new")])
    };
    for (length, weight) in lanes {
        let name = format!("{length}s");
        let suite = Dice::new(0).suite(&name, (50_000.0 / length) as usize, length, 0.0);
        let build = ScenarioBuild::new(name.as_str(), name.as_str(), 0.0, suite.clone());
        scenario.builds.push(build);
        scenario.history.extend(suite);
        scenario.lanes.push(Lane {
            weight,
            ..Lane::new(name)
        });
    }
    let test = [("short".to_owned(), 5.0)];
    scenario
        .builds
        .push(ScenarioBuild::new("new", "new", at_s, test));
    let runs = simulate(&scenario, Policy::Perflane)?.runs;
    let run = runs.iter().find(|run| run.test == "short");
    Ok(run.ok_or("the short test never ran")?.start_s - at_s)
}

fn newcomer() -> Outcome {
    println!("a 5 s test in an empty lane, beside lanes of 30, 600 and 120 s tests on 12 workers");
    let mut lanes = [(30.0, 1.0), (600.0, 1.0), (120.0, 2.0)];
    println!(
        "  arriving at 2,000 s, it starts after {:.0} s",
        newcomer_wait(2000.0, lanes)?
    );
    let mut waits = Vec::new();
    for step in 0..300 {
        lanes.rotate_left(1);
        waits.push(newcomer_wait(500.0 + 13.0 * f64::from(step), lanes)?);
    }
    let worst = waits.iter().copied().fold(0.0, f64::max);
    println!(
        "  at 300 other times: {:.0} s on average, {worst:.0} s at most",
        mean(&waits)
    );
    Ok(())
}

fn percent(fraction: Option<f64>) -> String {
    fraction.map_or("-".into(), |fraction| format!("{:.1}%", fraction * 100.0))
}

fn minutes(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), |seconds| format!("{:.1} min", seconds / 60.0))
}

fn print_day(report: &Report, ours: f64) {
    let in_time = |build: &&BuildReport| build.end_s.is_some_and(|end| end <= DAY);
    let lane = |name: &str| report.lanes.iter().find(|lane| lane.name.as_str() == name);
    println!(
        "  {:9} {:5.1} builds/h (perflane {:+.0}%), {} within the day; utilisation while jobs \
         wait {}, while tests wait {}; set-up {}; median wait {}, median turnaround of releases {}",
        report.policy.name(),
        report.builds_per_hour,
        (ours / report.builds_per_hour - 1.0) * 100.0,
        report.builds.iter().filter(in_time).count(),
        percent(report.utilisation_while_jobs_wait),
        percent(report.utilisation_while_tests_wait),
        percent(Some(
            report.setup_hours / (report.setup_hours + report.test_hours)
        )),
        minutes(report.wait_median_s),
        minutes(lane("release").and_then(|lane| lane.turnaround_median_s)),
    );
}

fn busy_day() -> Outcome {
    for workers in [20, 200, 1000] {
        let scenario = day(workers, 1.0, 3);
        let tests: usize = scenario.builds.iter().map(|build| build.tests.len()).sum();
        println!(
            "{workers} workers, {} builds, {tests} tests",
            scenario.builds.len()
        );
        let mut ours = None;
        for policy in Policy::ALL {
            let report = simulate(&scenario, policy)?;
            print_day(&report, *ours.get_or_insert(report.builds_per_hour));
        }
    }
    Ok(())
}

fn print_cost(title: &str, report: &Report) {
    println!(
        "  {title:28} {:6.0} worker-hours, {:.3} times work and set-up ({:.3} times work), \
         peak {}, p95 wait {}",
        report.worker_hours,
        1.0 / report.utilisation,
        report.worker_hours / report.test_hours,
        report.peak_workers,
        minutes(report.wait_p95_s),
    );
}

fn cost() -> Outcome {
    for (size, max_workers) in [(20, 50), (200, 500)] {
        println!(
            "a bursty day with work for {} workers, 90 s boots",
            size / 2
        );
        // The default was chosen on the first of these days.
        for seed in [4, 5, 6, 7] {
            let fixed = day(size, 0.5, seed);
            let scaled = Scenario {
                workers: 0,
                scaling: Some(Sizing {
                    max_workers,
                    ..Sizing::default()
                }),
                ..fixed.clone()
            };
            for preference in [Preference::Wait, Preference::Cost] {
                let mut detail = ScenarioDetail::default();
                detail.preference = preference;
                let report = simulate_detailed(&scaled, &detail, Policy::Perflane)?;
                print_cost(&format!("day {seed}, prefer {preference:?}"), &report);
                let at_peak = Scenario {
                    workers: report.peak_workers,
                    ..fixed.clone()
                };
                print_cost(
                    "  fixed at that peak",
                    &simulate(&at_peak, Policy::Perflane)?,
                );
            }
        }
    }
    Ok(())
}

fn speed() -> Outcome {
    for known in [true, false] {
        let mut times = Vec::new();
        for tests in [5000, 50_000, 500_000] {
            let mut dice = Dice::new(5);
            let history = dice.suite("test", tests, 10.0, 1.0);
            let truth = dice.rerun(&history, 0.3);
            let history = if known { history } else { Suite::new() };
            let scenario = one_build(&history, &truth, 1000, 60.0);
            let timed = (0..3).map(|_| {
                let started = Instant::now();
                simulate(&scenario, Policy::Perflane).map(|_| started.elapsed().as_secs_f64())
            });
            let best = timed
                .collect::<Result<Vec<_>, _>>()?
                .into_iter()
                .fold(f64::MAX, f64::min);
            let growth = times
                .last()
                .map_or(String::new(), |last| format!(", {:.1}x", best / last));
            println!("  {tests:6} tests on 1,000 workers, history {known}: {best:.3} s{growth}");
            times.push(best);
        }
    }
    Ok(())
}
