//! Hooks, their targets and commands, and what goes on beside a test.

use super::*;

#[test]
fn hooks_run_in_their_order_of_levels() {
    let note =
        |word: &str| format!(r#"[{{on_localhost: {{exec: "echo -n '{word} ' >> order"}}}}]"#);
    let hooks = |level: &str, names: &[&str]| -> String {
        let hook = |name: &&str| format!("{name}: {}, ", note(&format!("{level}.{name}")));
        names.iter().map(hook).collect()
    };
    let all = [
        "pre_task",
        "between_tests",
        "pre_test",
        "post_test",
        "post_task",
    ];
    let (m, t, r) = (
        hooks("M", &all),
        hooks("T", &all),
        hooks("R", &["pre_test", "post_test"]),
    );
    let task = Task::new(&format!(
        "infrastructure_provisioning: local\nmongodb_setup: {{{m}}}\n\
         test_control: {{{t} run: [{{{r} id: a, type: shell, cmd: 'true'}}, {{id: b, type: shell, cmd: 'true'}}]}}\n"
    ));
    task.all(0);
    assert_eq!(
        task.read("order"),
        "M.pre_task T.pre_task M.pre_test T.pre_test R.pre_test R.post_test T.post_test M.post_test \
         M.between_tests T.between_tests M.pre_test T.pre_test T.post_test M.post_test T.post_task M.post_task "
    );
}

#[test]
fn a_failed_pre_test_ends_the_task_after_the_closing_hooks() {
    let task = Task::without_database(
        "upon_error: [{on_localhost: {exec: touch looked}}]
post_task: [{on_localhost: {exec: touch closed}}]
run:
  - {id: a, type: shell, cmd: 'true', pre_test: [{on_all_hosts: {exec: 'echo not ready; false'}}]}
  - {id: b, type: shell, cmd: 'true'}",
    );
    let results = task.all(1);
    assert_eq!(statuses(&results), ["skipped", "skipped"]);
    assert_has(results["error"].as_str().unwrap(), "not ready");
    assert!(task.path("looked").exists() && task.path("closed").exists());
}

#[test]
fn files_and_repositories_reach_the_hosts_and_come_back() {
    let task = Task::without_database(
        "pre_task:
  - on_localhost:
      exec: git init -q origin && git -C origin -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x && git -C origin branch side
      checkout_repos: [{source: origin, target: tree/clone, branch: side}]
  - on_workload_client:
      upload_files: [{source: tree, target: ~/copy}]
      upload_repo_files: [{source: bin/fio-test.sh, target: script}]
run:
  - id: a
    type: shell
    cmd: test -x script && git -C copy/clone branch --show-current > data/branch
    output_files: [data/branch, missing]
    post_test: [{on_workload_client: {retrieve_files: [{source: copy/deep, target: ./got}, {source: missing, target: x}]}}]",
    );
    task.write("tree/deep/er/file", "text");
    task.all(0);
    assert_eq!(task.read("reports/a/branch"), "side\n");
    assert_eq!(task.read("reports/a/workload_client.0/got/er/file"), "text");
}

#[test]
fn during_test_background_tasks_and_dsisocket_work_beside_the_command() {
    let task = Task::without_database(
        r#"dsisocket: {enabled: true}
run:
  - id: a
    type: shell
    background_tasks: {watch: 'echo watching; touch watching; sleep 600'}
    during_test:
      - {at: 0, on_workload_client: {exec: echo -n 1 >> order}}
      - {at: "01:00:00", on_workload_client: {exec: echo -n late >> order}}
      - {at: 0, on_workload_client: {exec: echo -n 2 >> order; touch due}}
    output_files: [order]
    cmd: |
      until [ -e due -a -e watching ]; do sleep 0.02; done
      exec 3<> "/dev/tcp/$(echo "$PERFLANE_DSISOCKET" | tr : /)"
      for request in '{"on_workload_client": {"exec": "echo -n 3 >> order"}}' nonsense '{"on_nobody": {}}'; do
        echo "$request" >&3; read -r reply <&3; echo "$reply"
      done"#,
    );
    task.all(0);
    assert_eq!(task.read("reports/a/order"), "123");
    let log = task.read("reports/a/test_output.log");
    let replies = log
        .lines()
        .take(3)
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["status"].clone());
    assert_eq!(
        replies.collect::<Vec<_>>(),
        ["OK", "JSON_ERROR", "EXECUTION_ERROR"]
    );
    assert_has(
        &task.read("reports/default_task_name/a/watch.log--ec2-user@workload_client.0"),
        "watching",
    );
    assert_eq!(task.processes(), 0);
}

#[test]
fn a_failed_during_test_hook_fails_its_test_and_one_never_due_is_warned_of() {
    let task = Task::without_database(
        "run:
  - id: a
    type: shell
    during_test: [{at: 0, on_workload_client: {exec: touch tried; echo no such node; false}}]
    cmd: until [ -e tried ]; do sleep 0.02; done
  - {id: b, type: shell, cmd: 'true', during_test: [{at: 1h, on_workload_client: {exec: 'false'}}]}",
    );
    let results = task.all(1);
    assert_eq!(statuses(&results), ["failed", "passed"]);
    assert_has(
        results["tests"][0]["message"].as_str().unwrap(),
        "no such node",
    );
    assert_has(
        results["tests"][1]["warnings"][0].as_str().unwrap(),
        "was due",
    );
}

#[test]
fn a_test_of_any_format_is_read_before_its_secrets_are_masked() {
    let task = Task::without_database(
        "run: [{id: a, type: go, cmd: \"echo 'BenchmarkOpen 100 15432 ns/op'\"}]",
    );
    task.write("runtime_secret.yml", "port: 5432");
    assert_eq!(metric(&task.all(0), 0, "BenchmarkOpen"), 15432.0);
    assert_has(&task.read("reports/a/test_output.log"), "1REDACTED ns/op");
}

#[test]
fn a_mistake_is_named_with_its_line_before_any_test_runs() {
    for (mistake, said) in [
        (
            "post_task: [{on_mongd: {exec: ls}}]",
            "did you mean `on_mongod`",
        ),
        (
            "post_task: [{on_mongod: {exce: ls}}]",
            "did you mean `exec`",
        ),
        ("post_tasks: []", "did you mean `post_task`"),
        (
            "during_test: [{at: soon, on_mongod: {exec: ls}}]",
            "needs a time",
        ),
        (
            "pre_task: [{on_all_hosts: {exec: 'false && sudo true'}}]",
            "allow_sudo",
        ),
    ] {
        let task = Task::without_database(&format!(
            "{mistake}\nrun: [{{id: a, type: shell, cmd: 'true'}}]"
        ));
        let printed = task.expect(2, &["all"]);
        assert_has(&printed, said);
        assert_has(&printed, "test_control.yml:");
        assert!(!task.path("reports/a").exists(), "{mistake}");
    }
}

#[test]
fn exec_mongo_shell_uses_the_shell_that_the_host_has() {
    let task = Task::without_database(
        r#"pre_task:
  - on_workload_client:
      exec: printf '#!/bin/bash\necho "$@"; for f; do :; done; cat "$f"' > bin/mongo; chmod +x bin/mongo
      exec_mongo_shell: {script: 'print("hi")', connection_string: '127.0.0.1:1'}
run: [{id: a, type: shell, cmd: 'true'}]"#,
    );
    task.all(0);
    let log = task.read("hooks.log");
    assert_has(
        &log,
        "--quiet -u username -p password --authenticationDatabase admin mongodb://127.0.0.1:1",
    );
    assert_has(&log, r#"print("hi")"#);
}
