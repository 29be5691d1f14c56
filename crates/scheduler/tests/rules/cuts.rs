use perflane_scheduler::{Action, Event, JobId, JobState, Lane, WorkerState};

use crate::fleet::{Fleet, group, secs};

fn cuts(actions: Vec<Action>) -> Vec<u32> {
    let at = |action| {
        if let Action::Cut { at, .. } = action {
            Some(at)
        } else {
            None
        }
    };
    actions.into_iter().filter_map(at).collect()
}

/// One worker has just begun a job of ten units of 10 s.
fn one_job(setup: f64) -> Fleet {
    let mut fleet = Fleet::new(&[Lane::new("a"), Lane::new("b")], 1);
    fleet.submit("long", "a", vec![group("c", setup, &[10.0; 10])]);
    fleet.run();
    fleet
}

#[test]
fn an_idle_worker_helps_a_straggler_so_that_both_end_together() {
    for (setup, at) in [(0.0, 5), (20.0, 6)] {
        let mut fleet = one_job(setup);
        fleet.add_worker("helper", None);
        assert_eq!(cuts(fleet.run()), [at]);
    }
}

#[test]
fn a_straggler_is_helped_only_if_that_saves_more_than_the_set_up() {
    let mut fleet = one_job(95.0);
    fleet.add_worker("helper", None);
    assert_eq!(fleet.run(), []);
    fleet.announce("helper", WorkerState::Idle, Some("c".into()));
    assert_eq!(cuts(fleet.run()), [5]);
}

#[test]
fn set_up_times_are_learned_cold_and_warm() {
    let mut fleet = one_job(0.0);
    fleet.observe(Event::SetUp {
        build: "long".into(),
        cluster: "c".into(),
        took: secs(200.0),
    });
    fleet.add_worker("helper", None);
    assert_eq!(fleet.settle(), []);

    fleet.announce("helper", WorkerState::Idle, Some("c".into()));
    fleet.settle();
    let id = JobId {
        build: "long".into(),
        start: 5,
    };
    let state = JobState::Claimed {
        worker: "helper".into(),
        since: fleet.now,
        setting_up: true,
    };
    fleet.observe(Event::Job {
        id: id.clone(),
        next: 5,
        end: 10,
        state,
    });
    fleet.pass(60.0);
    fleet.claim(&id, "helper");
    fleet.add_worker("second", None);
    fleet.announce("second", WorkerState::Idle, Some("c".into()));
    assert_eq!(fleet.settle(), []);
}

#[test]
fn a_hung_test_holds_only_its_own_worker_even_behind_a_backlog() {
    let mut fleet = one_job(5.0);
    fleet.submit_times("next", "a", &[2000.0; 5]);
    fleet.pass(100.0);
    assert!(cuts(fleet.run()).is_empty());
    fleet.add_worker("free", None);
    assert_eq!(cuts(fleet.settle()), [1]);
    assert_eq!(fleet.released(), ["long"]);
}

#[test]
fn a_starved_lane_gets_a_worker_at_the_next_unit_boundary() {
    let mut fleet = one_job(600.0);
    fleet.pass(3.0);
    fleet.submit_times("rare", "b", &[10.0]);
    assert_eq!(cuts(fleet.run()), [1]);
    fleet.pass(7.0);
    fleet.finish_unit("w0");
    fleet.settle();
    assert_eq!(fleet.released(), ["rare"]);
}

#[test]
fn no_job_is_cut_for_a_lane_that_its_worker_would_not_serve() {
    let mut fleet = Fleet::new(&[Lane::new("a"), Lane::new("b")], 0);
    fleet.add_worker("only-a", Some("a"));
    fleet.submit_times("long", "a", &[10.0; 10]);
    fleet.run();
    fleet.submit_times("rare", "b", &[10.0]);
    assert!(cuts(fleet.run()).is_empty());
}

#[test]
fn a_dead_workers_job_resumes_without_repeating_finished_units() {
    let mut fleet = one_job(0.0);
    fleet.finish_unit("w0");
    fleet.kill("w0");
    fleet.add_worker("heir", None);
    fleet.run();
    (0..9).for_each(|_| fleet.finish_unit("heir"));
    assert_eq!(fleet.settle(), [Action::Finish("long".into())]);
    assert_eq!(fleet.builds["long"].ran, Vec::from_iter(0..10));
}
