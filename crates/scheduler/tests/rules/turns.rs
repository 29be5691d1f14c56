use perflane_scheduler::{
    Action, Admission, Event, Group, JobState, Lane, Sizing, Wait, WorkerState,
};

use crate::fleet::{Fleet, group, secs};

fn two_lanes() -> [Lane; 2] {
    [Lane::new("a"), Lane::new("b")]
}

fn flood(fleet: &mut Fleet, lane: &str, builds: usize) {
    for number in 0..builds {
        fleet.submit_times(&format!("{lane}{number}"), lane, &[10.0]);
    }
}

/// Gives the only worker its next job, lets that take `seconds`, and returns the job's lane.
fn one_turn(fleet: &mut Fleet, seconds: f64) -> String {
    fleet.run();
    let build = fleet.workers["w0"].job.clone().unwrap().build;
    fleet.pass(seconds);
    fleet.finish_unit("w0");
    fleet.builds[&build].lane.to_string()
}

#[test]
fn an_idle_lanes_new_build_gets_the_next_free_worker() {
    let mut fleet = Fleet::new(
        &[
            Lane {
                weight: 100.0,
                ..Lane::new("a")
            },
            Lane::new("b"),
        ],
        2,
    );
    flood(&mut fleet, "a", 7);
    fleet.run();
    fleet.pass(5.0);
    fleet.submit_times("rare", "b", &[10.0]);
    fleet.finish_unit("w1");
    fleet.settle();
    assert_eq!(fleet.released(), ["rare"]);
}

#[test]
fn with_one_worker_lanes_alternate_despite_noise() {
    let mut fleet = Fleet::new(&two_lanes(), 1);
    flood(&mut fleet, "a", 4);
    flood(&mut fleet, "b", 4);
    let times = [10.0, 10.4, 9.7, 10.1, 10.3, 9.6, 10.0, 10.0];
    assert_eq!(
        times.map(|time| one_turn(&mut fleet, time)).concat(),
        "abababab"
    );
}

#[test]
fn lanes_that_keep_emptying_cannot_starve_a_backlogged_one() {
    let mut fleet = Fleet::new(&["a", "b", "c"].map(Lane::new), 1);
    flood(&mut fleet, "a", 20);
    fleet.submit_times("b", "b", &[10.0]);
    fleet.submit_times("c", "c", &[10.0]);
    let mut order = String::new();
    for turn in 0..30 {
        let lane = one_turn(&mut fleet, 10.0);
        fleet.settle();
        if lane != "a" {
            fleet.submit_times(&format!("again{turn}"), &lane, &[10.0]);
        }
        order += &lane;
    }
    assert!(order.split('a').all(|others| others.len() <= 4), "{order}");
}

#[test]
fn small_builds_get_their_lanes_share_of_an_idle_pool() {
    let mut fleet = Fleet::new(
        &[
            Lane {
                weight: 3.0,
                ..Lane::new("a")
            },
            Lane::new("b"),
        ],
        8,
    );
    flood(&mut fleet, "a", 10);
    fleet.submit_times("wide", "b", &[10.0; 100]);
    fleet.settle();
    assert_eq!((fleet.held("a"), fleet.held("b")), (6, 2));
}

#[test]
fn a_serial_lane_waits_for_the_previous_build_and_an_overlapping_one_does_not() {
    for (admission, held) in [(Admission::Serial, 1), (Admission::Overlap, 2)] {
        let mut fleet = Fleet::new(
            &[Lane {
                admission,
                ..Lane::new("a")
            }],
            4,
        );
        flood(&mut fleet, "a", 2);
        fleet.run();
        assert_eq!(fleet.held("a"), held);
    }
}

#[test]
fn pausing_withdraws_releases_and_leaves_running_jobs_alone() {
    let mut fleet = Fleet::new(&[Lane::new("a")], 2);
    fleet.submit_times("b", "a", &[10.0; 8]);
    fleet.settle();
    let jobs = fleet.in_state(&JobState::Released);
    fleet.claim(&jobs[0], "w0");
    fleet.configure(
        &[Lane {
            paused: true,
            ..Lane::new("a")
        }],
        Sizing::default(),
    );
    assert_eq!(fleet.settle(), [Action::Withdraw(jobs[1].clone())]);
    assert_eq!(fleet.explain("b").waits, Some(Wait::Paused));
    assert_eq!(fleet.explain("b").finishes_at, None);
}

#[test]
fn a_removed_lane_drains() {
    let mut fleet = Fleet::new(
        &[Lane {
            paused: true,
            ..Lane::new("a")
        }],
        1,
    );
    flood(&mut fleet, "a", 1);
    fleet.configure(&[Lane::new("b")], Sizing::default());
    fleet.settle();
    assert_eq!(fleet.released(), ["a0"]);
    assert!(fleet.scheduler.explain(fleet.now).lanes[0].draining);
}

#[test]
fn a_cancelled_build_hands_out_no_more_and_holds_nobody_up() {
    let mut fleet = Fleet::new(&[Lane::new("a")], 1);
    fleet.submit_times("old", "a", &[2000.0; 3]);
    fleet.submit_times("new", "a", &[10.0]);
    fleet.settle();
    fleet.observe(Event::BuildCancelled("old".into()));
    fleet.settle();
    assert_eq!(fleet.released(), ["new"]);
}

