//! A pool that grows and shrinks by itself on this machine, and workers that are taken away.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, put};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::rig::{Rig, column};
use crate::support::{assert_has, wait_until};

pub(crate) fn workers(rig: &Rig) -> Vec<Value> {
    let fleet = rig.json(0, &["status"]);
    fleet["workers"].as_array().unwrap().clone()
}

/// Serves `routes` on a free port of loopback for as long as the runtime lives.
pub(crate) fn serve(routes: axum::Router) -> (tokio::runtime::Runtime, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async {
        axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
    });
    (runtime, url)
}

fn pid(worker: &Value) -> Pid {
    Pid::from_raw(worker["pid"].as_i64().unwrap() as i32)
}

fn grows_to_its_limit_and_back(rig: &Rig) {
    let lanes = "lanes: [{name: main}]\nworkers: {idle_timeout: 1s}\n\
                 scaling: {provider: process, max_workers: 3, drain_within: 1s}";
    let dispatcher = rig.dispatcher(lanes, &[]);
    assert!(workers(rig).is_empty());
    let tests = ["a", "b", "c", "d", "e", "f", "g", "h"];

    let id = rig.submit(&[&rig.gated_build("t", &tests)]);

    rig.started(3);
    let pool = workers(rig);
    assert_eq!(pool.len(), 3);
    assert!(pool.iter().all(|worker| worker["permanent"] == false));
    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1; 8]);
    let mut started = rig.started(8);
    started.sort();
    assert_eq!(started, tests);
    wait_until("the pool is empty", || workers(rig).is_empty());
    assert_eq!(dispatcher.log().matches("joined the fleet").count(), 3);
    for worker in pool
        .iter()
        .filter(|worker| worker["pid"] != dispatcher.pid())
    {
        wait_until("its process has ended", || kill(pid(worker), None).is_err());
    }
}

#[test]
fn a_backlog_takes_the_pool_from_0_to_its_limit_and_back() {
    let Some(rig) = Rig::on_servers() else { return };
    grows_to_its_limit_and_back(&rig);
}

#[test]
fn the_pool_scales_without_servers_too() {
    grows_to_its_limit_and_back(&Rig::new());
}

#[test]
fn a_worker_known_to_be_dead_loses_its_job_without_waiting_for_its_lock() {
    let Some(rig) = Rig::on_servers() else { return };
    let lanes = "lanes: [{name: main}]\nworkers: {lock_ttl: 1h, idle_timeout: 5s}\n\
                 scaling: {provider: process, max_workers: 1}";
    let mut dispatcher = rig.dispatcher(lanes, &[]);
    let id = rig.submit(&[&rig.gated_build("t", &["a"])]);
    rig.started(1);

    kill(pid(&workers(&rig)[0]), Signal::SIGKILL).unwrap();

    rig.started(2);
    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [2]);
    dispatcher.signal(Signal::SIGTERM);
    assert_eq!(dispatcher.exit().code(), Some(0));
}

#[test]
fn min_workers_stay_and_leave_with_their_dispatcher() {
    let Some(rig) = Rig::on_servers() else { return };
    let lanes = "lanes: [{name: main}]\nworkers: {idle_timeout: 100ms}\n\
                 scaling: {provider: process, min_workers: 2, max_workers: 4}";
    let mut dispatcher = rig.dispatcher(lanes, &["--workers", "1"]);
    wait_until("there are two", || workers(&rig).len() == 2);
    rig.open("all");
    rig.expect(0, &["submit", &rig.gated_build("t", &["a"]), "--wait"]);
    let pool = workers(&rig);
    let started: Vec<_> = pool.iter().filter(|w| w["permanent"] == false).collect();
    assert_eq!((pool.len(), started.len()), (2, 1));

    dispatcher.signal(Signal::SIGTERM);

    assert_eq!(dispatcher.exit().code(), Some(0));
    assert!(kill(pid(started[0]), None).is_err());
    assert_eq!(dispatcher.log().matches("joined the fleet").count(), 2);
}

#[test]
fn a_spot_notice_hands_work_back_at_no_cost_in_attempts() {
    let Some(rig) = Rig::on_servers() else { return };
    let (noticed, tokens) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicU32::new(0)),
    );
    let (notice, issued) = (noticed.clone(), tokens.clone());
    let token = move || async move { (issued.fetch_add(1, Ordering::SeqCst) + 1).to_string() };
    // The first token expires when the notice comes.
    let answer = move |Path(path): Path<String>, headers: HeaderMap| async move {
        let is_first = headers["x-aws-ec2-metadata-token"] == "1";
        match (path.as_str(), notice.load(Ordering::SeqCst)) {
            ("instance-id", _) => Ok("i-0123"),
            (_, true) if is_first => Err(StatusCode::UNAUTHORIZED),
            ("spot/instance-action", true) => Ok(r#"{"action": "terminate", "time": "noon"}"#),
            _ => Err(StatusCode::NOT_FOUND),
        }
    };
    let routes = axum::Router::new().route("/latest/api/token", put(token));
    let (_metadata, url) = serve(routes.route("/latest/meta-data/{*path}", get(answer)));
    let rig = rig.with("AWS_EC2_METADATA_SERVICE_ENDPOINT", &url);
    let _dispatcher = rig.dispatcher("lanes: [{name: main}]", &[]);
    let mut spot = rig.worker(&["--on-ec2"]);
    let id = rig.submit(&[&rig.gated_build("t", &["a"])]);
    rig.started(1);

    noticed.store(true, Ordering::SeqCst);

    assert_eq!(spot.exit().code(), Some(0));
    assert_has(&spot.log(), "EC2 will terminate this instance at noon");
    let asked = tokens.load(Ordering::SeqCst);
    rig.open("a");
    let _heir = rig.worker(&[]);
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1]);
    assert_eq!(tokens.load(Ordering::SeqCst), asked, "only --on-ec2 asks");
}

#[test]
#[cfg(not(feature = "aws"))]
fn a_binary_without_aws_says_how_to_get_it() {
    let rig = Rig::new();
    rig.write(
        "lanes.yml",
        "lanes: [{name: main}]\nscaling: {provider: asg, group: g, max_workers: 1}",
    );
    rig.write("bootstrap.yml", "infrastructure_provisioning: single");
    for command in [&["reap"][..], &["dispatcher"], &["dsi", "all"]] {
        assert_has(&rig.expect(2, command), "--features aws");
    }
}
