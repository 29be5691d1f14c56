//! How a run begins and ends, and what it leaves.

use std::process::Output;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

const HANGS_WITH_A_DAEMON: &str = r#"run:
  - id: hangs
    type: shell
    cmd: (env -i setsid nohup sleep 600 > /dev/null &); touch "$WORK/running"; sleep 600"#;

fn interrupted_by(signal: Signal) -> (Task, Output) {
    let task = Task::without_database(HANGS_WITH_A_DAEMON);
    let child = task.start(&["all"]);
    wait_until("the test runs", || task.path("running").exists());
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
    (task, child.wait_with_output().unwrap())
}

fn local_hosts(task: &Task) -> usize {
    fs::read_dir(task.path(".perflane/cache/hosts"))
        .unwrap()
        .count()
}

#[test]
fn ctrl_c_tears_everything_down() {
    let (task, output) = interrupted_by(Signal::SIGINT);
    assert_has(&expect(3, &output), "hangs: cancelled");
    assert_eq!((task.processes(), local_hosts(&task)), (0, 0));
}

#[test]
fn nothing_survives_a_kill_9() {
    let (task, _) = interrupted_by(Signal::SIGKILL);
    wait_until("all is gone", || {
        task.processes() == 0 && local_hosts(&task) == 0
    });
}

#[test]
fn a_failed_or_silent_test_fails_the_task_and_later_tests_still_run() {
    let task = Task::without_database(
        "timeouts: {no_output_ms: 2000}
run:
  - {id: fails, type: shell, cmd: 'echo broken; exit 4'}
  - {id: silent, type: shell, cmd: sleep 600}
  - {id: slow, type: shell, timeout: 300ms, cmd: 'while :; do echo; done'}
  - {id: fine, type: shell, cmd: 'echo \">>> speed : 7.5 2\"'}",
    );
    let results = task.all(1);
    assert_eq!(statuses(&results), ["failed", "failed", "failed", "passed"]);
    assert_has(&results["tests"][1].to_string(), "printed nothing");
    assert_has(&results["tests"][2].to_string(), "timed out");
    assert_eq!(metric(&results, 3, "speed"), 7.5);
    assert_eq!(
        task.read("reports/fails/test_output.log"),
        "broken\r\n\nexit_status: 4 'echo broken; exit 4'\n"
    );
    assert_eq!(task.get("test_control.out.exit_codes.fails.status"), 4);
    assert_has(&task.read("report.json"), "\"failures\": 3");
}

#[test]
fn a_second_run_keeps_the_reports_of_the_first() {
    let task = Task::without_database("run: [{id: a, type: shell, cmd: 'echo \">>> n : 1 1\"'}]");
    task.all(0);
    task.all(0);
    let files = files_under(task.0.path());
    assert_eq!(
        files
            .iter()
            .filter(|file| file.ends_with("a/test_output.log"))
            .count(),
        2
    );
    let perf: Value = serde_json::from_str(&task.read("perf.json")).unwrap();
    assert_eq!(
        perf["results"][0]["results"]["1"]["ops_per_sec_values"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_stage_says_when_the_hosts_are_gone_or_there_already() {
    let task = Task::without_database("run: [{id: a, type: shell, cmd: 'true'}]");
    task.expect(0, &["bootstrap"]);
    task.expect(0, &["infrastructure_provisioning"]);
    assert_has(
        &task.expect(2, &["infrastructure_provisioning"]),
        "has hosts already",
    );
    task.expect(0, &["infrastructure_teardown"]);
    assert_has(&task.expect(2, &["test_control"]), "are gone");
}

#[test]
fn get_tells_where_a_value_came_from() {
    let task = Task::new("mongodb_setup: replica\nstorageEngine: inMemory\n");
    task.expect(0, &["bootstrap"]);
    assert_eq!(task.get("mongodb_setup.meta.storageEngine"), "inMemory");
    let explained = task.expect(0, &["get", "--source", "mongodb_setup.meta.storageEngine"]);
    for file in ["defaults.yml", "mongodb_setup.yml", "bootstrap.yml"] {
        assert_has(&explained, file);
    }
    assert_has(
        &task.expect(2, &["get", "mongodb_setup.nothing"]),
        "is not set",
    );
}

#[test]
fn a_planted_secret_appears_in_no_output() {
    let secret = "s3cr3t-Planted";
    let task = Task::without_database(
        "pre_task: [{on_workload_client: {exec: 'echo ${runtime_secret.token}'}}]
run:
  - id: leaks
    type: shell
    config_filename: settings
    workload_config: token=${runtime_secret.token}
    cmd: grep -c Planted settings; cat settings; echo ${runtime_secret.token}; exit 1
    background_tasks: {also: 'echo ${runtime_secret.token}'}",
    );
    task.write("runtime_secret.yml", &format!("token: {secret}\n"));
    let printed = task.expect(1, &["all"]);
    assert!(!printed.contains(secret), "{printed}");
    assert!(
        task.read("reports/leaks/test_output.log")
            .starts_with("1\r\ntoken=REDACTED")
    );
    for file in files_under(task.0.path()) {
        let exempt = file.ends_with("runtime_secret.yml") || file.is_symlink();
        assert!(
            exempt || !String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(secret),
            "{file:?}"
        );
    }
}
