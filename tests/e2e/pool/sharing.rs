//! What keeps teams apart: turns, promotions, secrets and usage.

use serde_json::{Value, json};

use super::write_build;
use crate::rig::{Rig, column};
use crate::support::assert_has;

#[test]
fn authors_take_turns_and_a_promoted_build_goes_first_under_a_new_leader_too() {
    let Some(rig) = Rig::on_servers() else { return };
    let lanes = "lanes: [{name: main, fair_by: author}]\nworkers: {lock_ttl: 4s}";
    let (mut leader, _worker) = (rig.dispatcher(lanes, &[]), rig.worker(&[]));
    let submit =
        |test: &str| rig.submit(&[&rig.gated_build(test, &[test]), "--author", &test[..1]]);
    let first = submit("a1");
    rig.started(1);
    let ids = ["a2", "a3", "a4", "a5", "b1", "b2"].map(submit);

    rig.expect(0, &["promote", &ids[2]]);
    rig.await_build(&ids[2], |build| build["position"] == 1);
    leader.signal(nix::sys::signal::Signal::SIGTERM);
    leader.exit();
    let _heir = rig.dispatcher(lanes, &[]);
    rig.open("all");

    assert_eq!(rig.started(7), ["a1", "a4", "b1", "a2", "b2", "a3", "a5"]);
    rig.outcome(0, &first);
    assert_has(&rig.expect(2, &["promote", &first]), "has ended");
}

#[test]
fn a_lane_gives_its_builds_only_the_secrets_that_it_lists() {
    let rig = Rig::new();
    rig.write(
        "lanes.yml",
        "lanes: [{name: release}, {name: patch, secrets: [cache]}, {name: none, secrets: []}]",
    );
    rig.write(
        "secrets.yml",
        "cache: cache-secret\nsigning: signing-secret",
    );
    let run = |lane: &str, key: &str| {
        let cmd =
            format!(r#"echo '${{runtime_secret.{key}}}' >> "$RIG/seen"; echo '>>> ops : 1 1'"#);
        let control = json!({"run": [{"id": "t", "type": "shell", "cmd": cmd}]});
        let task = json!({"name": "t", "infrastructure_provisioning": "local", "mongodb_setup": null, "test_control": control});
        let file = write_build(&rig, "b", json!([task]));
        let output = rig
            .command(&["run", &file, "--secrets=secrets.yml", "--lane", lane])
            .output()
            .unwrap();
        output.status.success()
    };

    let outcomes = [
        ("patch", "signing"),
        ("none", "cache"),
        ("patch", "cache"),
        ("release", "signing"),
    ];

    assert_eq!(
        outcomes.map(|(lane, key)| run(lane, key)),
        [false, false, true, true]
    );
    assert_eq!(rig.read("seen"), "cache-secret\nsigning-secret\n");
    rig.write("lanes.yml", "lanes:\n- name: patch\n  secrets:\n");
    assert_has(
        &rig.expect(2, &["check", "lanes.yml"]),
        "lanes.yml:3: `secrets` is empty",
    );
}

#[test]
fn usage_adds_up_by_any_keys_and_outlasts_a_backup() {
    let rig = Rig::new();
    rig.write(
        "lanes.yml",
        "lanes: [{name: main}, {name: other}]\nprices: {worker_hour: 3600}",
    );
    let tasks = json!([{"name": "slow", "cmd": "sleep 0.3"}, {"name": "quick", "cmd": "true", "tests": ["a", "b"]}]);
    let file = write_build(&rig, "b", tasks);
    let run = |flags: &[&str]| rig.json(0, &[&["run", &file], flags].concat());
    let builds = [
        run(&["--author==x"]),
        run(&["--author==x", "--lane=other"]),
        run(&["--project=q"]),
    ];
    let in_tests = builds.iter().flat_map(|build| column(build, "duration_s"));
    let in_tests: f64 = in_tests.map(|seconds| seconds.as_f64().unwrap()).sum();
    let rows = |usage: &Value| usage["rows"].as_array().unwrap().clone();

    let usage = rig.json(0, &["usage"]);

    let (total, costs) = (usage["total"]["cost"].as_f64().unwrap(), rows(&usage));
    assert_eq!((costs.len(), &usage["total"]["tests"]), (6, &json!(9)));
    assert!(total >= in_tests && in_tests >= 0.9, "{usage}");
    assert!(
        (costs
            .iter()
            .map(|row| row["cost"].as_f64().unwrap())
            .sum::<f64>()
            - total)
            .abs()
            < 1e-9
    );
    let of_p = rows(&rig.json(0, &["usage", "--by=lane", "--project=p"]));
    assert_eq!(Vec::from_iter(of_p.iter().map(|row| &row["tests"])), [3, 3]);
    let csv = rig.expect(0, &["usage", "--by=author", "--csv", "--project=p"]);
    assert_has(&csv, "author,tests,worker_hours,host_hours,cost\n'=x,6,");
    assert_has(&rig.expect(0, &["usage", "--by=task"]), "WORKER-HOURS");
    assert_eq!(
        rig.json(0, &["usage", "--since=2001-01-01", "--until=2001-12-31"])["rows"],
        json!([])
    );
    for (flag, words) in [
        ("--by=autor", "`author`"),
        ("--since=7", "a day such as"),
        ("--price-per-hour=-1", "price"),
    ] {
        assert_has(&rig.expect(2, &["usage", flag]), words);
    }

    rig.expect(0, &["backup", "saved"]);
    let (saved, other) = (rig.path("saved"), Rig::new());
    other.expect(0, &["restore", saved.to_str().unwrap()]);
    assert_eq!(other.json(0, &["usage"]), usage);
}
