use super::*;

#[test]
fn libtest_gives_times_rates_and_failures() {
    let results = read("libtest", sample("libtest", "console.txt"));
    assert_eq!(
        brief(&results),
        [
            "sums::large@1=12369.38 ns lower",
            "sums::large MB/s@1=646 MB/s higher",
            "sums::noisy@1=1.38 ns lower",
            "sums::small@1=106.46 ns lower"
        ]
    );
    assert!(results.failures[0].ends_with("`sums::wrong` failed"));
    assert_eq!(results.all_warnings(), [""; 0]);

    let results = read("libtest", sample("libtest", "events.json"));
    assert_eq!(
        brief(&results)[0],
        "sums::large@1=13091.56511627907 ns lower"
    );
    assert_eq!(brief(&results)[1], "sums::large MB/s@1=611 MB/s higher");
    assert_eq!(results.failures.len(), 1);
}

#[test]
fn libtest_keeps_targets_apart_and_reads_past_printing() {
    let run = |executable: &str| {
        format!(
            "  Running benches/x.rs (target/release/deps/{executable}123456789abcdef)\n\
             test sum ... loading\nbench:   1,520 ns/iter (+/- 3)\n"
        )
    };
    assert_eq!(
        clean("libtest", &["a-0", "b-0", "b-1"].map(run).concat()),
        [
            "a::sum@1=1520 ns lower",
            "b::sum@1=1520 ns lower",
            "b#2::sum@1=1520 ns lower"
        ]
    );
    assert_unreadable("libtest", "test sum ... bench:   1,52");
    assert_unreadable("libtest", "test sum ... ");
}

#[test]
fn criterion_gives_the_estimate_and_not_the_change() {
    assert_eq!(
        clean("criterion", &sample("criterion", "console.txt")),
        [
            "sum 100@1=550.54 ns lower",
            "a name that is too long for its column@1=5049.1 ns lower",
            "copy/bytes/1024@1=5343 ns lower",
            "copy/items@1=341.02 ns lower"
        ]
    );
    let bencher = clean("criterion", &sample("criterion", "bencher.txt"));
    assert_eq!(
        bencher[1],
        "a name that is too long for its column@1=5268 ns lower"
    );
    assert_unreadable("criterion", "a       time:   [1.1 ms 1.2 m");
    assert_objects(
        "criterion",
        "thread 'main' (7) panicked at a.rs:1:1:",
        "panicked",
    );
}

#[test]
fn a_message_of_cargo_criterion_replaces_its_console_line() {
    let console = "sum 100     time:   [415.25 ns 416.20 ns 417.25 ns]\n";
    let results = read(
        "criterion",
        console.to_owned() + &sample("criterion", "messages.json"),
    );
    assert_eq!(brief(&results), ["sum 100@1=416.25 ns lower"]);
    assert_eq!(results.metrics[0].detail.samples, [410.0, 420.0, 415.0]);
}

#[test]
fn criterion_estimates_are_named_by_their_path() {
    let linear = r#"{"mean":{"point_estimate":553.5},"slope":{"point_estimate":542.4}}"#;
    let flat = r#"{"mean":{"point_estimate":9e6},"slope":null}"#;
    let files = [
        (
            "criterion/target/criterion/copy/bytes/1024/new/estimates.json",
            linear,
        ),
        ("target/criterion/new/new/estimates.json", flat),
        ("target/criterion/copy/change/estimates.json", flat),
    ];
    let results = read_files("criterion", &files);
    assert_eq!(
        brief(&results),
        ["copy/bytes/1024@1=542.4 ns lower", "new@1=9000000 ns lower"]
    );
    assert!(results.problems[0].contains("**/new/estimates.json"));
}
