//! Tests of what all formats share.

use super::Expectations;
use super::findings::{MAX_MESSAGES, MAX_VALUES};
use super::judge::MAX_SAMPLES;
use super::testing::{brief, read, read_expecting};

#[test]
fn repeats_are_samples_and_warned_of_when_far_apart() {
    let close = read("shell", ">>> a : 10\n>>> a : 12\n>>> a : 99 2\n");
    assert_eq!(brief(&close), ["a@1=11 higher", "a@2=99 higher"]);
    assert_eq!(close.metrics[0].detail.samples, [10.0, 12.0]);
    assert_eq!(close.warnings, [""; 0]);

    let far = read("shell", ">>> a : 10\n>>> a : 900\n");
    assert!(far.warnings[0].starts_with("`a` has 2 values from 10 to 900"));
}

#[test]
fn a_value_in_another_kind_of_unit_is_not_averaged_in() {
    let results = read("shell", ">>> a : 10 ms\n>>> a : 12 ops/s\n>>> a : 11\n");
    assert_eq!(brief(&results), ["a@1=10 ms lower"]);
    assert_eq!(results.warnings.len(), 2);
}

#[test]
fn endless_output_still_gives_the_mean_of_every_value() {
    let flood = ">>> a : 2\n".repeat(MAX_VALUES) + &">>> a : 4\n>>> bad : x\n".repeat(MAX_VALUES);
    let results = read("shell", "x".repeat(3 << 20) + "\n" + &flood);
    assert_eq!(brief(&results), ["a@1=3 higher"]);
    assert_eq!(results.metrics[0].detail.samples.len(), MAX_SAMPLES);
    assert_eq!(results.unreadable.len(), MAX_MESSAGES + 1);
    assert!(results.warnings[0].contains("too long"));
}

#[test]
fn rules_set_direction_unit_and_threshold_or_drop_a_metric() {
    let rules = r#"{"*_depth": {"better": "lower", "unit": "items", "threshold": "10%"},
        "start": {"unit": "ms"}, "rate": {"unit": "ms"}, "debug_*": {"ignore": true}}"#;
    let expected = Expectations {
        rules: &[serde_json::from_str(rules).unwrap()],
        ..Expectations::default()
    };
    let output = ">>> queue_depth : 3\n>>> start : 1.5 s\n>>> debug_x : 1\n>>> rate : 7 ops/s";
    let results = read_expecting("shell", output, expected);
    assert_eq!(
        brief(&results),
        [
            "queue_depth@1=3 items lower",
            "start@1=1500 ms lower",
            "rate@1=7 ops/s higher"
        ]
    );
    assert_eq!(results.metrics[0].detail.threshold.unwrap().percent(), 10.0);
    assert!(results.warnings[0].starts_with("`rate` stays in ops/s"));
}

#[test]
fn every_format_objects_to_output_without_results() {
    for format in super::formats() {
        let objection = read(format.name(), "all done\n").objection();
        assert!(objection.is_some(), "{format}");
    }
}

#[test]
fn a_warning_about_the_whole_names_the_source_if_there_is_one() {
    for (source, start) in [("a", "a: `a` has 2 values"), ("", "`a` has 2 values")] {
        let expected = Expectations {
            source,
            ..Expectations::default()
        };
        let results =
            super::testing::read_expecting("shell", ">>> a : 1 1\n>>> a : 9 1\n", expected);
        assert!(results.warnings[0].starts_with(start), "{results:?}");
    }
}
