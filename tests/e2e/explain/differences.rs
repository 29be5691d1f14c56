//! Settings, versions and servers' figures that differ.

use super::*;
use crate::support::{assert_has, installed};

#[test]
fn a_worse_setting_of_postgresql_comes_first() {
    if installed("postgres").and(installed("pgbench")).is_none() {
        return;
    }
    let rig = Rig::new();
    let build = |options: &str| {
        let task = json!({
            "infrastructure_provisioning": "one-server",
            "service_setup": "postgresql",
            "test_control": "pgbench",
            "overrides": {"test_control": {"seconds": 1, "scale": 1}, "service_setup": {"options": options}},
        });
        run(&rig, task, &[])
    };
    let (good, bad) = (
        build("-c shared_buffers=128MB"),
        build("-c shared_buffers=256kB"),
    );

    let found = differences(&rig, &[&bad, &good], None);

    assert_has(
        &found[0],
        "service_setup.options: -c shared_buffers=128MB -> -c shared_buffers=256kB",
    );
    assert_eq!(
        differences(&rig, &[&bad], Some("setting")).len(),
        1,
        "{found:#?}"
    );
    assert_has(&bad["tests"][0]["versions"].to_string(), "PostgreSQL");
}

#[test]
fn the_figures_of_mongodb_that_moved_are_listed() {
    if installed("mongod").is_none() {
        return;
    }
    let rig = Rig::new();
    let build = |share: &str| {
        let load = "perflane load load -p recordcount=20 -p mongodb.database=ycsb";
        let work = format!(
            "{} -p operationcount=2000000000 -p maxexecutiontime=3 {share}",
            load.replace("load load", "load run")
        );
        let often = json!({"diagnosticDataCollectionPeriodMillis": 100, "diagnosticDataCollectionSamplesPerChunk": 5});
        let task = json!({
            "infrastructure_provisioning": "local-single",
            "mongodb_setup": "standalone",
            "test_control": {"run": [{"id": "a", "type": "load", "cmd": format!("{load} >/dev/null && {work}")}]},
            "overrides": {"mongodb_setup": {"mongod_config_file": {"setParameter": often}}},
        });
        run(&rig, task, &[])
    };
    let reads = build("-p readproportion=1 -p updateproportion=0");
    let updates = build("-p readproportion=0 -p updateproportion=1");

    let found = differences(&rig, &[&updates, &reads], Some("ftdc"));

    assert_has(&found.join("\n"), "opcounters.update");
    assert_has(&updates["tests"][0]["versions"].to_string(), "8.");
}

#[test]
fn commands_variables_files_and_versions_are_compared() {
    let rig = Rig::new();
    let build = |version: &str, threads: &str| {
        rig.write("server.conf", format!("port = 1\ncache = {version}GB\n"));
        let service = json!({"id": "db", "start": "exec sleep 600", "ready": "true", "version": "cat \"$RIG/version\""});
        rig.write("version", version);
        let task = json!({
            "name": "t", "cmd": "true", "env": {"THREADS": threads, "RIG": rig.path("")},
            "infrastructure_provisioning": "local-single", "service_setup": {"services": [service]},
        });
        rig.write(
            "b.yml",
            json!({"project": "p", "files": ["server.conf"], "tasks": [task]}).to_string(),
        );
        rig.json(0, &["run", "b.yml"])
    };
    let first = build("1", "4");
    assert_has(&rig.expect(2, &["explain", id(&first)]), "name one");
    let second = build("2", "8");

    let found = differences(&rig, &[&second], None).join("\n");

    for part in [
        "THREADS: 4 -> 8",
        "cache = 1GB -> cache = 2GB",
        "db: 1 -> 2",
    ] {
        assert_has(&found, part);
    }
    assert_eq!(
        differences(&rig, &[&second, &second], Some("setting")),
        [""; 0]
    );
    assert_has(
        &rig.expect(2, &["explain", id(&second), "--test=nope"]),
        "no test `nope`",
    );
}

#[test]
fn a_paired_build_is_explained_against_its_base() {
    let rig = Rig::new();
    let flags = ["--set=cache=1", "--against-set=cache=8", "--max-pairs=2"];
    let build = run(
        &rig,
        json!({"cmd": "cat runtime.yml; echo '>>> ops : 5'"}),
        &flags,
    );

    assert_eq!(
        differences(&rig, &[&build], Some("setting")),
        ["runtime.cache: 8 -> 1"]
    );
}
