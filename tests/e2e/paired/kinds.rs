//! Each kind of task and of base.

use super::*;
use crate::rig::column;
use crate::support::{assert_has, installed, processes_in};

#[test]
fn sides_take_balanced_turns_until_the_verdict_is_known() {
    let rig = Rig::new();
    build(&rig, json!({"cmd": OPS}));
    for (patch, verdict) in [(900, "slower"), (1000, "unchanged"), (1100, "faster")] {
        let build = run(&rig, 0, &format!("--revision={patch} --against=1000"));

        assert_eq!(verdicts(&build), [verdict]);
        let id = build["id"].as_str().unwrap();
        let comparison = rig.json(i32::from(verdict == "slower"), &["compare", id]);
        assert_eq!(comparison, build["comparison"]);
        let row = &comparison["metrics"][0];
        let pairs = row["pairs"].as_u64().unwrap() as usize;
        assert!((3..=5).contains(&pairs));
        assert_eq!(lines(&rig, "order"), abba(2 * pairs));
        let [low, high] = [0, 1].map(|end| row["interval"][end].as_f64().unwrap());
        assert!((low..high).contains(&(f64::from(patch) / 10.0 - 100.0)));
        assert_eq!(
            build["tests"][0]["metrics"][0]["samples"],
            row["samples"]["patch"]
        );
    }
    assert_has(&rig.expect(2, &["trends", "--project=p"]), "project `p`");
    let alone = run(&rig, 0, "--revision=1000");
    assert_eq!(alone["tests_with_history"], 0);
}

#[test]
fn each_side_has_its_own_binary_settings_and_setup_which_runs_once() {
    let rig = Rig::new();
    rig.write("old", "1000");
    rig.write("new", "800");
    let setup = r#"echo "$PERFLANE_SIDE" >> "$RIG/setups"; cp "$PERFLANE_BINARY" built"#;
    let cmd = r#"echo ">>> ops : $(cat built) 1"; sed -n 's/^size: \(.*\)/>>> size : \1 1/p' runtime.yml"#;
    build(
        &rig,
        json!({"setup": setup, "cmd": cmd, "tests": ["a", "b"]}),
    );

    let flags = "--binary=new --against-binary=old --set=size=5 --against-set=size=4";
    let build = run(&rig, 0, flags);

    assert_eq!(verdicts(&build), ["slower", "slower", "faster", "faster"]);
    let row = &build["comparison"]["metrics"][0];
    assert_eq!(
        [&row["baseline"], &row["value"], &row["percent"]],
        [1000.0, 800.0, -20.0]
    );
    assert_eq!(lines(&rig, "setups"), ["base", "patch"]);
    assert_eq!(build["comparison"]["notes"], json!([]));
}

