//! The graph of a series: a held point, zoom, overlays, spread, machines and excluded points.

use serde_json::{Value, json};

use super::MARKUP;
use super::browser::{Browser, LEFT};
use super::history::{Site, await_setting, button, level, metric, trace};
use super::usable::{assert_text_stayed_text, assert_usable};
use crate::support::assert_has;
use crate::trends::revisions;

const CHART: &str = "//*[@class='chart']";

fn mouse(kind: &str) -> Value {
    json!({"type": kind, "button": 0})
}

fn move_by(x: i32, y: i32) -> Value {
    json!({"type": "pointerMove", "origin": "pointer", "x": x, "y": y, "duration": 50})
}

/// Waits until the graph shows the points at these places, and those between them.
fn await_view(browser: &Browser, first: u32, last: u32) {
    let range = "document.querySelector('#plot').layout.xaxis.range";
    browser.await_true(&format!(
        "{range}[0] + 0.5 === {first} && {range}[1] - 0.5 === {last}"
    ));
}

fn readout(browser: &Browser) -> String {
    let text = browser.evaluate("document.querySelector('#readout').innerText");
    text.as_str().unwrap().to_owned()
}

/// Runs `r14` to `r17` on one kind of machine and `r18` to `r22` on another. Gives their builds.
fn run_on_two_machines(site: &Site) -> Vec<String> {
    let (rig, mut builds) = (&site.rig, Vec::new());
    for (machine, numbers) in [("large", 14..18), (MARKUP, 18..23)] {
        let mut worker = rig.command(&["worker", "--permanent"]);
        let _worker = rig.spawn_command(worker.env("PERFLANE_INSTANCE_TYPE", machine));
        let ids = Vec::from_iter(revisions(rig, numbers).iter().map(|f| rig.submit(&[f])));
        ids.iter().for_each(|id| drop(rig.outcome(0, id)));
        builds.extend(ids);
    }
    builds
}

