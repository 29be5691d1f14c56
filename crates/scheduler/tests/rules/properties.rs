use std::collections::BTreeSet;

use perflane_scheduler::sim::{Fault, FaultKind, Policy, Scenario, simulate};
use perflane_scheduler::{Admission, Group, JobState, Lane, Sizing, batch};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fleet::{Fleet, group, secs};
use crate::simulator::build;

const LANES: [&str; 3] = ["a", "b", "c"];

fn lanes() -> impl Strategy<Value = Vec<Lane>> {
    let lane = (1..5u32, any::<bool>(), option::of(1..4u32), 20.0..2000.0);
    vec(lane, LANES.len()).prop_map(|lanes| {
        let lanes = LANES.into_iter().zip(lanes);
        let lanes = lanes.map(|(name, (weight, serial, max_workers, max_job))| Lane {
            weight: weight.into(),
            admission: if serial {
                Admission::Serial
            } else {
                Admission::Overlap
            },
            max_workers,
            max_job: secs(max_job),
            ..Lane::new(name)
        });
        lanes.collect()
    })
}

/// Unknown, nothing, or up to five minutes.
fn time() -> impl Strategy<Value = f64> {
    prop_oneof![Just(-1.0), Just(0.0), 0.0..3.0, 0.0..300.0]
}

fn groups() -> impl Strategy<Value = Vec<Group>> {
    vec((0..3u32, 0.0..30.0, vec(time(), 0..12)), 0..3).prop_map(|groups| {
        let mut first = 0;
        let groups = groups.into_iter().map(|(hosts, setup, times)| {
            let mut group = Group {
                hosts,
                ..group(&hosts.to_string(), setup, &times)
            };
            group.units.iter_mut().for_each(|unit| unit.0 += first);
            first += times.len() as u32;
            group
        });
        groups.collect()
    })
}

#[derive(Clone, Debug)]
enum Step {
    Submit(usize, Vec<Group>),
    Join(Option<usize>),
    Kill(usize),
    Claim(usize, usize),
    FinishUnit(usize),
    Pass(f64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (0..LANES.len(), groups()).prop_map(|(lane, groups)| Step::Submit(lane, groups)),
        2 => option::of(0..LANES.len()).prop_map(Step::Join),
        1 => (0..100usize).prop_map(Step::Kill),
        6 => (0..100usize, 0..100usize).prop_map(|(job, worker)| Step::Claim(job, worker)),
        6 => (0..100usize).prop_map(Step::FinishUnit),
        3 => (0.0..200.0).prop_map(Step::Pass),
    ]
}

fn pick<T: Clone>(items: impl IntoIterator<Item = T>, number: usize) -> Option<T> {
    let items: Vec<T> = items.into_iter().collect();
    items.get(number.checked_rem(items.len())?).cloned()
}

fn take(fleet: &mut Fleet, name: &str, step: Step) -> Option<()> {
    let worker = |number| pick(fleet.workers.keys().cloned(), number);
    match step {
        Step::Submit(lane, groups) => fleet.submit(name, LANES[lane], groups),
        Step::Join(only) => fleet.add_worker(name, only.map(|lane| LANES[lane])),
        Step::Kill(number) => fleet.kill(worker(number)?.as_str()),
        Step::FinishUnit(number) => fleet.finish_unit(worker(number)?.as_str()),
        Step::Pass(seconds) => fleet.pass(seconds),
        Step::Claim(job, worker) => {
            let job = pick(fleet.in_state(&JobState::Released), job)?;
            let lane = &fleet.builds[&job.build].lane;
            let free = fleet
                .workers
                .iter()
                .filter(|(_, worker)| worker.is_free_for(lane));
            let worker = pick(free.map(|(id, _)| id.clone()), worker).expect("nobody can take it");
            fleet.claim(&job, worker.as_str());
        }
    }
    Some(())
}

fn each_unit_is_in_one_job_and_no_job_is_empty(fleet: &Fleet) {
    for (id, build) in fleet
        .builds
        .iter()
        .filter(|(_, b)| b.finished || !b.plan.order.is_empty())
    {
        let mut units = build.ran.clone();
        for (job_id, job) in fleet.jobs.iter().filter(|(job, _)| job.build == *id) {
            assert!(job.next < job.end);
            let own = &build.plan.order[job.next as usize..job.end as usize];
            let group = &fleet.cluster(job_id).units;
            assert!(
                own.iter()
                    .all(|unit| group.iter().any(|member| member.0 == *unit))
            );
            units.extend(own);
        }
        units.sort_unstable();
        let count: usize = build.groups.iter().map(|group| group.units.len()).sum();
        assert_eq!(units, Vec::from_iter(0..count as u32));
    }
}

