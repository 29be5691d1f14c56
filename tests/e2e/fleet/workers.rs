//! Workers as processes of their own: joining, dying, draining and leaving.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{ONE_LANE, QUICK_LOCKS};
use crate::rig::{Rig, column};
use crate::support::{assert_has, processes_in, sorted, wait_until};

#[test]
fn a_killed_workers_unfinished_tests_run_elsewhere_with_one_result_each() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(QUICK_LOCKS, &[]);
    let doomed = rig.worker(&[]);
    rig.open("a");
    let id = rig.submit(&[&rig.gated_build("t", &["a", "b", "c"])]);
    rig.started(2);

    doomed.signal(Signal::SIGKILL);
    wait_until("its test has ended", || {
        processes_in(&rig.path(".perflane")) == 0
    });
    rig.open("all");
    let _heir = rig.worker(&[]);

    let build = rig.outcome(0, &id);
    assert_eq!(column(&build, "attempts"), [1, 2, 1]);
    assert_eq!(sorted(rig.started(4)), ["a", "b", "b", "c"]);
    assert_has(
        build["setbacks"][0]["message"].as_str().unwrap(),
        "was lost",
    );
}

#[test]
fn a_frozen_worker_loses_its_job_and_stops_it_on_waking() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(QUICK_LOCKS, &[]);
    let frozen = rig.worker(&[]);
    let id = rig.submit(&[&rig.gated_build("t", &["a"])]);
    rig.started(1);
    frozen.signal(Signal::SIGSTOP);
    let _heir = rig.worker(&[]);
    rig.started(2);

    frozen.signal(Signal::SIGCONT);
    frozen.await_log("is revoked");
    rig.open("all");

    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [2]);
}

#[test]
fn a_drained_worker_finishes_its_test_and_hands_back_the_rest() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let id = rig.submit(&[&rig.gated_build("t", &["a", "b", "c"])]);
    let is_draining = || rig.json(0, &["status"])["workers"][0]["state"] == "draining";
    for (round, test) in ["a", "b"].into_iter().enumerate() {
        let mut worker = rig.worker(&[]);
        rig.started(round + 1);
        let name = rig.json(0, &["status"])["workers"][0]["id"].clone();
        match round {
            0 => worker.signal(Signal::SIGTERM),
            _ => drop(rig.expect(0, &["drain", name.as_str().unwrap()])),
        }
        wait_until("it is draining", is_draining);
        rig.open(test);
        assert_eq!(worker.exit().code(), Some(0));
    }

    let left = rig.json(0, &["status", &id]);
    assert_eq!(column(&left, "status"), ["passed", "passed", "pending"]);
    rig.open("c");
    let _last = rig.worker(&[]);
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1, 1, 1]);
}

#[test]
fn ctrl_c_hands_back_the_running_test_at_no_cost_in_attempts() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let mut worker = rig.worker(&[]);
    let id = rig.submit(&[&rig.gated_build("t", &["a"])]);
    rig.started(1);

    worker.signal(Signal::SIGINT);

    assert_eq!(worker.exit().code(), Some(0));
    assert_eq!(processes_in(&rig.path(".perflane")), 0);
    rig.open("a");
    let _heir = rig.worker(&[]);
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1]);
}

#[test]
fn an_idle_worker_exits_unless_it_is_permanent() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher("lanes: [{name: main}]\nworkers: {idle_timeout: 200ms}", &[]);
    let permanent = rig.worker(&["--permanent"]);

    assert_eq!(rig.worker(&[]).exit().code(), Some(0));

    let workers = rig.json(0, &["status"])["workers"].clone();
    assert_eq!(workers.as_array().unwrap().len(), 1);
    assert_eq!(workers[0]["pid"], permanent.pid());
}

#[test]
fn a_hung_test_holds_only_its_own_worker() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let _workers = [rig.worker(&[]), rig.worker(&[])];
    rig.write(
        "times.json",
        r#"{"hung": 0.3, "a": 0.2, "b": 0.1, "c": 0.1, "d": 0.1}"#,
    );
    rig.expect(
        0,
        &["history", "import", "times.json", "--project=p", "--task=t"],
    );
    ["a", "b", "c", "d", "next"]
        .iter()
        .for_each(|test| rig.open(test));

    let hanging = rig.submit(&[&rig.gated_build("t", &["hung", "a", "b", "c", "d"])]);
    let next = rig.submit(&[&rig.gated_build("u", &["next"])]);

    rig.outcome(0, &next);
    let rest_passed = |build: &Value| build["counts"]["passed"] == 4;
    assert_eq!(
        column(&rig.await_build(&hanging, rest_passed), "status")[0],
        "running"
    );
    rig.expect(0, &["cancel", &hanging]);
    assert_eq!(column(&rig.outcome(3, &hanging), "status")[0], "cancelled");
}

#[test]
fn a_broken_worker_takes_itself_out_and_costs_no_test() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let _sound = rig.worker(&[]);
    let mut broken = rig.spawn_command(rig.command(&["worker"]).env("BROKEN", "1"));
    broken.await_log("joined the fleet");
    rig.write(
        "b.yml",
        "project: p\ntasks: [{name: t, setup: '[ -z $BROKEN ]', cmd: 'true', tests: [a, b]}]",
    );

    wait_until("the broken worker has left", || {
        rig.expect(0, &["submit", "b.yml", "--wait"]);
        broken.log().contains("keeps failing")
    });

    assert_eq!(broken.exit().code(), Some(3));
}

#[test]
fn a_standby_dispatcher_takes_over_without_disturbing_a_test() {
    let Some(rig) = Rig::on_servers() else { return };
    let leader = rig.dispatcher(QUICK_LOCKS, &[]);
    leader.await_log("leads");
    let standby = rig.dispatcher(QUICK_LOCKS, &[]);
    let _worker = rig.worker(&[]);
    let first = rig.submit(&[&rig.gated_build("t", &["a"])]);
    rig.started(1);

    drop(leader);
    let second = rig.submit(&[&rig.gated_build("u", &["b"]), "--url", &standby.url()]);
    standby.await_log("leads");
    rig.open("all");

    rig.outcome(0, &first);
    rig.outcome(0, &second);
    assert_eq!(rig.started(2), ["a", "b"]);
}
