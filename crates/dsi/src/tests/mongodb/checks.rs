use std::collections::BTreeSet;

use tempfile::TempDir;

use crate::config::testing::{cases, dir_with, expected, load};
use crate::config::write_file;
use crate::lifecycle::released::analyse as run;
use crate::reports::Window;
use crate::reports::evidence::{Windows, clock};
use crate::services::mongodb::checks::resources;
use crate::services::mongodb::checks::rules::{Judge, Rule};
use crate::services::mongodb::ftdc::tests::file;
use perflane_formats::perf::PerfJson;
use perflane_formats::report::Report;

const CACHE: &str = "serverStatus.wiredTiger.cache.bytes currently in the cache";
const CACHE_LIMIT: &str = "serverStatus.wiredTiger.cache.maximum bytes configured";

fn work_dir(analysis: &str, files: &[(&str, &str)]) -> TempDir {
    let base = [
        ("analysis.yml", analysis),
        ("test_control.yml", "run: [{id: a}, {id: b}]"),
    ];
    dir_with(&[&base, files].concat())
}

/// The name and evidence of each failed check.
fn failures(dir: &TempDir) -> Vec<(String, String)> {
    let verdict = run(&load(dir)).unwrap();
    assert_eq!(
        Report::read(dir.path().join("report.json")).unwrap(),
        verdict.report
    );
    verdict
        .failed
        .into_iter()
        .map(|check| (check.test_file, check.log_raw))
        .collect()
}

fn add_ftdc(dir: &TempDir, name: &str, bytes: &[u8]) {
    write_file(
        &dir.path()
            .join("reports/a/mongod.0/diagnostic.data")
            .join(name),
        bytes,
    )
    .unwrap();
}

#[test]
fn a_failed_or_missing_test_fails_with_its_output_and_no_secret() {
    let dir = work_dir(
        "checks: [exit]",
        &[
            (
                "test_control.out.yml",
                "out: {exit_codes: {a: {status: 3, message: cmd}}}",
            ),
            ("runtime_secret.yml", "token: hunter2"),
            ("reports/a/test_output.log", "refused hunter2\r\n"),
        ],
    );
    let failed = failures(&dir);
    assert_eq!(
        failed[0],
        ("a".into(), "cmd\nIts output ends:\nrefused REDACTED".into())
    );
    assert_eq!(failed[1].0, "b");
}

#[test]
fn a_core_file_fails_on_any_host() {
    let dir = work_dir(
        "checks: [core]",
        &[
            ("reports/a/mongod.12/core.mongod.7", ""),
            ("reports/a/mongos.0/mongos.log", ""),
        ],
    );
    assert_eq!(
        failures(&dir),
        [(
            "core.a.mongod.12".into(),
            "A server crashed and left a/mongod.12/core.mongod.7".into()
        )]
    );
    assert_eq!(run(&load(&dir)).unwrap().report.results.len(), 2);
}

