use std::time::Duration;

use perflane_scheduler::{Durations, Group, Lane, Plan, batch};

use crate::fleet::{Fleet, group, secs};

fn plan(workers: usize, groups: Vec<Group>) -> Plan {
    let mut fleet = Fleet::new(&[Lane::new("a")], workers);
    fleet.submit("b", "a", groups.clone());
    fleet.scheduler.split(&"b".into(), &groups)
}

fn job_lengths(plan: &Plan) -> Vec<Duration> {
    let positions =
        |job: &std::ops::Range<u32>| &plan.positions[job.start as usize..job.end as usize];
    plan.jobs
        .iter()
        .map(|job| positions(job).iter().filter_map(|p| p.estimate).sum())
        .collect()
}

fn estimate(samples: &[f64]) -> Option<Duration> {
    let mut durations = Durations::default();
    samples
        .iter()
        .for_each(|&sample| durations.record(secs(sample)));
    let stored = serde_json::to_string(&durations).unwrap();
    serde_json::from_str::<Durations>(&stored)
        .unwrap()
        .estimate()
}

#[test]
fn an_estimate_shrugs_off_one_outlier_and_follows_a_real_change() {
    assert_eq!(estimate(&[]), None);
    assert_eq!(estimate(&[10.0, 900.0]), Some(secs(10.0)));
    assert_eq!(estimate(&[10.0, 10.0, 10.0, 0.1]), Some(secs(10.0)));
    assert_eq!(
        estimate(&[10.0, 10.0, 10.0, 10.0, 50.0, 50.0]),
        Some(secs(50.0))
    );
}

#[test]
fn jobs_are_balanced_by_history() {
    let plan = plan(2, vec![group("c", 0.0, &[1.0, 2.0, 3.0, 4.0, 5.0, 5.0])]);
    assert_eq!(job_lengths(&plan), [secs(10.0); 2]);
}

#[test]
fn partial_history_does_not_shrink_the_split() {
    let mut times = vec![-1.0; 200];
    times[..2].fill(30.0);
    assert_eq!(plan(20, vec![group("c", 60.0, &times)]).jobs.len(), 20);
}

#[test]
fn unknown_tests_are_spread_and_started_first() {
    let mut times = vec![10.0; 40];
    times[36..].fill(-1.0);
    let plan = plan(4, vec![group("c", 1.0, &times)]);
    let firsts: Vec<u32> = plan
        .jobs
        .iter()
        .map(|job| plan.order[job.start as usize])
        .collect();
    assert_eq!(firsts, [36, 37, 38, 39]);
}

#[test]
fn no_job_is_empty_with_more_workers_than_tests() {
    let plan = plan(
        64,
        vec![group("none", 5.0, &[]), group("c", 0.0, &[0.0, -1.0, 0.0])],
    );
    assert_eq!(plan.order.len(), 3);
    assert!(plan.jobs.iter().all(|job| !job.is_empty()));
}

#[test]
fn no_job_is_added_that_costs_more_set_up_than_it_saves() {
    assert_eq!(plan(16, vec![group("c", 60.0, &[1.0; 40])]).jobs.len(), 1);
    let mut times = vec![20.0; 30];
    times[0] = 1000.0;
    assert_eq!(plan(16, vec![group("c", 60.0, &times)]).jobs.len(), 4);
}

#[test]
fn jobs_stay_under_max_job_where_units_allow() {
    let mut times = vec![700.0; 20];
    times[0] = 5000.0;
    let mut lengths = job_lengths(&plan(2, vec![group("c", 60.0, &times)]));
    lengths.sort();
    assert_eq!(lengths.pop(), Some(secs(5000.0)));
    assert!(
        lengths
            .iter()
            .all(|&length| length <= Lane::new("a").max_job)
    );
}

#[test]
fn tests_that_share_a_set_up_stay_together() {
    let plan = plan(
        8,
        vec![group("x", 300.0, &[10.0; 6]), group("y", 300.0, &[10.0; 4])],
    );
    assert_eq!(plan.jobs, [0..6, 6..10]);
    assert_eq!(
        job_lengths(&plan),
        [secs(60.0), secs(40.0)],
        "set-up is not test time"
    );
}

#[test]
fn a_short_suite_becomes_one_batch_of_neighbours_per_worker() {
    for estimate in [Some(secs(0.01)), None] {
        let halves = [Vec::from_iter(0..1000), Vec::from_iter(1000..2000)];
        assert_eq!(batch(&[estimate; 2000], secs(60.0), 2), halves);
    }
}

#[test]
fn batches_are_about_their_target_and_a_long_test_runs_alone() {
    let mut estimates = vec![Some(secs(1.0)); 601];
    estimates[300] = Some(secs(500.0));
    let batches = batch(&estimates, secs(60.0), 4);
    assert!(batches.contains(&vec![300]));
    assert!(
        batches
            .iter()
            .all(|batch| *batch == [300] || (30..=60).contains(&batch.len()))
    );
}

#[test]
fn a_batch_is_worth_the_start_of_its_process() {
    assert_eq!(batch(&[Some(secs(0.01)); 150], secs(60.0), 100).len(), 2);
}
