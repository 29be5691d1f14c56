//! The logs of running tests, as the API gives them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use nix::sys::signal::Signal;
use perflane_fleet::store::{Kind, RedisStore, Store};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::rig::{GATED, ONE_LANE, Rig};
use crate::support::{eventually, wait_until};

const SECRET: &str = "planted-secret-4711";

/// Submits a test that prints a secret and a million numbers, and then waits. Returns what its log
/// should hold, and the address of its build.
fn submit(rig: &Rig, dispatcher: &str) -> (String, String) {
    let cmd = format!("echo {SECRET}; seq 1000000; {}", GATED.trim_matches('\''));
    let task = json!({"name": "t", "tests": ["a"], "cmd": cmd});
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));
    let numbers: String = (1..=1_000_000).map(|n| format!("{n}\n")).collect();
    let build = format!("{dispatcher}/api/v1/builds/{}", rig.submit(&["b.yml"]));
    (format!("REDACTED\n{numbers}"), build)
}

fn get(runtime: &Runtime, url: &str) -> Value {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    runtime
        .block_on(async { http.get(url).send().await?.json().await })
        .unwrap()
}

/// The address of the running log, once it has this many bytes.
fn await_log(runtime: &Runtime, build: &str, bytes: usize) -> String {
    eventually("the log has all its bytes", || {
        let logs = get(runtime, &format!("{build}/test-logs?task=t&test=a"));
        let live = &logs["running"][0]["live"];
        let url = format!(
            "{build}/live-logs/{}/{}",
            live["claim"].as_str()?,
            live["log"]
        );
        (live["bytes"] == bytes).then_some(url)
    })
}

fn read(runtime: &Runtime, log: &str, bytes: usize) -> String {
    let mut text = Vec::new();
    eventually("the whole log is read", || {
        let piece = get(runtime, &format!("{log}?offset={}", text.len()));
        text.extend(BASE64.decode(piece["data"].as_str()?).unwrap());
        (text.len() >= bytes).then_some(())
    });
    String::from_utf8(text).unwrap()
}

#[test]
fn a_log_passes_through_redis_masked_and_only_on_request_and_a_crash_leaves_none_of_it() {
    let Some(rig) = Rig::on_servers() else { return };
    let (dispatcher, runtime) = (rig.dispatcher(ONE_LANE, &[]), Runtime::new().unwrap());
    rig.write("secrets.yml", format!("key: {SECRET}"));
    let worker = rig.worker(&["--secrets=secrets.yml"]);
    let store = RedisStore::connect(rig.setting("REDIS_URL"), rig.setting("NAMESPACE"));
    let store = runtime.block_on(store).unwrap();
    let has_pieces = || {
        let names = runtime.block_on(store.names(Kind::Key)).unwrap();
        names.iter().any(|name| name.starts_with("live-log/"))
    };
    let (expected, build) = submit(&rig, &dispatcher.url());

    let log = await_log(&runtime, &build, expected.len());
    assert!(!has_pieces());
    assert!(read(&runtime, &log, expected.len()) == expected);

    wait_until("a piece is stored", || {
        get(&runtime, &log)["data"].is_string() && has_pieces()
    });
    worker.signal(Signal::SIGKILL);
    wait_until("the pieces are gone", || !has_pieces());
}

#[test]
fn the_embedded_state_passes_a_log_on_too() {
    let (rig, runtime) = (Rig::new(), Runtime::new().unwrap());
    rig.write("secrets.yml", format!("key: {SECRET}"));
    let dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1", "--secrets=secrets.yml"]);
    let (expected, build) = submit(&rig, &dispatcher.url());
    let log = await_log(&runtime, &build, expected.len());

    // Requests that cannot be met hold up neither a reader nor the test.
    get(&runtime, &format!("{log}?offset={}", u64::MAX));
    get(&runtime, &format!("{log}9"));
    assert!(read(&runtime, &log, expected.len()) == expected);
    rig.open("all");
    rig.outcome(0, build.rsplit('/').next().unwrap());
}
