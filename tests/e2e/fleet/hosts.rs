//! When a worker keeps its hosts, and when it removes them.

use std::path::PathBuf;

use super::ONE_LANE;
use crate::rig::{Rig, column};
use crate::support::{assert_has, eventually, wait_until};

/// Submits a task on local hosts whose one test notes its home directory, then runs `cmd`.
fn submit(rig: &Rig, cmd: &str, timeout: &str) -> (String, PathBuf) {
    let note = rig.path("home");
    let _ = std::fs::remove_file(&note);
    let cmd = format!(
        "echo $HOME > {}; echo '>>> ops : 1 1'; {cmd}",
        note.display()
    );
    let task = serde_json::json!({
        "name": "t", "infrastructure_provisioning": "local", "mongodb_setup": null, "timeout": timeout,
        "test_control": {"run": [{"id": "a", "type": "shell", "cmd": cmd}]},
    });
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));
    let id = rig.submit(&["b.yml"]);
    let home = eventually("the test runs", || {
        Some(rig.read("home").strip_suffix('\n')?.into())
    });
    (id, home)
}

fn home_of(rig: &Rig, status: i32, cmd: &str) -> PathBuf {
    let (id, home) = submit(rig, cmd, "1h");
    rig.outcome(status, &id);
    home
}

#[test]
fn hosts_are_reset_between_uses_and_reuse_can_be_turned_off() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let once = "test ! -e ~/left && touch ~/left";
    assert_eq!(home_of(&rig, 0, once), home_of(&rig, 0, once));

    let rig = Rig::new();
    let lanes = format!("{ONE_LANE}\nworkers: {{reuse_hosts: false}}");
    let _dispatcher = rig.dispatcher(&lanes, &["--workers=1"]);
    assert_ne!(home_of(&rig, 0, once), home_of(&rig, 0, once));
}

#[test]
fn hosts_are_destroyed_after_a_failure() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);

    let broken = home_of(&rig, 1, "false");

    assert_ne!(home_of(&rig, 0, "true"), broken);
    assert!(!broken.exists());
}

#[test]
fn teardown_runs_after_a_timeout_and_after_a_cancel() {
    let rig = Rig::new();
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);

    let (id, home) = submit(&rig, "sleep 600", "1h");
    assert!(home.exists());
    rig.expect(0, &["cancel", &id]);
    rig.outcome(3, &id);
    wait_until("the cancelled task's hosts are gone", || !home.exists());

    let (id, home) = submit(&rig, "sleep 600", "8s");
    rig.outcome(1, &id);
    wait_until("the overdue task's hosts are gone", || !home.exists());
}

#[test]
fn results_and_logs_are_stored_before_teardown() {
    let rig = Rig::new();
    let lanes = format!("{ONE_LANE}\nworkers: {{reuse_hosts: false}}");
    let dispatcher = rig.dispatcher(&lanes, &["--workers=1"]);
    rig.write(".perflane/artifacts/builds", "a file in the way");

    let (id, home) = submit(&rig, "true", "1h");
    dispatcher.await_log("cannot use the artifacts");
    assert!(home.exists());
    std::fs::remove_file(rig.path(".perflane/artifacts/builds")).unwrap();

    wait_until("the hosts are gone", || !home.exists());
    assert_eq!(column(&rig.json(0, &["status", &id]), "status"), ["passed"]);
    assert_has(&rig.expect(0, &["fetch", &id, "out"]), "out");
    assert_has(&rig.read("out/perf.json"), "ops");
}
