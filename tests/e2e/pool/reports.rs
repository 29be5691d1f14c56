//! Batches whose runner writes many reports, or none because it hangs or crashes.

use serde_json::{Value, json};

use super::run;
use crate::rig::{Rig, column};
use crate::support::assert_has;

pub(super) const PASS_ALL: &str = r#"{ echo '<testsuite>'; sed 's|.*|<testcase name="&"/>|' "$PERFLANE_TESTS_FILE"; echo '</testsuite>'; } > r.xml"#;

/// `first` runs before the report is written. `has NAME` tells whether a test is in the batch.
fn batch(rig: &Rig, status: i32, tests: &[String], first: &str) -> Value {
    let cmd = format!("has() {{ grep -qx $1 \"$PERFLANE_TESTS_FILE\"; }}\n{first}\n{PASS_ALL}");
    run(
        rig,
        status,
        json!({"cmd": cmd, "tests": tests, "batch": "1h", "timeout": "3s", "junit": "r.xml"}),
    )
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|test| format!("t{test}")).collect()
}

#[test]
fn the_tests_that_hang_or_crash_a_batch_fail_by_name_and_the_others_pass() {
    let faults = "if has t17; then kill -SEGV $$; fi; if has t3; then echo stuck; sleep 600; fi";

    let build = batch(&Rig::new(), 1, &numbered(24), faults);

    assert_eq!(
        (&build["counts"]["passed"], &build["checks"]),
        (&json!(22), &json!([]))
    );
    assert_has(build["tests"][3]["message"].as_str().unwrap(), "timed out");
    assert_has(build["tests"][3]["output"].as_str().unwrap(), "stuck");
    assert_has(build["tests"][17]["message"].as_str().unwrap(), "139");
}

#[test]
fn a_batch_that_crashes_only_as_a_whole_fails_its_build() {
    let build = batch(
        &Rig::new(),
        1,
        &numbered(3),
        "if has t0 && has t2; then kill -KILL $$; fi",
    );

    assert_eq!(column(&build, "status"), ["passed"; 3]);
    assert_eq!(build["checks"][0]["name"], "batch");
}

#[test]
fn the_search_ends_where_every_test_crashes() {
    let build = batch(&Rig::new(), 3, &numbered(7), "kill -ABRT $$");

    assert_eq!(
        (&build["counts"]["failed"], &build["counts"]["error"]),
        (&json!(3), &json!(4))
    );
}

#[test]
fn a_glob_or_a_folder_gives_the_reports_that_the_command_has_just_written() {
    let report = |class: &str, inner: &str| {
        format!(
            "echo '<testsuite><testcase classname=\"a.{class}\" name=\"m\">{inner}</testcase></testsuite>' > out/x/TEST-{class}.xml"
        )
    };
    let setup = format!("mkdir -p out/x; {}", report("Stale", ""));
    let cmd = format!(
        "{}; {}; echo '<summary/>' > out/x/summary.xml",
        report("Good", ""),
        report("Bad", "<failure/>")
    );
    let task = |junit: &str, cmd: &str, tests: &[&str]| json!({"setup": setup, "cmd": cmd, "tests": tests, "batch": "1m", "junit": junit});
    for junit in ["out/x/TEST-*.xml", "out/**/*.xml", "out", "out/"] {
        let build = run(
            &Rig::new(),
            3,
            task(junit, &cmd, &["a.Good", "a.Bad", "a.Stale"]),
        );

        assert_eq!(
            column(&build, "status"),
            ["passed", "failed", "error"],
            "{junit}"
        );
    }

    let cut_off = format!(
        "{}; echo '<testsuite><testca' > out/x/TEST-More.xml",
        report("Good", "")
    );
    let build = run(&Rig::new(), 1, task("out", &cut_off, &["a.Good"]));
    assert_has(
        build["checks"][0]["evidence"].as_str().unwrap(),
        "TEST-More.xml",
    );
}

#[test]
fn a_package_without_tests_is_skipped_and_has_history_unless_it_may_not_have_compiled() {
    let rig = Rig::new();
    let package = |status, tests: &[&str]| {
        let report = r#"<testsuites><testsuite name="m/doc" tests="0"/><testsuite name="m/broken" tests="0"/>
            <testsuite name="m/bad"><testcase name="T"><failure/></testcase></testsuite></testsuites>"#;
        let cmd = format!(
            r#"echo '{report}' > r.xml; grep -q bad "$PERFLANE_TESTS_FILE" && exit 1
            sed -i 's|<testcase.*</testcase>||' r.xml; ! grep -q broken "$PERFLANE_TESTS_FILE""#
        );
        let task = json!({"cmd": cmd, "tests": tests, "batch": "1m", "junit": "r.xml", "quarantine": ["m/bad"]});
        run(&rig, status, task)
    };

    assert_eq!(
        column(&package(0, &["m/doc", "m/bad"]), "status"),
        ["skipped"; 2]
    );
    assert_eq!(
        column(&package(3, &["m/broken", "m/bad"]), "status"),
        ["error", "skipped"]
    );
    assert_eq!(package(0, &["m/doc"])["tests_with_history"], 1);
}

#[test]
fn a_folder_of_reports_gives_classes_the_time_of_their_methods() {
    let rig = Rig::new();
    for class in ["A", "B"] {
        let case = |name| format!(r#"<testcase classname="x.{class}" name="{name}" time="2"/>"#);
        rig.write(
            &format!("out/{class}/r.xml"),
            format!("<testsuite>{}{}</testsuite>", case("m"), case("n")),
        );
    }
    rig.write("out/notes.txt", "no report");

    rig.expect(0, &["history", "import", "out", "--project=p", "--task=t"]);

    let build = run(
        &rig,
        0,
        json!({"cmd": "true", "tests": ["x.A", "x.B", "x.C"]}),
    );
    assert_eq!(build["tests_with_history"], 2);
}
