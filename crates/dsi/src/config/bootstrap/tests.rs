use tempfile::TempDir;

use super::*;
use crate::config::library::shipped;
use crate::config::testing::dir_with;

const TESTS: &str = "\
pre_task: [{on_localhost: {upload_repo_files: [{source: bin/tool, target: tool}]}}]
run:
  - {id: first, type: shell, cmd: 'echo ${runtime.revision}'}
  - {id: second, type: shell, cmd: 'again ${test_control.run.0.cmd}'}
";

/// A tree laid out like DSI's, and the library in it.
fn user_library() -> (TempDir, Library) {
    let tree = dir_with(&[
        ("configurations/defaults.yml", "test_control: {site: ours}"),
        ("configurations/test_control/test_control.two.yml", TESTS),
        (
            "configurations/test_control/test_control.one.yml",
            "run: [{id: only}]",
        ),
        ("configurations/builds/nightly.yml", "project: p"),
    ]);
    write_with_mode(&tree.path().join("bin/tool"), b"\x7fELF\xff", true).unwrap();
    let library = shipped(Some(&tree.path().join("configurations")));
    (tree, library)
}

fn task(text: &str) -> Node {
    config::parse_file(text.as_bytes(), "build.yml").unwrap()
}

fn standalone(dir: &Path) -> Config {
    Config::load(dir, &Library::empty(), None).unwrap()
}

#[test]
fn a_pinned_task_needs_no_library() {
    let (tree, library) = user_library();
    let runtime = Node::map([("revision", "abc")]);
    let pinned = pin(
        &library,
        &task("test_control: two\nworkload_setup: {meta: {x: 1}}\noverrides: {runtime: {y: 2}}"),
        &runtime,
    )
    .unwrap();
    assert_eq!(pinned.run_ids(), ["first", "second"]);
    drop(tree);

    let dir = TempDir::new().unwrap();
    let stored: PinnedTask =
        serde_json::from_str(&serde_json::to_string(&pinned).unwrap()).unwrap();
    stored.write(dir.path(), &runtime, Some("second")).unwrap();
    run(dir.path(), &Library::empty(), None).unwrap();
    let config = standalone(dir.path());
    assert_eq!(config.run_ids().unwrap(), ["second"]);
    let read = |path| config.read::<String>(path).unwrap();
    assert_eq!(
        [
            "test_control.run.0.cmd",
            "test_control.site",
            "workload_setup.meta.x",
            "runtime.y"
        ]
        .map(read),
        ["again echo abc", "ours", "1", "2"]
    );
    let tool = repo_file(dir.path(), &Library::empty(), "bin/tool").unwrap();
    assert_eq!(fs::read(&tool).unwrap(), b"\x7fELF\xff");
    assert_ne!(tool.metadata().unwrap().permissions().mode() & 0o100, 0);
}

