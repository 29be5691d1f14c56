//! `results:`, which names a format and perhaps a file.

use serde_json::json;

use super::{run_task, sample, text};
use crate::rig::{Rig, column};
use crate::support::{assert_has, installed};

#[test]
fn real_hyperfine_needs_one_line() {
    let Some(_) = installed("hyperfine") else {
        return;
    };
    let cmd = "hyperfine -N --runs 3 --export-json out.json -n nap 'sleep 0.01'";
    for results in [
        json!({"format": "hyperfine", "file": "out.json"}),
        json!({"format": "hyperfine"}),
    ] {
        let test = run_task(&Rig::new(), 0, json!({"cmd": cmd, "results": results}), &[]);

        let metric = &test["metrics"][0];
        assert_eq!(
            [&metric["name"], &metric["unit"], &metric["better"]],
            ["nap", "s", "lower"]
        );
        assert!(metric["value"].as_f64().unwrap() >= 0.01);
    }
}

#[test]
fn every_recorded_output_gives_the_same_metrics_live_and_imported() {
    let rig = Rig::new();
    let mut tasks = Vec::new();
    for folder in std::fs::read_dir(sample("")).unwrap() {
        let format = folder.unwrap().file_name().into_string().unwrap();
        let mut files: Vec<_> = std::fs::read_dir(sample(&format))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
        files.sort();
        let import = |file: &&std::path::PathBuf| {
            let flags = [
                "--project=p",
                "--revision=r",
                "--format",
                &format,
                "--task",
                &format,
            ];
            let mut command = rig.command(&["trends", "import"]);
            file.is_file()
                && command
                    .arg(file)
                    .args(flags)
                    .output()
                    .unwrap()
                    .status
                    .success()
        };
        let file = files
            .iter()
            .find(import)
            .unwrap_or_else(|| panic!("{format}"));
        tasks.push(
            json!({"name": format, "cmd": format!("cat {file:?}"), "results": {"format": format}}),
        );
    }
    rig.write(
        "b.yml",
        json!({"project": "p", "revision": "r", "tasks": tasks}).to_string(),
    );

    let build = rig.json(0, &["run", "b.yml"]);

    assert!(column(&build, "name").len() >= 17);
    for series in rig.json(0, &["trends", "--project=p"])["series"]
        .as_array()
        .unwrap()
    {
        let values = series["points"][0]["values"].as_array().unwrap();
        assert!(values.len() == 2 && values[0] == values[1], "{series:#}");
    }
}

#[test]
fn a_format_that_yields_nothing_fails_the_test() {
    for (results, said) in [
        (json!({"format": "go"}), "no go results were found"),
        (json!({"format": "shell"}), "no shell results were found"),
        (
            json!({"format": "json", "file": "out/*.json"}),
            "`cmd` did not write out/*.json",
        ),
        (
            json!({"format": "json", "file": "cut.json"}),
            "cut.json:2: not valid JSON",
        ),
    ] {
        let cmd = r#"echo PASS; printf '[{"name": "a", "unit": "ms",\n"value": 1' > cut.json"#;
        let test = run_task(&Rig::new(), 1, json!({"cmd": cmd, "results": results}), &[]);
        assert_has(text(&test["message"]), said);
    }
}

#[test]
fn a_glob_reads_only_the_files_that_this_test_wrote() {
    let rig = Rig::new();
    rig.write(
        "b.yml",
        r#"
project: p
tasks:
- name: t
  tests: [one, two, none]
  results: {format: json, file: "out dir/**/*.json"}
  cmd: |
    [ "$PERFLANE_TEST" != none ] || exit 0
    mkdir -p "out dir/deep"
    for name in "$PERFLANE_TEST" deep/both; do
      echo "[{\"name\": \"$name\", \"unit\": \"ms\", \"value\": 1}]" > "out dir/$name.json"
    done
    echo '>>> printed : 1'
"#,
    );

    let build = rig.json(1, &["run", "b.yml", "--workers=1"]);

    let names = |test: usize| -> Vec<_> {
        let metrics = build["tests"][test]["metrics"].as_array().unwrap();
        metrics.iter().map(|metric| text(&metric["name"])).collect()
    };
    assert_eq!(column(&build, "status"), ["passed", "passed", "failed"]);
    assert_eq!(names(0), ["deep/both", "one", "printed"]);
    assert_eq!(names(1), ["deep/both", "two", "printed"]);
}

#[test]
fn failed_operations_above_the_stated_share_fail_the_test() {
    let cmd = "printf '%s\\n' '[OVERALL], Throughput(ops/sec), 900' '[READ], Return=OK, 95' '[READ], Return=ERROR, 5'";
    let run = |status, results| {
        run_task(
            &Rig::new(),
            status,
            json!({"cmd": cmd, "results": results}),
            &[],
        )
    };

    assert_has(
        text(&run(1, json!({"format": "ycsb"}))["message"]),
        "5 of 100",
    );
    let allowed = run(0, json!({"format": "ycsb", "max_failed": "10%"}));
    assert_has(text(&allowed["warnings"][0]), "5 of 100");
}

#[test]
fn a_mistake_in_results_or_metrics_is_named_with_its_line() {
    let rig = Rig::new();
    for (mistake, said) in [
        ("results: {format: hyperfin}", "did you mean `hyperfine`"),
        ("results: {format: go, fle: x}", "did you mean `file`"),
        (
            "results: {format: go, max_failed: 0.1}",
            "write one such as `10%`",
        ),
        (
            "results: {format: go}\n  batch: 1m\n  junit: x",
            "cannot go with `batch`",
        ),
        ("metrics: {a: {better: less}}", "unknown value `less`"),
        ("metrics: {a: {threshold: 5}}", "write one such as `10%`"),
        ("metrics: {'a[': {ignore: true}}", "a["),
    ] {
        rig.write(
            "b.yml",
            format!("project: p\ntasks:\n- name: t\n  cmd: 'true'\n  {mistake}\n"),
        );
        let error = rig.expect(2, &["check", "b.yml"]);
        assert_has(&error, "b.yml:5:");
        assert_has(&error, said);
    }
}
