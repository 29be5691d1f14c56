//! The library's builds, on the real servers.

use super::*;
use crate::rig::{column, shipped};
use crate::sshd::Sshd;
use crate::support::{assert_has, wait_until};

/// Writes `b.yml`: the library's build `name`, made short, with `more` in its `test_control`.
fn short_build(name: &str, programs: &[&str], more: Value) -> Option<Rig> {
    programs
        .iter()
        .try_for_each(|program| installed(program).map(drop))?;
    let rig = Rig::new();
    let text = std::fs::read_to_string(shipped(&format!("configurations/builds/{name}.yml")));
    let short = json!({"seconds": 1, "scale": 1, "requests": 5000, "rows": 10000, "threads": 1});
    let overrides = json!({"test_control": merged(short, more)});
    rig.write(
        "b.yml",
        format!("{}    overrides: {overrides}\n", text.unwrap()),
    );
    Some(rig)
}

#[track_caller]
fn assert_measured(build: &Value, throughput: &str) {
    assert_eq!(column(build, "status"), ["passed", "passed"]);
    for metrics in column(build, "metrics") {
        for part in [throughput, "latency"] {
            let named = |metric: &&Value| metric["name"].as_str().unwrap().contains(part);
            let metric = metrics.as_array().unwrap().iter().find(named);
            let value = metric.and_then(|metric| metric["value"].as_f64());
            assert!(value > Some(0.0), "no {part} in {metrics:#}");
        }
    }
}

fn measures(name: &str, programs: &[&str], throughput: &str) {
    if let Some(rig) = short_build(name, programs, json!({})) {
        assert_measured(&run(&rig, 0, &[]), throughput);
    }
}

const POSTGRESQL: [&str; 2] = ["postgres", "pgbench"];

#[test]
fn postgresql_is_measured() {
    measures("postgresql", &POSTGRESQL, "tps");
}

#[test]
fn redis_is_measured() {
    measures("redis", &["redis-server", "redis-benchmark"], "ops_per_sec");
}

#[test]
fn mariadb_is_measured() {
    measures("mariadb", &["mariadbd", "sysbench"], "events_per_sec");
}

#[test]
fn postgresql_and_its_replica_are_measured_over_ssh() {
    let rig = short_build("postgresql-replica", &POSTGRESQL, json!({}));
    let Some((rig, sshd)) = rig.zip(Sshd::start(3)) else {
        return;
    };
    let hosts = sshd.hosts_file(&[("server", 2), ("workload_client", 1)]);
    rig.write("hosts.yml", hosts);

    let build = run(&rig, 0, &["--hosts=hosts.yml"]);

    assert_measured(&build, "tps");
    assert!(
        sshd.home(1)
            .join("data/services/replica/pgdata/standby.signal")
            .exists()
    );
    assert_archived(
        &archived(&rig, &build),
        "replica.0/replica.log",
        "streaming WAL",
    );
    wait_until("no process is left", || sshd.processes_at_home().is_empty());
}

#[test]
fn postgresql_that_is_killed_or_frozen_under_load_fails_that_test() {
    let backend = r#"until id=$(pgrep -n -P $PERFLANE_SERVICE_PID -f 'bench .*(UPDATE|COMMIT)'); do sleep 0.01; done"#;
    for (harm, words) in [
        ("kill -KILL $PERFLANE_SERVICE_PID", "is no longer running"),
        ("kill -STOP $id", "is frozen"),
    ] {
        let hook = json!([{"at": 0, "on_postgres": {"exec": format!("{backend}; {harm}")}}]);
        let more = json!({"seconds": 1000, "only": ["read_write"], "during_test": hook});
        let programs = ["postgres", "pgbench", "pgrep"];
        let Some(rig) = short_build("postgresql", &programs, more) else {
            return;
        };

        let build = run(&rig, 1, &[]);

        assert_has(message(&build, 0), words);
    }
}
