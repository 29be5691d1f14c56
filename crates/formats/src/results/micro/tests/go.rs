use super::*;

fn names(output: &str) -> Vec<String> {
    let metrics = read("go", output).metrics.into_iter();
    metrics.map(|measured| measured.metric.name).collect()
}

#[test]
fn counts_are_samples_and_packages_stay_apart() {
    let output = sample("go", "packages.txt");
    let metrics = clean("go", &output);
    assert_eq!(
        metrics[0],
        "example.com/widget/a.BenchmarkSum@1=2376 ns/op lower"
    );
    assert_eq!(metrics[1], "BenchmarkCopy/size-512@1=1436.5 ns/op lower");
    assert_eq!(metrics[4], "BenchmarkCopy/size-512 B/op@1=16 B/op lower");
    assert_eq!(
        metrics[5],
        "BenchmarkCopy/size-512 allocs/op@1=1 allocs/op lower"
    );
    assert_eq!(
        metrics[11],
        "example.com/widget/b.BenchmarkSum@1=2020.5 ns/op lower"
    );
    assert_eq!(
        read("go", &output).metrics[0].detail.samples,
        [1871.0, 2881.0]
    );

    let (a, b) = output.split_at(output.find("PASS").unwrap());
    assert_eq!(brief(&read_files("go", &[("a", a), ("b", b)])), metrics);
}

#[test]
fn names_do_not_depend_on_the_number_of_processors() {
    let two = names(&sample("go", "packages.txt"));
    assert_eq!(names(&sample("go", "one-cpu.txt")), two[1..11]);
    for printed in ["BenchmarkA/size-1024", "BenchmarkA/size-1024-8"] {
        assert_eq!(
            names(&format!("{printed} \t5\t7 ns/op")),
            ["BenchmarkA/size-1024"]
        );
    }
}

#[test]
fn a_list_of_processor_counts_gives_a_metric_each() {
    assert_eq!(
        clean("go", &sample("go", "verbose-cpu.txt")),
        [
            "BenchmarkNoisy@1=340.4 ns/op lower",
            "BenchmarkNoisy-2@1=390.6 ns/op lower"
        ]
    );
}

#[test]
fn printing_does_not_spoil_a_result_and_failures_are_reported() {
    let results = read("go", sample("go", "noisy-and-failed.txt"));
    assert_eq!(
        brief(&results),
        [
            "BenchmarkNoisy@1=613.5 ns/op lower",
            "BenchmarkDots@1=187.7 ns/op lower",
            "BenchmarkLogs@1=382.7 ns/op lower"
        ]
    );
    assert_eq!(results.failures.len(), 4);
    assert_objects("go", "BenchmarkA-2 \tpanic: boom\n", "panic: boom");
    assert_objects("go", "BenchmarkA-2 \t5\t7 ns/op\nFAIL\n", "`FAIL`");
    let numbers = "BenchmarkA-2 \t12 5 rows\n     100\t  7 ns/op\n";
    assert_eq!(clean("go", numbers), ["BenchmarkA@1=7 ns/op lower"]);
}

#[test]
fn json_events_are_put_together_into_lines() {
    assert_eq!(
        clean("go", &sample("go", "events.json")),
        [
            "BenchmarkNoisy@1=661.9 ns/op lower",
            "BenchmarkLogs@1=638.8 ns/op lower"
        ]
    );
    let split = r#"{"Action":"output","Output":"BenchmarkA-2 \t5\t12"}
{"Action":"output","Output":"34 ns/op\n"}"#;
    assert_eq!(clean("go", split), ["BenchmarkA@1=1234 ns/op lower"]);
}

#[test]
fn a_cut_line_is_unreadable() {
    for rest in [
        "",
        "100\t12",
        "100\t12 ns/o",
        "100\t12 ns/op\t3",
        "100\t1,2 ns/op",
    ] {
        assert_unreadable("go", &format!("BenchmarkA-2 \t{rest}"));
    }
}
