use perflane_scheduler::{Admission, Lane, Sizer, Sizing, WorkerState};

use crate::fleet::{Fleet, group, secs};

fn elastic(lane: Lane, sizing: Sizing) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.configure(
        &[lane],
        Sizing {
            max_workers: 50,
            ..sizing
        },
    );
    fleet
}

/// Ten builds of an hour each, to be drained in an hour after the boot.
fn backlog(lane: Lane, sizing: Sizing) -> Fleet {
    let mut fleet = elastic(
        lane,
        Sizing {
            drain_within: Some(secs(3690.0)),
            ..sizing
        },
    );
    for number in 0..10 {
        fleet.submit_times(&format!("b{number}"), "a", &[1800.0; 2]);
    }
    fleet.settle();
    fleet
}

fn start(sizer: &mut Sizer, fleet: &Fleet) -> u32 {
    let count = sizer.to_start(&fleet.scheduler, fleet.now);
    sizer.started(count, fleet.now);
    count
}

#[test]
fn the_pool_grows_to_drain_the_backlog_in_time_and_counts_booting_workers() {
    let (fleet, mut sizer) = (backlog(Lane::new("a"), Sizing::default()), Sizer::default());
    assert_eq!(
        (start(&mut sizer, &fleet), start(&mut sizer, &fleet)),
        (10, 0)
    );
}

#[test]
fn draining_workers_are_not_supply() {
    let mut fleet = backlog(Lane::new("a"), Sizing::default());
    fleet.add_worker("stays", None);
    fleet.add_worker("leaves", None);
    fleet.announce("leaves", WorkerState::Draining, None);
    fleet.settle();
    assert_eq!(fleet.released().len(), 1);
    assert_eq!(start(&mut Sizer::default(), &fleet), 9);
}

#[test]
fn no_worker_is_started_that_could_get_no_job() {
    let lane = || Lane::new("a");
    for (lane, max_hosts, most) in [
        (
            Lane {
                paused: true,
                ..lane()
            },
            None,
            0,
        ),
        (
            Lane {
                max_workers: Some(3),
                ..lane()
            },
            None,
            3,
        ),
        (
            Lane {
                admission: Admission::Serial,
                ..lane()
            },
            None,
            1,
        ),
        (lane(), Some(1), 1),
        (lane(), Some(4), 4),
    ] {
        let fleet = backlog(
            lane,
            Sizing {
                max_hosts,
                ..Sizing::default()
            },
        );
        assert_eq!(start(&mut Sizer::default(), &fleet), most);
    }
    let mut fleet = elastic(lane(), Sizing::default());
    fleet.submit_times("one", "a", &[20_000.0]);
    fleet.settle();
    assert_eq!(start(&mut Sizer::default(), &fleet), 1);
}

#[test]
fn a_worker_is_started_for_the_tests_behind_a_hung_one() {
    let mut fleet = elastic(Lane::new("a"), Sizing::default());
    fleet.add_worker("w0", None);
    fleet.submit("b", "a", vec![group("c", 60.0, &[5.0; 3])]);
    fleet.run();
    assert_eq!(start(&mut Sizer::default(), &fleet), 0);
    fleet.pass(3000.0);
    assert_eq!(start(&mut Sizer::default(), &fleet), 1);
}

#[test]
fn the_pool_stays_between_its_least_and_most_workers() {
    let mut fleet = elastic(
        Lane::new("a"),
        Sizing {
            min_workers: 2,
            ..Sizing::default()
        },
    );
    let mut sizer = Sizer::default();
    assert_eq!(start(&mut sizer, &fleet), 2);
    fleet.submit_times("huge", "a", &[1000.0; 1000]);
    fleet.settle();
    assert_eq!(start(&mut sizer, &fleet), 48);
}

#[test]
fn workers_that_start_quickly_are_started_for_less_work() {
    let (mut fleet, mut sizer) = (elastic(Lane::new("a"), Sizing::default()), Sizer::default());
    fleet.submit_times("b", "a", &[2.0; 8]);
    fleet.settle();
    assert_eq!(start(&mut sizer, &fleet), 1);
    fleet.pass(0.05);
    fleet.add_worker("first", None);
    sizer.joined(fleet.now);
    fleet.run();
    assert_eq!(start(&mut sizer, &fleet), 7);
}

#[test]
fn a_bad_image_is_tried_one_worker_at_a_time_and_ever_less_often() {
    let (mut fleet, mut sizer) = (backlog(Lane::new("a"), Sizing::default()), Sizer::default());
    let mut launches = Vec::new();
    for second in 0..7200 {
        launches.extend(Some((second, start(&mut sizer, &fleet))).filter(|launch| launch.1 > 0));
        fleet.pass(1.0);
    }
    assert!(
        launches[1..].iter().all(|launch| launch.1 == 1),
        "{launches:?}"
    );
    let gaps: Vec<i32> = launches
        .windows(2)
        .map(|pair| pair[1].0 - pair[0].0)
        .collect();
    assert!(gaps.is_sorted() && gaps[gaps.len() - 1] > 900, "{gaps:?}");

    fleet.add_worker("at-last", None);
    sizer.joined(fleet.now);
    assert_eq!(start(&mut sizer, &fleet), 9);
}
