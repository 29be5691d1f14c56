//! The scripts of the shipped gates, run as their CI systems would run them.

use std::path::Path;
use std::process::Command;

use perflane_formats::yaml::{self, RepeatedKeys};

use crate::rig::{ONE_LANE, Rig, shipped};
use crate::support::{assert_has, expect, installed};

/// Makes `main`, and a merge into it of a branch that runs at `$SPEED`. Prints both commits.
const REPOSITORY: &str = r#"git init -q -b main
commit() { git -c user.name=dev -c user.email=dev@example.com "$@" -q -m change; }
mkdir perf; echo 1000 > speed
printf 'dist/widgetdb.tgz: speed\n\tmkdir -p dist && tar -czf $@ speed\n' > Makefile
cat > perf/build.yml <<'END'
project: widgetdb
tasks: [{name: t, cmd: 'echo ">>> ops : $(tar -xOf "$PERFLANE_BINARY") 1"'}]
END
git add .; commit commit; git update-ref refs/remotes/origin/main HEAD
git checkout -q -b feature; echo "$SPEED" > speed; commit commit -a
git checkout -q --detach main; commit merge --no-ff feature
git rev-parse main HEAD"#;

fn scripts() -> [String; 3] {
    let read = |file| yaml::read(shipped(file), RepeatedKeys::Refuse).unwrap();
    let (github, gitlab) = (
        read("deploy/github/gate.yml"),
        read("deploy/gitlab/gate.yml"),
    );
    let steps = github.at("jobs.gate.steps").unwrap().items();
    let steps: Vec<_> = steps
        .iter()
        .filter_map(|step| step.get("run")?.text())
        .collect();
    let jenkins = std::fs::read_to_string(shipped("deploy/jenkins/gate.Jenkinsfile")).unwrap();
    [
        steps.join("\n"),
        gitlab.at("performance.script.0").unwrap().text().unwrap(),
        jenkins.split("'''").nth(1).unwrap().to_owned(),
    ]
}

#[test]
fn each_gate_builds_both_sides_and_stops_only_a_slower_change() {
    if installed("git").and(installed("make")).is_none() {
        return;
    }
    let rig = Rig::new();
    let dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let folder = Path::new(env!("CARGO_BIN_EXE_perflane")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    for (speed, status, words) in [
        ("1001", 0, "the gate passed"),
        ("800", 1, "failed: 1 slower"),
    ] {
        rig.write(&format!("{speed}/README"), "");
        let job = |script: &str| {
            let mut job = Command::new("sh");
            job.args(["-ec", script]).current_dir(rig.path(speed));
            job.env_clear()
                .env("PATH", &path)
                .env("PERFLANE_URL", dispatcher.url());
            job
        };
        let made = job(REPOSITORY).env("SPEED", speed).output().unwrap();
        expect(0, &made);
        let commits = String::from_utf8(made.stdout).unwrap();
        let (base, patch) = commits.trim().split_once('\n').unwrap();
        let variables = [
            (base, &["CI_MERGE_REQUEST_DIFF_BASE_SHA"][..]),
            (patch, &["GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT"]),
            (
                "$(id)",
                &[
                    "GITHUB_HEAD_REF",
                    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
                    "CHANGE_BRANCH",
                ],
            ),
            (
                "dev",
                &["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "CHANGE_AUTHOR"],
            ),
            ("main", &["CHANGE_TARGET"]),
            ("perflane.md", &["GITHUB_STEP_SUMMARY"]),
        ];
        for script in scripts() {
            let (mut job, summary) = (job(&script), format!("{speed}/perflane.md"));
            for (value, names) in variables {
                job.envs(names.iter().map(|name| (name, value)));
            }
            rig.write(&summary, "");

            expect(status, &job.output().unwrap());

            assert_has(&rig.read(&summary), words);
            assert_has(
                &rig.read(&summary),
                &format!("against {base} and another binary"),
            );
        }
    }
}
