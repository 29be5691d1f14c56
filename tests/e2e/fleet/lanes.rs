//! What lanes do to the order of builds, and retuning them while the fleet runs.

use serde_json::Value;

use crate::rig::{ONE_LANE, Rig, column};
use crate::support::{assert_has, wait_until};

fn waits_because(rig: &Rig, id: &str, reason: &str) {
    let gives = |build: &Value| {
        build["waiting"]
            .as_str()
            .is_some_and(|why| why.contains(reason))
    };
    rig.await_build(id, gives);
}

#[test]
fn an_idle_lanes_new_build_gets_the_next_free_worker() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher("lanes: [{name: busy}, {name: quiet}]", &[]);
    let _worker = rig.worker(&[]);
    for test in ["b0", "b1", "b2", "b3", "b4", "b5"] {
        rig.submit(&[&rig.gated_build(test, &[test])]);
    }
    rig.started(1);
    let late = rig.submit(&[&rig.gated_build("q", &["q"]), "--lane=quiet"]);
    waits_because(&rig, &late, "busy");

    rig.open("all");

    assert_eq!(rig.started(7), ["b0", "q", "b1", "b2", "b3", "b4", "b5"]);
}

#[test]
fn serial_lanes_and_caps_hold_builds_back_and_say_so() {
    let rig = Rig::new();
    let lanes = "lanes: [{name: serial, admission: serial}, {name: capped, max_workers: 1}]";
    let _dispatcher = rig.dispatcher(lanes, &["--workers=4"]);
    let submit = |test, lane| rig.submit(&[&rig.gated_build(test, &[test]), "--lane", lane]);
    let builds = [
        ("s1", "serial"),
        ("s2", "serial"),
        ("c1", "capped"),
        ("c2", "capped"),
    ];
    let ids = builds.map(|(test, lane)| submit(test, lane));

    waits_because(
        &rig,
        &ids[1],
        &format!("serial, and {} has not finished", ids[0]),
    );
    waits_because(&rig, &ids[3], "max_workers");
    assert_eq!(rig.started(2).len(), 2);
    assert_has(&rig.expect(0, &["status"]), "max_workers (1)");

    rig.open("all");
    ids.iter().for_each(|id| drop(rig.outcome(0, id)));
}

#[test]
fn a_changed_file_takes_force_and_a_broken_one_does_not() {
    let Some(rig) = Rig::on_servers() else { return };
    let dispatcher = rig.dispatcher("lanes: [{name: old, paused: true}]", &[]);
    let _worker = rig.worker(&[]);
    let file = rig.gated_build("t", &["a"]);
    let held = rig.submit(&[&file]);
    waits_because(&rig, &held, "paused");

    rig.write("lanes.yml", "lanes: [{name: old, pased: false}]");
    dispatcher.await_log("lanes.yml:1: unknown key `pased`");
    assert_has(&rig.expect(0, &["lanes", "show"]), "paused: true");
    rig.write("lanes.yml", "lanes: [{name: old}]");
    rig.started(1);
    let queued = rig.submit(&[&file]);
    rig.write("other.yml", "lanes: [{name: new}]");
    assert_eq!(
        rig.json(0, &["lanes", "apply", "other.yml"])["draining"][0],
        "old"
    );

    assert_has(
        &rig.expect(2, &["submit", &file, "--lane=old"]),
        "there is no lane `old`",
    );
    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &held), "attempts"), [1]);
    rig.outcome(0, &queued);
    assert_eq!(rig.json(0, &["submit", &file, "--wait"])["lane"], "new");
    wait_until("the old lane is gone", || {
        rig.json(0, &["lanes", "show"])["draining"][0].is_null()
    });
}

#[test]
fn a_new_push_supersedes_only_that_authors_build_of_that_branch() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(
        "lanes: [{name: personal, supersede: true}]",
        &["--workers=1"],
    );
    let file = rig.gated_build("t", &["a"]);
    let push = |author, branch| rig.submit(&[&file, "--author", author, "--branch", branch]);
    let old = push("one", "fix");
    rig.started(1);
    let others = [push("two", "fix"), push("one", "other"), push("one", "fix")];

    assert_has(
        rig.outcome(3, &old)["cancel_reason"].as_str().unwrap(),
        &others[2],
    );
    rig.open("all");
    others.iter().for_each(|id| drop(rig.outcome(0, id)));
}

#[test]
fn a_worker_serves_only_its_lanes() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher("lanes: [{name: first}, {name: second}]", &[]);
    assert_has(
        &rig.expect(2, &["worker", "--only=secnd"]),
        "did you mean `second`?",
    );
    let _worker = rig.worker(&["--only=second"]);
    rig.open("all");

    let unserved = rig.submit(&[&rig.gated_build("t", &["a"])]);
    rig.expect(
        0,
        &[
            "submit",
            &rig.gated_build("u", &["b"]),
            "--lane=second",
            "--wait",
        ],
    );

    waits_because(&rig, &unserved, "no worker serves its lane");
    rig.expect(0, &["cancel", &unserved]);
    assert_eq!(column(&rig.outcome(3, &unserved), "status"), ["cancelled"]);
}

#[test]
fn yesterdays_builds_can_be_replayed_under_other_lanes() {
    let rig = Rig::new();
    rig.open("all");
    rig.expect(
        0,
        &["run", &rig.gated_build("t", &["a", "b"]), "--lane=stress"],
    );

    rig.write("day.json", rig.json(0, &["scenario"]).to_string());
    rig.write("trial.yml", "lanes: [{name: stress, max_workers: 1}]");

    let replayed = rig.json(0, &["simulate", "day.json", "--lanes=trial.yml"]);
    assert_eq!(replayed["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_pause_outlasts_a_restart_and_a_new_file_until_the_file_agrees_with_it() {
    let rig = Rig::new();
    let is_paused = || rig.json(0, &["lanes", "show"])["lanes"][0]["paused"] == true;
    let apply = |keys: &str| {
        rig.write("new.yml", format!("lanes: [{{name: main, {keys}}}]"));
        rig.expect(0, &["lanes", "apply", "new.yml"]);
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    for _ in 0..2 {
        rig.expect(0, &["lanes", "pause", "main"]);
    }
    drop(dispatcher);
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    apply("weight: 2");

    assert!(is_paused());
    assert_has(&rig.expect(0, &["lanes", "show"]), "paused by an operator");
    apply("paused: true");
    assert!(is_paused());
    apply("paused: false");
    assert!(!is_paused());

    apply("paused: true");
    rig.expect(0, &["lanes", "resume", "main"]);
    apply("paused: true, weight: 3");
    assert!(!is_paused());
    rig.expect(0, &["lanes", "pause", "main"]);
    assert!(is_paused() && !rig.expect(0, &["lanes", "show"]).contains("operator"));
    assert_has(
        &rig.expect(2, &["lanes", "pause", "mian"]),
        "no lane `mian`",
    );
}