#[test]
fn log_lines_are_bad_during_a_test_and_fatal_ones_always() {
    let json = |second: u32, severity: &str, rest: &str| {
        format!(
            r#"{{"t":{{"$date":"1970-01-01T00:00:{second}.000+00:00"}},"s":"{severity}",{rest}}}"#
        )
    };
    let log = [
        json(10, "I", r#""msg":"Transition to primary complete""#),
        json(
            20,
            "I",
            r#""msg":"Starting an {what}","attr":{"what":"election"}"#,
        ),
        json(
            21,
            "I",
            r#""msg":"{}","attr":{"message":"Not starting an election"}"#,
        ),
        "1970-01-01T01:00:30.000+0100 E  STORAGE  [conn1] disk on fire".to_owned(),
        "1970-01-01T00:00:31.000Z E  STORAGE  [conn1] too late".to_owned(),
        json(40, "F", r#""msg":"Got signal: 6""#),
        "not a E log line".to_owned(),
    ];
    let window = ("reports/a/test_window.json", r#"{"start": 20, "end": 30}"#);
    let dir = work_dir(
        "checks: [log]",
        &[window, ("reports/a/mongos.0/mongos.log", &log.join("\n"))],
    );
    let evidence = format!(
        "Bad lines: 3\nline 2: {}\nline 4: {}\nline 6: {}",
        log[1], log[3], log[5]
    );
    assert_eq!(failures(&dir), [("a/mongos.0/mongos.log".into(), evidence)]);
}

#[test]
fn a_correctness_check_needs_every_log_to_end_in_zero() {
    let dir = work_dir(
        "checks: [db_correctness]",
        &[
            ("reports/a/db-correctness/db-hash-check/h:1", "fine\n0\n"),
            ("reports/b/db-correctness/db-hash-check/h:1", "0\n"),
            (
                "reports/b/db-correctness/db-hash-check/h:2",
                "hashes differ\n1\n",
            ),
        ],
    );
    assert_eq!(
        failures(&dir),
        [(
            "db-hash-check.b".into(),
            "h:2 failed. Its log ends:\nhashes differ\n1".into()
        )]
    );
}

#[test]
fn quarantined_checks_fail_nothing_and_append_keeps_earlier_results() {
    let dir = work_dir(
        "checks: [exit]\nresults_json: {mode: append}\nrules: {quarantined_rules: [a]}",
        &[],
    );
    failures(&dir);
    let report = run(&load(&dir)).unwrap().report;
    assert_eq!((report.results.len(), report.failures), (4, 2));
}

#[test]
fn a_check_with_nothing_to_read_says_so_and_fails() {
    let checks = "checks: [ftdc, log, db_correctness, ycsb_throughput]";
    let said: Vec<_> = failures(&work_dir(checks, &[]))
        .into_iter()
        .map(|(_, text)| text)
        .collect();
    let expected = [
        "no samples",
        "no mongod.log",
        "no validation log",
        "no output of YCSB",
    ];
    assert_eq!(said.len(), expected.len(), "{said:?}");
    assert!(
        said.iter()
            .zip(expected)
            .all(|(said, words)| said.contains(words)),
        "{said:?}"
    );

    let garbled = work_dir(
        "checks: [log]",
        &[("reports/a/mongod.0/mongod.log", "not a log at all\n")],
    );
    assert!(failures(&garbled)[0].1.contains("no line in a log format"));
}

#[test]
fn checks_of_servers_do_not_apply_to_a_run_that_started_none() {
    let ran = (
        "test_control.out.yml",
        "out: {exit_codes: {a: {status: 0}, b: {status: 0}}}",
    );
    assert_eq!(
        failures(&work_dir("checks: [log, db_correctness]", &[ran])),
        []
    );
}

#[test]
fn a_misspelt_check_is_refused() {
    let error = run(&load(&work_dir("checks: [exit,\n fdtc]", &[])))
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("analysis.yml:2: unknown value `fdtc`, did you mean `ftdc`?"),
        "{error}"
    );
}

#[test]
fn ycsb_throughput_fails_on_a_stall_or_on_decay() {
    let verdict = |rate: fn(u32) -> u32| {
        let lines = (1..200).map(|n| {
            format!(
                "2020-01-01 00:00:00:000 {} sec: 1 operations; {} current ops/sec;\n",
                n * 10,
                rate(n)
            )
        });
        let log = "YCSB Client 0.17\n".to_owned() + &lines.collect::<String>();
        failures(&work_dir(
            "checks: [ycsb_throughput]",
            &[("reports/a/test_output.log", &log)],
        ))
        .pop()
        .map(|(_, text)| text)
    };
    assert_eq!(verdict(|n| if n == 1 { 5 } else { 1000 }), None);
    assert!(
        verdict(|n| if n == 50 { 5 } else { 1000 })
            .unwrap()
            .contains("from 490 s to 500 s throughput was 5 ops/s")
    );
    assert!(
        verdict(|n| if n > 100 { 600 } else { 1000 })
            .unwrap()
            .contains("averaged 600 ops/s, against 1000")
    );
}

#[test]
fn every_ftdc_file_is_read_and_a_cut_off_end_is_no_failure() {
    let dir = work_dir("checks: [ftdc]", &[]);
    let chunk = |start, used| {
        file(&[
            ("start", &[start, start + 1000]),
            (CACHE, &[1, used]),
            (CACHE_LIMIT, &[100, 100]),
        ])
    };
    add_ftdc(
        &dir,
        "metrics.2",
        &[&chunk(5000, 1)[..], &chunk(7000, 1)[..20]].concat(),
    );
    add_ftdc(&dir, "metrics.interim", &chunk(5000, 1));
    assert_eq!(failures(&dir), []);
    add_ftdc(
        &dir,
        "metrics.1",
        &[chunk(1000, 109), chunk(3000, 200)].concat(),
    );
    add_ftdc(&dir, "metrics.interim", &chunk(7000, 300));
    let text = &failures(&dir)[0].1;
    assert!(
        text.contains("held 109 bytes")
            && text.contains("2 of 4 samples")
            && text.contains("held 300 bytes"),
        "{text}"
    );
}

#[test]
fn lag_that_never_recovers_fails_for_any_member() {
    let dir = work_dir(
        "checks: [ftdc]\nrules: {common: [ftdc_replica_lag_check]}",
        &[],
    );
    let times: Vec<i64> = (0..60).map(|second| second * 1000).collect();
    let slow: Vec<_> = times.iter().map(|time| time / 2).collect();
    let [state, ahead, behind] = ["0.state", "0.optimeDate", "11.optimeDate"]
        .map(|field| format!("replSetGetStatus.members.{field}"));
    add_ftdc(
        &dir,
        "metrics.1",
        &file(&[
            ("start", &times),
            (&state, &[1; 60]),
            (&ahead, &times),
            (&behind, &slow),
        ]),
    );
    assert!(failures(&dir)[0].1.contains(
        "member 11 fell behind at 1970-01-01T00:00:31Z, by up to 29 s, and never caught up"
    ));
}

#[test]
fn every_ftdc_rule_agrees_with_dsi() {
    for (name, case) in cases("ftdc-cases") {
        for answer in expected(&case)["rules"].as_array().unwrap() {
            let rule: Rule = serde_json::from_value(answer["rule"].clone()).unwrap();
            let perf = (answer["uses_perf_json_windows"] == true)
                .then(|| PerfJson::read(case.join("perf.json")).unwrap());
            let spans = perf
                .iter()
                .flat_map(|perf| &perf.results)
                .map(|entry| Window {
                    start: entry.start,
                    end: entry.end,
                });
            let (rules, windows) = (BTreeSet::from([rule]), Windows::new(spans.collect()));
            let mut judge = Judge::new(&rules, answer["max_thread_level"].as_f64(), &windows);
            resources::feed(&case.join("metrics.ftdc"), i64::MIN, &mut judge).unwrap();

            let context = format!("{name}: {rule:?}: {:#?}", judge.findings());
            let samples: usize = judge.breaches.values().map(|breach| breach.samples).sum();
            let found = if rule == Rule::Lag {
                ("episodes", judge.lag.episodes.len())
            } else {
                ("failing_samples", samples)
            };
            assert_eq!(answer[found.0], found.1, "{context}");
            assert_eq!(
                answer["verdict"] == "pass",
                judge.findings().is_empty(),
                "{context}"
            );
            let starts = judge
                .breaches
                .values()
                .map(|breach| breach.first_ms)
                .chain(judge.lag.episodes.iter().map(|episode| episode.start_ms));
            for start in starts {
                assert!(
                    answer["log_raw"]
                        .as_str()
                        .unwrap()
                        .contains(&clock(start).replace('T', " ")),
                    "{context}"
                );
            }
        }
    }
}
