//! Following, cancelling, resuming, keeping and forgetting a bisection.

use nix::sys::signal::Signal;

use super::*;
use crate::rig::ONE_LANE;
use crate::support::{assert_has, eventually, processes_in, wait_until};

/// Writes a build whose sixth run notes `waits`, and goes on only once all gates are open.
fn stalls(rig: &Rig, build: Value) {
    let wait = r#"until [ -e "$RIG/open-all" ] || (($(cat "$RIG/started" | wc -l) < 5)); do
        echo > "$RIG/waits"; sleep 0.02; done"#;
    listed(rig, &format!("{wait}; {SLOW_FROM_13}"), build, json!({}));
}

fn await_stall(rig: &Rig) {
    wait_until("a step waits", || rig.path("waits").exists());
}

fn newest(rig: &Rig) -> Value {
    rig.json(0, &["bisect", "--list"])["bisections"][0].clone()
}

#[track_caller]
fn assert_resumes(rig: &Rig, id: &Value) {
    rig.open("all");
    let found = rig.json(0, &["bisect", "--resume", id.as_str().unwrap()]);
    assert_eq!(culprits(&found), ["r13"]);
    assert_eq!(found["runs"], rig.started(1).len(), "{found:#}");
}

#[test]
fn one_on_this_machine_is_resumed_after_ctrl_c_or_a_kill_and_repeats_no_run() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let rig = Rig::new();
        stalls(&rig, json!({}));
        let mut bisect = rig.spawn(&LISTED);
        await_stall(&rig);

        bisect.signal(signal);

        if bisect.exit().code().is_some() {
            assert_eq!(bisect.exit().code(), Some(3));
            assert_has(&bisect.output(), "perflane bisect --resume");
        }
        wait_until("no step runs", || processes_in(&rig.path("")) == 0);
        rig.write("other.yml", "{project: p, tasks: [{name: t, cmd: 'true'}]}");
        rig.expect(0, &["run", "other.yml"]);
        assert_eq!(newest(&rig)["status"], "cancelled");
        assert_resumes(&rig, &newest(&rig)["id"]);
    }
}

#[test]
fn one_on_a_fleet_outlasts_its_command_and_is_cancelled_and_resumed_by_id() {
    let Some(rig) = Rig::on_servers() else { return };
    let (dispatcher, _worker) = (rig.dispatcher(ONE_LANE, &[]), rig.worker(&["--permanent"]));
    let rig = rig.with("PERFLANE_URL", &dispatcher.url());
    stalls(&rig, json!({}));
    let mut bisect = rig.spawn(&LISTED);
    await_stall(&rig);
    bisect.await_log("run 5, at ");
    bisect.signal(Signal::SIGINT);
    assert_eq!(bisect.exit().code(), Some(3));
    let running = newest(&rig);
    assert_eq!(
        (&running["status"], &running["runs"]),
        (&json!("running"), &json!(5))
    );
    let id = running["id"].as_str().unwrap();
    let step = rig.json(0, &["status", id])["steps"][5]["build"].clone();

    rig.expect(0, &["cancel", id]);

    assert_eq!(rig.outcome(3, id)["status"], "cancelled");
    assert_eq!(
        rig.outcome(3, step.as_str().unwrap())["status"],
        "cancelled"
    );
    assert_resumes(&rig, &running["id"]);
}

#[test]
fn a_backup_holds_it_and_retention_removes_it() {
    let rig = Rig::new();
    listed(&rig, SLOW_FROM_13, json!({"files": ["list"]}), json!({}));
    let short = rig.json(0, &with(&LISTED, &["--budget=6"]));
    let id = short["id"].as_str().unwrap();
    rig.expect(0, &["backup", "saved"]);
    let artifacts = rig.path(".perflane/artifacts");
    let rig = rig
        .with("PERFLANE_STATE", "restored")
        .with("PERFLANE_ARTIFACTS", artifacts.to_str().unwrap());
    rig.expect(0, &["restore", "saved"]);
    let found = rig.json(0, &["bisect", "--resume", id, "--budget=40"]);
    assert_eq!(culprits(&found), ["r13"]);

    let _dispatcher = rig.dispatcher(
        &format!("{ONE_LANE}\nretention: {{builds: 1s, artifacts: 1s}}"),
        &[],
    );

    eventually("it is gone", || newest(&rig).is_null().then_some(()));
    let uploads = || {
        std::fs::read_dir(artifacts.join("uploads"))
            .into_iter()
            .flatten()
    };
    wait_until("its files are gone", || uploads().count() == 0);
}
