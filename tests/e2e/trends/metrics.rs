use crate::rig::Rig;
use crate::support::{assert_has, eventually};

/// `/metrics`, once it has `line`.
fn scrape_until(url: &str, line: &str) -> String {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let scrape = || async { reqwest::get(format!("{url}/metrics")).await?.text().await };
    eventually(&format!("/metrics has `{line}`"), || {
        Some(runtime.block_on(scrape()).unwrap()).filter(|text| text.contains(line))
    })
}

#[test]
fn metrics_show_the_queue_and_count_what_has_ended_across_restarts() {
    let rig = Rig::new();
    let lanes = "lanes: [{name: main}, {name: held, paused: true}]";
    rig.write(
        "b.yml",
        "project: p\ntasks: [{name: t, cmd: $PERFLANE_TEST, tests: ['true', 'false']}]",
    );
    rig.write("lanes.yml", lanes);
    rig.expect(1, &["run", "b.yml"]);
    let dispatcher = rig.dispatcher(lanes, &["--workers=2"]);
    rig.expect(1, &["submit", "b.yml", "--wait"]);
    rig.submit(&["b.yml", "--lane=held"]);

    let text = scrape_until(&dispatcher.url(), "lane_queued_builds{lane=\"held\"} 1\n");

    for line in [
        "# TYPE perflane_builds_total counter",
        r#"perflane_builds_total{lane="main",status="failed"} 2"#,
        r#"perflane_tests_total{lane="main",status="passed"} 2"#,
        r#"perflane_retries_total{lane="held"} 0"#,
        r#"perflane_workers{state="draining"} 0"#,
        "perflane_scheduling 1",
        "perflane_scaling_min_workers 0",
    ] {
        assert_has(&text, &format!("{line}\n"));
    }
}
