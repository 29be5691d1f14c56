//! What the pages say about units, doubtful results and builds that do not count.

use serde_json::json;

use super::browser::Browser;
use crate::rig::Rig;
use crate::support::assert_has;
use crate::trends::LANES;

#[test]
fn a_build_shows_its_warnings_and_missing_metrics_and_a_series_can_be_empty() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let run = |reads: &str, flag: &str| {
        let cmd = format!("echo '>>> lag : 5 ms'; echo '>>> reads : {reads}'");
        let file = json!({"project": "db", "tasks": [{"name": "t", "cmd": cmd}]});
        rig.write("b.yml", file.to_string());
        let build = rig.json(0, &["run", "b.yml", flag]);
        build["id"].as_str().unwrap().to_owned()
    };
    let mainline = run("1520", "--kind=mainline");
    let patch = run("1,520", "--kind=patch");
    let dispatcher = rig.dispatcher(LANES, &[]);

    browser.open(&format!("{}/builds/{patch}", dispatcher.url()));
    let text = browser.await_text("Missing metrics");
    assert_has(&text, "reads : 1,520");
    assert_has(&text, "ms · lower is better");
    browser.click("//*[@id='metrics']//a[text()='lag']");
    browser.await_text("5 ms at");

    rig.expect(0, &["trends", "exclude", &mainline]);
    browser.await_text("No build counts in this series.");
    browser.click("//nav/a[text()='Trends']");
    browser.await_text("reads");
    assert_eq!(browser.errors(), json!([]));
}
