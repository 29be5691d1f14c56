use std::fs;
use std::path::PathBuf;

use perflane_formats::yaml::Node;
use proptest::prelude::*;

use crate::config::parse_file;
use crate::config::testing::{cases, copy_files, damaged, dir_with, load, seeded};
use crate::lifecycle::released::record;
use crate::reports::*;
use perflane_formats::perf::{Metric, PerfJson};

const ENTRY: &str = "test_control.run.0";

const YCSB: &str = "Command line: -P w -threads 8 -t\r\n[OVERALL], Throughput(ops/sec), 100\r\n[UPDATE], AverageLatency(us), 7.5\r\n\
                    [READ], 99thPercentileLatency(us), 9\r\n[SCAN], AverageLatency(us), NaN\r\n[CLEANUP], AverageLatency(us), 1\r\n";
const SAMPLES: [(&str, &str); 8] = [
    ("ycsb", YCSB),
    ("shell", "noise\n>>> a : 1.5 2\r>>> a : 2.5 2\n"),
    (
        "tpcc",
        "Final Results\nINFO : Threads: 4\n NEW_ORDER 1 2 1.5 txn/s\n",
    ),
    (
        "sysbench",
        "--- sysbench json results start ---\n{\"latency_ms\":2}\n--- sysbench json results end ---\n",
    ),
    (
        "fio",
        "note: x\n{\"jobs\":[{\"jobname\":\"latency_test\",\"read\":{\"iops\":1,\"clat_ns\":{\"mean\":2500}}}]}",
    ),
    ("iperf", r#"{"end":{"sum_sent":{"bits_per_second":8}}}"#),
    (
        "linkbench",
        "\u{feff}op,mean,threads\r\nLOAD_A,4,2\r\n\r\nGET,4,2\r\nIDLE,0,2\r\n",
    ),
    (
        "genny",
        r#"{"results":[{"name":"a","results":{"1":{"ops_per_sec":1},"4":{"ops_per_sec":3}}}]}"#,
    ),
];

fn parse_bytes(kind: &str, bytes: &[u8]) -> Parsed {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    parse_output(kind, "t", file.path())
}

#[test]
fn every_parser_writes_the_perf_json_of_dsi_byte_for_byte() {
    for (name, case) in cases("parser-cases") {
        let entry = parse_file(&fs::read(case.join("case.yml")).unwrap(), "case.yml").unwrap();
        let id = entry.get("id").and_then(Node::text).unwrap();
        let dir = dir_with(&[(
            "test_control.yml",
            &Node::map([("run", Node::list([entry]))]).to_yaml(),
        )]);
        copy_files(&case, &dir.path().join("reports").join(id));
        assert_eq!(
            record(&load(&dir), ENTRY, 1.001, 2.002).unwrap().problems,
            [""; 0],
            "{name}"
        );
        let text = |path: PathBuf| fs::read_to_string(path).unwrap();
        assert_eq!(
            text(dir.path().join("perf.json")),
            text(case.join("expected.json")),
            "{name}"
        );
    }
}

#[test]
fn metrics_say_which_way_is_better_and_are_not_negated() {
    let brief = |metric: &Metric| {
        format!(
            "{}@{}={} {:?}",
            metric.name, metric.threads, metric.value, metric.better
        )
    };
    let found = SAMPLES.map(|(kind, text)| {
        parse_bytes(kind, text.as_bytes())
            .metrics
            .iter()
            .map(brief)
            .collect::<Vec<_>>()
            .join(", ")
    });
    let expected = [
        "ops_per_sec@8=100 Higher, average_update_latency_us@8=7.5 Lower, 99th_read_latency_us@8=9 Lower",
        "a@2=2 Higher",
        "ops_per_sec@4=6 Higher",
        "latency_ms@1=2 Lower",
        "fio_latency_test_read_clat_mean@1=2.5 Lower",
        "NetworkBandwidth@1=8 Higher",
        "LOAD_A@2=4 Lower, GET@2=250 Higher",
        "a@1=1 Higher, a@4=3 Higher",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_bad_line_is_reported_and_the_rest_kept() {
    let parsed = parse_bytes("shell", b">>> a : 1 1\r\n>>> b : nan 1\r\n>>> c : 3 1");
    assert_eq!(parsed.metrics.len(), 2);
    assert!(
        parsed.problems[0]
            .ends_with(":2: expected `>>> name : value threads`, found `>>> b : nan 1`")
    );
}

#[test]
fn a_name_that_two_tests_share_keeps_the_times_of_the_first() {
    let dir = dir_with(&[
        (
            "test_control.yml",
            "run: [{id: a, type: shell}, {id: b, type: shell}, {id: c, type: linkbench}]",
        ),
        ("reports/a/test_output.log", ">>> x : 1 1"),
        ("reports/b/test_output.log", ">>> x : 2 1"),
    ]);
    let parsed = [0, 1, 2]
        .map(|n| record(&load(&dir), &format!("test_control.run.{n}"), n.into(), 9.0).unwrap());
    assert!(parsed[2].problems[0].contains("needs `output_files`"));
    let perf = PerfJson::read(dir.path().join("perf.json")).unwrap();
    assert_eq!((perf.results.len(), perf.results[0].start), (1, 0.0));
    assert_eq!(
        perf.results[0].results["1"],
        serde_json::json!({"ops_per_sec": 1.5, "ops_per_sec_values": [1.0, 2.0]})
    );
}

#[test]
fn any_format_reads_the_output_files_or_else_the_output() {
    let list = |value| format!(r#"[{{"name": "start", "unit": "ms", "value": {value}}}]"#);
    let dir = dir_with(&[
        (
            "test_control.yml",
            "run: [{id: a, type: json, output_files: [x/out.json]}, {id: b, type: json, output_files: [notes.txt]}]",
        ),
        ("reports/a/out.json", &list(1)),
        ("reports/a/test_output.log", &list(2)),
        ("reports/b/notes.txt", "nothing"),
        ("reports/b/test_output.log", &list(3)),
    ]);
    let value = |n| {
        record(&load(&dir), &format!("test_control.run.{n}"), 0.0, 9.0)
            .unwrap()
            .metrics[0]
            .value
    };
    assert_eq!([value(0), value(1)], [1.0, 3.0]);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damaged_output_gives_finite_metrics_or_a_problem(
        (kind, bytes) in prop::sample::select(&SAMPLES[..]).prop_flat_map(|(kind, text)| (Just(kind), damaged(text.into())))
    ) {
        let parsed = parse_bytes(kind, &bytes);
        prop_assert!(parsed.metrics.iter().all(|metric| metric.value.is_finite()));
        prop_assert!(kind == "shell" || !parsed.metrics.is_empty() || !parsed.problems.is_empty());
    }
}