#[test]
fn a_click_holds_a_point_on_the_way_to_its_build_and_a_new_machine_is_marked() {
    let Some(site) = Site::start() else {
        return;
    };
    let (browser, builds) = (&site.browser, run_on_two_machines(&site));
    site.open(&format!("/trends/{}", site.series("ops")));
    assert_eq!(trace(browser, "machines")["x"], json!([3.5]));

    let click = [mouse("pointerDown"), mouse("pointerUp")];
    browser.use_mouse(
        CHART,
        &[&click[..], &[move_by(-300, 60), move_by(-100, 60)]].concat(),
    );

    await_setting(browser, "point", Some("r18"));
    assert_has(&readout(browser), "The machine changed here, from large");
    assert_has(&readout(browser), MARKUP);
    assert_text_stayed_text(browser);
    browser.use_mouse("//*[@id='readout']//a", &click);
    browser.await_true(&format!("location.pathname === '/builds/{}'", builds[4]));
    browser.evaluate("history.back()");
    browser.await_text("held");
    browser.press(CHART, LEFT);
    await_setting(browser, "point", Some("r17"));
    assert_has(&readout(browser), &builds[3]);
    browser.click(&button("readout", "Let go"));
    await_setting(browser, "point", None);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn a_point_is_excluded_after_a_question_stays_visible_and_is_included_again() {
    let Some(site) = Site::start() else {
        return;
    };
    let (browser, builds) = (&site.browser, run_on_two_machines(&site));
    let id = site.series("ops");
    let stored = || site.api(&format!("/trends/series/{id}"), None);
    site.open(&format!("/trends/{id}?point=r16"));

    browser.click(&button("readout", "Exclude point"));
    assert_has(&browser.confirm(), &builds[2]);

    browser.await_text(&format!("Excluded build {}.", builds[2]));
    assert_eq!(trace(browser, "excluded"), json!({"x": [2], "y": [1002]}));
    let counted = trace(browser, &format!("series {id}"));
    assert_eq!(counted["x"], json!([0, 1, 3, 4, 5, 6, 7, 8]));
    assert_eq!(stored()["excluded"][0]["build"], builds[2]);
    assert_usable(browser);
    browser.click(&button("readout", "Include"));
    browser.await_text("counts again, in 2 series.");
    assert_eq!(stored()["point_count"], 9);
    assert_has(&readout(browser), "1,002 at r16");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn the_mouse_the_buttons_and_the_keys_zoom_and_the_address_keeps_the_view() {
    let Some(site) = Site::start() else {
        return;
    };
    let browser = &site.browser;
    site.import("db", 0..400, |n| {
        vec![metric("ops", level(n, 300), "ops/s")]
    });
    let page = format!("/trends/{}", site.series("ops"));
    site.open(&page);
    await_view(browser, 150, 399);

    browser.click(&button("graph", "+"));
    await_view(browser, 213, 337);
    await_setting(browser, "to", Some("r337"));
    site.import("db", 400..401, |n| {
        vec![metric("ops", level(n, 300), "ops/s")]
    });
    browser.await_text("125 of 401 revisions");
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    await_view(browser, 213, 337);
    browser.press(CHART, "-");
    await_view(browser, 151, 400);
    browser.click(&button("graph", "All"));
    await_view(browser, 0, 400);

    let drag = [
        mouse("pointerDown"),
        move_by(100, 0),
        move_by(100, 0),
        mouse("pointerUp"),
    ];
    browser.use_mouse(CHART, &drag);
    browser.await_true("/from=r(19|20).&to=r2[67].$/.test(location.search)");
    browser.press(CHART, "0");
    await_view(browser, 151, 400);
    browser.await_true("location.search === ''");

    site.open(&format!("{page}?point=r20"));
    await_view(browser, 10, 400);
    assert_has(&readout(browser), "held 1,008 ops/s at r20");
    site.open(&format!("{page}?point=r999&last=50"));
    await_view(browser, 351, 400);
    assert_has(&readout(browser), "This series has no point at r999.");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn other_series_are_overlaid_by_revision_and_other_units_in_percent() {
    let Some(site) = Site::start() else {
        return;
    };
    let browser = &site.browser;
    let runs = |_| Vec::from([90, 100, 120].map(|value| metric("ops", value, "ops/s")));
    site.import("db", 0..8, runs);
    site.import("db", [2, 5, 9].into_iter(), |n| {
        vec![
            metric("reads", 110, "ops/s"),
            metric("lag", if n == 2 { 2 } else { 4 }, "ms"),
        ]
    });
    let [ops, reads, lag] = ["ops+100", "reads", "lag"].map(|search| site.series(search));
    site.open(&format!("/trends/{ops}"));
    let band = trace(browser, "spread")["y"].take();
    assert_eq!([&band[0], &band[15]], [120, 90]);
    assert_has(&readout(browser), "median of 3 runs from 90 to 120");
    let overlay = |name: &str| {
        browser.press(
            "//*[@id='overlays']//input",
            &format!("\u{e009}a\u{e000}{name}"),
        );
        browser.await_true("document.querySelectorAll('.offers button').length === 1");
        browser.click(&format!("//*[@class='offers']/button[strong='{name}']"));
    };

    overlay("reads");
    let drawn = trace(browser, &format!("series {reads}"));
    assert_eq!(drawn, json!({"x": [2, 5], "y": [110, 110]}));
    browser.await_text("1 point not drawn");
    overlay("lag");
    await_setting(browser, "with", Some(&format!("{reads},{lag}")));

    browser.open(browser.evaluate("location.href").as_str().unwrap());
    assert_eq!(
        trace(browser, &format!("series {lag}"))["y"],
        json!([-50, 0])
    );
    assert_has(&browser.await_text("Their units differ"), "0% is 4 ms");
    assert_usable(browser);
    browser.click("//*[@id='overlays']//li[.//a='lag']/button");
    await_setting(browser, "with", Some(&reads));
    browser.await_text("Higher is better");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
fn users_text_stays_text_in_the_labels_of_the_graph() {
    const TEXT: &str = "<b>&lt;%{x}";
    let Some(site) = Site::start() else {
        return;
    };
    let browser = &site.browser;
    let run = |n| {
        let metrics = [
            metric(MARKUP, level(n, 8), TEXT),
            metric("<a href=x>a</a>", 900, TEXT),
        ];
        let tag = (n == 2).then_some("v<br><i>&amp;</i>");
        json!({"revision": format!("<b>{n}</b>"), "order": n, "tag": tag, "metrics": metrics})
    };
    let import = json!({"project": "db", "task": MARKUP, "runs": Vec::from_iter((0..13).map(run))});
    site.api("/trends/imports", Some(import));
    let (id, other) = (site.series("regression"), site.series("href"));
    site.api(
        &format!("/trends/changes/{id}-1"),
        Some(json!({"ticket": TEXT})),
    );

    site.open(&format!("/trends/{id}?with={other}"));
    trace(browser, "steps");
    browser
        .evaluate("Plotly.Fx.hover('plot', [{pointNumber: 0, curveNumber: plot.data.length - 2}])");

    let labels = "[...document.querySelectorAll('#plot text')].map((e) => e.textContent).join('|')";
    let hovered = format!("<a href=x>a</a>900 {TEXT} at <b>0</b>");
    for label in [
        "<b>0</b>|",
        &format!("% {TEXT}|"),
        "|v<br><i>&amp;</i>",
        &hovered,
    ] {
        browser.await_true(&format!("{labels}.includes({})", json!(label)));
    }
    let styled = "document.querySelectorAll('#plot :is(a, tspan:not(.line))').length";
    assert_eq!(browser.evaluate(styled), 0);
    assert_text_stayed_text(browser);
    assert_eq!(browser.errors(), json!([]));
}
