//! What every page must meet: axe-core's rules, a phone's width and use by keyboard.

use std::{env, fs};

use serde_json::json;

use super::browser::{Browser, TAB};
use crate::skip::skip;

const PHONE_WIDTH: u32 = 390;

/// Checks the page as it is now, and leaves the focus anywhere.
#[track_caller]
pub(super) fn assert_usable(browser: &Browser) {
    assert_accessible(browser);
    assert_works_by_keyboard(browser);
    browser.set_width(PHONE_WIDTH);
    browser.set_colours("dark");
    assert_accessible(browser);
    assert_fits(browser);
    browser.set_colours("light");
    browser.set_width(1200);
}

/// Fails if the page has made an element or run a script from [`super::MARKUP`].
#[track_caller]
pub(super) fn assert_text_stayed_text(browser: &Browser) {
    let made = "[window.ran, document.querySelector('body :is(script, b, img[src=x])')?.outerHTML]";
    assert_eq!(browser.evaluate(made), json!([null, null]));
}

#[track_caller]
fn assert_accessible(browser: &Browser) {
    let Ok(axe) = env::var("PERFLANE_TEST_AXE") else {
        return skip("PERFLANE_TEST_AXE is not set; tests/run sets it");
    };
    if browser.evaluate("'axe' in window") != true {
        let source = fs::read_to_string(axe).unwrap();
        browser.evaluate(&format!("(function () {{ {source}\n}}).call(window)"));
    }
    let faults =
        "axe.run({preload: false, resultTypes: ['violations']}).then(({violations}) => violations
        .filter(({impact}) => impact === 'serious' || impact === 'critical')
        .map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`))";
    assert_eq!(browser.evaluate(faults), json!([]));
}

/// Nothing that holds text or can be pressed may reach beyond the screen.
#[track_caller]
fn assert_fits(browser: &Browser) {
    let too_wide = "[...document.querySelectorAll('html, td, button, input, select, pre, nav a')]
        .filter((e) => e.getBoundingClientRect().left + e.scrollWidth > innerWidth + 1)
        .map((e) => e.outerHTML.slice(0, 200))";
    let after_resize = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";
    browser.evaluate(after_resize);
    assert_eq!(browser.evaluate(too_wide), json!([]));
}

/// Tab reaches every control, and nothing but a control reacts to a click.
#[track_caller]
fn assert_works_by_keyboard(browser: &Browser) {
    let controls = browser.evaluate(
        "(window.unreached = new Set([...(document.querySelector('dialog[open]') ?? document)
            .querySelectorAll('a[href], button:enabled, input:enabled, select, summary, [tabindex]')]
            .filter((e) => e.tabIndex >= 0 && e.checkVisibility())),
        addEventListener('focusin', (event) => unreached.delete(event.target)),
        unreached.delete(document.activeElement),
        unreached.size)",
    );
    // A date has a stop for each of its fields, and the browser has stops of its own.
    browser.type_keys(&TAB.repeat(controls.as_u64().unwrap() as usize + 12));
    let left_out = "[...[...unreached].filter((e) => e.isConnected && e.checkVisibility()),
        ...[...document.querySelectorAll('main *')].filter((e) => e.onclick && e.tabIndex < 0 && !e.matches('a[href]'))]
        .map((e) => e.outerHTML.slice(0, 200))";
    assert_eq!(browser.evaluate(left_out), json!([]));
}
