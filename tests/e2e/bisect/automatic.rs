//! Regressions that a fleet bisects by itself.

use nix::sys::signal::Signal;

use super::*;
use crate::intake::fakes::Receiver;
use crate::support::{assert_has, eventually, installed};

pub(crate) const LANES: &str = "lanes: [{name: main}, {name: spare}]";
pub(crate) const SLOW: usize = 75;

/// Submits every eighth of 105 commits. Steps note themselves in `steps`, and wait for their gates.
pub(crate) fn submit_mainline(rig: &Rig, daily_budget: &str) -> Vec<String> {
    let hashes = history(rig, 105, "level", |n| {
        if n < SLOW { "1000" } else { "800" }.to_owned()
    });
    let script = r#"level=$(cat "$PERFLANE_BINARY")
        if grep -qx 'kind: patch' runtime.yml; then
            echo "$PERFLANE_BUILD" >> "$RIG/steps"
            until [ -e "$RIG/open-$PERFLANE_BUILD" -o -e "$RIG/open-all" ]; do sleep 0.02; done
        fi"#;
    let build = json!({
        "kind": "mainline",
        "lane": "main",
        "build": r#"git -C "$RIG" show "$PERFLANE_REVISION:level" > "$PERFLANE_BINARY""#,
        "bisect": {"lane": "spare", "repository": rig.path(""), "daily_budget": daily_budget},
    });
    listed(rig, script, build, json!({}));
    for number in (0..105).step_by(8) {
        let order = format!("--order={number}");
        rig.submit(&["b.yml", "--revision", &hashes[number], &order]);
    }
    hashes
}

fn step(rig: &Rig, index: usize) -> String {
    eventually("a step has started", || {
        Some(rig.read("steps").lines().nth(index)?.to_owned())
    })
}

fn bisection_once(rig: &Rig, condition: impl Fn(&Value) -> bool) -> Value {
    eventually("the change's bisection is as expected", || {
        let output = rig.command(&["trends", "--project=p", "--json"]).output();
        let trends: Value = serde_json::from_slice(&output.unwrap().stdout).ok()?;
        Some(trends["changes"][0]["bisection"].clone()).filter(&condition)
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_culprit_is_named_though_the_leader_and_a_worker_die_and_other_builds_go_first() {
    let Some((rig, _)) = Rig::on_servers().zip(installed("git")) else {
        return;
    };
    let receiver = Receiver::start(&[200], "/").await;
    let (url, host) = (&receiver.url, receiver.url.trim_start_matches("http://"));
    let lanes = format!(
        "{LANES}\nworkers: {{lock_ttl: 4s, attempts: 20}}\n\
         notify: {{hosts: ['{host}'], regressions: '{url}'}}"
    );
    let leader = rig.dispatcher(&lanes, &[]);
    leader.await_log("this dispatcher leads");
    let standby = rig.dispatcher(&lanes, &[]);
    let rig = rig.with("PERFLANE_URL", &standby.url());
    let hashes = submit_mainline(&rig, "1h");
    let worker = rig.worker(&["--permanent"]);

    let first = step(&rig, 0);
    assert_eq!(rig.started(1).len(), 14, "all of mainline goes first");
    let cmd = r#"echo other >> "$RIG/steps""#;
    rig.write(
        "other.yml",
        json!({"project": "q", "lane": "main", "tasks": [{"name": "t", "cmd": cmd}]}).to_string(),
    );
    rig.submit(&["other.yml"]);
    rig.open(&first);
    assert_eq!(step(&rig, 1), "other");
    assert_eq!(rig.json(0, &["status", &step(&rig, 2)])["lane"], "spare");
    leader.signal(Signal::SIGKILL);
    worker.signal(Signal::SIGKILL);
    let _worker = rig.worker(&["--permanent"]);
    rig.open("all");

    let found = bisection_once(&rig, |bisection| bisection["status"] != "running");
    assert_eq!(culprits(&found), [&hashes[SLOW]], "{found:#}");
    let heard = eventually("the culprit is announced", || {
        let mut bodies = receiver.calls(2).into_iter().map(|call| call.body);
        bodies.find(|body| body.contains(r#""event":"bisection""#))
    });
    assert_has(&heard, "Author 75 <75@example.com>");
    assert_has(&heard, "Change <b>75</b>");
}

#[test]
fn it_waits_once_the_day_s_budget_is_spent() {
    if installed("git").is_none() {
        return;
    }
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    rig.open("all");

    submit_mainline(&rig, "1ms");

    bisection_once(&rig, |one| {
        one["text"].to_string().contains("`daily_budget` is spent")
    });
    assert_eq!(rig.read("steps"), "");
}

#[test]
fn a_lane_that_the_fleet_lacks_is_refused_with_its_line() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(LANES, &[]);
    let policy = "bisect:\n  repository: r\n  daily_budget: 1h\n  lane: spear";
    rig.write(
        "b.yml",
        format!("project: p\nkind: mainline\n{policy}\ntasks: [{{name: t, cmd: 'true'}}]"),
    );

    let refusal = rig.expect(2, &["submit", "b.yml"]);

    assert_has(&refusal, "b.yml:6");
    assert_has(&refusal, "spare");
}
