//! Pages keep up with the dispatcher, and say so when they cannot.

use nix::sys::signal::Signal;
use serde_json::json;

use super::browser::TAB;
use super::{button, on_servers};
use crate::pool::write_build;
use crate::rig::{GATED, ONE_LANE};

#[test]
fn a_freeze_and_its_end_are_both_noticed_before_the_pages_own_request_times_out() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    browser.open(&dispatcher.url());
    browser.await_text("No builds yet");
    // One request is never answered, as when the dispatcher's machine has restarted.
    browser.evaluate(
        "((real) => { window.fetch = (url, options) => window.lost || !url.includes('/api/')
            ? real(url, options)
            : new Promise((_, fail) => (window.lost = options.signal).onabort = () => fail(lost.reason)) })(fetch)",
    );
    browser.await_true("'lost' in window");

    dispatcher.signal(Signal::SIGSTOP);
    browser.await_text("This page is out of date: the dispatcher does not answer");
    assert_eq!(browser.evaluate("lost.aborted"), false);
    dispatcher.signal(Signal::SIGCONT);

    let id = rig.submit(&[&rig.gated_build("b", &["a"])]);
    browser.await_text(&id);
    browser.await_true("document.getElementById('trouble').hidden");
    assert_eq!(browser.evaluate("lost.reason.name"), "AbortError");
}

#[test]
fn the_focus_stays_on_what_it_was_on_while_rows_come_and_move() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let lanes = "lanes: [{name: held, paused: true}, {name: main}]";
    let dispatcher = rig.dispatcher(lanes, &["--workers=1"]);
    let file = rig.gated_build("b", &["a"]);
    let running = rig.submit(&[&file, "--lane=main"]);
    let held = rig.submit(&[&file]);
    rig.await_build(&held, |build| build["position"] == 1);
    rig.started(1);
    browser.open(&dispatcher.url());
    let link = |id| format!("//*[@id='builds']//a[text()='{id}']");
    let focused =
        || browser.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText");

    browser.press(&link(&held), TAB);
    let newer = rig.submit(&[&file]);
    browser.await_text(&newer);
    assert_eq!(focused(), format!("Cancel build {held}"));

    // A build that ends moves below those that wait.
    browser.press(&link(&running), "x");
    rig.open("a");
    browser.await_text("1 passed");
    assert_eq!(focused(), running);

    browser.press(&button(&format!("Cancel build {held}")), "x");
    rig.expect(0, &["cancel", &held]);
    browser.await_text("1 cancelled");
    let row = browser.evaluate("document.activeElement.closest('tr').dataset.key");
    assert_eq!(row, held);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_passing_fault_of_the_store_does_not_stay_on_the_page_of_an_ended_build() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let cmd = format!("{}; echo '>>> ops : 5'", GATED.trim_matches('\''));
    let file = write_build(&rig, "b", json!([{"name": "t", "cmd": cmd}]));
    let id = rig.submit(&[&file]);
    browser.open(&format!("{}/builds/{id}", dispatcher.url()));
    browser.await_text("0 of 1");
    browser.evaluate(
        "((real) => { window.fetch = (url, options) => url.includes('/explanation') && !window.mended
            ? Response.json({error: 'the store is away'}, {status: 503}) : real(url, options) })(fetch)",
    );

    rig.open("all");
    browser.await_text("This page is out of date: the store is away");
    browser.evaluate("window.mended = true");

    assert!(!browser.await_text("1 of 1").contains("the store is away"));
}
