use crate::results::Results;
use crate::results::testing::{brief, read, sample};

fn recorded(file: &str) -> Results {
    let results = read("k6", sample("k6", file));
    assert_eq!(results.all_warnings(), [""; 0], "{file}");
    results
}

#[test]
fn every_form_gives_the_same_names() {
    let names = |file| {
        let metrics = recorded(file).metrics.into_iter();
        let mut names: Vec<_> = metrics.map(|m| m.metric.name).collect();
        names.sort();
        names
    };
    let expected = names("compact.txt");
    assert_eq!(expected.len(), 20);
    for file in [
        "legacy.txt",
        "full.txt",
        "export.json",
        "handle-summary.json",
    ] {
        assert_eq!(names(file), expected, "{file}");
    }
}

#[test]
fn times_are_in_milliseconds() {
    for (file, expected) in [
        ("compact.txt", "http_req_duration_p95@1=0.96813 ms lower"),
        ("compact.txt", "iteration_duration_p95@1=1.11 ms lower"),
        ("compact.txt", "queue_wait_p50@1=1500 ms lower"),
        ("compact.txt", "body_size_avg@1=200 lower"),
        (
            "compact.txt",
            "http_reqs_per_sec@1=5246.741633 req/s higher",
        ),
        ("legacy.txt", "orders_per_sec@1=3467.170272 1/s higher"),
        ("full.txt", "cache_hits@1=50 % higher"),
        ("export.json", "http_req_duration_p50@1=0.190855 ms lower"),
        ("handle-summary.json", "queue_wait_avg@1=1500 ms lower"),
    ] {
        let metrics = brief(&recorded(file));
        assert!(metrics.contains(&expected.to_owned()), "{metrics:?}");
    }
    let tagged = "login....: avg=1m2s count=4\n  { role:admin }...: avg=900ns count=1\n";
    assert_eq!(
        brief(&read("k6", tagged)),
        [
            "login_avg@1=62000 ms lower",
            "login{role:admin}_avg@1=0.0009 ms lower"
        ]
    );
}

#[test]
fn failed_requests_checks_and_thresholds_fail_the_test() {
    assert_eq!(recorded("compact.txt").objection(), None);
    assert_eq!(recorded("handle-summary.json").objection(), None);
    for (file, counts) in [
        ("legacy.txt", "867 of 3470"),
        ("export.json", "867 of 3470"),
        ("full.txt", "1025 of 4098"),
    ] {
        let failures = recorded(file).failures;
        assert_eq!(failures.len(), 3, "{failures:?}");
        assert!(failures[0].ends_with("a threshold on `http_req_failed` was crossed"));
        assert!(failures[1].starts_with(&format!("{counts} checks failed")));
        assert!(failures[2].starts_with(&format!("{counts} HTTP requests failed")));
    }
    let old = "checks.........: 70.00% ✓ 7 ✗ 3\nhttp_req_failed...: 20.00% ✓ 2 ✗ 8\n";
    let failures = read("k6", old).failures;
    assert!(failures[0].starts_with("3 of 10 checks"));
    assert!(failures[1].starts_with("2 of 10 HTTP requests"));
}

#[test]
fn iterations_that_throw_or_are_dropped_have_failed() {
    assert!(recorded("exceptions.txt").failures[0].starts_with("2 of 4 iterations failed"));
    let dropped = "dropped_iterations...: 5 5/s\niterations.......: 15 15/s\n";
    assert!(read("k6", dropped).failures[0].starts_with("5 of 20 iterations failed"));
}

#[test]
fn json_replaces_the_printed_summary_of_the_same_output() {
    let both = sample("k6", "legacy.txt") + &sample("k6", "export.json");
    assert_eq!(read("k6", both).metrics, recorded("export.json").metrics);
}

#[test]
fn single_points_are_refused_with_the_flag_to_use() {
    let point = r#"{"metric":"http_reqs","type":"Point","data":{"value":1}}"#;
    assert!(read("k6", point).problems[0].contains("--summary-export"));
}

#[test]
fn a_time_that_is_rounded_to_zero_is_left_out() {
    let results = read("k6", "a...: avg=0.00s max=0.01s\nb...: med=2s p(50)=2s\n");
    assert_eq!(brief(&results), ["b_p50@1=2000 ms lower"]);
    assert!(results.metrics[0].detail.samples.is_empty());
    assert!(results.warnings[0].contains("--summary-time-unit"));
}

#[test]
fn a_rate_whose_counts_are_cut_is_unreadable() {
    let results = read("k6", "cache_hits.....: 49.99% 2632 out of 5");
    assert_eq!((results.metrics.len(), results.unreadable.len()), (0, 1));
}
