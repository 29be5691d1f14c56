//! Finding a regression, and what people can say of it.

use serde_json::{Value, json};

use super::MARKUP;
use super::browser::{Browser, ENTER};
use super::history::{Site, button, level, metric};
use super::usable::{assert_text_stayed_text, assert_usable};
use crate::rig::Rig;
use crate::support::assert_has;
use crate::trends::{LANES, revisions};

const TICKET: &str = "//input[@name='ticket']";

/// The trends of three metrics that `r8` made worse, and of one that `r14` did.
fn with_two_groups() -> Option<Site> {
    let site = Site::start()?;
    site.import("db", 0..20, |n| {
        let group = ["a", "b", "c"].map(|name| metric(name, level(n, 8), "ops/s"));
        [&group[..], &[metric("d", level(n, 14) + 500, "ops/s")]].concat()
    });
    site.open("/trends");
    site.browser.await_text("r8 made 3 metrics worse on main");
    Some(site)
}

/// The `field` of each change, the three of `r8` first.
fn stored(site: &Site, field: &str) -> Value {
    let list = site.api("/trends/changes?project=db", None);
    let changes = list["changes"].as_array().unwrap().iter();
    changes.map(|change| change[field].clone()).collect()
}

#[test]
fn a_typed_ticket_is_saved_with_the_mark_and_a_group_is_reopened_in_one_step() {
    let Some(site) = with_two_groups() else {
        return;
    };
    let browser = &site.browser;

    for (label, state, ticket) in [
        ("Acknowledge", "acknowledged", "PERF-7"),
        ("Dismiss", "dismissed", MARKUP),
    ] {
        browser.evaluate("document.querySelector('[name=ticket]').value = ''");
        browser.press(TICKET, ticket);
        browser.click(&button("regressions", label));
        browser.await_text(&format!("3 changes at r8, with the ticket {ticket}."));
        assert_eq!(stored(&site, "state"), json!([state, state, state, "open"]));
        assert_text_stayed_text(browser);

        browser.click(&button("others", "Reopen"));
        browser.await_text("Reopened 3 changes at r8.");
        assert_eq!(stored(&site, "state"), json!(vec!["open"; 4]));
        assert_eq!(
            stored(&site, "ticket"),
            json!([ticket, ticket, ticket, null])
        );
    }
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_typed_ticket_outlasts_a_colleagues_mark() {
    let Some(site) = with_two_groups() else {
        return;
    };
    let browser = &site.browser;
    browser.press(TICKET, "PERF-3");

    for id in &stored(&site, "id").as_array().unwrap()[..3] {
        let path = format!("/trends/changes/{}", id.as_str().unwrap());
        site.api(&path, Some(json!({"state": "acknowledged"})));
    }

    browser.await_text("r8 made 3 metrics worse on main acknowledged");
    browser.await_true("document.querySelector('#others [name=ticket]').value === 'PERF-3'");
}

#[test]
fn a_double_click_acts_once_and_can_be_undone() {
    let Some(site) = with_two_groups() else {
        return;
    };
    let browser = &site.browser;

    browser.double_click(&button("regressions", "Dismiss"));

    browser.await_text("Dismissed 3 changes at r8.");
    let expected = json!(["dismissed", "dismissed", "dismissed", "open"]);
    assert_eq!(stored(&site, "state"), expected);
    assert_usable(browser);
    browser.click(&button("outcome", "Undo"));
    browser.await_text("Restored 3 changes at r8.");
    assert_eq!(stored(&site, "state"), json!(vec!["open"; 4]));
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_failure_within_a_group_says_what_was_done_and_keeps_the_ticket() {
    let Some(site) = with_two_groups() else {
        return;
    };
    let browser = &site.browser;
    browser.evaluate(
        "((real, posts) => { window.fetch = (url, options) => options.method === 'POST' && ++posts === 3
            ? Response.json({error: 'the store is down'}, {status: 503}) : real(url, options) })(fetch, 0)",
    );

    browser.press(TICKET, "PERF-9");
    browser.click(&button("regressions", "Dismiss"));

    browser.await_text("the store is down. 2 of 3 changes were dismissed. The rest are not.");
    browser.await_text("r8 made 1 metric worse on main");
    browser.click(&button("regressions", "Dismiss"));
    browser.await_text("Dismissed the change of");
    let expected = json!(["PERF-9", "PERF-9", "PERF-9", null]);
    assert_eq!(stored(&site, "ticket"), expected);
}

#[test]
fn the_fleet_leads_to_a_change_point_which_only_an_admin_can_triage() {
    let Some(rig) = Rig::on_servers() else {
        return;
    };
    let rig = rig.with("PERFLANE_TOKEN", "secret-of-the-ops-team");
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let tokens = "tokens:\n- {name: wall, role: read, token: secret-of-the-wall}\n\
                  - {name: ops, role: admin, token: secret-of-the-ops-team}";
    rig.write("tokens.yml", tokens);
    let dispatcher = rig.dispatcher(LANES, &["--tokens=tokens.yml"]);
    let url = dispatcher.url();
    let _worker = rig.worker(&["--permanent"]);
    let files = revisions(&rig, [3, 14, 15, 16, 17, 18, 19, 20, 21]);
    for id in Vec::from_iter(files.iter().map(|file| rig.submit(&[file]))) {
        rig.outcome(0, &id);
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for path in ["/", "/trends", "/metrics", "/api/v1/timeline"] {
        let response = runtime.block_on(reqwest::get(format!("{url}{path}")));
        assert_eq!(response.unwrap().status(), 401);
    }
    let controls = "document.querySelectorAll('.action, [name=ticket]').length";
    let follow_the_regression = |browser: &Browser, token: &str| {
        browser.open_with_token(&url, token);
        browser.click("//nav/a[text()='Trends']");
        browser.await_text("r18 made");
        let in_the_list = browser.evaluate(controls);
        browser.click("//*[@id='regressions']//td/a");
        browser.await_text("v1.0");
        [in_the_list, browser.evaluate(controls)]
    };

    assert_eq!(
        follow_the_regression(&browser, "secret-of-the-wall"),
        [0, 0]
    );
    let dismiss = "fetch(`${location.origin}/api/v1/trends/changes/${document.querySelector('article').id}`,
        {method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{\"state\": \"dismissed\"}'})
        .then((response) => response.json()).then(({error}) => error)";
    assert_has(browser.evaluate(dismiss).as_str().unwrap(), "role admin");
    drop(browser);
    let other = Rig::new();
    let browser = Browser::start(&other).unwrap();
    assert_eq!(
        follow_the_regression(&browser, "secret-of-the-ops-team"),
        [5, 6]
    );
    browser.press(TICKET, &format!("PERF-7{ENTER}"));
    browser.await_text("Linked PERF-7 to the change of ops at r18, and so acknowledged it.");
    browser.await_text("acknowledged");

    assert_eq!(browser.errors(), json!([]));
    assert_has(&rig.expect(0, &["trends", "--project=db"]), "PERF-7");
}
