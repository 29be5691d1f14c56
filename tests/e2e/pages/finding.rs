//! Filtering and searching the list of builds.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::usable::{assert_text_stayed_text, assert_usable};
use super::{MARKUP, on_servers};
use crate::support::wait_until;

#[test]
fn builds_are_found_beyond_the_first_page_and_the_address_keeps_the_search() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let dispatcher = rig.dispatcher("lanes: [{name: main, paused: true}, {name: other}]", &[]);
    let file = rig.gated_build("b", &["a"]);
    let oldest = rig.submit(&[&file, "--branch=Fix/Cache", &format!("--author={MARKUP}")]);
    let cancelled = rig.submit(&[&file, "--lane=other", "--kind=patch"]);
    rig.expect(0, &["cancel", &cancelled]);
    let url = format!("{}/builds", dispatcher.url());
    browser.open(&url);
    let submit_many = "Promise.all(Array.from({length: 55}, () => fetch('/api/v1/builds',
        {method: 'POST', body: '{project: bulk, tasks: [{name: t, cmd: date}]}'})))";
    browser.evaluate(submit_many);
    let listed = || {
        browser.evaluate("[...document.querySelectorAll('tbody tr')].map((row) => row.dataset.key)")
    };
    let await_list = |wanted: Value| wait_until("the list is right", || listed() == wanted);
    browser.await_text("Older builds");

    browser.press("//input[@type='search']", "fix/c <script>");
    await_list(json!([oldest]));
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    await_list(json!([oldest]));
    assert_text_stayed_text(&browser);
    assert_usable(&browser);
    browser.click("//select[@aria-label='Status']/option[@value='cancelled']");
    browser.await_text("No build matches.");
    for filter in ["status=cancelled", "lane=other", "kind=patch"] {
        browser.open(&format!("{url}?{filter}"));
        await_list(json!([cancelled]));
    }

    browser.open(&format!("{url}?find=bulk&kind=mainline"));
    browser.await_text("Older builds");
    let mut found = listed().as_array().unwrap().clone();
    browser.click("//a[text()='Older builds']");
    browser.await_text("Newest builds");
    found.extend(listed().as_array().unwrap().clone());
    assert_eq!(found.len(), 55);
    assert_eq!(HashSet::<Value>::from_iter(found).len(), 55);
    assert_eq!(browser.errors(), json!([]));
}
