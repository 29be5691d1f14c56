//! The commands of `docs/tutorial.md`, as they are written.

use serde_json::Value;

use crate::manual::page;
use crate::manual::terminal::Terminal;
use crate::rig::Rig;
use crate::support::{assert_has, installed};

#[tokio::test]
async fn the_tutorial_catches_the_regression_and_names_its_commit_and_cause() {
    if installed("git").is_none() {
        return;
    }
    let blocks = page::blocks(&page::read("docs/tutorial.md"));

    let terminal = Terminal::follow(&blocks);

    for command in ["cat bench.yml", "log --oneline"] {
        let at = blocks.iter().position(|b| b.text.contains(command));
        assert_eq!(terminal.output_of(command), blocks[at.unwrap() + 1].text);
    }
    let trends = terminal.output_of("perflane trends");
    let is_caught = |row: &str| row.contains(" regression ") && row.contains("night-08..night-09");
    assert!(trends.lines().any(is_caught), "{trends}");

    let culprit = terminal.run("git log -1 --format=%h --abbrev=10 -- dupes.conf");
    let blamed = format!("{} (\"Find shorter duplicates too\"", culprit.trim());
    let verdict = terminal.output_of("perflane bisect");
    assert_has(verdict, ": found after");
    assert_has(verdict, &blamed);
    assert!(blocks.iter().any(|block| block.text.contains(&blamed)));
    for setting in ["chunk_size=1M", "chunk_size=32K"] {
        assert_has(terminal.output_of("perflane explain"), setting);
    }

    let url = terminal.dispatcher.as_ref().unwrap().url();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.build().unwrap();
    let get = async |path: &str| {
        let response = client.get(format!("{url}{path}")).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    };
    assert_has(&get("/trends").await, "<script");
    let listed: Value = serde_json::from_str(&get("/api/v1/bisections").await).unwrap();
    assert_has(&listed["bisections"][0].to_string(), culprit.trim());
}

#[test]
fn the_script_leaves_an_existing_directory_alone() {
    let rig = Rig::new();
    rig.write("dupes/bench.yml", "mine");
    rig.write("make.sh", rig.expect(0, &["example", "tutorial"]));

    let mut shell = std::process::Command::new("sh");
    let made = shell.arg("make.sh").current_dir(rig.path("")).output();

    assert!(!made.unwrap().status.success());
    assert_eq!(rig.read("dupes/bench.yml"), "mine");
}

#[test]
fn a_users_own_build_named_tutorial_comes_first() {
    let rig = Rig::new().with("PERFLANE_CONFIGURATIONS", "own");
    rig.write("own/builds/tutorial.yml", "project: mine\n");

    assert_eq!(rig.expect(0, &["example", "tutorial"]), "project: mine\n");
}
