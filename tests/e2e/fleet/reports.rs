//! A runner's failure that belongs to no listed test.

use serde_json::{Value, json};

use crate::rig::{Rig, column};
use crate::support::{assert_has, installed};

fn write_batch(rig: &Rig, mut task: Value) {
    for (key, value) in [("name", "t"), ("batch", "1m"), ("junit", "r.xml")] {
        task[key] = value.into();
    }
    rig.write("b.yml", format!("project: p\nfiles: [.]\ntasks: [{task}]"));
}

#[test]
fn a_module_that_pytest_cannot_import_is_never_green() {
    let Some(_) = installed("pytest") else { return };
    let rig = Rig::new();
    rig.write("test_fine.py", "def test_one(): pass");
    rig.write("test_broken.py", "import left_pad");
    let cmd = "pytest --continue-on-collection-errors --junitxml=r.xml | tee log";

    write_batch(
        &rig,
        json!({"cmd": cmd, "tests_cmd": "pytest --collect-only -q | grep ::"}),
    );
    assert_has(
        &rig.expect(2, &["run", "b.yml"]),
        "`tests_cmd` failed inside a pipe",
    );

    write_batch(
        &rig,
        json!({"cmd": cmd, "tests": ["test_fine.py::test_one"]}),
    );
    let printed = rig.expect(1, &["run", "b.yml"]);
    assert_has(
        &printed,
        "test_broken` failed, and belongs to no listed test",
    );
    assert_has(&printed, "No module named 'left_pad'");
}

#[test]
fn a_report_s_own_failures_fail_the_build_up_to_a_limit_of_detail() {
    let rig = Rig::new();
    let broken = |n| format!("<testcase name='Setup{n}'><error>no database</error></testcase>");
    let broken: String = (0..12).map(broken).collect();
    rig.write(
        "saved.xml",
        format!("<testsuite><testcase name='a'/>{broken}</testsuite>"),
    );
    write_batch(&rig, json!({"cmd": "cp saved.xml r.xml", "tests": ["a"]}));

    let build = rig.json(1, &["run", "b.yml"]);

    assert_eq!(column(&build, "status"), ["passed"]);
    let checks = build["checks"].to_string();
    assert_has(
        &checks,
        "`Setup0` failed, and belongs to no listed test: no database",
    );
    assert_has(&checks, "2 more failure(s)");

    let task = "{name: t, cmd: cp saved.xml r.xml, junit: r.xml}";
    rig.write(
        "b.yml",
        format!("project: p\nfiles: [saved.xml]\ntasks: [{task}]"),
    );
    assert_has(
        &rig.expect(1, &["run", "b.yml"]),
        "`Setup0` failed: no database",
    );
}

#[test]
fn a_runner_that_fails_without_reporting_it_is_quoted() {
    let rig = Rig::new();
    let cmd = "echo '<testcase name=\"a\"/>' > r.xml; seq 50; echo coverage is too low; exit 1";
    write_batch(&rig, json!({"cmd": cmd, "tests": ["a"]}));

    let build = rig.json(1, &["run", "b.yml"]);

    assert_has(&build["checks"].to_string(), "coverage is too low");
}