fn caps_are_kept(fleet: &Fleet, lanes: &[Lane], max_hosts: Option<u32>) {
    for lane in lanes {
        assert!(fleet.held(lane.name.as_str()) <= lane.max_workers.unwrap_or(u32::MAX) as usize);
        let builds = fleet.jobs.keys().map(|job| &job.build);
        let open: BTreeSet<_> = builds
            .filter(|&id| fleet.builds[id].lane == lane.name)
            .collect();
        assert!(lane.admission == Admission::Overlap || open.len() <= 1);
    }
    let held = fleet
        .jobs
        .iter()
        .filter(|(_, job)| job.state != JobState::Waiting);
    let hosts: u32 = held.map(|(id, _)| fleet.cluster(id).hosts).sum();
    assert!(hosts <= max_hosts.unwrap_or(u32::MAX));
}

fn no_worker_idles_while_a_job_it_could_take_waits(fleet: &Fleet, lanes: &[Lane]) {
    let open = |lane: &&Lane| lane.max_workers != Some(fleet.held(lane.name.as_str()) as u32);
    for lane in lanes.iter().filter(open) {
        let own = fleet
            .builds
            .values()
            .filter(|build| build.lane == lane.name && !build.finished);
        let unplanned = own.filter(|build| build.plan.order.is_empty()).count() > 0;
        let waiting = fleet.in_state(&JobState::Waiting);
        let waits = waiting
            .iter()
            .any(|job| fleet.builds[&job.build].lane == lane.name)
            || (unplanned && lane.admission == Admission::Overlap);
        assert!(
            !(waits
                && fleet
                    .workers
                    .values()
                    .any(|worker| worker.is_free_for(&lane.name)))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_rules_hold_whatever_happens_and_all_work_ends(
        lanes in lanes(),
        max_hosts in option::of(2..6u32),
        steps in vec(step(), 0..60),
        greedy in any::<bool>(),
    ) {
        let mut fleet = Fleet::default();
        fleet.configure(&lanes, Sizing { max_hosts, ..Sizing::default() });
        for (number, step) in steps.into_iter().enumerate() {
            take(&mut fleet, &format!("n{number}"), step);
            if greedy { fleet.run() } else { fleet.settle() };
            each_unit_is_in_one_job_and_no_job_is_empty(&fleet);
            caps_are_kept(&fleet, &lanes, max_hosts);
            if greedy && max_hosts.is_none() {
                no_worker_idles_while_a_job_it_could_take_waits(&fleet, &lanes);
            }
        }
        let unfinished = fleet.builds.values().filter(|build| !build.finished).count();
        prop_assert_eq!(fleet.scheduler.explain(fleet.now).builds.len(), unfinished);

        fleet.add_worker("last", None);
        fleet.run();
        while let Some((busy, _)) = fleet.workers.iter().find(|(_, worker)| worker.job.is_some()) {
            fleet.finish_unit(busy.clone().as_str());
            fleet.run();
        }
        prop_assert!(fleet.builds.values().all(|build| build.finished));
        each_unit_is_in_one_job_and_no_job_is_empty(&fleet);
    }

    #[test]
    fn every_test_runs_once_whatever_the_history_holds(
        lanes in lanes(),
        workers in 3..9u32,
        builds in vec((0..LANES.len(), 0.0..500.0, vec(0.0..200.0, 0..15)), 0..6),
        history in vec(("[abc][0-9]", 0.0..900.0), 0..30),
        fault in option::of((0.0..600.0, any::<bool>())),
        policy in 0..Policy::ALL.len(),
    ) {
        let mut scenario = Scenario { setup_s: 7.0, ..Scenario::new(workers, lanes) };
        scenario.history = history.into_iter().collect();
        for (number, (lane, at_s, times)) in builds.iter().enumerate() {
            scenario.builds.push(build(&number.to_string(), LANES[*lane], *at_s, times));
        }
        let policy = Policy::ALL[policy];
        if let Some((at_s, dies)) = fault.filter(|_| policy != Policy::Pools) {
            let kind = if dies { FaultKind::Die } else { FaultKind::Drain };
            scenario.faults.push(Fault { at_s, worker: "w1".into(), kind });
        }
        let mut runs = simulate(&scenario, policy).unwrap().runs;
        let distinct: BTreeSet<_> = runs.iter().map(|run| (&run.build, &run.test)).collect();
        let count: usize = builds.iter().map(|build| build.2.len()).sum();
        prop_assert_eq!((runs.len(), distinct.len()), (count, count));
        runs.sort_by(|a, b| a.worker.cmp(&b.worker));
        for pair in runs.windows(2).filter(|pair| pair[0].worker == pair[1].worker) {
            let setup = if pair[0].build == pair[1].build { 0.0 } else { 7.0 };
            prop_assert!(pair[1].start_s >= pair[0].end_s + setup - 1e-6);
        }
    }

    #[test]
    fn each_test_is_in_one_batch_and_no_batch_is_empty(
        times in vec(time(), 0..60),
        target in 0.0..100.0,
        workers in 0..70usize,
    ) {
        let estimates: Vec<_> = group("", 0.0, &times).units.iter().map(|unit| unit.1).collect();
        let batches = batch(&estimates, secs(target), workers);
        prop_assert!(batches.iter().all(|batch| !batch.is_empty() && batch.is_sorted()));
        let mut tests = batches.concat();
        tests.sort_unstable();
        prop_assert_eq!(tests, Vec::from_iter(0..times.len()));
    }
}
