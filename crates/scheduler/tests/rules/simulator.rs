use perflane_scheduler::sim::{
    BuildStatus, Fault, FaultKind, Policy, Report, Scenario, ScenarioBuild, simulate,
};
use perflane_scheduler::{Lane, Sizing};

use crate::fleet::secs;

/// A build whose tests are named after its lane.
pub(crate) fn build(id: &str, lane: &str, at_s: f64, times: &[f64]) -> ScenarioBuild {
    let tests = times
        .iter()
        .enumerate()
        .map(|(test, &time)| (format!("{lane}{test}"), time));
    ScenarioBuild::new(id, lane, at_s, tests)
}

/// Lanes `a` and `b`, with history that is right.
fn scenario(workers: u32, setup_s: f64, builds: Vec<ScenarioBuild>) -> Scenario {
    let history = builds
        .iter()
        .flat_map(|build| build.tests.clone())
        .collect();
    Scenario {
        setup_s,
        history,
        builds,
        ..Scenario::new(workers, vec![Lane::new("a"), Lane::new("b")])
    }
}

fn run(scenario: &Scenario) -> Report {
    simulate(scenario, Policy::Perflane).unwrap()
}

#[test]
fn set_up_is_paid_on_turning_to_another_build() {
    let builds = vec![
        build("x", "a", 0.0, &[2000.0; 2]),
        build("y", "a", 0.0, &[2000.0]),
    ];
    let starts: Vec<f64> = run(&scenario(1, 60.0, builds))
        .runs
        .iter()
        .map(|run| run.start_s)
        .collect();
    assert_eq!(starts, [60.0, 2060.0, 4120.0]);
}

#[test]
fn short_tests_with_history_end_close_to_their_lower_bound() {
    let times: Vec<f64> = (0..28)
        .map(|test| 0.25 + 2.75 * f64::from(test * test) / 729.0)
        .collect();
    let report = run(&scenario(4, 0.005, vec![build("x", "a", 0.0, &times)]));
    assert!(report.makespan_s < 1.03 * times.iter().sum::<f64>() / 4.0);
}

#[test]
fn cuts_make_up_for_wrong_history() {
    let mut scenario = scenario(4, 5.0, vec![build("x", "a", 0.0, &[10.0; 100])]);
    scenario.builds[0].tests[0] = 200.0;
    assert_eq!(
        simulate(&scenario, Policy::Static).unwrap().makespan_s,
        445.0
    );
    assert_eq!(run(&scenario).makespan_s, 305.0);
}

#[test]
fn long_tests_buy_no_larger_share_and_every_lanes_wait_is_bounded() {
    let builds = vec![
        build("x", "a", 0.0, &[30.0; 2000]),
        build("y", "b", 0.0, &[600.0; 100]),
    ];
    for workers in [1, 3] {
        let mut scenario = scenario(workers, 0.0, builds.clone());
        scenario.lanes[0].weight = 4.0;
        let report = run(&scenario);
        let window = 60_000.0 / f64::from(workers);
        let slow = report
            .runs
            .iter()
            .filter(|run| run.build.as_str() == "y" && run.end_s <= window);
        let starts: Vec<f64> = slow.map(|run| run.start_s).collect();
        assert!((19..=21).contains(&starts.len()), "{starts:?}");
        assert!(
            starts.windows(2).all(|pair| pair[1] - pair[0] <= 4000.0),
            "{starts:?}"
        );
    }
}

#[test]
fn with_one_worker_and_no_set_up_lanes_alternate_test_by_test() {
    for time in [1.0, 10.0, 600.0] {
        let builds = vec![
            build("a", "a", 0.0, &[time; 5]),
            build("b", "b", 0.0, &[time; 5]),
        ];
        let runs = run(&scenario(1, 0.0, builds)).runs;
        assert_eq!(
            runs.iter()
                .map(|run| run.build.as_str())
                .collect::<String>(),
            "ababababab"
        );
    }
}

#[test]
fn a_new_lane_starts_at_the_first_boundary_even_without_history() {
    let times: Vec<f64> = (0..80)
        .map(|test| f64::from(40 + test * 37 % 200))
        .collect();
    let mut scenario = scenario(
        8,
        10.0,
        vec![build("x", "a", 0.0, &times), build("y", "b", 300.0, &[5.0])],
    );
    scenario.history.clear();
    let report = run(&scenario);
    let boundary = report
        .runs
        .iter()
        .map(|run| run.end_s)
        .find(|&end| end >= 300.0);
    assert_eq!(report.builds[1].start_s, boundary);
}

