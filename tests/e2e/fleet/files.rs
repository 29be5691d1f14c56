//! What a build's `files` ships.

use std::process::Command;

use crate::rig::Rig;
use crate::support::{expect, installed};

/// The files that a job finds, in order. The build file is in `repo`.
fn shipped(rig: &Rig, files: &str) -> String {
    let list = "find . -type f | cut -c3- | grep -v -e yml$ -e '^[.]' -e '/[.]' | LC_ALL=C sort";
    let task = serde_json::json!({"name": "t", "cmd": format!("{list} > \"$RIG/found\"")});
    rig.write(
        "repo/b.yml",
        format!("project: p\nfiles: {files}\ntasks: [{task}]"),
    );
    rig.expect(0, &["run", "repo/b.yml", "--workers=1"]);
    rig.read("found").trim().replace('\n', " ")
}

fn with_files(names: &str) -> Rig {
    let rig = Rig::new();
    for name in names.split(' ') {
        rig.write(&format!("repo/{name}"), "");
    }
    rig
}

fn git(rig: &Rig, directory: &str, arguments: &[&str]) {
    let mut git = Command::new("git");
    git.current_dir(rig.path(directory)).args(arguments);
    expect(0, &git.output().unwrap());
}

#[test]
fn exclusions_leave_out_what_they_match() {
    let rig = with_files("a.log tmp s/b.log s/run s/tmp/c s/!odd ../data/d ../data/e");
    for (files, expected) in [
        ("[., '!*.log']", "s/!odd s/run s/tmp/c tmp"),
        ("['!/*.log', '!tmp/', .]", "s/!odd s/b.log s/run tmp"),
        ("[s, '!./s/*', s/tmp/c]", "s/tmp/c"),
        ("[a.log, s, '!*.log', '!{tmp,run}']", "a.log s/!odd"),
        ("[../data, '!../data/d']", "data/e"),
    ] {
        assert_eq!(shipped(&rig, files), expected, "{files}");
    }
    rig.write("repo/!odd", "");
    assert_eq!(shipped(&rig, "['!odd']"), "!odd");
}

#[test]
fn what_git_ignores_is_left_out_unless_it_is_named() {
    let Some(_) = installed("git") else { return };
    let rig = with_files(
        "s/new s/a.o s/kept.o target/release/x target/release/y.o dist/README dist/app \
         objects/z.o sub/source sub/cache",
    );
    rig.write("repo/.gitignore", "*.o\n/target/\ndist/*\n");
    rig.write("repo/sub/.gitignore", "cache\n");
    git(&rig, "repo", &["init"]);
    git(&rig, "repo/sub", &["init"]);
    git(&rig, "repo", &["add", "--force", "s/kept.o", "dist/README"]);

    for (files, expected) in [
        ("[.]", "dist/README s/kept.o s/new sub/source"),
        ("[s]", "s/kept.o s/new"),
        ("[s, s/a.o]", "s/a.o s/kept.o s/new"),
        ("[target/release/x]", "target/release/x"),
        ("[target/release]", "target/release/x target/release/y.o"),
        ("[target, '!*.o']", "target/release/x"),
        ("[dist, objects]", "dist/README dist/app objects/z.o"),
        ("[., '!s*', dist]", "dist/README dist/app"),
    ] {
        assert_eq!(shipped(&rig, files), expected, "{files}");
    }
    for rules in ["*\n!*/\n!new\n", "*.o\nperf*\n"] {
        rig.write("repo/.gitignore", rules);
        assert_eq!(shipped(&rig, "[s]"), "s/kept.o s/new", "{rules}");
    }
}

#[test]
fn an_ignored_directory_ships_whole_when_its_dot_git_is_no_repository() {
    let Some(_) = installed("git") else { return };
    let rig = with_files("objects/z.o objects/.git/leftover");
    rig.write("repo/.gitignore", "*.o\n");
    git(&rig, "repo", &["init"]);
    assert_eq!(shipped(&rig, "[objects]"), "objects/z.o");
}
