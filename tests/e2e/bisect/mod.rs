//! Bisections: of a list of revisions, of a checkout, and on a fleet.

pub(crate) mod automatic;
mod checkout;
mod listed;
mod steering;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::expect;

/// Reports `$level` as `ops`, within 1%, and notes the run.
const REPORT: &str = r#"echo "$PERFLANE_REVISION" >> "$RIG/started"
echo ">>> ops : $((level + $(wc -l < "$RIG/started") * 7 % 11))""#;
/// The revisions are `r1` to `r20`, and those from `r13` on are slow.
const SLOW_FROM_13: &str = "level=$((${PERFLANE_REVISION#r} < 13 ? 1000 : 800))";
const LISTED: [&str; 4] = ["bisect", "b.yml", "--metric=ops", "--revisions=list"];

/// Writes the list, and `b.yml` with one task that runs `script` before it reports.
fn listed(rig: &Rig, script: &str, build: Value, task: Value) {
    rig.write(
        "list",
        String::from_iter((1..=20).map(|n| format!("r{n}\n"))),
    );
    let mut own = json!({"name": "t", "cmd": format!("{script}\n{REPORT}")});
    let mut file = json!({"project": "p"});
    for (map, more) in [(&mut own, task), (&mut file, build)] {
        let more = more.as_object().cloned().unwrap_or_default();
        map.as_object_mut().unwrap().extend(more);
    }
    file["tasks"] = json!([own]);
    rig.write("b.yml", file.to_string());
}

fn with<'a>(arguments: &[&'a str], more: &[&'a str]) -> Vec<&'a str> {
    [arguments, more].concat()
}

fn culprits(bisection: &Value) -> Vec<&str> {
    let culprits = bisection["culprits"].as_array().unwrap().iter();
    culprits.map(|c| c["revision"].as_str().unwrap()).collect()
}

fn git(rig: &Rig, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    let output = git.args(arguments).current_dir(rig.path("")).output();
    expect(0, &output.unwrap()).trim().to_owned()
}

/// Makes the rig a checkout of `count` commits, in each of which `file` holds what `content` gives
/// for the commit's number. Gives their hashes.
fn history(rig: &Rig, count: usize, file: &str, content: impl Fn(usize) -> String) -> Vec<String> {
    git(rig, &["init", "--quiet", "--initial-branch=main"]);
    let mut import = Command::new("git");
    import
        .args(["fast-import", "--quiet"])
        .stdin(Stdio::piped());
    let mut import = import.current_dir(rig.path("")).spawn().unwrap();
    for number in 0..count {
        let text = content(number);
        write!(
            import.stdin.as_ref().unwrap(),
            "commit refs/heads/main\ncommitter Author {number} <{number}@example.com> {number} +0000\n\
             data <<END\nChange <b>{number}</b>\nEND\nM 644 inline {file}\ndata {}\n{text}\n",
            text.len()
        )
        .unwrap();
    }
    assert!(import.wait().unwrap().success());
    git(rig, &["reset", "--quiet", "--hard"]);
    let hashes = git(rig, &["rev-list", "--reverse", "main"]);
    hashes.lines().map(str::to_owned).collect()
}
