//! What becomes of this suite's own tests when something that they need is missing.

use std::process::{Command, Output};

use crate::support::{assert_has, expect};

/// Runs one test of this suite with no program, server or corpus.
fn run_with_nothing(test: &str, ci: &str) -> Output {
    let mut suite = Command::new(std::env::current_exe().unwrap());
    suite.args(["--exact", test, "--nocapture"]);
    suite.env_clear().env("CI", ci).output().unwrap()
}

#[test]
fn a_missing_program_or_server_fails_a_test_only_in_ci() {
    for (test, reason) in [
        (
            "results::declared::real_hyperfine_needs_one_line",
            "hyperfine is not on PATH",
        ),
        (
            "operating::limits::a_flood_of_output_an_alias_bomb_and_deep_nesting_leave_the_fleet_running",
            "PERFLANE_TEST_AMQP_URL is not set",
        ),
    ] {
        let elsewhere = expect(0, &run_with_nothing(test, ""));
        assert_has(&elsewhere, &format!("skipped: {reason}"));
        let in_ci = expect(101, &run_with_nothing(test, "true"));
        assert_has(&in_ci, reason);
        assert_has(&in_ci, "With CI=true this test may not be skipped");
    }
}

#[test]
fn a_missing_corpus_skips_a_test_even_in_ci() {
    let test = "intake::webhooks::each_example_body_yields_its_build_or_its_reason";
    let in_ci = expect(0, &run_with_nothing(test, "true"));
    assert_has(&in_ci, "skipped: PERFLANE_CORPUS is not set");
}
