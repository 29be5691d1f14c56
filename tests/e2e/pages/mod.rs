//! The web pages, in a real browser.

mod browser;
mod causes;
mod pool;
mod results;

use serde_json::json;

use self::browser::{Browser, ENTER, LEFT};
use crate::rig::{GATED, Rig};
use crate::support::assert_has;
use crate::trends::{LANES, revisions, run_all};

const MARKUP: &str = "<script>window.ran = 1</script><img src=x>";

fn assert_fits_a_phone(browser: &Browser) {
    browser.set_width(360);
    let width = browser.evaluate("document.documentElement.scrollWidth");
    assert!(width.as_u64().unwrap() <= 360, "{width}");
    browser.set_width(1200);
}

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
    assert_fits_a_phone(&browser);
    browser.press(&format!("//a[text()='{id}']"), ENTER);
    browser.await_text("gated");
    rig.open("gated");
    browser.await_text("1 passed");
    browser.press("//table//a[contains(text(), '<script>')]", ENTER);

    browser.await_text("Log of");
    let text = browser.await_text(&format!("broke: {MARKUP}"));
    assert_has(&text, &format!("Log of {MARKUP}"));
    assert_fits_a_phone(&browser);
    let made = "[window.ran, document.querySelector('main :is(script, img, b)')]";
    assert_eq!(browser.evaluate(made), json!([null, null]));
    assert_eq!(browser.errors(), json!([]));
}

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
        browser.open(&url.replace("://", &format!("://any:{token}@")));
        browser.click("//nav/a[text()='Trends']");
        browser.await_text("r18");
        assert_fits_a_phone(browser);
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

    assert_fits_a_phone(&browser);
    assert_eq!(browser.errors(), json!([]));
    let listed = ["trends", "--project=db", "--token=secret-of-the-wall"];
    assert_has(&rig.expect(0, &listed), "PERF-7");
}
