//! The library's set-ups and tests on hosts that are reached through a real sshd.

use super::*;
use crate::sshd::Sshd;

/// Runs every stage of `modules` on fresh hosts, which must pass and leave no process behind.
fn passes(groups: &[(&str, usize)], modules: &str) -> Option<(Task, Value)> {
    installed("mongod")?;
    let groups = [groups, &[("workload_client", 1)]].concat();
    let sshd = Sshd::start(groups.iter().map(|group| group.1).sum())?;
    let hosts = sshd.hosts_file(&groups).replace('\n', "\n  ");
    let task = Task::new(&format!(
        "infrastructure_provisioning:\n  provider: static\n  numactl_prefix: ''\n  {hosts}\n{modules}"
    ));
    let results = task.all(0);
    wait_until("no process is left", || sshd.processes_at_home().is_empty());
    Some((task, results))
}

const SHORT: &str =
    "test_control: load.short\noverrides: {test_control: {seconds: 1, records: 200}}\n";

#[test]
fn a_sharded_cluster_spreads_the_load() {
    let groups = [("mongod", 2), ("configsvr", 1), ("mongos", 1)];
    let Some((task, results)) = passes(&groups, &format!("mongodb_setup: sharded\n{SHORT}")) else {
        return;
    };
    assert!(metric(&results, 1, "ops_per_sec") > 0.0);
    let validated = files_under(
        &task.path("reports/read50_update50/db-correctness/validate-indexes-and-collections"),
    );
    assert_eq!(validated.len(), 2);
    for shard in validated {
        assert_has(
            &fs::read_to_string(shard).unwrap(),
            "ycsb.usertable is valid",
        );
    }
    assert!(task.path("reports/load/mongos.0/mongos.log").exists());
}

#[test]
fn an_initial_sync_needs_only_yaml() {
    let modules = "mongodb_setup: initial-sync\ntest_control: initial-sync\noverrides: {test_control: {records: 500, \
                   dsisocket: {bind_addr: '${infrastructure_provisioning.out.workload_client.0.private_ip}'}}}\n";
    let Some((task, results)) = passes(&[("mongod", 3)], modules) else {
        return;
    };
    assert!(metric(&results, 1, "documents_synced") > 0.0);
    let hashes = files_under(&task.path("reports/initial_sync/db-correctness/db-hash-check"));
    assert_has(
        &fs::read_to_string(&hashes[0]).unwrap(),
        "3 members hold the same data",
    );
}

#[test]
fn a_tls_replica_set_admits_only_its_user() {
    let modules = r#"mongodb_setup: replica-tls
overrides: {mongodb_setup: {authentication: {password: Planted-pw}}}
test_control:
  between_tests: []
  load: perflane load load -p recordcount=20 -p mongodb.database=ycsb
  run:
    - {id: admitted, type: load, cmd: '${test_control.load}'}
    - id: refused
      type: shell
      cmd: |
        url=$(echo "$PERFLANE_MONGODB_URL" | sed 's|//.*@|//|')
        ${test_control.load} -p "mongodb.url=$url" 2>&1 | grep 'requires authentication'
"#;
    let Some((task, results)) = passes(&[("mongod", 3)], modules) else {
        return;
    };
    assert!(metric(&results, 0, "ops_per_sec") > 0.0);
    assert_has(
        &task.read("reports/admitted/mongod.1/mongod.log"),
        "requireTLS",
    );
    for file in files_under(&task.path("reports")) {
        assert!(
            !String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("Planted-pw"),
            "{file:?}"
        );
    }
}

#[test]
fn a_named_node_restarts_during_a_test_and_ftdc_is_checked() {
    let modules = r#"mongodb_setup: replica
overrides:
  mongodb_setup:
    mongod_config_file:
      setParameter: {diagnosticDataCollectionPeriodMillis: 100, diagnosticDataCollectionSamplesPerChunk: 5}
test_control:
  run:
    - id: steady
      type: load
      during_test:
        - {at: 0, restart_mongodb: {clean_db_dir: false, clean_logs: false, nodes: [third]}}
        - {at: 0, on_workload_client: {exec: touch restarted}}
      cmd: |
        perflane load load -p recordcount=20 -p mongodb.database=ycsb
        until [ -e restarted ]; do sleep 0.05; done
"#;
    let Some((task, _)) = passes(&[("mongod", 3)], modules) else {
        return;
    };
    let starts = |member: u8| {
        task.read(&format!("reports/steady/mongod.{member}/mongod.log"))
            .matches("MongoDB starting")
            .count()
    };
    assert_eq!([starts(0), starts(1), starts(2)], [1, 1, 2]);
    assert!(!files_under(&task.path("reports/steady/mongod.0/diagnostic.data")).is_empty());
    let report: Value = serde_json::from_str(&task.read("report.json")).unwrap();
    let mut checks = report["results"].as_array().unwrap().iter();
    let ftdc = checks
        .find(|check| check["test_file"] == "resource_sanity_checks")
        .unwrap();
    // It has an exit code only if there were files to read.
    assert!(ftdc.get("exit_code").is_some(), "{ftdc:#}");
}

#[test]
fn real_fio_output_is_parsed() {
    let Some(_) = installed("fio") else { return };
    let modules = "mongodb_setup: null\ntest_control: fio\noverrides: {test_control: {size: 4M, seconds: 300ms, direct: 0}}\n";
    let Some((_, results)) = passes(&[("mongod", 1)], modules) else {
        return;
    };
    assert!(metric(&results, 0, "iops_test_read_iops") > 0.0);
    assert!(metric(&results, 0, "latency_test_write_clat_mean") != 0.0);
}

#[test]
fn real_iperf_output_is_parsed() {
    let Some(_) = installed("iperf3") else { return };
    let modules =
        "mongodb_setup: null\ntest_control: iperf\noverrides: {test_control: {seconds: 1}}\n";
    let Some((_, results)) = passes(&[("mongod", 1)], modules) else {
        return;
    };
    assert!(metric(&results, 0, "NetworkBandwidth") > 0.0);
}

#[test]
fn binaries_come_from_an_archive_or_a_directory_on_this_machine() {
    let Some(mongod) = installed("mongod") else {
        return;
    };
    let elsewhere = Task::new("");
    for source in [elsewhere.pack_binaries(&mongod), elsewhere.path("build")] {
        let modules = format!(
            "mongodb_setup: standalone\noverrides: {{mongodb_setup: {{mongodb_binary_archive: {source:?}}}}}\n\
             test_control: {{run: [{{id: a, type: shell, cmd: test -x bin/mongod}}]}}\n"
        );
        let Some(_) = passes(&[("mongod", 1)], &modules) else {
            return;
        };
        fs::remove_file(elsewhere.path("used")).unwrap();
    }
}
