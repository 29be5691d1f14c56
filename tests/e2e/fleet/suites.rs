//! Large plain suites: listing, batches, JUnit reports and retries.

use crate::rig::{Rig, column};
use crate::support::{assert_has, installed};

#[test]
fn a_pytest_suite_runs_in_batches_and_only_its_failures_run_again() {
    let Some(_) = installed("pytest") else { return };
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(super::ONE_LANE, &["--workers=2"]);
    rig.write(
        "suite/test_it.py",
        r#"
import os, pytest
@pytest.mark.parametrize("n", ["a b", "1.5"])
def test_fine(n): pass
class TestGroup:
    def test_mended(self): assert os.path.exists(os.environ["RIG"] + "/mended"), "not yet"
@pytest.mark.skip(reason="on leave")
def test_skipped(): pass
"#,
    );
    rig.write(
        "b.yml",
        r#"
project: p
files: [suite]
tasks:
  - name: t
    tests_cmd: "pytest --collect-only -q suite | grep ::"
    cmd: 'pytest -q --junitxml=report.xml "@$PERFLANE_TESTS_FILE"'
    batch: 60s
    junit: report.xml
"#,
    );

    let build = rig.json(1, &["submit", "b.yml", "--wait"]);

    assert_eq!(
        column(&build, "status"),
        ["passed", "passed", "failed", "skipped"]
    );
    assert_has(column(&build, "message")[2].as_str().unwrap(), "not yet");
    rig.write("mended", "");
    rig.write(
        "suite/test_it.py",
        "a retry runs what was recorded, not this",
    );
    let again = rig.json(
        0,
        &["retry", build["id"].as_str().unwrap(), "--failed", "--wait"],
    );
    assert_eq!(
        column(&again, "name"),
        ["suite/test_it.py::TestGroup::test_mended"]
    );
    assert_has(
        &rig.expect(2, &["retry", again["id"].as_str().unwrap(), "--failed"]),
        "nothing failed",
    );
}

fn batch_build(rig: &Rig, cmd: &str) {
    let task = serde_json::json!({"name": "t", "cmd": cmd, "tests": ["a", "b"], "batch": "1m", "junit": "r.xml"});
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));
}

#[test]
fn a_test_that_its_batch_never_reported_is_an_error() {
    let rig = Rig::new();
    batch_build(
        &rig,
        "echo '<testsuite><testcase name=\"a\"/></testsuite>' > r.xml",
    );

    let build = rig.json(3, &["run", "b.yml", "--workers=1"]);

    assert_eq!(column(&build, "status"), ["passed", "error"]);
}

#[test]
fn a_runner_that_fails_after_its_tests_have_passed_is_not_green() {
    let rig = Rig::new();
    let report = "<testsuite><testcase name=\"a\"/><testcase name=\"b\"/></testsuite>";
    batch_build(&rig, &format!("echo '{report}' > r.xml; exit 4"));

    assert_has(
        &rig.expect(1, &["run", "b.yml"]),
        "every test of a batch passed, but",
    );
}

#[test]
fn junit_names_give_history_to_pytest_node_ids() {
    let rig = Rig::new();
    let case = r#"<testcase classname="tests.test_a.TestB" name="test_c[1.5]" time="1,024.12"/>"#;
    rig.write(
        "old.xml",
        format!("<testsuite name='unit'>{case}<testcase name='x' time='-1'/></testsuite>"),
    );
    rig.expect(
        0,
        &["history", "import", "old.xml", "--project=p", "--task=t"],
    );
    let exported = rig.json(0, &["history", "export", "--project=p", "--task=t"]);
    assert_eq!(
        exported.as_object().unwrap().values().collect::<Vec<_>>(),
        [1024.12]
    );

    let file = rig.gated_build("t", &["tests/test_a.py::TestB::test_c[1.5]", "x"]);

    assert_has(
        &rig.expect(0, &["submit", &file]),
        "2 test(s), 1 with history",
    );
}

#[test]
fn a_retry_runs_the_recorded_list_whatever_the_files_say_now() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(super::ONE_LANE, &["--workers=1"]);
    let cmd = r#"echo "$PERFLANE_TEST" >> "$RIG/started""#;
    rig.write(
        "b.yml",
        format!("project: p\ntasks: [{{name: t, cmd: '{cmd}', tests_cmd: cat list}}]"),
    );
    rig.write("list", "a\nb\n");
    let first = rig.submit(&["b.yml"]);
    rig.outcome(0, &first);
    rig.write("list", "c\n");

    rig.expect(0, &["retry", &first, "--wait"]);

    assert_eq!(crate::support::sorted(rig.started(4)), ["a", "a", "b", "b"]);
}
