//! `perflane simulate`, from a file to a report.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const SCENARIO: &str = r#"{"workers": 2, "setup_s": 60,
 "lanes": [{"name": "main", "weight": 1}],
 "history": {"login": 11.0, "tiny": 1e-05},
 "builds": [{"id": "b1", "lane": "main", "at_s": 0,
             "tests": {"login": 12.5, "checkout": 40}}]}
"#;

/// Returns the exit status, stdout and stderr.
fn simulate(files: &[(&str, &[u8])], args: &[&str]) -> (i32, String, String) {
    let dir = TempDir::new().unwrap();
    for (name, bytes) in files {
        std::fs::write(dir.path().join(name), bytes).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_perflane"));
    let output = command
        .current_dir(&dir)
        .args(["simulate", files[0].0])
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn every_policy_reports_each_run_as_json() {
    for policy in ["perflane", "pools", "pool-lock", "fifo", "static"] {
        let (status, out, err) = simulate(
            &[("day.json", SCENARIO.as_bytes())],
            &["--json", "--policy", policy],
        );
        assert_eq!(status, 0, "{err}");
        let report: Value = serde_json::from_str(&out).unwrap();
        assert_eq!(report["policy"], policy);
        let runs = report["runs"].as_array().unwrap();
        let checkout = runs.iter().find(|run| run["test"] == "checkout").unwrap();
        assert_eq!((runs.len(), &checkout["build"]), (2, &"b1".into()));
        assert_eq!(
            (&checkout["start_s"], &checkout["end_s"]),
            (&60.0.into(), &100.0.into())
        );
    }
}

#[test]
fn a_scenario_reads_the_same_however_it_was_saved() {
    let plain = simulate(&[("day.json", SCENARIO.as_bytes())], &[]);
    assert!(
        plain.1.contains("1 finished") && plain.1.contains("wait p95"),
        "{plain:?}"
    );
    let windows = format!("\u{feff}{}", SCENARIO.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let yaml = "workers: 2\nsetup_s: 60\nlanes: [{name: main}]\nhistory: {login: 11}\n\
                builds:\n- {id: b1, lane: main, tests: {login: 12.5, checkout: 40}}\n";
    for bytes in [windows.as_bytes(), &utf16, yaml.as_bytes()] {
        assert_eq!(simulate(&[("day.json", bytes)], &[]), plain);
    }
}

#[test]
fn a_bad_scenario_names_its_file_line_and_cause() {
    for (good, bad, message) in [
        ("weight", "wieght", "day.json:2: unknown field `wieght`"),
        (
            "\"weight\": 1",
            "\"weight\": -1",
            "day.json:2: lane `main`: `weight` must be above 0",
        ),
        (
            "\"lane\": \"main",
            "\"lane\": \"mian",
            "day.json:4: there is no lane `mian`, did you mean `main`?",
        ),
        (
            "12.5",
            "-12.5",
            "day.json:5: `login` must be from 0 seconds",
        ),
        (
            "checkout",
            "login",
            "day.json:5: the test `login` is listed twice",
        ),
        ("\"workers\": 2", "\"workers\": 0", "day.json:1: `workers`"),
        ("}]}", "}]", "day.json:6: EOF"),
    ] {
        let (status, out, err) =
            simulate(&[("day.json", SCENARIO.replace(good, bad).as_bytes())], &[]);
        assert_eq!((status, out.as_str()), (2, ""), "{err}");
        assert!(err.contains(message), "{err}");
    }
}

#[test]
fn a_lanes_file_replaces_the_scenarios_lanes() {
    let with = |lanes: &str| {
        let files = [
            ("day.json", SCENARIO.as_bytes()),
            ("new.yml", lanes.as_bytes()),
        ];
        simulate(&files, &["--lanes", "new.yml"])
    };
    let (status, out, _) = with("lanes: [{name: main, paused: true}]");
    assert!(status == 0 && out.contains("1 never finished"), "{out}");
    let (status, _, err) = with("lanes:\n- {name: main, weight: 0}");
    assert!(status == 2 && err.contains("new.yml:2:"), "{err}");
}
