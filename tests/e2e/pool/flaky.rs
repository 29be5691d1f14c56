//! Retries and the quarantine.

use serde_json::json;

use super::{run, write_build};
use crate::rig::{Rig, column};
use crate::support::assert_has;

/// Sets `$n` to how often `$t` has run, this time included.
const COUNT: &str = r#"echo >> "$RIG/$t.runs"; n=$(wc -l < "$RIG/$t.runs")"#;

#[test]
fn a_test_that_passes_on_a_retry_is_flaky_and_has_that_runs_metrics_only() {
    let rig = Rig::new();
    let cmd = format!(
        r#"t=$PERFLANE_TEST; {COUNT}; echo ">>> run$n : 1 1"; echo ">>> ops : $n 1"; [ $n -ge $t ]"#
    );
    let task = json!({"name": "t", "cmd": cmd, "tests": ["1", "3", "9"], "retries": 2});
    let file = write_build(&rig, "b", json!([task]));

    let build = rig.json(1, &["run", &file, "--junit=out.xml"]);

    assert_eq!(column(&build, "status"), ["passed", "passed", "failed"]);
    assert_eq!(column(&build, "flaky"), [false, true, false]);
    assert_eq!(
        ["1", "3", "9"].map(|t| rig.read(&format!("{t}.runs")).len()),
        [1, 3, 3]
    );
    let flaky = &build["tests"][1];
    let metrics = flaky["metrics"].as_array().unwrap().iter();
    let metrics: Vec<_> = metrics.map(|m| json!([m["name"], m["value"]])).collect();
    assert_eq!(metrics, [json!(["run3", 1.0]), json!(["ops", 3.0])]);
    assert_has(flaky["failures"][1]["output"].as_str().unwrap(), "run2");
    let report = perflane_formats::junit::read(rig.path("out.xml")).unwrap();
    assert_eq!(report.rerun, [1, 1]);
    let listed = &rig.json(0, &["flaky"])["tests"];
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(
        [
            &listed[0]["test"],
            &listed[0]["flaky"],
            &listed[0]["builds"]
        ],
        [&json!("3"), &json!(1), &json!(1)]
    );
    assert_has(
        &rig.expect(0, &["status", build["id"].as_str().unwrap()]),
        "passed (flaky)",
    );
}

#[test]
fn only_the_failed_tests_of_a_batch_run_again() {
    let rig = Rig::new();
    let cmd = format!(
        r#"{{ echo '<testsuite>'; while read -r t; do {COUNT}
        case $t$n in own1) x='<flakyFailure/>';; shaky1|bad?) x='<failure/>';; *) x=;; esac
        echo "<testcase name='$t'>$x</testcase>"; done < "$PERFLANE_TESTS_FILE"; echo '</testsuite>'; }} > r.xml"#
    );
    let tests = ["good", "shaky", "bad", "own"];

    let build = run(
        &rig,
        1,
        json!({"cmd": cmd, "tests": tests, "retries": 3, "batch": "1m", "junit": "r.xml"}),
    );

    assert_eq!(
        column(&build, "status"),
        ["passed", "passed", "failed", "passed"]
    );
    assert_eq!(column(&build, "flaky"), [false, true, false, true]);
    assert_eq!(
        tests.map(|t| rig.read(&format!("{t}.runs")).len()),
        [1, 2, 4, 1]
    );
}

