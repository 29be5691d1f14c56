use super::*;

const GOOGLE: &str = "google-benchmark";
const HEADER: &str = "Benchmark   Time   CPU   Iterations\n";

#[test]
fn repetitions_are_samples_and_aggregates_are_left_out() {
    let output = sample(GOOGLE, "repetitions.txt");
    let metrics = clean(GOOGLE, &output);
    assert_eq!(metrics.len(), 12);
    assert_eq!(metrics[0], "BM_Sum@1=838 ns lower");
    assert_eq!(metrics[2], "BM_Copy<int, long>/1024@1=857.5 ns lower");
    assert_eq!(read(GOOGLE, &output).metrics[0].detail.samples.len(), 2);
    let cut = &output[..output.find("BM_Sum_median").unwrap()];
    assert_eq!(clean(GOOGLE, cut), metrics[..2]);
}

#[test]
fn aggregates_alone_give_the_mean_and_counters_lose_their_prefix() {
    assert_eq!(
        clean(GOOGLE, &sample(GOOGLE, "aggregates.txt")),
        [
            "BM_Count@1=115 ns lower",
            "BM_Count cpu_time@1=71.9 ns lower",
            "BM_Count inv@1=0.0000000719351 lower",
            "BM_Count kib@1=2048 higher",
            "BM_Count rate@1=13902600 higher",
            "BM_Count small@1=0.002 higher"
        ]
    );
}

#[test]
fn a_benchmark_may_be_named_like_an_aggregate() {
    let metrics = clean(GOOGLE, "BM_mean  1 ms  1 ms  9\nBM_median  2 ms  2 ms  9\n");
    assert_eq!(metrics[0], "BM_mean@1=1000000 ns lower");
    assert_eq!(metrics[2], "BM_median@1=2000000 ns lower");
}

#[test]
fn google_benchmark_errors_fail_and_cut_lines_are_unreadable() {
    for file in ["counters.txt", "counters.json"] {
        assert_objects(GOOGLE, &sample(GOOGLE, file), "`BM_Error` failed: no disk");
    }
    for line in [
        "BM_A    12",
        "BM_A    12 ns    1",
        "BM_A    1,200 ns   1,200 ns   5",
    ] {
        assert_unreadable(GOOGLE, &format!("{HEADER}{line}"));
    }
    let results = read(GOOGLE, "BM_A  1 ns  1 ns  9 rows=1.5");
    assert_eq!((results.metrics.len(), results.unreadable.len()), (2, 1));
    let report = sample(GOOGLE, "counters.json");
    assert_objects(
        GOOGLE,
        cut_after(&report, "\"real_time\": 1.3"),
        "not valid JSON",
    );
}

#[test]
fn catch2_names_are_unwrapped_and_kept_apart_by_test_case() {
    let output = sample("catch2", "v3.txt");
    let metrics = clean("catch2", &output);
    assert_eq!(metrics[0], "sums/sum 100@1=96.5278 ns lower");
    assert_eq!(metrics[2], "sums/large/sum 100@1=921333 ns lower");
    assert_eq!(
        metrics[4],
        "path/with/slashes/that/is/too/long/for/its/column@1=153.836 ns lower"
    );

    let trimmed: Vec<_> = output.lines().map(str::trim_end).collect();
    assert_eq!(clean("catch2", &trimmed.join("\n")), metrics);
    let noisy = output.replace("\npath/", "\nloading\npath/");
    assert_eq!(clean("catch2", &noisy), metrics);

    let short = clean("catch2", &sample("catch2", "no-analysis.txt"));
    assert_eq!(short[0], "sums/sum 100@1=59.2061 ns lower");
}

#[test]
fn catch2_failures_and_cut_output_are_reported() {
    for (file, first) in [("v2.txt", "59.791"), ("v2.xml", "77.095")] {
        let results = read("catch2", sample("catch2", file));
        assert_eq!(
            brief(&results)[0],
            format!("sums/sum 100@1={first} ns lower")
        );
        assert_eq!(results.metrics.len(), 8);
        assert!(results.failures[0].ends_with("`throws` failed: no disk"));
        assert_eq!(results.failures.len(), 2);
    }
    let allowed = sample("catch2", "v3.txt") + "test cases: 2 | 1 passed | 1 failed as expected\n";
    assert_eq!(read("catch2", allowed).objection(), None);
    assert_unreadable("catch2", cut_after(&sample("catch2", "v3.txt"), "96.52"));
    assert_objects(
        "catch2",
        cut_after(&sample("catch2", "v3.xml"), "96.52"),
        "cut off",
    );
}
