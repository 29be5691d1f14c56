//! What the pages say about units, doubtful results, builds that do not count, pairs and machines.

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

#[test]
fn a_paired_build_shows_intervals_and_pairs_and_a_change_shows_its_machines() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    crate::paired::build(&rig, json!({"cmd": crate::paired::OPS}));
    let build = rig.json(0, &["run", "b.yml", "--revision=900", "--against=1000"]);
    crate::trends::machines::move_to_a_slower_machine(&rig);
    let dispatcher = rig.dispatcher(LANES, &[]);

    browser.open(&format!(
        "{}/builds/{}",
        dispatcher.url(),
        build["id"].as_str().unwrap()
    ));
    let text = browser.await_text("against 1000, in pairs");
    let row = &build["comparison"]["metrics"][0];
    let [low, high] = [0, 1].map(|end| -row["interval"][end].as_f64().unwrap());
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_has(
        &words,
        &format!("−{low:.1}% to −{high:.1}% {} slower", row["pairs"]),
    );

    browser.click("//nav/a[text()='Trends']");
    assert_has(
        &browser.await_text("The machine changed too, from large"),
        "r10..r20 made",
    );
    assert_eq!(browser.errors(), json!([]));
}
