//! Finding a metric among the cards of a project.

use serde_json::json;

use super::history::{Site, await_setting, button, level, metric};
use super::usable::assert_usable;

const FINDER: &str = "//input[@type='search']";
/// WebDriver's keys for Ctrl-A, so that what follows replaces the text.
const SELECT_ALL: &str = "\u{e009}a\u{e000}";

#[test]
fn all_that_a_card_shows_finds_it_and_the_address_names_the_project() {
    let Some(site) = Site::start() else {
        return;
    };
    let browser = &site.browser;
    site.import("db", 0..12, |n| {
        let mut all = vec![metric("wanted", level(n, 8), "ops/s")];
        for (test, threads) in [("insert", 160), ("16", 4)] {
            all.push(json!({"test": test, "name": "other", "threads": threads, "value": 5, "better": "lower"}));
        }
        all
    });
    site.import("db", 0..1, |_| {
        let many = |n| json!({"test": "scan", "name": format!("m{n}"), "threads": 2, "value": 7, "better": "lower", "unit": "ms"});
        (20..70).map(many).collect()
    });
    site.open("/trends");
    browser.await_text("r8 made 1 metric worse on main");
    await_setting(browser, "project", Some("db"));
    let cards = "[...document.querySelectorAll('.card strong')].map((e) => e.innerText)";

    for (text, found) in [
        ("16 threads", "wanted"),
        ("big/t other", "other,other"),
        ("ops/s", "wanted"),
        ("160 threads", "other"),
        (
            "wanted 800 ops/s main · big/t · insert · 16 threads regression",
            "wanted",
        ),
        ("read", ""),
    ] {
        browser.press(FINDER, &format!("{SELECT_ALL}{text}"));
        await_setting(browser, "find", Some(text));
        browser.await_true(&format!("{cards}.join() === '{found}'"));
    }
    browser.press(FINDER, &format!("{SELECT_ALL}ms"));
    browser.await_text("1 to 48 of 50");
    browser.click(&button("metrics", "Next"));
    browser.await_text("49 to 50 of 50");

    site.import("an-earlier-name", 0..1, |_| vec![metric("x", 1, "ms")]);
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    browser.await_text("Trends of db");
    assert_eq!(browser.evaluate(cards), json!(["m68", "m69"]));
    assert_usable(browser);
    assert_eq!(browser.errors(), json!([]));
}
