use std::sync::{Arc, Mutex};

use axum::routing::post;
use axum::{Json, Router};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{LANES, build_file, each, revisions, run_all, trends};
use crate::rig::Rig;
use crate::support::{assert_has, eventually};

#[test]
fn thirty_builds_in_any_order_end_in_one_regression_whose_triage_survives_new_data() {
    let rig = Rig::new();
    run_all(&rig, &revisions(&rig, (0..30).map(|n| n * 7 % 30)));
    run_all(&rig, &[build_file(&rig, 12, 5, "kind: patch")]);

    let found = trends(&rig);
    let in_order: Vec<_> = (0..30).map(|number| format!("r{number}")).collect();
    assert_eq!(each(&found["series"][0]["points"], "revision"), in_order);
    assert_eq!(found["series"][0]["points"][12]["values"], json!([1007.0]));
    assert_eq!(each(&found["changes"], "revision"), ["r18"]);
    let change = &found["changes"][0];
    assert_eq!(
        (&change["regression"], &change["state"]),
        (&json!(true), &json!("open"))
    );
    assert_eq!(change["percent"].as_f64().unwrap().round(), -20.0);
    assert_has(&rig.expect(0, &["trends", "--project", "db"]), "r17..r18");

    let id = change["id"].as_str().unwrap();
    rig.expect(0, &["trends", "link", id, "--ticket", "PERF-7"]);
    run_all(&rig, &revisions(&rig, 30..33));
    let changes = &trends(&rig)["changes"];
    assert_eq!(each(changes, "id"), [id]);
    assert_eq!(each(changes, "ticket"), ["PERF-7"]);
    assert_eq!(each(changes, "state"), ["acknowledged"]);
    assert_has(&rig.expect(0, &["trends", "dismiss", id]), "dismissed");
    assert_has(&rig.expect(2, &["trends", "dismiss", "0-0"]), "no change");
    assert_has(&rig.expect(2, &["trends", "--project", "x"]), "project `x`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_regression_is_announced_once() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let ear = Arc::clone(&heard);
    let hear = move |Json(body): Json<Value>| {
        ear.lock().unwrap().push(body);
        async {}
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(hear))).into_future());
    let rig = Rig::new();
    let notify = format!("notify: {{hosts: ['{address}'], regressions: 'http://{address}/'}}");
    let _dispatcher = rig.dispatcher(&format!("{LANES}\n{notify}"), &["--workers=1"]);
    let mut files = revisions(&rig, 12..24);
    files.extend((24..27).map(|number| build_file(&rig, number, 400, "")));

    for file in files {
        rig.submit(&[&file, "--wait"]);
    }

    let mut named = eventually("the second regression is announced", || {
        let heard = heard.lock().unwrap();
        let named = heard
            .iter()
            .flat_map(|n| each(&n["regressions"], "revision"));
        Some(named.collect::<Vec<_>>()).filter(|named| named.contains(&json!("r24")))
    });
    named.sort_by_key(Value::to_string);
    assert_eq!(named, ["r18", "r24"]);
}

#[test]
fn each_result_is_recorded_once_though_leaders_are_killed() {
    let Some(rig) = Rig::on_servers() else { return };
    let lanes = format!("{LANES}\nworkers: {{lock_ttl: 2s, attempts: 20}}");
    let (mut dispatcher, _worker) = (rig.dispatcher(&lanes, &[]), rig.worker(&["--permanent"]));

    for files in revisions(&rig, 0..9).chunks(3) {
        let ids: Vec<_> = files.iter().map(|file| rig.submit(&[file])).collect();
        rig.outcome(0, &ids[0]);
        dispatcher.signal(Signal::SIGKILL);
        dispatcher.exit();
        dispatcher = rig.dispatcher(&lanes, &[]);
        ids.iter().for_each(|id| drop(rig.outcome(0, id)));
    }

    for points in each(&trends(&rig)["series"], "points") {
        let runs = each(&points, "values");
        let runs: Vec<_> = runs.iter().map(|v| v.as_array().unwrap().len()).collect();
        assert_eq!(runs, [1; 9]);
    }
}
