//! JMH and BenchmarkDotNet.

use super::*;

const DOTNET: &str = "benchmarkdotnet";
const JMH_HEADER: &str = "Benchmark  Mode  Cnt  Score  Error  Units\n";

#[test]
fn jmh_keeps_parameters_modes_and_threads_apart_in_any_locale() {
    let output = sample("jmh", "console.txt");
    let expected = [
        "ListBench.hash thrpt@4=2500 ops/s higher",
        "ListBench.sort(order=by name, size=10)@1=1520 ns/op lower",
        "ListBench.sort(order=by name, size=10) gc.alloc.rate.norm@1=56 B/op lower",
        "ListBench.sort(order=by name, size=1000)@1=1250500 ns/op lower",
    ];
    let with_commas = regex!(r"(\d)\.(\d)").replace_all(&output, "$1,$2");
    for output in [&*output, &with_commas, &sample("jmh", "report.json")] {
        assert_eq!(clean("jmh", output), expected);
        assert_eq!(
            read("jmh", output).metrics[1].detail.samples,
            [1500.0, 1540.0]
        );
    }
}

#[test]
fn a_jmh_table_is_read_without_the_progress_lines() {
    let rows = "a.B.m  avgt  5  1.500 ± 0.100  ms/op\n\
                b.B.m  avgt  5  2,500 ? 0,100  ms/op\n\
                b.B.m:·gc.alloc.rate  avgt  5  ≈ 10⁻⁴  MB/sec\n\
                b.B.m:·gc.alloc.rate.norm  avgt  5  ≈ 0  B/op\n\
                b.B.m  sample  90  3.000 ± 0.100  us/op\n\
                b.B.m:m·p0.99  sample  4.000  us/op\n";
    assert_eq!(
        clean("jmh", &format!("{JMH_HEADER}{rows}")),
        [
            "a.B.m@1=1500000 ns/op lower",
            "b.B.m@1=2500000 ns/op lower",
            "B.m gc.alloc.rate.norm@1=0 B/op lower",
            "B.m sample@1=3000 ns/op lower",
            "B.m sample p0.99@1=4000 ns/op lower"
        ]
    );
    for rest in ["5  ≈ 10⁻⁴  s/op", "5  1.5", "5  1.500 ± 0.100  ops/m"] {
        assert_unreadable("jmh", &format!("{JMH_HEADER}B.m  avgt  {rest}"));
    }
}

#[test]
fn a_jmh_benchmark_that_threw_fails() {
    let failed = "# Benchmark mode: Average time, time/op\n# Benchmark: a.B.m\n\
                  # Warmup Iteration   1: <failure>\n";
    assert_objects("jmh", &(sample("jmh", "console.txt") + failed), "for `B.m`");
}

#[test]
fn benchmarkdotnet_gives_time_and_allocations() {
    assert_eq!(
        clean(DOTNET, &sample(DOTNET, "report-github.md")),
        [
            "Sort(Size=10)@1=1520 ns lower",
            "Sort(Size=10) allocated@1=0 B lower",
            "Deep copy(Size=10)@1=2250 ns lower",
            "Deep copy(Size=10) allocated@1=1536 B lower",
            "Sort(Size=1000)@1=1250500 ns lower",
            "Sort(Size=1000) allocated@1=0 B lower"
        ]
    );
    let results = read(DOTNET, sample(DOTNET, "report.json"));
    assert_eq!(results.metrics[0].detail.samples, [1500.0, 1540.0]);
}

#[test]
fn benchmarkdotnet_keeps_classes_and_jobs_apart() {
    let table = "| Method | Mean |\n| Run | 1.5 ns |\n";
    let console = format!("// Benchmark: A.Run: Dry\n{table}// Benchmark: B.Run: Dry\n{table}");
    let expected = ["A.Run@1=1.5 ns lower", "B.Run@1=1.5 ns lower"];
    assert_eq!(clean(DOTNET, &console), expected);
    let files = [
        ("x/A-report-github.md", table),
        ("x/B-report-github.md", table),
    ];
    assert_eq!(brief(&read_files(DOTNET, &files)), expected);

    let jobs = "| Type | Method | Job | Runtime | Mean [us] |\n\
                | A | Run | Job-QWERTY | .NET 8.0 | 1.5 |\n\
                | A | Run | Job-ASDFGH | .NET 9.0 | 1.2 |\n";
    assert_eq!(
        clean(DOTNET, jobs),
        [
            "A[.NET 8.0].Run@1=1500 ns lower",
            "A[.NET 9.0].Run@1=1200 ns lower"
        ]
    );
}

#[test]
fn benchmarkdotnet_numbers_are_read_right_or_refused() {
    let table = |cell: &str| format!("| Method | Mean |\n| Run | {cell}");
    for cell in ["1.520,5 ns |", "1\u{a0}520,5 ns |", "1,5205 us |"] {
        assert_eq!(clean(DOTNET, &table(cell)), ["Run@1=1520.5 ns lower"]);
    }
    for cell in ["1,520 us |", "1.5 m", "15 |", "10 2.5 us |"] {
        assert_unreadable(DOTNET, &table(cell));
    }
    assert_objects(DOTNET, &table("NA |"), "`Run` failed");
    let report = r#"{"Benchmarks": [{"Type": "A", "Method": "Run", "Statistics": null}]}"#;
    assert_objects(DOTNET, report, "`Run` failed");
}
