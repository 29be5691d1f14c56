//! Turns within a lane, promotions, and the first worker of a lane that was empty.

use perflane_scheduler::sim::{
    Policy, Scenario, ScenarioBuild, ScenarioBuildDetail, ScenarioDetail, simulate,
    simulate_detailed,
};
use perflane_scheduler::{Admission, Lane, Note};

use crate::fleet::Fleet;

fn tests(name: &str, count: usize, seconds: f64) -> Vec<(String, f64)> {
    (0..count)
        .map(|n| (format!("{name}{n}"), seconds))
        .collect()
}

#[test]
fn a_hundred_builds_delay_another_owner_by_at_most_one_job_for_each_worker() {
    for (workers, theirs, ours) in [(1, 1, 1), (4, 1, 1), (4, 4, 4), (3, 12, 2), (16, 40, 16)] {
        let mut scenario = Scenario::new(workers, vec![Lane::new("main")]);
        scenario.lanes[0].max_job = std::time::Duration::from_secs(60);
        let mut detail = ScenarioDetail::default();
        let many = (0..100).map(|n| (format!("many{n}"), "many", 0.0, theirs));
        for (id, owner, at_s, count) in many.chain([("one".into(), "one", 100.0, ours)]) {
            let tests = tests(owner, count, 60.0);
            scenario.history.extend(tests.clone());
            scenario
                .builds
                .push(ScenarioBuild::new(id, "main", at_s, tests));
            let mut own = ScenarioBuildDetail::default();
            own.owner = Some(owner.into());
            detail.builds.push(own);
        }

        let report = simulate_detailed(&scenario, &detail, Policy::Perflane).unwrap();

        // Alone it would take 60 s. The running jobs end at 120 s.
        let one = &report.builds[100];
        assert_eq!(one.start_s, Some(120.0), "{workers} workers");
        let others = report.runs.iter().filter(|run| run.build != one.id);
        let passed_it =
            others.filter(|run| (100.0..one.end_s.unwrap() - 60.0).contains(&run.start_s));
        assert!(passed_it.count() <= workers as usize, "{workers} workers");
    }
}

/// Runs builds of one unit on one worker, which is busy while they arrive. Each is named after its
/// owner.
fn order_of(admission: Admission, builds: &[&str], promoted: &[&str]) -> Vec<String> {
    let lane = Lane {
        admission,
        ..Lane::new("main")
    };
    let mut fleet = Fleet::new(&[lane], 1);
    for id in builds {
        fleet.submit_times(id, "main", &[1.0]);
        let (build, owner) = ((*id).into(), Some(id[..1].to_owned()));
        fleet
            .scheduler
            .note(Note::Owner { build, owner }, fleet.now);
        fleet.run();
    }
    for id in promoted {
        fleet.pass(1.0);
        let (build, at) = ((*id).into(), fleet.now);
        fleet.scheduler.note(Note::Promoted { build, at }, at);
    }
    let mut order = Vec::new();
    while let Some(job) = &fleet.workers["w0"].job {
        order.push(job.build.0.clone());
        fleet.finish_unit("w0");
        fleet.run();
    }
    order
}

#[test]
fn owners_alternate_and_promoted_builds_pass_them_all() {
    let builds = ["a1", "a2", "a3", "a4", "b1", "b2", "c1"];
    for admission in [Admission::Overlap, Admission::Serial] {
        assert_eq!(
            order_of(admission, &builds, &[]),
            ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]
        );
        assert_eq!(
            order_of(admission, &builds, &["a3", "a4"]),
            ["a1", "a4", "a3", "b1", "c1", "a2", "b2"]
        );
    }
}

#[test]
fn a_lane_that_was_empty_gets_the_first_worker_to_end_a_test_in_any_lane() {
    let mut lanes = [(30.0, 1.0), (600.0, 1.0), (120.0, 2.0)];
    for at_s in [1000.0, 1111.0, 2000.0, 2345.0, 2500.0, 3000.0] {
        lanes.rotate_left(1);
        let mut scenario = Scenario::new(12, vec![Lane::new("new")]);
        scenario.setup_s = 10.0;
        scenario
            .builds
            .push(ScenarioBuild::new("new", "new", at_s, tests("new", 1, 5.0)));
        for (seconds, weight) in lanes {
            let name = format!("{seconds}s");
            let tests = tests(&name, (30_000.0 / seconds) as usize, seconds);
            scenario.history.extend(tests.clone());
            scenario
                .builds
                .push(ScenarioBuild::new(&*name, &*name, 0.0, tests));
            scenario.lanes.push(Lane {
                weight,
                ..Lane::new(name)
            });
        }

        let new = &simulate(&scenario, Policy::Perflane).unwrap().builds[0];

        assert!(new.start_s.unwrap() <= at_s + 30.0, "{new:?}");
    }
}
