//! Which runs count: in the history, and in a comparison.

use serde_json::{Value, json};

use super::{each, revisions, run_all, trends};
use crate::rig::Rig;
use crate::support::assert_has;

fn run(rig: &Rig, status: i32, tasks: &Value, flags: &[&str]) -> String {
    rig.write(
        "b.yml",
        json!({"project": "db", "tasks": tasks}).to_string(),
    );
    let build = rig.json(status, &[&["run", "b.yml"], flags].concat());
    build["id"].as_str().unwrap().to_owned()
}

fn printing(name: &str, lines: &[&str]) -> Value {
    let lines: Vec<_> = lines
        .iter()
        .map(|line| format!("echo '>>> {line}'"))
        .collect();
    json!({"name": name, "cmd": lines.join("; ")})
}

#[test]
fn an_excluded_build_leaves_the_history_and_comes_back_with_its_ticket() {
    let rig = Rig::new();
    let ids = run_all(&rig, &revisions(&rig, 10..22));
    let change = trends(&rig)["changes"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    rig.expect(0, &["trends", "link", &change, "--ticket=PERF-7"]);
    let whole = trends(&rig);
    let slow: Vec<_> = ids[8..].iter().map(String::as_str).collect();

    rig.expect(0, &[&["trends", "exclude"], &slow[..]].concat());

    let without = trends(&rig);
    assert_eq!(each(&without["series"], "point_count"), [8, 8]);
    assert_eq!(without["series"][0]["points"].as_array().unwrap().len(), 8);
    assert_eq!(without["changes"], json!([]));
    assert_has(
        &rig.expect(0, &["trends", "--project=db"]),
        "4 build(s) are excluded",
    );
    let next = run_all(&rig, &revisions(&rig, [22]));
    rig.expect(1, &["compare", &next[0]]);

    rig.expect(0, &["trends", "exclude", &next[0]]);
    rig.expect(0, &[&["trends", "include"], &slow[..]].concat());
    assert_eq!(trends(&rig)["changes"], whole["changes"]);
    assert_has(&rig.expect(2, &["trends", "exclude", "nothing"]), "nothing");
}

#[test]
fn a_change_keeps_its_ticket_when_the_builds_beside_it_are_excluded() {
    let rig = Rig::new();
    let ids = run_all(&rig, &revisions(&rig, 10..25));
    let id = trends(&rig)["changes"][0]["id"].clone();
    rig.expect(
        0,
        &["trends", "link", id.as_str().unwrap(), "--ticket=PERF-7"],
    );

    for (build, revision) in [(7, "r18"), (8, "r19")] {
        rig.expect(0, &["trends", "exclude", &ids[build]]);
        let changes = trends(&rig)["changes"].clone();
        assert_eq!(each(&changes, "id"), std::slice::from_ref(&id));
        assert_eq!(each(&changes, "revision"), [revision]);
        assert_has(&changes.to_string(), "PERF-7");
    }
}

#[test]
fn a_failed_check_keeps_its_run_out_but_a_failed_test_only_itself() {
    let rig = Rig::new();
    let task = |name: &str, checks: Value, last: &str| {
        json!({
            "name": name, "infrastructure_provisioning": "local", "mongodb_setup": null,
            "analysis": {"checks": checks},
            "test_control": {"run": [
                {"id": "a", "type": "shell", "cmd": "echo '>>> ops : 5'"},
                {"id": "b", "type": "shell", "cmd": last},
            ]},
        })
    };
    let tasks = json!([
        task("unchecked", json!(["exit", "ftdc"]), "true"),
        task("sound", json!(["exit"]), "false")
    ]);

    let id = run(&rig, 1, &tasks, &[]);

    assert_has(&rig.expect(0, &["status", &id]), "There are no samples");
    assert_eq!(each(&trends(&rig)["series"], "task"), ["sound"]);
}

#[test]
fn a_changed_run_without_a_kind_says_that_it_joins_mainline() {
    let rig = Rig::new();
    rig.write(
        "b.yml",
        json!({"project": "db", "tasks": [printing("t", &["ops : 1"])]}).to_string(),
    );
    let says = |flags: &[&str]| {
        let output = rig.expect(0, &[&["run", "b.yml"], flags].concat());
        output.contains("join the mainline's history")
    };
    assert!(says(&["--set=cache=1"]) && says(&["--binary=b.yml"]));
    assert!(!says(&[]) && !says(&["--set=cache=1", "--kind=patch"]));
}

#[test]
fn each_missing_metric_is_listed_with_its_reason() {
    let rig = Rig::new();
    let retired = json!([printing("a", &["retired : 1"])]);
    run(&rig, 0, &retired, &["--revision=r1"]);
    let all = [
        "kept : 1",
        "gone : 1",
        "spoilt : 1",
        "moved : 1 4",
        "muted : 1",
    ];
    let before = json!([printing("a", &all), printing("b", &["failing : 1"])]);
    let before = run(&rig, 0, &before, &["--revision=r2"]);
    let mut a = printing("a", &["kept : 1", "spoilt : 1,000", "moved : 1 8"]);
    a["metrics"] = json!({"muted": {"ignore": true}});
    let after = json!([a, {"name": "b", "cmd": "exit 3"}]);
    let after = run(&rig, 1, &after, &["--revision=r2", "--kind=patch"]);

    for baseline in [&[][..], &[before.as_str()]] {
        let compare = [&["compare", &after], baseline].concat();
        let missing = rig.json(0, &compare)["missing"].clone();
        let mut found: Vec<_> = each(&missing, "metric")
            .into_iter()
            .zip(each(&missing, "reason"))
            .collect();
        found.sort_by_key(|(metric, _)| metric.to_string());
        let expected = [
            ("failing", "its test failed: exited with status 3"),
            ("gone", "its test passed but did not report it"),
            ("moved", "only for other thread counts"),
            ("spoilt", "found `>>> spoilt : 1,000`"),
        ];
        assert_eq!(found.len(), expected.len(), "{missing:#}");
        for ((metric, reason), (name, said)) in found.iter().zip(expected) {
            assert_eq!(metric, name);
            assert_has(reason.as_str().unwrap(), said);
        }
        assert_has(&rig.expect(0, &compare), "4 missing");
    }
}

#[test]
fn a_metric_is_missing_though_another_test_of_its_revision_ran_later() {
    let rig = Rig::new();
    let only = |test: &str| json!([{"name": "t", "tests": [test], "cmd": "echo '>>> ops : 1'"}]);
    run(&rig, 0, &only("a"), &["--revision=r1"]);
    run(&rig, 0, &only("b"), &["--revision=r1"]);
    let patch = run(&rig, 0, &only("b"), &["--revision=r1", "--kind=patch"]);

    let missing = &rig.json(0, &["compare", &patch])["missing"];
    assert_eq!(each(missing, "test"), ["a"]);
}

#[test]
fn a_cost_that_doubles_is_slower_in_any_sign_and_unit_unless_below_its_threshold() {
    let rig = Rig::new();
    let build = |line: &str, threshold: &str| {
        let mut task = printing("t", &[line]);
        task["metrics"] = json!({"*": {"threshold": threshold}});
        run(&rig, 0, &json!([task]), &["--repeat=3", "--kind=patch"])
    };
    for (before, after, threshold, verdict) in [
        ("latency : 20", "latency : 40", "1%", "slower"),
        ("latency : -20", "latency : -40", "1%", "slower"),
        ("latency : -20", "latency : 40", "1%", "slower"),
        ("latency : -20", "latency : 0", "1%", "faster"),
        ("latency : 20", "latency : 0", "1%", "faster"),
        ("latency : 0", "latency : -20", "1%", "slower"),
        ("start : 600 ms", "start : 1.2 s", "1%", "slower"),
        ("start : 1000 ms", "start : 1 s", "1%", "unchanged"),
        ("latency : 20", "latency : 21", "10%", "unchanged"),
    ] {
        let (old, new) = (build(before, threshold), build(after, threshold));
        let comparison = rig.json(i32::from(verdict == "slower"), &["compare", &new, &old]);
        assert_eq!(comparison["metrics"][0]["verdict"], verdict, "{after}");
    }
}
