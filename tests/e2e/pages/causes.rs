//! Culprits, differences and flame graphs in the pages.

use serde_json::json;

use super::browser::Browser;
use super::usable::assert_usable;
use crate::bisect::automatic::{LANES, submit_mainline};
use crate::explain::profiles::with_samples;
use crate::explain::{id, run};
use crate::rig::Rig;
use crate::support::{assert_has, installed, wait_until};

#[test]
fn a_build_shows_what_differs_with_its_flame_graph_and_telemetry() {
    let rig = Rig::new();
    let Some(browser) = Browser::start(&rig) else {
        return;
    };
    let builds = [100, 900].map(|sort| run(&rig, with_samples(500, sort), &["--profile"]));
    let dispatcher = rig.dispatcher(LANES, &[]);

    browser.open(&format!("{}/builds/{}", dispatcher.url(), id(&builds[1])));

    let text = browser.await_text("What differs");
    for part in ["sort<T>", "64.3% of samples", "Telemetry", "flame graph"] {
        assert_has(&text, part);
    }
    let width = "document.querySelector('#explanation img').naturalWidth";
    wait_until("the graph is drawn", || {
        browser.evaluate(width).as_u64() > Some(0)
    });
    assert_usable(&browser);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_change_shows_its_culprit_with_the_author_and_subject_as_text() {
    let rig = Rig::new();
    let Some((browser, _)) = Browser::start(&rig).zip(installed("git")) else {
        return;
    };
    let dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    rig.open("all");
    submit_mainline(&rig, "1h");

    browser.open(&format!("{}/trends", dispatcher.url()));

    let text = browser.await_text("Culprit: ");
    assert_has(&text, "\"Change <b>75</b>\", Author 75 <75@example.com>");
    assert_usable(&browser);
    assert_eq!(browser.errors(), json!([]));
}
