use super::*;

fn parse(source: &str) -> BuildFile {
    BuildFile::parse(source, "b.yml").unwrap()
}

#[test]
fn names_and_revisions_stay_as_they_were_written() {
    let build = parse("revision: 0123e45\ntasks: [{name: 1.10, cmd: x, tests: [no, 010, null]}]");

    assert_eq!(build.origin.revision.as_deref(), Some("0123e45"));
    assert_eq!(build.tasks[0].name, "1.10");
    let names = ["no", "010", "null"].map(String::from).to_vec();
    let plain = build.tasks[0].plain.as_ref().unwrap();
    assert_eq!(plain.tests, TestSource::Listed(names));
}

#[test]
fn a_fault_names_its_line_and_cause() {
    for (task, expected) in [
        (
            "mongodb_setpu: x",
            "b.yml:3: unknown key `mongodb_setpu`, did you mean `mongodb_setup`?",
        ),
        ("tests: [a]", "b.yml:3: task `t`: `tests` needs a `cmd`"),
        ("mongodb_setup: x", "b.yml:2: task `t`: it needs a `cmd` or"),
        (
            "cmd: x\n  tests:\n  - a\n  - a",
            "b.yml:6: task `t`: test `a` is listed twice",
        ),
        ("cmd: x\n  tests:", "b.yml:4: task `t`: its list of tests"),
        ("cmd: x\n  batch: 1m", "b.yml:4: task `t`: `batch` needs"),
        ("cmd: x\n  env: {a=b: c}", "b.yml:4: task `t`: `a=b` cannot"),
        (
            "cmd: x\n- {name: t, cmd: y}",
            "b.yml:4: task `t`: another task",
        ),
        (
            "cmd: x\nvariants:\n- {name: v, tasks: [u*]}",
            "b.yml:5: no task matches `u*`",
        ),
    ] {
        let source = format!("tasks:\n- name: t\n  {task}");
        let found = BuildFile::parse(&source, "b.yml").unwrap_err().to_string();
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn variants_cross_with_their_tasks_and_no_task_is_dropped() {
    let build = parse(
        "
tasks:
  - {name: read, test_control: r, mongodb_setup: standalone, overrides: {a: {x: 1}}}
  - {name: write, test_control: w}
  - {name: lint, cmd: x}
variants:
  - {name: replica, mongodb_setup: replica, tasks: [read, write], overrides: {a: {y: 2}}}
  - {name: shard, mongodb_setup: shard, tasks: [w*]}",
    );

    let labels: Vec<_> = build.tasks.iter().map(TaskSpec::label).collect();
    assert_eq!(
        labels,
        ["replica/read", "replica/write", "shard/write", "lint"]
    );
    let bootstrap = build.tasks[0].bootstrap.as_ref().unwrap();
    let text = |path| bootstrap.at(path).unwrap().text().unwrap();
    let found = ["mongodb_setup", "overrides.a.x", "overrides.a.y"].map(text);
    assert_eq!(found, ["replica", "1", "2"]);
}
