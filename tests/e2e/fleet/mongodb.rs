//! Builds that benchmark a real MongoDB.

use nix::sys::signal::Signal;

use super::{ONE_LANE, QUICK_LOCKS};
use crate::rig::{GATED, Rig, column, shipped};
use crate::support::{assert_has, installed, processes_in, wait_until};

#[test]
fn a_replica_set_is_benchmarked_fetched_and_run_again_by_hand() {
    let (Some(rig), Some(_)) = (Rig::on_servers(), installed("mongod")) else {
        return;
    };
    let _dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let _worker = rig.worker(&[]);

    let id = rig.submit(&[&shipped("configurations/builds/mongodb-replica.yml")]);

    let tests = column(&rig.outcome(0, &id), "name");
    let table = rig.expect(0, &["status", &id]);
    assert_has(&table, "ops_per_sec");
    assert_has(&table, "latency");
    rig.expect(0, &["fetch", &id, "fleet"]);
    let last = tests.last().unwrap().as_str().unwrap();
    for member in 0..3 {
        assert_has(
            &rig.read(&format!("fleet/reports/{last}/mongod.{member}/mongod.log")),
            "REPL",
        );
    }
    assert_has(&rig.read("fleet/perf.json"), "ops_per_sec");

    rig.expect(0, &["fetch", &id, "local", "--local"]);
    assert_eq!(
        column(&rig.json(0, &["dsi", "all", "-D", "local"]), "name"),
        tests
    );
    for path in ["mongodb_setup.mongod_config_file", "test_control.run.0.cmd"] {
        let resolved = |dir| rig.expect(0, &["dsi", "get", path, "-D", dir]);
        assert_eq!(resolved("local"), resolved("fleet"));
    }
}

#[test]
fn a_killed_worker_leaves_no_mongod_for_the_next_job_to_meet() {
    let (Some(rig), Some(_)) = (Rig::on_servers(), installed("mongod")) else {
        return;
    };
    let _dispatcher = rig.dispatcher(QUICK_LOCKS, &[]);
    let doomed = rig.worker(&[]);
    rig.write(
        "b.yml",
        format!(
            "
project: p
tasks:
  - name: t
    infrastructure_provisioning: local-single
    mongodb_setup: standalone
    setup: perflane load load -P a -p recordcount=10
    cmd: {GATED}
    tests: [a, b]"
        ),
    );
    let id = rig.submit(&["b.yml"]);
    rig.started(1);
    assert!(processes_in(&rig.path(".perflane")) >= 2);

    doomed.signal(Signal::SIGKILL);

    wait_until("its mongod has ended", || {
        processes_in(&rig.path(".perflane")) == 0
    });
    rig.open("all");
    let _heir = rig.worker(&[]);
    let build = rig.outcome(0, &id);
    assert_eq!(column(&build, "attempts"), [2, 1]);
    assert!(!build["archives"][0].is_null());
}

#[test]
fn a_plain_test_that_leaves_its_server_frozen_fails_alone() {
    let Some(_) = installed("mongod") else { return };
    let rig = Rig::new();
    rig.write(
        "b.yml",
        r#"
project: p
tasks:
  - name: t
    infrastructure_provisioning: local-single
    mongodb_setup: standalone
    tests: [freeze, next]
    cmd: |
      [ "$PERFLANE_TEST" = next ] || kill -STOP $(find "$RIG/.perflane" -name mongod.lock -exec cat {} +)"#,
    );

    let build = rig.json(1, &["run", "b.yml"]);

    assert_eq!(column(&build, "status"), ["failed", "passed"]);
    assert_has(
        build["tests"][0]["message"].as_str().unwrap(),
        "did not answer",
    );
    assert_eq!(processes_in(&rig.path("")), 0);
}

#[test]
fn two_workers_on_one_machine_do_not_collide_and_keep_their_secrets() {
    let Some(_) = installed("mongod") else { return };
    let rig = Rig::new();
    rig.write("secrets.yml", "key: planted-secret-4711");
    let task = |name: &str| {
        let meet =
            format!("touch $RIG/{name}; until [ -e $RIG/one -a -e $RIG/two ]; do sleep 0.05; done");
        let cmd = format!(
            "{meet}; echo ${{runtime_secret.key}}; perflane load load -P a -p recordcount=10"
        );
        serde_json::json!({
            "name": name,
            "infrastructure_provisioning": "local-single",
            "mongodb_setup": "standalone",
            "test_control": {"run": [{"id": "load", "type": "load", "cmd": cmd}]},
        })
    };
    rig.write(
        "b.yml",
        format!("project: p\ntasks: [{}, {}]", task("one"), task("two")),
    );

    let build = rig.json(0, &["run", "b.yml", "--workers=2", "--secrets=secrets.yml"]);

    assert_eq!(processes_in(&rig.path("")), 0);
    rig.expect(0, &["fetch", build["id"].as_str().unwrap(), "got"]);
    assert_has(
        &rig.read("got/two/reports/load/test_output.log"),
        "[INSERT], Return=OK, 10",
    );
    let mut search = std::process::Command::new("grep");
    search
        .args(["-r", "planted-secret", "got", ".perflane"])
        .current_dir(rig.path(""));
    crate::support::expect(1, &search.output().unwrap());
}
