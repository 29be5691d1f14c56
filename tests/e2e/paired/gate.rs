//! What passes the gate, and what is written of it.

use super::*;
use crate::support::assert_has;

#[test]
fn a_slower_metric_stops_the_gate_by_its_own_threshold() {
    let rig = Rig::new();
    let drop = "--revision=900 --against=1000 --gate";
    build(&rig, json!({"cmd": OPS}));
    run(
        &rig,
        0,
        "--revision=1000 --against=1000 --gate --inconclusive=fail",
    );
    run(&rig, 0, "--revision=1100 --against=1000 --gate");
    run(&rig, 0, &format!("{drop} --threshold=20%"));
    let slower = run(
        &rig,
        1,
        &format!("{drop} --junit=j.xml --markdown=out/m.md"),
    );

    assert_eq!(slower["status"], "passed");
    assert_has(
        &rig.read("j.xml"),
        "<failure message=\"the gate failed: 1 slower\"",
    );
    let markdown = rig.read("out/m.md");
    assert_has(&markdown, "### perflane: 1 slower, 0 faster");
    assert_has(&markdown, "| change | interval | noise | pairs | verdict |");
    assert_has(&markdown, "| slower |");
    let id = slower["id"].as_str().unwrap();
    rig.expect(1, &["compare", id, "--gate", "--markdown=again.md"]);
    assert_eq!(rig.read("again.md"), markdown);
    rig.expect(1, &["status", id, "--gate"]);
    assert_has(
        &rig.expect(2, &["compare", id, "--threshold=50%"]),
        "ran in pairs",
    );

    for (threshold, status) in [("20%", 0), ("8%", 1)] {
        build(
            &rig,
            json!({"cmd": OPS, "metrics": {"o*": {"threshold": threshold}}}),
        );
        run(&rig, status, &format!("{drop} --threshold=15%"));
    }
}

#[test]
fn a_missing_metric_stops_the_gate_and_so_does_measuring_nothing() {
    let rig = Rig::new();
    for (only_when, words) in [
        ("[ $PERFLANE_SIDE = base ]", "the patch did not"),
        ("[ $n != 3 ]", "in only"),
    ] {
        let cmd = format!("{OPS}; if {only_when}; then echo '>>> reads : 5 1'; fi");
        build(&rig, json!({"cmd": cmd}));
        run(&rig, 0, "--revision=1000 --against=1000");
        let build = run(&rig, 1, "--revision=1000 --against=1000 --gate");
        assert_has(
            build["comparison"]["missing"][0]["reason"]
                .as_str()
                .unwrap(),
            words,
        );
    }
    build(&rig, json!({"cmd": "true"}));
    for flags in ["--against=r1", "--kind=patch"] {
        let build = run(&rig, 1, &format!("{flags} --gate --markdown=m.md"));
        assert_has(&rig.read("m.md"), "reported a metric");
        let again = rig.expect(1, &["compare", build["id"].as_str().unwrap(), "--gate"]);
        assert_has(&again, "the gate failed");
    }
}

/// Runs the command that a comparison offers, as a shell reads it.
#[track_caller]
fn settle(rig: &Rig, comparison: &Value) -> Value {
    let command = comparison["settle"].as_str().unwrap();
    let arguments = command.strip_prefix("perflane").unwrap();
    let script = format!(r#""$0"{arguments} --json"#);
    let output = rig
        .command_under(&["bash", "-c", &script], &[])
        .output()
        .unwrap();
    crate::support::expect(0, &output);
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn what_is_inconclusive_passes_or_fails_as_asked_and_the_offered_command_settles_it() {
    let rig = Rig::new();
    let tasks = json!([{"name": "it's [slow]", "cmd": OPS}, {"name": "other", "cmd": "true"}]);
    rig.write("b.yml", json!({"project": "p", "tasks": tasks}).to_string());
    let base = run(&rig, 0, "--revision=1000 --kind=mainline --branch=main");

    for flags in [
        "--against=1000 --max-pairs=2 --set=note=$(x)",
        "--base-revision=1000",
    ] {
        let flags = format!("--revision=900 {flags}");
        run(&rig, 1, &format!("{flags} --inconclusive=fail"));
        run(&rig, 0, &format!("{flags} --gate --inconclusive=pass"));
        let build = run(&rig, 0, &format!("{flags} --gate"));
        assert_eq!(verdicts(&build), ["inconclusive"]);

        let two = [
            "compare",
            build["id"].as_str().unwrap(),
            base["id"].as_str().unwrap(),
        ];
        assert_has(&rig.expect(0, &two), "--against=1000");
        let settled = settle(&rig, &build["comparison"]);
        assert_eq!(
            (verdicts(&settled), &settled["test_count"]),
            (vec!["slower"], &json!(1))
        );
    }
}

#[test]
fn the_offered_command_names_a_build_of_the_library_as_run_takes_it() {
    let arguments = [
        "run",
        "quickstart",
        "--task=machine",
        "--against=r1",
        "--max-pairs=1",
    ];
    let build = Rig::new().json(0, &arguments);
    assert_has(
        build["comparison"]["settle"].as_str().unwrap(),
        "perflane run quickstart --",
    );
}

#[test]
fn the_gate_serves_an_unpaired_patch() {
    use crate::trends::{build_file, revisions, run_all};
    let rig = Rig::new();
    run_all(&rig, &revisions(&rig, 0..12));
    let gate = |status, file: &str, more: &[&str]| {
        rig.expect(
            status,
            &[&["run", file, "--gate", "--markdown=m.md"], more].concat(),
        )
    };

    assert_has(
        &gate(0, &build_file(&rig, 11, 1000, "kind: patch"), &[]),
        "the gate passed",
    );
    let slow = build_file(&rig, 11, 800, "kind: patch");
    gate(0, &slow, &["--threshold=30%"]);
    assert_has(&gate(1, &slow, &[]), "the gate failed: 1 slower");
    assert_has(&rig.read("m.md"), "against main at r11");
    rig.write(&slow, rig.read(&slow).replace(">>> ops", "ops"));
    assert_has(&gate(1, &slow, &[]), "the gate failed: 1 missing");
}