#[test]
fn a_server_that_setup_leaves_running_never_answers_for_the_other_side() {
    let rig = Rig::new();
    let setup = r#"exec 9> "$RIG/port"; flock -n 9 || exit 1
echo "$PERFLANE_REVISION" > "$RIG/served"; sleep 1000 > /dev/null 2>&1 &"#;
    build(
        &rig,
        json!({"setup": setup, "cmd": r#"echo ">>> ops : $(cat "$RIG/served") 1""#}),
    );

    let build = run(&rig, 0, "--revision=500 --against=1000");

    assert_eq!(verdicts(&build), ["slower"]);
    assert_eq!(build["setbacks"], json!([]));
    assert_eq!(processes_in(&rig.path("")), 0);
}

#[test]
fn every_sample_gets_a_fresh_service_on_the_same_hosts() {
    let service = json!({
        "id": "db",
        "start": r#"echo "$PERFLANE_SIDE" >> "$RIG/starts"; echo "$PERFLANE_HOST_IP $HOME" >> "$RIG/hosts"
    echo ${runtime.speed} > "$RIG/speed"; test ! -e up && touch up && exec sleep 1000"#,
        "ready": "test -e up",
    });
    let cmd = r#"echo ">>> ops : $(cat "$RIG/speed") 1""#;
    let dsi = json!({"run": [{"id": "a", "type": "shell", "cmd": cmd}]});
    for (key, value) in [("cmd", json!(cmd)), ("test_control", dsi)] {
        let rig = Rig::new();
        rig.write(
            "lanes.yml",
            "lanes: [{name: main}]\nworkers: {reuse_hosts: false}",
        );
        let setup = json!({"services": [service]});
        build(
            &rig,
            json!({"infrastructure_provisioning": "local-single", "service_setup": setup, key: value}),
        );

        let build = run(&rig, 1, "--set=speed=70 --against-set=speed=100 --gate");

        assert_eq!(verdicts(&build), ["slower"]);
        assert_eq!(lines(&rig, "starts"), abba(10));
        let mut hosts = lines(&rig, "hosts");
        hosts.dedup();
        assert_eq!(hosts.len(), 1);
        assert_eq!(build["archives"].as_array().unwrap().len(), 1);
        assert!(build["tests"][0]["machines"][0]["cores"].as_u64() > Some(0));
        assert_eq!(processes_in(&rig.path("")), 0);
    }
}

#[test]
fn a_setting_may_choose_another_module_for_the_base_but_not_other_hosts_or_tests() {
    let rig = Rig::new().with("PERFLANE_CONFIGURATIONS", "library");
    for (name, id, ops) in [("old", "a", 100), ("new", "a", 50), ("other", "b", 1)] {
        let run = json!({"run": [{"id": id, "type": "shell", "cmd": format!("echo '>>> ops : {ops} 1'")}]});
        rig.write(
            &format!("library/test_control/test_control.{name}.yml"),
            run.to_string(),
        );
    }
    build(
        &rig,
        json!({"infrastructure_provisioning": "${runtime.on}", "mongodb_setup": null, "test_control": "${runtime.tests}"}),
    );
    let patch = ["run", "b.yml", "--set=on=local", "--set=tests=new"];

    let flags = patch[2..].join(" ") + " --against-set=tests=old";
    assert_eq!(verdicts(&run(&rig, 0, &flags)), ["slower"]);
    for (base, words) in [
        ("tests=other", "other tests"),
        ("on=local-replica", "other hosts"),
    ] {
        let refusal = rig.expect(2, &[&patch[..], &["--against-set", base]].concat());
        assert_has(&refusal, words);
        assert_has(&refusal, "b.yml:1");
    }
}

#[test]
fn a_real_redis_is_paired_with_itself_by_binary() {
    let Some(server) = installed("redis-server") else {
        return;
    };
    let (rig, server) = (Rig::new(), server.display().to_string());
    let cmd = r#"redis-benchmark -h "$PERFLANE_SERVICE_REDIS_HOST" -p 16379 -n 2000 -t set"#;
    build(
        &rig,
        json!({"infrastructure_provisioning": "one-server", "service_setup": "redis",
        "cmd": cmd, "results": {"format": "redis-benchmark"}}),
    );
    let wrapper = |name: &str| {
        rig.write(
            name,
            format!("#!/bin/sh\n# {name}\nexec '{server}' \"$@\"\n"),
        )
    };
    ["old", "new"].into_iter().for_each(wrapper);

    let build = run(&rig, 0, "--binary=new --against-binary=old --max-pairs=2");

    let row = &build["comparison"]["metrics"][0];
    assert_eq!(
        (&row["pairs"], &row["verdict"]),
        (&json!(2), &json!("inconclusive"))
    );
    assert!(row["baseline"].as_f64() > Some(0.0));
}

#[test]
fn tests_without_metrics_stop_after_one_pair_and_batches_run_once() {
    let rig = Rig::new();
    let note = |file| format!(r#"echo "$PERFLANE_SIDE" >> "$RIG/{file}""#);
    let report = r#"; echo '<testsuite><testcase name="a"/></testsuite>' > r.xml"#;
    let tasks = json!([
        {"name": "plain", "cmd": note("order")},
        {"name": "batch", "cmd": note("batches") + report, "tests": ["a"], "batch": "1m", "junit": "r.xml"},
    ]);
    rig.write("b.yml", json!({"project": "p", "tasks": tasks}).to_string());

    let build = run(&rig, 0, "--against=r1");

    assert_eq!(column(&build, "status"), ["passed"; 2]);
    assert_eq!(lines(&rig, "order"), abba(2));
    assert_eq!(lines(&rig, "batches"), ["patch"]);
}

#[test]
fn flags_that_cannot_work_are_refused_and_a_base_that_may_not_differ_is_named() {
    let rig = Rig::new();
    build(&rig, json!({"cmd": "echo '>>> ops : 5 1'"}));
    for (flags, words) in [
        ("--max-pairs=5", "--against"),
        ("--against=a --max-pairs=0", "1 to 200"),
        ("--against=a --repeat=3", "not --repeat"),
        ("--against=a --threshold=5", "such as `10%`"),
        ("--against=", "--against"),
        (
            "--against-binary=nowhere",
            "cannot read --against-binary nowhere",
        ),
        ("--against-set=a..b=1", "cannot be a key"),
        ("--inconclusive=maybe", "maybe"),
    ] {
        let arguments = Vec::from_iter(["run", "b.yml"].into_iter().chain(flags.split(' ')));
        assert_has(&rig.expect(2, &arguments), words);
    }
    for (flags, words) in [
        ("--against=main", "does not read $PERFLANE_REVISION"),
        ("--against-set=thraeds=4", "does not read runtime.thraeds"),
        ("--against=main --binary=b.yml", "the same --binary"),
    ] {
        assert_has(
            &run(&rig, 0, flags)["comparison"]["notes"].to_string(),
            words,
        );
    }
}