#[test]
fn a_dsi_task_runs_again_whole() {
    let rig = Rig::new();
    let entry = |t: &str, passes_at: u32| {
        let cmd = format!(r#"t={t}; {COUNT}; echo ">>> ops : $n 1"; [ $n -ge {passes_at} ]"#);
        json!({"id": t, "type": "shell", "cmd": cmd})
    };
    let control = json!({"run": [entry("load", 1), entry("read", 2)]});
    let task = json!({"infrastructure_provisioning": "local", "mongodb_setup": null, "test_control": control, "retries": 1});

    let build = run(&rig, 0, task);

    assert_eq!(column(&build, "flaky"), [false, true]);
    assert_eq!(build["tests"][0]["metrics"][0]["value"], 2.0);
}

#[test]
fn a_check_that_failed_in_the_first_run_of_a_dsi_task_outlasts_its_retry() {
    let task = |first_severity: &str| {
        let line = r#"{"t":{"$date":"2031-05-01T00:00:00.000+00:00"},"s":"SEVERITY","c":"STORAGE","id":1,"ctx":"main","msg":"said"}"#;
        let write_log = format!(
            r#"t=log; {COUNT}; s=I; [ $n != 1 ] || s={first_severity}
            mkdir -p reports/a/mongod.0; echo '{line}' | sed s/SEVERITY/$s/ > reports/a/mongod.0/mongod.log"#
        );
        let cmd = format!("t=a; {COUNT}; echo '>>> ops : 5 1'; [ $n != 1 ]");
        json!({
            "infrastructure_provisioning": "local",
            "mongodb_setup": null,
            "test_control": {
                "run": [{"id": "a", "type": "shell", "cmd": cmd}],
                "post_test": [{"on_localhost": {"exec": write_log}}],
            },
            "analysis": {"checks": ["exit", "log"]},
            "retries": 1,
        })
    };
    run(&Rig::new(), 0, task("I"));

    let build = run(&Rig::new(), 1, task("F"));

    assert_eq!(column(&build, "flaky"), [true]);
    assert_has(build["checks"][0]["name"].as_str().unwrap(), "mongod.log");
}

#[test]
fn a_retry_in_a_paired_build_drops_the_pair_that_failed() {
    let rig = Rig::new();
    let cmd = format!(
        r#"t=x; {COUNT}; case $n in 3|4) echo '>>> ops : 1 1';; *) echo ">>> ops : $PERFLANE_REVISION 1";; esac; [ $n != 4 ]"#
    );
    let file = write_build(&rig, "b", json!([{"name": "t", "cmd": cmd, "retries": 1}]));

    let build = rig.json(0, &["run", &file, "--revision=900", "--against=1000"]);

    assert_eq!(column(&build, "flaky"), [true]);
    let samples = build["tests"][0]["metrics"][0]["samples"]
        .as_array()
        .unwrap();
    assert!(
        samples.len() > 1 && samples.iter().all(|value| *value == 900.0),
        "{samples:?}"
    );
}

#[test]
fn a_test_in_quarantine_runs_and_fails_neither_the_build_nor_its_gate() {
    let rig = Rig::new();
    let cmd = r#"echo ">>> ops : 5 1"; [ ! -e "$RIG/fail-$PERFLANE_TEST" ]"#;
    let task = json!({"name": "t", "cmd": cmd, "tests": ["q[1]", "net-a", "sound"], "quarantine": ["q[1]", "net-*"]});
    let file = write_build(&rig, "b", json!([task]));
    let run = |status, flags: &[&str]| {
        rig.json(status, &[&["run", &file, "--branch=main"], flags].concat())
    };
    run(0, &["--kind=mainline", "--revision=1"]);
    rig.write("fail-q[1]", "");

    let build = run(0, &["--kind=patch", "--gate", "--inconclusive=pass"]);

    assert_eq!(column(&build, "status"), ["skipped", "passed", "passed"]);
    assert_eq!(
        column(&build, "quarantined"),
        [json!(true), json!(true), json!(null)]
    );
    assert_eq!(build["tests"][0]["metrics"], json!([]));
    assert_has(
        &rig.expect(0, &["status", build["id"].as_str().unwrap()]),
        "failed (quarantined)",
    );
    assert_eq!(
        rig.json(0, &["flaky"])["tests"][0]["failed_in_quarantine"],
        1
    );
    rig.write("fail-sound", "");
    run(1, &[]);
}

#[test]
fn an_excused_failure_hides_no_other_fault_of_its_batch() {
    let fails = |name: &str| format!("<testcase name='{name}'><failure/></testcase>");
    let run = |more: &str, then: &str| {
        let cmd = format!(
            r#"echo "<testsuite>{}{more}</testsuite>" > r.xml; {then}"#,
            fails("report")
        );
        let task = json!({"cmd": cmd, "tests": ["report"], "quarantine": ["report"], "batch": "1m", "junit": "r.xml"});
        run(&Rig::new(), 1, task)["checks"][0]["name"].clone()
    };

    assert_eq!(run("", "kill -SEGV $$"), "exit");
    assert_eq!(run(&fails("import"), "exit 1"), "report");
}

#[test]
fn a_test_that_skips_its_retry_has_still_failed() {
    let cmd = format!(
        r#"t=a; {COUNT}; [ $n = 1 ] && x=failure || x=skipped; echo "<testsuite><testcase name='a'><$x/></testcase></testsuite>" > r.xml"#
    );

    let build = run(
        &Rig::new(),
        1,
        json!({"cmd": cmd, "junit": "r.xml", "retries": 1}),
    );

    assert_eq!(column(&build, "status"), ["failed"]);
}

/// A DSI task whose test `q` always fails, in quarantine.
fn beside_a_quarantined_test(other: &str) -> serde_json::Value {
    let entry = |id, cmd| json!({"id": id, "type": "shell", "cmd": cmd});
    json!({
        "name": "t",
        "infrastructure_provisioning": "local",
        "mongodb_setup": null,
        "test_control": {"run": [entry("other", other), entry("q", "false")]},
        "quarantine": ["q"],
    })
}

#[test]
fn a_quarantine_excuses_no_hook_of_a_dsi_task() {
    let mut task = beside_a_quarantined_test("echo '>>> ops : 5 1'");
    run(&Rig::new(), 0, task.clone());
    task["test_control"]["between_tests"] = json!([{"on_localhost": {"exec": "false"}}]);

    assert_eq!(run(&Rig::new(), 1, task)["checks"][0]["name"], "stages");
}

#[test]
fn a_quarantined_failure_leaves_the_other_tests_of_a_paired_task_to_be_compared() {
    let rig = Rig::new();
    let task = beside_a_quarantined_test(r#"echo ">>> ops : $PERFLANE_REVISION 1""#);
    let file = write_build(&rig, "b", json!([task]));
    let gate = |status, patch: &str| {
        rig.json(
            status,
            &[
                "run",
                &file,
                "--revision",
                patch,
                "--against=1000",
                "--gate",
            ],
        )
    };

    assert_eq!(
        gate(1, "500")["comparison"]["metrics"][0]["verdict"],
        "slower"
    );
    assert_eq!(column(&gate(0, "1001"), "status"), ["passed", "skipped"]);
}
