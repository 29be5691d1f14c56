//! Finding a regression, and what people can say of it.

use serde_json::json;

use super::browser::{Browser, ENTER, LEFT};
use super::usable::assert_usable;
use crate::rig::Rig;
use crate::support::assert_has;
use crate::trends::{LANES, revisions, run_all};

#[test]
fn the_fleet_leads_to_a_change_point_which_only_an_admin_can_triage() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    run_all(&rig, &revisions(&rig, [3, 14, 15, 16, 17, 18, 19, 20, 21]));
    let tokens = "tokens:\n- {name: wall, role: read, token: secret-of-the-wall}\n\
                  - {name: ops, role: admin, token: secret-of-the-ops-team}";
    rig.write("tokens.yml", tokens);
    let dispatcher = rig.dispatcher(LANES, &["--tokens=tokens.yml"]);
    let url = dispatcher.url();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for path in ["/", "/trends", "/metrics", "/api/v1/timeline"] {
        let response = runtime.block_on(reqwest::get(format!("{url}{path}")));
        assert_eq!(response.unwrap().status(), 401);
    }
    let link_a_ticket = |browser: &Browser, token: &str| {
        browser.open_with_token(&url, token);
        browser.click("//nav/a[text()='Trends']");
        browser.await_text("r18");
        assert_usable(browser);
        browser.click("//*[@id='regressions']//td/a");
        browser.await_text("v1.0");
        browser.press("//input[@name='ticket']", &format!("PERF-7{ENTER}"));
    };

    link_a_ticket(&browser, "secret-of-the-wall");
    browser.await_text("role admin");
    drop(browser);
    let other = Rig::new();
    let browser = Browser::start(&other).unwrap();
    link_a_ticket(&browser, "secret-of-the-ops-team");
    browser.await_text("acknowledged");
    browser.press("//*[@class='chart']", LEFT);
    browser.await_text("r20");

    assert_usable(&browser);
    assert_eq!(browser.errors(), json!([]));
    let listed = ["trends", "--project=db", "--token=secret-of-the-wall"];
    assert_has(&rig.expect(0, &listed), "PERF-7");
}
