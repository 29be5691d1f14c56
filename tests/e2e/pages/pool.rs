//! What the pages say about flaky tests, the quarantine, usage and workers that were taken out.

use serde_json::json;

use super::usable::{assert_text_stayed_text, assert_usable};
use super::{MARKUP, on_servers};
use crate::pool::broken::{PROGRAM, healthy_worker};
use crate::pool::write_build;
use crate::rig::ONE_LANE;
use crate::support::{assert_has, wait_until};

#[test]
fn flaky_and_quarantined_tests_show_in_their_build_and_in_a_list_and_so_does_usage() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let cmd = r#"case $PERFLANE_TEST in once) ! mkdir "$RIG/ran";; always) false;; esac"#;
    let task = json!({"cmd": cmd, "tests": ["once", "always", "never"], "retries": 1, "quarantine": ["always"], "name": "t"});
    let lanes = format!("{ONE_LANE}\nprices: {{worker_hour: 3600000}}");
    let dispatcher = rig.dispatcher(&lanes, &["--workers=1"]);
    let file = write_build(&rig, "b", json!([task]));
    let id = rig.submit(&[&file, &format!("--project={MARKUP}")]);
    rig.outcome(0, &id);

    browser.open(&format!("{}/builds/{id}", dispatcher.url()));

    let text = browser.await_text("in quarantine");
    let row = |test: &str| text.lines().find(|line| line.starts_with(test)).unwrap();
    assert_has(row("once"), "passed flaky");
    assert_has(row("always"), "skipped in quarantine");
    assert!(!row("never").contains("flaky"), "{text}");

    browser.click("//nav/a[text()='Flaky']");
    let words = Vec::from_iter(browser.await_text("2 tests").split_whitespace()).join(" ");
    assert_has(&words, &format!("once {MARKUP} · t 1 0 1 {id}"));
    assert_has(&words, &format!("always {MARKUP} · t 0 1 1 {id}"));
    assert_text_stayed_text(&browser);
    assert_usable(&browser);

    browser.click("//nav/a[text()='Usage']");
    browser.click("//select[@aria-label='Division']/option[@value='project,task']");
    browser.await_text("Project\tTask");
    let cost = browser.evaluate("document.querySelector('td[data-key=Cost]').innerText");
    let cost: f64 = cost.as_str().unwrap().replace(',', "").parse().unwrap();
    let reported = rig.json(0, &["usage"])["total"]["cost"].as_f64().unwrap();
    assert!(
        cost > 0.0 && (cost - reported).abs() < 0.01,
        "{cost} {reported}"
    );
    assert_text_stayed_text(&browser);
    assert_usable(&browser);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn the_fleet_names_a_worker_that_was_taken_out_and_why() {
    let Some((rig, browser)) = on_servers() else {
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
