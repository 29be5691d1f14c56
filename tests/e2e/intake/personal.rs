use std::process::Command;

use serde_json::json;

use crate::rig::{GATED, Rig, column, shipped};
use crate::support::{assert_has, expect, installed};

fn shell(rig: &Rig, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).current_dir(rig.path(""));
    bash.env("GIT_CONFIG_GLOBAL", "/dev/null");
    expect(0, &bash.output().unwrap()).trim().to_owned()
}

/// Makes the rig a checkout of a feature branch, and gives its revision.
fn check_out(rig: &Rig) -> String {
    shell(
        rig,
        "git init -q -b faster-flush && git remote add origin git@git.example.com:db/widgetdb.git
        git config user.email ada@example.com && git config user.name Ada
        git commit -q --allow-empty -m Try && git rev-parse HEAD",
    )
}

fn shipped_lanes() -> String {
    std::fs::read_to_string(shipped("lanes.yml")).unwrap()
}

#[test]
fn one_command_tests_a_local_archive_from_a_feature_branch() {
    let Some(_) = installed("git") else { return };
    let rig = Rig::on_servers().unwrap_or_else(Rig::new);
    let revision = check_out(&rig);
    shell(
        &rig,
        "mkdir -p dist/bin; echo 42 > dist/bin/speed; tar czf db.tgz -C dist bin",
    );
    rig.write(
        "perf.yml",
        r#"
tasks:
- name: plain
  cmd: |
    tar xf "$PERFLANE_BINARY" && echo ">>> speed : $(cat bin/speed) 1"
- name: dsi
  infrastructure_provisioning: local
  mongodb_setup: null
  test_control:
    run: [{id: t, type: shell, cmd: "tar tf '${runtime.mongodb_binary_archive}' bin/speed && echo '>>> speed : 42 1'"}]
"#,
    );
    let _dispatcher = rig.dispatcher(&shipped_lanes(), &["--workers=1"]);

    for binary in ["db.tgz", "dist"] {
        let build = rig.json(0, &["submit", "perf.yml", "--binary", binary, "--wait"]);

        let found = ["lane", "project", "branch", "revision", "author"].map(|key| &build[key]);
        let expected = [
            "personal",
            "widgetdb",
            "faster-flush",
            &revision,
            "ada@example.com",
        ];
        assert_eq!(found, expected);
        assert!(
            column(&build, "metrics")
                .iter()
                .all(|m| m[0]["value"] == 42.0)
        );
    }
    assert_has(
        &rig.expect(2, &["submit", "perf.yml", "--binary=nope"]),
        "nope",
    );
}

#[test]
fn a_push_supersedes_only_that_authors_build_of_that_branch() {
    let Some(_) = installed("git") else { return };
    let rig = Rig::new();
    check_out(&rig);
    rig.write("b.yml", format!("tasks: [{{name: t, cmd: {GATED}}}]"));
    let _dispatcher = rig.dispatcher(&shipped_lanes(), &["--workers=1"]);
    let old = rig.submit(&["b.yml"]);
    let others = ["--author=ben", "--branch=other"].map(|flag| rig.submit(&["b.yml", flag]));

    let new = rig.submit(&["b.yml"]);

    assert_has(
        &rig.outcome(3, &old).to_string(),
        &format!("superseded by build {new}"),
    );
    rig.open("all");
    for id in others.iter().chain([&new]) {
        rig.outcome(0, id);
    }
}

#[test]
fn a_build_that_names_its_revision_is_not_personal() {
    let Some(_) = installed("git") else { return };
    let rig = Rig::new();
    check_out(&rig);
    rig.write("b.yml", super::BUILD);

    let build = rig.json(0, &["submit", "b.yml", "--revision=abc"]);

    let found = ["lane", "project", "branch", "kind"].map(|key| &build[key]);
    assert_eq!(json!(found), json!(["next-gen", "p", null, null]));
}
