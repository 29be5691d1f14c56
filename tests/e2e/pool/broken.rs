//! A worker that lacks the tests' program, beside one that has it.

use serde_json::{Value, json};

use super::write_build;
use crate::rig::{ONE_LANE, Process, Rig, column};
use crate::support::{assert_has, wait_until};

pub(crate) const PROGRAM: &str = r#""${PROGRAM:-no-such-program}""#;

pub(crate) fn healthy_worker(rig: &Rig) -> Process {
    let worker = rig.spawn_command(rig.command(&["worker"]).env("PROGRAM", "true"));
    worker.await_log("joined the fleet");
    worker
}

fn is_taken_out_and_costs_no_test(task: Value) {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let (mut broken, _healthy) = (rig.worker(&[]), healthy_worker(&rig));
    let file = write_build(&rig, "b", json!([task]));

    wait_until("the broken worker has left", || {
        let submit = |project| rig.submit(&[&file, "--project", project]);
        for id in ["a", "b", "c", "d"].map(submit) {
            rig.outcome(0, &id);
        }
        broken.log().contains("keeps failing")
    });

    assert_eq!(broken.exit().code(), Some(3));
    let fleet = rig.json(0, &["status"]);
    assert_eq!(fleet["workers"].as_array().unwrap().len(), 1);
    assert_has(
        fleet["taken_out"][0]["cause"].as_str().unwrap(),
        "status 127",
    );
    assert_has(&rig.expect(0, &["status"]), "no-such-program");
}

#[test]
fn single_tests_pass_on_the_healthy_worker() {
    let tests: Vec<_> = (0..10).map(|test| test.to_string()).collect();
    is_taken_out_and_costs_no_test(json!({"name": "t", "cmd": PROGRAM, "tests": tests}));
}

#[test]
fn batches_pass_on_the_healthy_worker() {
    let cmd = format!("{PROGRAM} && {}", super::reports::PASS_ALL);
    let task = json!({"name": "t", "cmd": cmd, "tests": ["a", "b", "c", "d"], "batch": "1m", "junit": "r.xml"});
    is_taken_out_and_costs_no_test(task);
}

#[test]
fn a_dsi_task_passes_on_the_healthy_worker() {
    let run = json!([{"id": "t", "type": "shell", "cmd": "$(printenv PROGRAM || echo no-such-program) && echo '>>> ops : 5 1'"}]);
    is_taken_out_and_costs_no_test(json!({
        "name": "t",
        "infrastructure_provisioning": "local",
        "mongodb_setup": null,
        "test_control": {"run": run},
    }));
}

#[test]
fn a_program_that_no_worker_has_fails_its_tests_and_takes_nobody_out() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let _workers = [healthy_worker(&rig), healthy_worker(&rig)];
    let tasks = json!([
        {"name": "typo", "cmd": "no-such-program", "tests": ["a", "b", "c", "d", "e", "f"]},
        {"name": "one", "cmd": "$PERFLANE_TEST", "tests": ["true", "no-such-program", "false"]},
    ]);

    let build = rig.outcome(1, &rig.submit(&[&write_build(&rig, "b", tasks)]));

    assert_eq!(
        (&build["counts"]["failed"], &build["counts"]["passed"]),
        (&json!(8), &json!(1))
    );
    assert_eq!(column(&build, "attempts")[8], 1);
    let fleet = rig.json(0, &["status"]);
    assert_eq!(fleet["workers"].as_array().unwrap().len(), 2);
    assert_eq!(fleet["taken_out"], json!([]));
}