#[test]
fn no_job_waits_while_a_suitable_worker_is_idle() {
    let mut fleet = Fleet::new(&two_lanes(), 1);
    fleet.add_worker("only-a", Some("a"));
    flood(&mut fleet, "a", 2);
    flood(&mut fleet, "b", 2);
    fleet.settle();
    assert_eq!(fleet.released(), ["a0", "b0"]);
    // RabbitMQ gives lane a's job to the one worker that could have taken lane b's.
    let job = fleet.in_state(&JobState::Released).remove(0);
    fleet.claim(&job, "w0");
    fleet.settle();
    assert_eq!(fleet.released(), ["a1"]);
}

#[test]
fn a_worker_that_a_job_names_is_not_free_whatever_its_record_says() {
    let mut fleet = Fleet::new(&[Lane::new("a")], 1);
    flood(&mut fleet, "a", 2);
    fleet.run();
    fleet.announce("w0", WorkerState::Idle, None);
    assert_eq!(fleet.settle(), []);
}

#[test]
fn a_job_that_fits_the_warm_worker_goes_first() {
    let mut fleet = Fleet::new(&[Lane::new("a")], 1);
    fleet.announce("w0", WorkerState::Idle, Some("small".into()));
    fleet.submit(
        "b",
        "a",
        vec![
            group("large", 60.0, &[900.0]),
            group("small", 60.0, &[10.0]),
        ],
    );
    fleet.settle();
    let job = fleet.in_state(&JobState::Released).remove(0);
    assert_eq!(fleet.cluster(&job).cluster.as_str(), "small");
}

#[test]
fn small_clusters_cannot_keep_a_large_one_from_its_hosts() {
    let mut fleet = Fleet::new(&two_lanes(), 8);
    fleet.configure(
        &two_lanes(),
        Sizing {
            max_hosts: Some(3),
            ..Sizing::default()
        },
    );
    flood(&mut fleet, "a", 10);
    fleet.run();
    assert_eq!(fleet.held("a"), 3);
    fleet.submit(
        "large",
        "b",
        vec![Group {
            hosts: 3,
            ..group("c", 0.0, &[10.0])
        }],
    );
    for worker in ["w0", "w1", "w2"] {
        fleet.run();
        assert_eq!(
            fleet.explain("large").waits,
            Some(Wait::Hosts {
                needed: 3,
                max_hosts: 3
            })
        );
        fleet.finish_unit(worker);
    }
    fleet.settle();
    assert_eq!(fleet.released(), ["large"]);
}

#[test]
fn a_waiting_build_shows_its_position_reason_and_end() {
    let serial = Lane {
        admission: Admission::Serial,
        ..Lane::new("a")
    };
    let capped = Lane {
        max_workers: Some(1),
        ..Lane::new("b")
    };
    let mut fleet = Fleet::new(&[serial, capped, Lane::new("c")], 2);
    flood(&mut fleet, "a", 3);
    flood(&mut fleet, "b", 3);
    fleet.run();
    flood(&mut fleet, "c", 1);
    fleet.run();
    let waits = |build| fleet.explain(build).waits;
    assert_eq!(waits("a0"), None);
    assert_eq!(waits("a1"), Some(Wait::Serial { build: "a0".into() }));
    assert_eq!(waits("b1"), Some(Wait::LaneFull { max_workers: 1 }));
    assert_eq!(waits("b2"), Some(Wait::Behind { build: "b1".into() }));
    assert_eq!(waits("c0"), Some(Wait::WorkersBusy));
    assert_eq!(fleet.explain("a2").position, 3);
    assert_eq!(
        fleet.explain("a2").finishes_at,
        Some(fleet.now + secs(35.0))
    );
}

#[test]
fn the_overview_shows_what_each_lane_has_had() {
    let mut fleet = Fleet::new(&two_lanes(), 2);
    flood(&mut fleet, "a", 1);
    fleet.pass(4.0);
    fleet.run();
    fleet.pass(4.0);
    let overview = fleet.scheduler.explain(fleet.now);
    let (a, b) = (&overview.lanes[0], &overview.lanes[1]);
    assert_eq!(
        (a.recent_share, a.entitled_share, a.wait_median_s),
        (1.0, 0.5, Some(4.0))
    );
    assert_eq!((b.recent_share, b.idle_s), (0.0, 8.0));
    assert!((overview.pool.utilisation - 0.25).abs() < 0.01);
}

#[test]
fn lanes_that_cannot_work_are_refused() {
    let check = |json| Lane::check_all(&serde_json::from_str::<Vec<Lane>>(json).unwrap());
    assert_eq!(
        check(r#"[{"name": "a", "max_job": "1h30m", "timeout": 90}]"#),
        Ok(())
    );
    for (json, key) in [
        ("[]", "lanes"),
        (r#"[{"name": "a b"}]"#, "name"),
        (r#"[{"name": "a"}, {"name": "a"}]"#, "name"),
        (r#"[{"name": "a", "weight": 0}]"#, "weight"),
        (r#"[{"name": "a", "max_job": 0}]"#, "max_job"),
        (r#"[{"name": "a", "max_workers": 0}]"#, "max_workers"),
    ] {
        assert_eq!(check(json).unwrap_err().key, key);
    }
}
