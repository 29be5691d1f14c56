//! Tests of the parsers, by family of tools, and what they share.

mod cpp;
mod go;
mod managed;
mod rust;
mod scripts;

use crate::results::testing::{brief, read, sample};
use crate::results::{Expectations, Findings, Results};

/// The metrics of output against which nothing stands.
#[track_caller]
fn clean(format: &str, output: &str) -> Vec<String> {
    let results = read(format, output);
    assert_eq!(results.objection(), None);
    assert_eq!(results.all_warnings(), [""; 0]);
    brief(&results)
}

#[track_caller]
fn assert_objects(format: &str, output: &str, cause: &str) {
    let objection = read(format, output).objection().unwrap_or_default();
    assert!(objection.contains(cause), "{objection}");
}

#[track_caller]
fn assert_unreadable(format: &str, output: &str) {
    let results = read(format, output);
    assert_eq!(brief(&results), [""; 0], "{output}");
    assert_eq!(results.unreadable.len(), 1, "{output}");
}

/// Reads each text as a file that a glob matched at the given path.
fn read_files(format: &str, files: &[(&str, &str)]) -> Results {
    let mut found = Findings::new(format.parse().unwrap(), "t");
    for (source, text) in files {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        found = found.with_file(file.path(), source);
    }
    found.judge(Expectations::default())
}

/// The text up to the end of the first `last`.
fn cut_after<'a>(text: &'a str, last: &str) -> &'a str {
    &text[..text.find(last).unwrap() + last.len()]
}

#[test]
fn the_table_and_the_report_of_one_run_agree_and_count_once() {
    for (format, table, report) in [
        ("google-benchmark", "repetitions.txt", "repetitions.json"),
        ("google-benchmark", "counters.txt", "counters.json"),
        ("google-benchmark", "aggregates.txt", "aggregates.json"),
        ("catch2", "v3.txt", "v3.xml"),
        ("jmh", "console.txt", "report.json"),
        ("pytest-benchmark", "table.txt", "report.json"),
        ("benchmarkdotnet", "report-github.md", "report.json"),
        ("hyperfine", "two.txt", "two.json"),
    ] {
        let (table, report) = (sample(format, table), sample(format, report));
        let (printed, reported) = (read(format, &table), read(format, &report));
        assert_eq!(printed.all_warnings(), [""; 0], "{format}");
        assert_eq!(printed.metrics.len(), reported.metrics.len(), "{format}");
        for (rounded, exact) in printed.metrics.iter().zip(&reported.metrics) {
            let name = &exact.metric.name;
            assert_eq!(&rounded.metric.name, name);
            assert_eq!(rounded.metric.threads, exact.metric.threads, "{name}");
            assert_eq!(rounded.detail.unit, exact.detail.unit, "{name}");
            let gap = (rounded.metric.value - exact.metric.value).abs();
            assert!(gap <= 0.005 * exact.metric.value, "{name}");
        }
        for both in [format!("{table}{report}"), format!("{report}{table}")] {
            assert_eq!(read(format, both).metrics, reported.metrics, "{format}");
        }
    }
}

#[test]
fn a_form_that_is_not_read_gets_advice() {
    for (format, output, advice) in [
        (
            "libtest",
            "a     time:   [1 ns 2 ns 3 ns]",
            "`format: criterion`",
        ),
        ("criterion", "Testing a\nSuccess", "`cargo bench`"),
        (
            "google-benchmark",
            "name,iterations,real_time,cpu_time",
            "its JSON",
        ),
        ("catch2", "<testsuites>", "`--reporter xml`"),
        ("jmh", r#""Benchmark","Mode","Threads""#, "`-rf json`"),
        (
            "pytest-benchmark",
            "Name (time in us)  Min  Max",
            "add `mean`",
        ),
        ("benchmarkdotnet", "Method,Job,Mean", "`--exporters json`"),
        ("hyperfine", "command,mean,stddev", "`--export-json`"),
        ("bmf", r#"[{"name": "a", "value": 1}]"#, "`format: json`"),
        (
            "json",
            r#"{"a": {"latency": {"value": 1}}}"#,
            "`format: bmf`",
        ),
    ] {
        assert_objects(format, output, advice);
    }
}

#[test]
fn no_break_spaces_in_a_heading_lose_nothing() {
    for (format, file, heading) in [
        ("jmh", "console.txt", "4 threads"),
        ("pytest-benchmark", "table.txt", "Name (time in us)"),
        ("hyperfine", "two.txt", "Time (mean"),
    ] {
        let output = sample(format, file);
        let pasted = output.replace(heading, &heading.replace(' ', "\u{a0}"));
        assert_eq!(clean(format, &pasted), clean(format, &output));
    }
}

#[test]
fn a_value_without_a_name_or_a_table_without_a_header_is_unreadable() {
    assert_unreadable("bmf", r#"{"": {"latency": {"value": 1}}}"#);
    assert_unreadable(
        "pytest-benchmark",
        "--- benchmark: 1 tests ---\nTest  Mean\ntest_a  1.5\n",
    );
}
