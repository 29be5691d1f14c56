//! pytest-benchmark, hyperfine, and the JSON that a script writes itself.

use super::*;

const PYTEST: &str = "pytest-benchmark";

#[test]
fn pytest_gives_the_mean_of_the_present_run() {
    assert_eq!(
        clean(PYTEST, &sample(PYTEST, "table.txt")),
        [
            "test_sum@1=0.0000106457 s lower",
            "test_sort[small list]@1=0.0000012683 s lower",
            "test_sort[large]@1=0.0061468796 s lower"
        ]
    );
    assert_eq!(
        clean(PYTEST, &sample(PYTEST, "compare.txt")),
        [
            "test_sum@1=0.0000095023 s lower",
            "test_sort[small list]@1=0.0000012808 s lower",
            "test_sort[large]@1=0.006055351 s lower"
        ]
    );
    let results = read(PYTEST, sample(PYTEST, "report.json"));
    assert_eq!(results.metrics[0].detail.samples.len(), 5);
}

#[test]
fn pytest_tests_of_one_name_are_never_merged() {
    let table = sample(PYTEST, "table.txt").replace("[small list]", "[large]");
    assert_objects(PYTEST, &table, "--benchmark-name=long");
    let report = r#"{"benchmarks": [
        {"name": "test_a", "fullname": "x.py::test_a", "stats": {"mean": 1}},
        {"name": "test_a", "fullname": "y.py::test_a", "stats": {"mean": 2}}]}"#;
    assert_eq!(
        clean(PYTEST, report),
        ["x.py::test_a@1=1 s lower", "y.py::test_a@1=2 s lower"]
    );
}

#[test]
fn a_failed_test_or_a_cut_table_fails_pytest() {
    let table = sample(PYTEST, "table.txt");
    let failed = table.replace("3 passed", "=== 3 passed, 1 error");
    assert_objects(PYTEST, &failed, "1 error");
    assert_unreadable(PYTEST, cut_after(&table, "10.64"));
    assert_objects(PYTEST, cut_after(&table, "10.64"), "cut off");
}

#[test]
fn hyperfine_gives_seconds_and_keeps_like_commands_apart() {
    assert_eq!(
        clean("hyperfine", &sample("hyperfine", "two.txt")),
        ["sleep 0.01@1=0.0119 s lower", "sleep 1@1=1.002 s lower"]
    );
    let results = read("hyperfine", sample("hyperfine", "two.json"));
    assert_eq!(results.metrics[0].detail.samples.len(), 3);
    let run =
        |number| format!("Benchmark {number}: make\n  Time (abs ≡):  250.0 µs   [User: 1 µs]\n");
    assert_eq!(
        clean("hyperfine", &[1, 2, 1].map(run).concat()),
        ["make@1=0.00025 s lower", "make #2@1=0.00025 s lower"]
    );
    assert_unreadable("hyperfine", "Benchmark 1: a\n  Time (mean ± σ):  11.5 m");
}

#[test]
fn a_command_that_failed_under_hyperfine_fails() {
    assert_objects(
        "hyperfine",
        &sample("hyperfine", "failed.txt"),
        "non-zero exit code",
    );
    assert_objects(
        "hyperfine",
        &sample("hyperfine", "failed.json"),
        "`false` failed in 2 of 2",
    );
}

#[test]
fn bmf_has_the_units_of_the_built_in_measures() {
    assert_eq!(
        clean("bmf", &sample("bmf", "v0.json")),
        [
            "parse@1=412.5 ns lower",
            "parse throughput@1=2400 ops/s higher",
            "widget file-size@1=81920 B lower",
            "widget cache-misses@1=17 lower"
        ]
    );
    let version_1 = sample("bmf", "v1.json");
    for output in [version_1.replace("mean", "value"), version_1] {
        assert_eq!(
            clean("bmf", &output),
            [
                "parse(input=text, size=10)@1=412.5 ns lower",
                "parse(input=text, size=20)@1=830 ns lower"
            ]
        );
    }
    assert_unreadable("bmf", r#"{"a": {"latency": {"value": NaN}}}"#);
}

#[test]
fn a_json_list_states_a_direction_only_where_an_entry_does() {
    let output = "{\"level\": \"info\", \"value\": 3}\n".to_owned() + &sample("json", "list.json");
    assert_eq!(
        clean("json", &output),
        [
            "startup@1=41.5 ms lower",
            "inserts@1=2400 ops/s higher",
            "queue depth@1=7 items lower"
        ]
    );
    assert_eq!(
        clean(
            "json",
            r#"[{"name": "a", "value": "2", "better": "lower"}]"#
        ),
        ["a@1=2 lower"]
    );
    assert_unreadable("json", r#"[{"name": "a", "value": "1,520"}]"#);
}
