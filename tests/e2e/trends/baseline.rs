//! Which mainline results a patch is held against.

use std::process::Command;

use serde_json::Value;

use super::{LANES, each};
use crate::rig::Rig;
use crate::support::{assert_has, expect, installed};

fn git(rig: &Rig, arguments: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=dev", "-c", "user.email=dev@example.com"]);
    git.args(arguments.split(' ')).current_dir(rig.path(""));
    expect(
        0,
        &git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap(),
    )
    .trim()
    .to_owned()
}

fn commit(rig: &Rig, message: &str) -> String {
    git(rig, &format!("commit -q --allow-empty -m {message}"));
    git(rig, "rev-parse HEAD")
}

fn write_build(rig: &Rig, ops: usize) {
    rig.write(
        "b.yml",
        format!("project: db\ntasks: [{{name: t, cmd: \"echo '>>> ops : {ops}'\"}}]"),
    );
}

/// Gives `branch` a point for each revision, at the level beside it.
fn measure(rig: &Rig, branch: &str, points: &[(&str, usize)]) {
    let mut import = vec![
        "trends",
        "import",
        "--format=shell",
        "--project=db",
        "--task=t",
        "--order=1",
        "--branch",
        branch,
    ];
    let files: Vec<_> = points
        .iter()
        .map(|(revision, _)| format!("{revision}.txt"))
        .collect();
    for (number, (file, (_, level))) in files.iter().zip(points).enumerate() {
        rig.write(file, format!(">>> ops : {}", level + number % 3));
        import.push(file);
    }
    rig.expect(0, &import);
}

fn compared(rig: &Rig, status: i32, flags: &[&str]) -> (Vec<Value>, String) {
    let id = rig.submit(&[&["b.yml", "--wait"], flags].concat());
    let comparison = rig.json(status, &["compare", &id]);
    let against = comparison["against"].as_str().unwrap().to_owned();
    (each(&comparison["metrics"], "verdict"), against)
}

#[test]
fn a_patch_meets_mainline_at_its_merge_base_or_the_nearest_commit_before_it() {
    let Some(_) = installed("git") else { return };
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    git(&rig, "init -q -b main");
    let commits: Vec<_> = (0..14).map(|n| commit(&rig, &n.to_string())).collect();
    // Main skips the commit 8, which only a release branch measures, and gains speed after it.
    let level = |n| if n < 8 { 1000 } else { 1250 };
    let main: Vec<_> = (0..14)
        .filter(|n| *n != 8)
        .map(|n| (&commits[n][..9], level(n)))
        .collect();
    measure(&rig, "main", &main);
    measure(
        &rig,
        "release/2.0",
        &[(&commits[7], 500), (&commits[8], 500)],
    );
    write_build(&rig, 1001);

    for (fork, said) in [
        (7, String::new()),
        (8, format!(", 1 commit(s) before the base {}", commits[8])),
    ] {
        git(&rig, &format!("checkout -q -b try{fork} {}", commits[fork]));
        let tested = commit(&rig, "try");
        let revision = format!("--revision={tested}");
        for flags in [
            &[][..],
            &["--kind=patch", &revision],
            &["--base-branch=origin/main", &revision],
        ] {
            let expected = (
                vec!["unchanged".into()],
                format!("main at {}{said}", &commits[7][..9]),
            );
            assert_eq!(compared(&rig, 0, flags), expected);
        }
        let build = rig.json(0, &["submit", "b.yml", "--wait"]);
        assert_eq!(
            [&build["revision"], &build["base_revision"]],
            [&tested, &commits[fork]]
        );
    }

    git(&rig, &format!("branch release/2.0 {}", commits[8]));
    let (_, against) = compared(&rig, 0, &["--base-branch=release/2.0"]);
    assert_eq!(against, format!("release/2.0 at {}", commits[8]));
}

#[test]
fn a_base_is_found_by_any_name_and_on_the_branch_that_measured_it() {
    let Some(_) = installed("git") else { return };
    let rig = Rig::new();
    git(&rig, "init -q -b main");
    let commits: Vec<_> = (0..12).map(|n| commit(&rig, &n.to_string())).collect();
    let at = |level| commits.iter().map(move |hash| (hash.as_str(), level));
    measure(&rig, "origin/main", &Vec::from_iter(at(1000)));
    git(&rig, &format!("checkout -q -b release/2.0 {}", commits[6]));
    let fix = commit(&rig, "fix");
    git(&rig, "tag v2.0.1");
    let release: Vec<_> = at(500).take(7).chain([(fix.as_str(), 500)]).collect();
    measure(&rig, "release/2.0", &release);
    write_build(&rig, 1001);
    let against = |flags: &[&str]| {
        let build = rig.json(0, &[&["run", "b.yml"], flags].concat());
        rig.json(0, &["compare", build["id"].as_str().unwrap()])["against"].clone()
    };

    for name in [&fix, "HEAD", "v2.0.1"] {
        let expected = format!("release/2.0 at {fix}");
        assert_eq!(against(&["--base-revision", name]), expected);
    }
    assert_eq!(
        against(&["--base-revision", &commits[6], "--branch=release/2.0"]),
        format!("release/2.0 at {}", commits[6])
    );
    git(&rig, &format!("checkout -q -b try {}", commits[7]));
    commit(&rig, "try");
    for flag in [
        "--kind=patch",
        "--base-branch=main",
        "--base-branch=origin/main",
    ] {
        assert_eq!(against(&[flag]), format!("origin/main at {}", commits[7]));
    }
}

#[test]
fn neither_a_release_branch_nor_a_newer_commit_stands_in_for_the_base() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    let revisions: Vec<_> = (1..=9).map(|n| format!("r{n}")).collect();
    let main: Vec<_> = revisions.iter().map(|r| (r.as_str(), 1000)).collect();
    measure(&rig, "main", &main);
    measure(&rig, "release/2.0", &[("r9", 800)]);
    write_build(&rig, 800);

    let at_r9 = compared(&rig, 1, &["--kind=patch", "--revision=r9"]);
    let at_r0 = compared(&rig, 0, &["--revision=fix", "--base-revision=r0"]);

    assert_eq!(at_r9, (vec!["slower".into()], "main at r9".into()));
    assert_eq!(at_r0.0, ["inconclusive"]);
    assert_eq!(at_r0.1, "main, which has no results at the base r0");
}

#[test]
fn a_tag_submitted_from_a_checkout_is_a_release_baseline() {
    let Some(_) = installed("git") else { return };
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    git(&rig, "init -q -b main");
    commit(&rig, "release");
    write_build(&rig, 1000);
    rig.submit(&["b.yml", "--tag=v1", "--repeat=5", "--wait"]);
    write_build(&rig, 700);
    let patch = rig.submit(&["b.yml", "--repeat=5", "--wait"]);

    assert_has(
        &rig.expect(1, &["compare", &patch, "--tag=v1"]),
        "against release v1: 1 slower",
    );
    let tagged_patch = rig.expect(0, &["submit", "b.yml", "--tag=v2", "--kind=patch"]);
    assert_has(&tagged_patch, "`v2` will not be a release baseline");
    let changed = rig.expect(0, &["submit", "b.yml", "--tag=v3", "--set=cache=1"]);
    assert_has(&changed, "join the mainline's history");
}