#[test]
fn the_baselines_behave_as_the_older_ways_did() {
    let builds = vec![
        build("x", "a", 0.0, &[100.0, 10.0]),
        build("y", "a", 0.0, &[100.0, 10.0]),
        build("z", "b", 1.0, &[10.0]),
    ];
    let scenario = scenario(2, 0.0, builds);
    let starts = |policy| -> Vec<f64> {
        simulate(&scenario, policy)
            .unwrap()
            .builds
            .iter()
            .filter_map(|b| b.start_s)
            .collect()
    };
    assert_eq!(starts(Policy::Perflane), [0.0, 20.0, 10.0]);
    assert_eq!(starts(Policy::Pools), [0.0, 110.0, 1.0]);
    assert_eq!(starts(Policy::PoolLock), [0.0, 100.0, 200.0]);
    assert_eq!(starts(Policy::Fifo), [0.0, 10.0, 110.0]);
}

#[test]
fn a_hung_test_ends_at_its_lanes_timeout() {
    let mut scenario = scenario(2, 0.0, vec![build("x", "a", 0.0, &[10.0; 20])]);
    scenario.builds[0].tests[0] = 1e6;
    scenario.lanes[0].timeout = secs(500.0);
    let mut runs = run(&scenario).runs;
    let hung = runs.pop().unwrap();
    assert!(hung.timed_out && hung.end_s == 500.0);
    assert!(runs.iter().all(|run| run.end_s <= 190.0));
}

#[test]
fn a_new_build_supersedes_the_older_ones_of_its_branch() {
    let builds = [
        ("old", 0.0, "mine"),
        ("other", 1.0, "yours"),
        ("new", 2.0, "mine"),
    ];
    let builds = builds.map(|(id, at_s, branch)| ScenarioBuild {
        branch: Some(branch.into()),
        ..build(id, "a", at_s, &[100.0])
    });
    let mut scenario = scenario(1, 0.0, builds.into());
    scenario.lanes[0].supersede = true;
    let report = run(&scenario);
    assert_eq!(report.builds[0].status, BuildStatus::Superseded);
    assert_eq!((report.runs.len(), report.makespan_s), (2, 202.0));
}

#[test]
fn a_draining_worker_finishes_its_test_and_a_dead_one_loses_it() {
    for (kind, results) in [(FaultKind::Drain, 2), (FaultKind::Die, 1)] {
        let mut scenario = scenario(2, 0.0, vec![build("x", "a", 0.0, &[10.0; 10])]);
        scenario.faults.push(Fault {
            at_s: 15.0,
            worker: "w1".into(),
            kind,
        });
        let runs = run(&scenario).runs;
        assert_eq!(runs.len(), 10);
        assert_eq!(
            runs.iter()
                .filter(|run| run.worker.as_str() == "w1")
                .count(),
            results
        );
    }
}

#[test]
fn boots_and_idle_time_are_paid_for_and_then_the_pool_is_empty() {
    let mut scenario = scenario(0, 10.0, vec![build("x", "a", 1000.0, &[3200.0])]);
    scenario.scaling = Some(Sizing {
        max_workers: 5,
        ..Sizing::default()
    });
    scenario.price_per_hour = Some(2.0);
    let report = run(&scenario);
    assert_eq!((report.peak_workers, report.wait_p95_s), (1, Some(90.0)));
    assert!((report.cost.unwrap() - 2.0).abs() < 1e-6);
}

#[test]
fn a_paused_lanes_builds_are_reported_as_unfinished() {
    let mut scenario = scenario(
        2,
        0.0,
        vec![build("x", "a", 0.0, &[1.0]), build("y", "b", 0.0, &[])],
    );
    scenario.lanes[0].paused = true;
    for policy in Policy::ALL {
        let statuses = simulate(&scenario, policy)
            .unwrap()
            .builds
            .into_iter()
            .map(|b| b.status);
        assert!(statuses.eq([BuildStatus::Unfinished, BuildStatus::Finished]));
    }
}

#[test]
fn an_exported_scenario_replays_to_the_same_report() {
    let scenario = scenario(
        5,
        3.0,
        vec![
            build("x", "a", 0.0, &[7.0; 30]),
            build("y", "b", 9.0, &[2.0; 9]),
        ],
    );
    let copy = serde_json::from_str(&serde_json::to_string(&scenario).unwrap()).unwrap();
    assert_eq!(run(&scenario), run(&copy));
}
