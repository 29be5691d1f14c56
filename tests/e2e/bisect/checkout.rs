//! Bisecting the commits of a checkout.

use std::path::PathBuf;
use std::time::SystemTime;

use super::*;
use crate::support::{assert_has, installed};

/// The program reports its work and not its time, so that a busy machine cannot fail the test.
fn source(number: usize) -> String {
    let level = if number < 27 { 1000 } else { 850 };
    let end = if [20, 29].contains(&number) { "" } else { "}" };
    format!("#include <stdio.h>\n/* {number} */\nint main(void) {{ printf(\"{level}\"); {end}\n")
}

fn files_and_times(rig: &Rig) -> Vec<(PathBuf, SystemTime)> {
    let all = walkdir::WalkDir::new(rig.path("")).sort_by_file_name();
    let own = |entry: &walkdir::DirEntry| {
        entry.file_name() != ".perflane" && entry.file_name() != "started"
    };
    let entries = all.into_iter().filter_entry(own).flatten().skip(1);
    let time = |entry: &walkdir::DirEntry| entry.metadata().unwrap().modified().unwrap();
    entries.map(|e| (e.path().to_owned(), time(&e))).collect()
}

#[test]
fn the_slow_commit_of_a_compiled_program_is_named_and_the_checkout_is_untouched() {
    if installed("git").and(installed("cc")).is_none() {
        return;
    }
    let fetches = r#"git -C "$RIG" show "$PERFLANE_REVISION:main.c" > main.c && cc main.c"#;
    for (files, setup) in [(json!([]), fetches), (json!([".", "report"]), "cc main.c")] {
        let rig = Rig::new();
        let hashes = history(&rig, 40, "main.c", source);
        rig.write("report", REPORT.replace("$PERFLANE_REVISION", "run"));
        let report = if setup == fetches {
            "$RIG/report"
        } else {
            "report"
        };
        let task =
            json!({"name": "t", "setup": setup, "cmd": format!("level=$(./a.out) bash {report}")});
        rig.write(
            "b.yml",
            json!({"files": files, "tasks": [task]}).to_string(),
        );
        rig.write("main.c", "work that is not committed");
        let before = files_and_times(&rig);

        let found = rig.json(
            0,
            &[
                "bisect",
                "b.yml",
                "--metric=ops",
                "--good=HEAD~39",
                "--bad=main",
            ],
        );

        assert_eq!(culprits(&found), [&hashes[27]], "{found:#}");
        assert_eq!(found["culprits"][0]["author"], "Author 27 <27@example.com>");
        assert_eq!(found["culprits"][0]["subject"], "Change <b>27</b>");
        assert_eq!(files_and_times(&rig), before);
    }
}

#[test]
fn ends_that_are_unknown_reversed_or_off_the_first_parents_are_refused() {
    if installed("git").is_none() {
        return;
    }
    let rig = Rig::new();
    listed(&rig, "level=1", json!({}), json!({}));
    let refusal = |good, bad| {
        rig.expect(
            2,
            &[
                "bisect",
                "b.yml",
                "--metric=ops",
                "--good",
                good,
                "--bad",
                bad,
            ],
        )
    };
    assert_has(&refusal("a", "b"), "--revisions FILE");
    history(&rig, 4, "file", |number| number.to_string());
    let commit = |parents: &[&str]| {
        let who = ["-c", "user.name=a", "-c", "user.email=a@example.com"];
        git(
            &rig,
            &[
                &who[..],
                &["commit-tree", "-m", "m", "main^{tree}"],
                parents,
            ]
            .concat(),
        )
    };
    let side = commit(&["-p", "main~2"]);
    let merge = commit(&["-p", "main", "-p", &side]);

    assert_has(&refusal("v9", "main"), "no commit `v9`");
    assert_has(&refusal("main", "main~2"), "main~2 is not newer than main");
    assert_has(&refusal(&side, &merge), "not on the first-parent history");
}

#[test]
fn a_regression_is_bisected_by_its_id_with_the_commits_of_the_checkout() {
    if installed("git").is_none() {
        return;
    }
    let rig = Rig::new();
    let level = |number| if number < 35 { "1000" } else { "800" }.to_owned();
    let hashes = history(&rig, 60, "level", level);
    let script = r#"level=$(git -C "$RIG" show "$PERFLANE_REVISION:level")"#;
    listed(&rig, script, json!({"kind": "mainline"}), json!({}));
    for number in (0..60).step_by(4) {
        let order = format!("--order={number}");
        rig.expect(0, &["run", "b.yml", "--revision", &hashes[number], &order]);
    }
    let change = rig.json(0, &["trends", "--project=p"])["changes"][0]["id"].clone();

    let found = rig.json(0, &["bisect", "--change", change.as_str().unwrap()]);

    assert_eq!(culprits(&found), [&hashes[35]]);
    assert_has(&rig.expect(0, &["trends", "--project=p"]), "Author 35");
    assert_has(
        &rig.expect(2, &["bisect", "--change=nothing"]),
        "there is no change",
    );
}