#[test]
fn a_bad_task_is_refused_with_the_line_of_its_build_file() {
    let (_tree, library) = user_library();
    for (text, message) in [
        (
            "\ntest_control: twoo",
            "build.yml:2: the library has no test_control named `twoo`, did you mean `two`?",
        ),
        (
            "test_control:\n  run:\n  - id: a.b",
            "build.yml:3: the id `a.b` must begin",
        ),
        (
            "test_control:\n  run:\n  - cmd: x",
            "build.yml:3: `test_control.run.0`: a `run` entry needs an `id`",
        ),
        (
            "test_control: {run: []}",
            "build.yml:1: the task has no tests",
        ),
        (
            "test_control: one\noverrides: [a]",
            "build.yml:2: `overrides`: expected a map",
        ),
        ("test_control: x/../../../y", "build.yml:1: "),
    ] {
        let error = pin(&library, &task(text), &Node::null())
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn the_hardware_digest_follows_the_hosts_and_nothing_else() {
    let (_tree, library) = user_library();
    let hosts = |count| {
        format!("infrastructure_provisioning: {{tfvars: {{server_instance_count: {count}}}}}\n")
    };
    let three = pin(
        &library,
        &task(&(hosts(3) + "test_control: one")),
        &Node::null(),
    )
    .unwrap();
    let plain = pin_cluster(
        &library,
        &task(&(hosts(3) + "workload_setup: {a: 1}")),
        &Node::null(),
    )
    .unwrap();
    let one = pin_cluster(&library, &task(&hosts(1)), &Node::null()).unwrap();
    assert_eq!((three.hardware(), three.hosts()), (plain.hardware(), 4));
    assert_ne!(three.hardware(), one.hardware());
    assert!(plain.run_ids().is_empty());
}

#[test]
fn bootstrap_again_keeps_edits_and_follows_a_new_choice() {
    let (_tree, library) = user_library();
    let dir = dir_with(&[(BOOTSTRAP, "test_control: one\noverrides: {runtime: {a: 1}}")]);
    let file = dir.path().join("test_control.yml");
    run(dir.path(), &library, None).unwrap();
    fs::write(&file, "run: [{id: edited}]").unwrap();
    run(dir.path(), &library, None).unwrap();
    assert_eq!(standalone(dir.path()).run_ids().unwrap(), ["edited"]);

    fs::write(dir.path().join(BOOTSTRAP), "test_control: two").unwrap();
    run(dir.path(), &library, None).unwrap();
    assert_eq!(
        standalone(dir.path()).run_ids().unwrap(),
        ["first", "second"]
    );
    assert!(!standalone(dir.path()).has("runtime.a").unwrap());
    assert_eq!(
        fs::read_to_string(file.with_extension("yml.bak")).unwrap(),
        "run: [{id: edited}]"
    );
}

#[test]
fn bootstrap_never_overwrites_another_bootstrap_file() {
    let (dir, other) = (
        dir_with(&[(BOOTSTRAP, "a: 1")]),
        dir_with(&[("b.yml", "a: 2")]),
    );
    assert!(
        run(
            dir.path(),
            &shipped(None),
            Some(&other.path().join("b.yml"))
        )
        .is_err()
    );
    assert_eq!(
        fs::read_to_string(dir.path().join(BOOTSTRAP)).unwrap(),
        "a: 1"
    );
}

#[test]
fn a_fetched_directory_keeps_its_tests_and_loses_its_outputs() {
    let (_tree, library) = user_library();
    let dir = dir_with(&[
        ("reports/first/test_output.log", "x"),
        ("perf.json", "{}"),
        ("test_control.out.yml", "out: {}"),
    ]);
    let runtime = Node::map([("revision", "abc")]);
    pin(&library, &task("test_control: two"), &runtime)
        .unwrap()
        .write(dir.path(), &runtime, None)
        .unwrap();
    let tests = standalone(dir.path()).get("test_control.run").unwrap();

    let aside = ready_for_local(dir.path()).unwrap();
    run(dir.path(), &Library::empty(), None).unwrap();
    let config = standalone(dir.path());
    assert_eq!(config.get("test_control.run").unwrap(), tests);
    assert_eq!(
        config
            .read::<String>("infrastructure_provisioning.provider")
            .unwrap(),
        "local"
    );
    for name in ["reports", "perf.json", "test_control.out.yml"] {
        assert!(
            aside.join(name).exists() && !dir.path().join(name).exists(),
            "{name}"
        );
    }
}

#[test]
fn a_library_gives_its_own_files_and_no_others() {
    let (_tree, library) = user_library();
    assert_eq!(
        library.build("nightly").unwrap().text().unwrap(),
        "project: p"
    );
    assert!(library.names("analysis").contains(&"common".to_owned()));
    assert_eq!(
        library
            .repo_files("./configurations/builds/nightly.yml")
            .unwrap()[0]
            .0,
        Path::new("configurations/builds/nightly.yml")
    );
    for path in ["../bin/tool", "/etc/hostname", "bin/../../x", ""] {
        assert!(
            library.read(path).is_err() && library.repo_files(path).is_err(),
            "{path}"
        );
    }
}

#[test]
fn a_task_that_an_earlier_release_would_misread_is_pinned_in_a_format_that_it_refuses() {
    for (keys, is_new) in [
        ("infrastructure_provisioning: local-single", false),
        ("service_setup: redis", true),
        (
            "overrides: {service_setup: {services: [{id: a, start: b, ready: c}]}}",
            true,
        ),
        (
            "infrastructure_provisioning: {tfvars: {server_instance_count: 2}}",
            true,
        ),
        (
            "infrastructure_provisioning: {local: {prefer_hosts_file: true}}",
            true,
        ),
        ("workload_setup: {shell: [restart_services: {}]}", true),
    ] {
        let pinned = pin_cluster(&shipped(None), &task(keys), &Node::null()).unwrap();
        assert_eq!(pinned.has_services(), is_new, "{keys}");
        let stored = serde_json::to_value(&pinned).unwrap();
        assert_eq!(stored["format"], 1 + u32::from(is_new), "{keys}");
    }
}
