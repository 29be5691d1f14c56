//! What the pages say about flaky tests, the quarantine and workers that were taken out.

use serde_json::json;

use super::browser::Browser;
use crate::pool::broken::{PROGRAM, healthy_worker};
use crate::pool::{run, write_build};
use crate::rig::{ONE_LANE, Rig};
use crate::support::{assert_has, wait_until};

#[test]
fn a_build_marks_its_flaky_and_quarantined_tests() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let cmd = r#"case $PERFLANE_TEST in once) ! mkdir "$RIG/ran";; always) false;; esac"#;
    let task = json!({"cmd": cmd, "tests": ["once", "always", "never"], "retries": 1, "quarantine": ["always"]});
    let build = run(&rig, 0, task);
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);

    let id = build["id"].as_str().unwrap();
    browser.open(&format!("{}/builds/{id}", dispatcher.url()));

    let text = browser.await_text("in quarantine");
    let row = |test: &str| text.lines().find(|line| line.starts_with(test)).unwrap();
    assert_has(row("once"), "passed flaky");
    assert_has(row("always"), "skipped in quarantine");
    assert!(!row("never").contains("flaky"), "{text}");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn the_fleet_names_a_worker_that_was_taken_out_and_why() {
    let Some(rig) = Rig::on_servers() else { return };
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let (broken, _healthy) = (rig.worker(&[]), healthy_worker(&rig));
    let task = json!({"name": "t", "cmd": PROGRAM, "tests": ["a", "b", "c", "d"]});
    let file = write_build(&rig, "b", json!([task]));
    wait_until("the broken worker has left", || {
        rig.outcome(0, &rig.submit(&[&file]));
        broken.log().contains("keeps failing")
    });

    browser.open(&dispatcher.url());

    assert_has(&browser.await_text("was taken out"), "no-such-program");
    assert_eq!(browser.errors(), json!([]));
}
