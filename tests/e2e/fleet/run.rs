//! `perflane run`, and the commands that read its state afterwards.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::{Rig, column, shipped};
use crate::support::{assert_has, processes_in};

#[test]
fn the_quickstart_needs_nothing_and_measures_something() {
    let rig = Rig::new().with("PATH", "/usr/bin:/bin");

    let build = rig.json(
        0,
        &["run", &shipped("configurations/builds/quickstart.yml")],
    );

    assert_eq!(column(&build, "name"), ["disk", "hash", "fast", "best"]);
    for metrics in column(&build, "metrics") {
        assert!(metrics[0]["value"].as_f64().unwrap() > 0.0, "{build:#}");
        assert_eq!(metrics[0]["better"], "higher");
    }
    let table = rig.expect(0, &["status", build["id"].as_str().unwrap()]);
    assert_has(&table, "sha256_mib_per_s");
    assert_has(&table, ".perflane/artifacts/builds/");
}

#[test]
fn a_failed_test_fails_the_build_and_shows_in_every_report() {
    let rig = Rig::new();
    rig.write(
        "scripts/test",
        "seq 5000; echo \"saw $1 at $PERFLANE_REVISION\"; [ \"$1\" = good ]",
    );
    let names = ["good", "<b> $(touch pwned) ${x}"];
    let task = json!({"name": "t", "cmd": "bash scripts/test \"$PERFLANE_TEST\"", "tests": names});
    rig.write(
        "b.yml",
        json!({"project": "p", "files": ["scripts"], "tasks": [task]}).to_string(),
    );

    let run = [
        "run",
        "b.yml",
        "--revision=r1",
        "--junit=out/j.xml",
        "--report=out/r.json",
    ];
    let build = rig.json(1, &run);

    assert_eq!(column(&build, "status"), ["passed", "failed"]);
    assert_eq!(column(&build, "attempts"), [1, 1]);
    assert_has(&rig.read("out/j.xml"), "<failure");
    let report: Value = serde_json::from_str(&rig.read("out/r.json")).unwrap();
    assert_eq!(report["results"][1]["status"], "fail");
    let id = build["id"].as_str().unwrap();
    let logs = rig.expect(0, &["logs", id, "--failed"]);
    assert_has(&logs, "\n1\n2\n3\n");
    assert_has(&logs, &format!("saw {} at r1", names[1]));
    assert!(!logs.contains("saw good"));
    rig.expect(0, &["fetch", id, "got"]);
    assert_has(&rig.read("got/logs/t/good.log"), "saw good");
}

#[test]
fn a_timeout_ends_the_whole_process_tree() {
    let rig = Rig::new();
    let cmd = "setsid sleep 600 & (sleep 600 &); sleep 600";
    rig.write(
        "b.yml",
        format!("project: p\ntasks: [{{name: t, timeout: 300ms, cmd: '{cmd}'}}]"),
    );

    let build = rig.json(1, &["run", "b.yml"]);

    assert_eq!(column(&build, "status"), ["failed"]);
    assert_eq!(processes_in(&rig.path("")), 0);
    assert_eq!(
        rig.json(0, &["history", "export", "--project=p", "--task=t"]),
        json!({})
    );
}

#[test]
fn ctrl_c_cancels_tears_down_and_keeps_what_was_learned() {
    let rig = Rig::new();
    rig.open("a");
    let mut run = rig.spawn(&[
        "run",
        &rig.gated_build("t", &["a", "b", "c"]),
        "--workers=1",
        "--json",
    ]);
    assert_eq!(rig.started(2), ["a", "b"]);
    let live = rig.json(0, &["status"]);
    assert_eq!(live["builds"][0]["status"], "running");

    run.signal(Signal::SIGINT);

    assert_eq!(run.exit().code(), Some(3));
    let build: Value = serde_json::from_str(&run.output()).unwrap();
    assert_eq!(
        column(&build, "status"),
        ["passed", "cancelled", "cancelled"]
    );
    assert_eq!(processes_in(&rig.path("")), 0);
    let history = rig.json(0, &["history", "export", "--project=p", "--task=t"]);
    assert_eq!(
        history.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["a"]
    );
}

#[test]
fn a_killed_run_leaves_no_build_for_the_next_one() {
    let rig = Rig::new();
    let killed = rig.spawn(&["run", &rig.gated_build("old", &["a"])]);
    rig.started(1);
    drop(killed);
    rig.open("b");

    rig.expect(0, &["run", &rig.gated_build("new", &["b"]), "--workers=1"]);

    assert_eq!(rig.started(2), ["a", "b"]);
    assert_eq!(rig.json(0, &["status"])["builds"][1]["status"], "cancelled");
}

#[test]
fn new_tests_run_first_and_then_the_longest() {
    let rig = Rig::new();
    rig.write("times.json", r#"{"short": 1, "long": 10, "medium": 9}"#);
    rig.expect(
        0,
        &["history", "import", "times.json", "--project=p", "--task=t"],
    );
    rig.open("all");

    let file = rig.gated_build("t", &["short", "long", "new", "medium"]);
    let build = rig.json(0, &["run", &file, "--workers=1"]);

    assert_eq!(build["tests_with_history"], 3);
    assert_eq!(rig.started(4), ["new", "long", "medium", "short"]);
}

#[test]
fn a_setup_that_keeps_failing_is_tried_thrice_and_ends_its_tests_in_error() {
    let rig = Rig::new();
    let task = r#"{name: t, setup: 'echo x >> "$RIG/tries"; echo no disk; false', cmd: "true", tests: [a, b]}"#;
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));

    let printed = rig.expect(3, &["run", "b.yml", "--workers=1"]);

    assert_eq!(rig.read("tries").lines().count(), 3);
    assert_has(&printed, "no disk");
    assert_has(&printed, "2 in error");
}

#[test]
fn variants_split_tasks_and_flags_choose_what_runs() {
    let rig = Rig::new();
    rig.write(
        "b.yml",
        "
project: p
runtime: {size: 1}
variants:
  - {name: small, env: {FACTOR: 1}}
  - {name: large, env: {FACTOR: 10}}
tasks:
  - {name: unwanted, cmd: 'false'}
  - name: bench
    split: true
    infrastructure_provisioning: local
    mongodb_setup: null
    test_control:
      run:
        - {id: one, type: shell, cmd: 'echo \">>> n : $((${runtime.size} * FACTOR)) 1\"'}
        - {id: two, type: shell, cmd: 'true'}",
    );

    let build = rig.json(
        0,
        &[
            "run",
            "b.yml",
            "--task=large/b*",
            "--set=size=7",
            "--repeat=2",
        ],
    );

    assert_eq!(column(&build, "name"), ["one", "two", "one", "two"]);
    assert_eq!(column(&build, "variant"), ["large"; 4]);
    assert_eq!(column(&build, "metrics")[2][0]["value"], 70.0);
    assert_eq!(build["archives"].as_array().unwrap().len(), 4);
}
