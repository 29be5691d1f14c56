//! Acting on builds, lanes and workers, within the rights of a token.

use serde_json::{Value, json};

use super::browser::{Browser, ENTER, TAB};
use super::usable::assert_usable;
use super::{button, on_servers};
use crate::rig::{ONE_LANE, Rig, column};
use crate::support::{assert_has, wait_until};

const SERIAL: &str = "lanes: [{name: main, admission: serial}]";

fn builds(rig: &Rig) -> Vec<Value> {
    rig.json(0, &["status"])["builds"]
        .as_array()
        .unwrap()
        .clone()
}

fn row_of(browser: &Browser, id: &str) -> String {
    let row = browser.evaluate(&format!(
        "document.querySelector('tr[data-key={id:?}]')?.innerText"
    ));
    row.as_str().unwrap_or_default().to_owned()
}

#[test]
fn a_waiting_build_says_why_and_can_be_promoted_or_cancelled_with_no_test_done() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher(SERIAL, &["--workers=1"]);
    let first = rig.submit(&[&rig.gated_build("first", &["a"])]);
    rig.started(1);
    let second = rig.submit(&[&rig.gated_build("second", &["b", "c", "d", "e", "f", "g"])]);
    let third = rig.submit(&[&rig.gated_build("third", &["h"])]);

    browser.open(&format!("{}/builds", dispatcher.url()));
    browser.await_text("place 3 in its lane");
    assert_has(&row_of(&browser, &second), "Waiting: ");
    assert_has(&row_of(&browser, &second), &first);
    assert_usable(&browser);
    browser.click(&button(&format!("Promote build {third}")));
    browser.await_text(&format!("Build {third} is now first in lane main."));
    rig.await_build(&second, |build| build["position"] == 3);
    rig.await_build(&third, |build| build["position"].as_u64() < Some(3));

    // The safe answer has the focus, and hands it back.
    let cancel = button(&format!("Cancel build {second}"));
    browser.press(&cancel, ENTER);
    browser.await_text("it cannot be resumed");
    browser.type_keys(ENTER);
    browser.await_true("!document.querySelector('dialog')");
    assert_eq!(rig.json(0, &["status", &second])["status"], "queued");
    browser.type_keys(ENTER);
    browser.await_text("it cannot be resumed");
    browser.type_keys(&format!("{TAB}{ENTER}"));

    browser.await_text(&format!("Build {second} is cancelled."));
    browser.await_text("6 cancelled");
    assert!(!row_of(&browser, &second).contains("6 of 6"));
    browser.click(&format!("//a[text()='{second}']"));
    browser.await_text("0 of 6");

    rig.expect(0, &["cancel", &first]);
    rig.await_build(&first, |build| build["ended_at"].is_string());
    browser.click("//nav/a[text()='Fleet']");
    browser.await_true(&format!(
        "!!document.querySelector('.timeline a[href$={first:?}] .tests')"
    ));
    assert_eq!(
        browser.evaluate("document.querySelectorAll('.timeline .failed').length"),
        0
    );
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_double_click_retries_the_failed_tests_once() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let task = "{name: t, cmd: 'test $PERFLANE_TEST = good', tests: [good, bad]}";
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));
    let id = rig.submit(&["b.yml"]);
    rig.outcome(1, &id);
    browser.open(&format!("{}/builds/{id}", dispatcher.url()));

    browser.double_click(&button(&format!("Retry failed tests of build {id}")));

    browser.await_text("runs 1 test again");
    assert_usable(&browser);
    browser.click(&button(&format!("Retry build {id}")));
    browser.await_text("runs 2 tests again");
    let builds = builds(&rig);
    assert_eq!(builds.len(), 3);
    let only_failed = rig.outcome(1, builds[1]["id"].as_str().unwrap());
    assert_eq!(column(&only_failed, "name"), ["bad"]);
    browser.click("//*[@id='outcome']//a");
    browser.await_text(&format!("retry of {id}"));
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_lane_is_paused_and_resumed_and_a_worker_is_drained() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let mut worker = rig.worker(&["--permanent"]);
    let fleet = || rig.json(0, &["status"]);
    browser.open(&dispatcher.url());

    browser.double_click(&button("Pause lane main"));
    browser.await_text("until someone resumes it");
    assert_usable(&browser);
    assert_eq!(fleet()["lanes"][0]["paused"], false);
    browser.confirm();
    browser.await_text("Lane main is paused.");
    wait_until("it is paused", || fleet()["lanes"][0]["paused"] == true);
    let id = rig.submit(&[&rig.gated_build("b", &["a"])]);
    browser.await_text("Waiting: its lane is paused");
    assert_eq!(rig.read("started"), "");
    browser.click(&button("Resume lane main"));
    browser.await_text("Lane main starts jobs again.");
    rig.started(1);

    let name = fleet()["workers"][0]["id"].as_str().unwrap().to_owned();
    browser.click(&button(&format!("Drain worker {name}")));
    assert_has(&browser.confirm(), &name);
    browser.await_text("will leave once its current test has ended");
    browser.await_text("leaves after its current test");
    assert_has(&row_of(&browser, &name), "draining");
    assert_usable(&browser);
    rig.open("a");
    rig.outcome(0, &id);
    assert!(worker.exit().success());
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn each_token_sees_only_the_buttons_that_it_may_press() {
    let Some(rig) = Rig::on_servers() else { return };
    let holders = [
        ("wall", "role: read"),
        ("dev", "role: [read, submit]"),
        ("team", "role: admin, lanes: [other]"),
        ("ops", "role: admin"),
    ];
    let entry = |(name, rest)| format!("\n- {{name: {name}, {rest}, token: secret-of-the-{name}}}");
    rig.write(
        "tokens.yml",
        format!("tokens:{}", holders.map(entry).concat()),
    );
    let lanes = "lanes: [{name: main, paused: true}, {name: other, paused: true}]";
    let dispatcher = rig.dispatcher(lanes, &["--tokens=tokens.yml", "--workers=1"]);
    let file = rig.gated_build("b", &["a"]);
    let url = format!("--url={}", dispatcher.url());
    let own = rig.submit(&[&file, &url, "--token=secret-of-the-dev"]);
    let [first, second] = [(); 2].map(|()| rig.submit(&[&file, "--lane=other"]));
    rig.await_build(&second, |build| build["position"] == 2);
    let buttons = |name: &str| {
        let profile = Rig::new();
        let browser = Browser::start(&profile)?;
        browser.open_with_token(&dispatcher.url(), &format!("secret-of-the-{name}"));
        for words in [&format!("{name} · "), "1 worker", "Share of the pool"] {
            browser.await_text(words);
        }
        let names = "[...document.querySelectorAll('.action')].map((b) => b.ariaLabel).join()";
        let names = browser.evaluate(names).as_str()?.to_owned();
        let names = names.replace(&first, "first").replace(&second, "second");
        Some(names.replace(&own, "own"))
    };

    let Some(of_reader) = buttons("wall") else {
        return;
    };
    assert_eq!(of_reader, "");
    assert_eq!(buttons("dev").unwrap(), "Cancel build own");
    let of_team = "Resume lane other,Promote build second,Cancel build second,Cancel build first";
    assert_eq!(buttons("team").unwrap(), of_team);
    let of_ops = buttons("ops").unwrap();
    assert_eq!(of_ops.split(',').count(), 7, "{of_ops}");
    assert_has(&of_ops, "Drain worker");
    let resume = |lane| ["lanes", "resume", lane, &url, "--token=secret-of-the-team"];
    assert_has(
        &rig.expect(2, &resume("main")),
        "an admin token for the lane",
    );
    rig.expect(0, &resume("other"));
    rig.started(1);
}
