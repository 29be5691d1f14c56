//! The output of tests.

use serde_json::json;

use super::MARKUP;
use super::browser::{Browser, ENTER};
use super::usable::{assert_text_stayed_text, assert_usable};
use crate::rig::{GATED, Rig};
use crate::support::assert_has;
use crate::trends::LANES;

#[test]
fn the_fleet_leads_to_the_log_of_a_failing_test_whose_name_stays_text() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let dispatcher = rig.dispatcher(LANES, &["--workers=2"]);
    let tasks = format!(
        "- {{name: slow, tests: [gated], cmd: {GATED}}}\n\
         - {{name: bad, tests: ['{MARKUP}'], cmd: 'echo \"broke: $PERFLANE_TEST\"; false'}}"
    );
    rig.write("b.yml", format!("project: <b>p</b>\ntasks:\n{tasks}"));

    browser.open(&dispatcher.url());
    browser.await_text("No builds yet");
    let id = rig.submit(&["b.yml"]);
    browser.await_text("<b>p</b>");
    assert_usable(&browser);
    browser.press(&format!("//a[text()='{id}']"), ENTER);
    browser.await_text("gated");
    rig.open("gated");
    browser.await_text("1 passed");
    browser.press("//table//a[contains(text(), '<script>')]", ENTER);

    browser.await_text("Log of");
    let text = browser.await_text(&format!("broke: {MARKUP}"));
    assert_has(&text, &format!("Log of {MARKUP}"));
    assert_usable(&browser);
    assert_text_stayed_text(&browser);
    assert_eq!(browser.errors(), json!([]));
}
