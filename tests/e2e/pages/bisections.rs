//! Starting a bisection from a change, following it, and steering it.

use serde_json::json;

use super::history::{Site, button, level, metric, trace};
use super::usable::{assert_text_stayed_text, assert_usable};
use crate::bisect::automatic::{LANES, SLOW, submit_mainline};
use crate::support::{assert_has, eventually, installed};

#[test]
fn a_change_is_bisected_from_its_group_and_the_page_follows_to_the_culprit() {
    let Some((site, _)) = Site::with_lanes(LANES).zip(installed("git")) else {
        return;
    };
    let (browser, rig) = (&site.browser, &site.rig);
    let _worker = rig.worker(&["--permanent"]);
    // The automatic bisection has no time to spend, and so waits to be cancelled.
    let hashes = submit_mainline(rig, "1ms");
    site.open("/bisections");
    browser.await_text("automatic");
    assert_usable(browser);
    browser.click("//*[@id='bisections']//td/a");
    browser.click(&button("main", "Cancel"));
    assert_has(&browser.confirm(), "Cancel the bisection of ops?");
    browser.await_text("Cancelled the bisection.");

    browser.click("//nav/a[text()='Trends']");
    browser.await_text("Bisection (cancelled)");
    browser.click(&button("regressions", "Bisect again"));
    assert_has(&browser.confirm(), "Workers will build and run");
    browser.click("//*[@id='outcome']//a[text()='Follow it']");
    browser.await_text("0 of 120");
    let path = browser.evaluate("location.pathname");
    let candidates = format!("{}/candidates", path.as_str().unwrap());
    for index in 0.. {
        let step = eventually("a step has started", || {
            Some(rig.read("steps").lines().nth(index)?.to_owned())
        });
        if site.api(&candidates, None)["candidates"][1]["probability"].is_number() {
            browser.await_text(&format!("{index} of 120"));
            break;
        }
        rig.open(&step);
    }
    assert_has(&browser.await_text("12.5%"), "Change <b>75</b>");
    assert_usable(browser);

    browser.click(&button("main", "Cancel"));
    browser.confirm();
    browser.await_text("Cancelled the bisection.");
    rig.open("all");
    browser.click(&button("main", "Resume"));
    browser.await_text("Resumed the bisection");
    assert_has(&browser.await_text("Verdict"), &hashes[SLOW]);
    let chances = "document.querySelector('.canvas').data[1].y";
    browser.await_true(&format!("{chances}[{}] > 0.99", SLOW - 72));
    assert_eq!(trace(browser, "chances")["x"].as_array().unwrap().len(), 9);
    assert_text_stayed_text(browser);
    browser.click("//a[text()='What differs']");
    let differences = browser.await_text("This build");
    assert_has(&differences, "source\trevision");
    assert_has(&differences, "against build");
    browser.evaluate("history.back()");
    browser.click("//a[text()='its graph']");
    browser.click("//*[@id='changes']//a[.='Culprit']");
    browser.await_true(&format!("location.pathname === {path}"));
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn the_pages_say_how_to_start_a_bisection_and_why_one_cannot_start() {
    let Some(site) = Site::start() else {
        return;
    };
    let browser = &site.browser;
    site.import("db", 0..12, |n| vec![metric("ops", level(n, 8), "ops/s")]);
    site.open(&format!("/trends/{}", site.series("ops")));

    browser.click(&button("changes", "Bisect"));
    browser.click("//dialog//button[text()='Go back']");
    browser.await_true("!document.querySelector('dialog, #outcome div')");
    browser.click(&button("changes", "Bisect"));
    assert_has(&browser.confirm(), "Bisect ops within r7..r8?");

    assert_has(&browser.await_text("Bisect failed"), "were imported");
    browser.click("//nav/a[text()='Bisections']");
    assert_has(&browser.await_text("None yet."), "perflane bisect");
    assert_eq!(browser.evaluate("'Plotly' in window"), false);
    assert_usable(browser);
}
