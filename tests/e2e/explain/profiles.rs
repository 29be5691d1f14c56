//! CPU profiles, and the functions that moved.

use std::process::Command;

use super::*;
use crate::support::{assert_has, expect, installed, processes_in, skip_even_in_ci};

const PROGRAM: &str = "#include <stdlib.h>
volatile long sink;
void parse_rows(long n) { while (n--) sink += n; }
void sort_rows(long n) { while (n--) sink ^= n; }
int main(int count, char **words) {
    for (int round = 0; round < 100; round++) { parse_rows(1000000); sort_rows(atol(words[1])); }
}";

/// A rig with the program `rows`, if the kernel lets perf sample it.
fn with_perf() -> Option<Rig> {
    installed("perf").and(installed("cc"))?;
    let rig = Rig::new();
    rig.write("rows.c", PROGRAM);
    let shell = |script| {
        Command::new("sh")
            .args(["-c", script])
            .current_dir(rig.path(""))
            .output()
            .unwrap()
    };
    expect(0, &shell("cc -O0 -o rows rows.c"));
    if !shell("perf record --event cpu-clock --no-buildid-cache -- true")
        .status
        .success()
    {
        skip_even_in_ci("the kernel does not let perf sample");
        return None;
    }
    Some(rig)
}

/// A task whose profiler writes these samples, once it is told to stop.
pub(crate) fn with_samples(parse: u32, sort: u32) -> Value {
    let profiler = format!(
        r#"kill -0 "$PERFLANE_PID" || exit
        trap 'printf "main;parse {parse}\nmain;sort<T> {sort}\n" > "$PERFLANE_PROFILE"; exit' INT
        touch "$RIG/attached"; while :; do sleep 0.02; done"#
    );
    let cmd = r#"until rm "$RIG/attached"; do sleep 0.02; done; sleep 0.2; echo '>>> ops : 1'"#;
    json!({"cmd": cmd, "profiler": profiler})
}

#[test]
fn a_function_that_was_made_slower_is_named_first() {
    let Some(rig) = with_perf() else { return };
    let build = |work: u32| {
        run(
            &rig,
            json!({"cmd": format!(r#""$RIG/rows" {work}"#)}),
            &["--profile"],
        )
    };
    let (_, slow) = (build(500_000), build(4_000_000));

    let functions = differences(&rig, &[&slow], Some("function"));

    assert!(functions[0].starts_with("sort_rows: "), "{functions:?}");
    assert_has(&fetched(&rig, &slow, "profile.folded"), "main;sort_rows ");
    assert_has(&fetched(&rig, &slow, "flame.svg"), "sort_rows");
    assert_eq!(processes_in(&rig.path("")), 0);
}

#[test]
fn the_service_is_profiled_and_not_its_client() {
    let Some(rig) = with_perf() else { return };
    let start = format!("exec {} 100000000000", rig.path("rows").display());
    let task = json!({
        "infrastructure_provisioning": "local-single",
        "service_setup": {"services": [{"id": "rows", "start": start, "ready": "true"}]},
        "cmd": "head -c 200M /dev/zero | sha1sum; sleep 1",
    });

    let stacks = fetched(&rig, &run(&rig, task, &["--profile"]), "profile.folded");

    assert!(
        stacks.contains("sort_rows") && !stacks.contains("sha1sum"),
        "{stacks}"
    );
}

#[test]
fn a_profiler_that_the_build_names_gives_the_differential_flame_graph() {
    let rig = Rig::new();
    let unasked = run(
        &rig,
        json!({"cmd": "true", "profiler": r#"touch "$RIG/ran""#}),
        &[],
    );
    assert!(!rig.path("ran").exists());
    let builds = [(500, 100), (500, 900)]
        .map(|(parse, sort)| run(&rig, with_samples(parse, sort), &["--profile"]));

    let text = rig.expect(0, &["explain", id(&builds[1]), "--flame-graph=moved.svg"]);

    assert_has(&text, "sort<T>");
    assert_has(&text, "64.3% of samples");
    assert_has(&rig.read("moved.svg"), "sort&lt;T&gt;");
    let without = [
        "explain",
        id(&builds[1]),
        id(&unasked),
        "--flame-graph=none.svg",
    ];
    assert_has(&rig.expect(2, &without), "no test has a profile in both");
}

#[test]
fn where_no_profiler_can_run_the_test_passes_and_says_why() {
    let rig = Rig::new();
    rig.write(
        "bin/perf",
        "#!/bin/sh\necho 'No permission to enable cpu-clock' >&2; exit 1",
    );
    expect(
        0,
        &Command::new("chmod")
            .arg("+x")
            .arg(rig.path("bin/perf"))
            .output()
            .unwrap(),
    );
    let path = format!(
        "{}:{}",
        rig.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let rig = rig.with("PATH", &path);
    for (profiler, cause) in [
        (None, "No permission to enable cpu-clock"),
        (
            Some("no-such-profiler"),
            "no-such-profiler: command not found",
        ),
        (
            Some(r#"echo 'main; many' > "$PERFLANE_PROFILE""#),
            "$PERFLANE_PROFILE:1",
        ),
    ] {
        let mut task = json!({"cmd": "echo '>>> ops : 5'"});
        profiler
            .into_iter()
            .for_each(|script| task["profiler"] = script.into());

        let build = run(&rig, task, &["--profile"]);

        assert_eq!(build["tests"][0]["metrics"][0]["value"], 5.0);
        assert_has(&build["tests"][0]["warnings"].to_string(), cause);
        assert_eq!(build["kind"], "patch");
    }
}
