//! A service that dies, hangs, crashes or logs a fatal line fails the test in which it did.

use super::*;
use crate::rig::column;
use crate::support::assert_has;

/// Runs a test that does `harm` and then a sound one, in both kinds of task.
fn first_test_fails(service: Value, settings: Value, harm: &str, words: &str) {
    let script = format!(r#"[ "$PERFLANE_TEST" = next ] || {{ {harm}; }}; true"#);
    for kind in both_kinds(&["harm", "next"], &script) {
        let Some(rig) = rig() else { return };
        let setup = merged(json!({"services": [service]}), settings.clone());
        build(&rig, setup, kind);

        let build = run(&rig, 1, &[]);

        assert_eq!(column(&build, "status"), ["failed", "passed"], "{build:#}");
        assert_has(message(&build, 0), "the service `web` on mongod.0");
        assert_has(message(&build, 0), words);
        assert_archived(&archived(&rig, &build), "web.0/web.log", "Serving HTTP");
    }
}

#[test]
fn a_killed_service_fails_a_test_that_exits_0() {
    let harm = r#"kill -KILL $(cat "$RIG/pid"); while get; do :; done"#;
    let words = "is no longer running: it exited with status 137";
    first_test_fails(web(json!({})), json!({"check_every": 0}), harm, words);
}

#[test]
fn a_frozen_service_ends_a_test_that_waits_for_it() {
    let harm = r#"kill -STOP $(cat "$RIG/pid"); get"#;
    first_test_fails(
        web(json!({})),
        json!({"check_every": "100ms"}),
        harm,
        "is frozen",
    );
}

#[test]
fn a_service_that_no_longer_answers_ends_the_test() {
    let service = web(json!({
        "init": r#"rm -f "$RIG/stuck""#,
        "ready": format!(r#"{GET}; [ ! -e "$RIG/stuck" ] && get"#),
    }));
    let settings = json!({"check_every": "100ms", "timeouts": {"answer": "3s"}});
    let harm = r#"touch "$RIG/stuck"; sleep 1000"#;
    let words = "perflane ended the test because the service `web` on mongod.0 \
        is running, but did not answer within 3s";
    first_test_fails(service, settings, harm, words);
}

#[test]
fn a_fatal_line_fails_one_test_though_the_service_is_not_restarted() {
    let service = web(json!({"fatal": [r"GET /error-\d+"]}));
    let settings = json!({"restart_between_tests": false});
    first_test_fails(service, settings, "get error-7", "logged a fatal line");
}

#[test]
fn a_restart_during_a_test_hides_no_fatal_line_and_is_no_outage() {
    let Some(rig) = rig() else { return };
    let service = web(json!({"logs": "own/*.log", "fatal": "PANIC", "init": "mkdir own"}));
    let during = json!([
        {"at": 0, "on_web": {"exec": "echo PANIC > own/a.log"}},
        {"at": 0, "restart_services": {"reset": true}},
        {"at": 0, "on_localhost": {"exec": r#"touch "$RIG/restarted""#}},
    ]);
    let setup = json!({"services": [service], "check_every": "10ms", "during_test": during});
    let cmd = r#"until [ -e "$RIG/restarted" ]; do sleep 0.05; done"#;
    build(&rig, setup, json!({"cmd": cmd}));

    let build = run(&rig, 1, &[]);

    let fault = "the service `web` on mongod.0 logged a fatal line:\nPANIC";
    assert_eq!(message(&build, 0), fault);
    assert_archived(&archived(&rig, &build), "web.0/own/a.log", "PANIC");
}

#[test]
fn a_core_file_fails_a_test_that_may_stop_its_servers() {
    let Some(rig) = rig() else { return };
    let stop = r#"kill -KILL "$PERFLANE_SERVICE_PID""#;
    let entry = |id, exec: String| {
        json!({"id": id, "type": "shell", "cmd": "true", "allow_stopped_servers": true,
               "pre_test": [{"on_web": {"exec": exec}}]})
    };
    let tests = [
        entry("stopped", stop.to_owned()),
        entry("crashed", format!("mkdir d; echo dump > d/core.12; {stop}")),
    ];
    let service = web(json!({"install": "touch core core.c"}));
    build(
        &rig,
        json!({"services": [service]}),
        json!({"test_control": {"run": tests}}),
    );

    let build = run(&rig, 1, &[]);

    assert_eq!(column(&build, "status"), ["passed", "failed"]);
    assert_has(message(&build, 1), "left the core file");
    assert_archived(&archived(&rig, &build), "crashed/web.0/d/core.12", "dump");
}

#[test]
fn a_service_that_does_not_start_says_why_and_keeps_its_log() {
    for (keys, status, words) in [
        (
            json!({"start": "echo no luck; exit 3"}),
            "failed",
            "`start` exited with status 3",
        ),
        (
            json!({"start": "echo no luck; sleep 1000 &"}),
            "error",
            "must stay in the foreground",
        ),
        (
            json!({"start": "echo no luck; no-such-server"}),
            "error",
            "command not found",
        ),
        (
            json!({"start": "echo no luck; sleep 1000"}),
            "failed",
            "not ready within 2s",
        ),
    ] {
        let Some(rig) = rig() else { return };
        let setup = json!({"services": [web(keys)], "timeouts": {"start": "2s"}});
        build(&rig, setup, json!({"cmd": "true"}));

        let build = rig.command(&["run", "b.yml", "--json"]).output().unwrap();

        assert!(!build.status.success());
        let build: Value = serde_json::from_slice(&build.stdout).unwrap();
        assert_eq!(column(&build, "status"), [status]);
        assert_has(message(&build, 0), "service_setup: the service `web`");
        assert_has(message(&build, 0), words);
        assert_archived(&archived(&rig, &build), "web.0/web.log", "no luck");
        assert_eq!(processes_in(&rig.path("")), 0);
    }
}

#[test]
fn a_hook_that_waits_for_a_frozen_service_ends_and_fails_the_test() {
    let exec = format!(r#"{GET}; kill -STOP "$PERFLANE_SERVICE_PID"; get"#);
    let mut entry = json!({"on_web": {"exec": exec}});
    for (hook, task, words) in [
        ("pre_test", json!({"timeout": "2s"}), "timed out"),
        ("post_cluster_start", json!({"timeout": "2s"}), "timed out"),
        ("during_test", json!({"timeout": "1h"}), "is frozen"),
    ] {
        let Some(rig) = rig() else { return };
        if hook == "during_test" {
            entry["at"] = json!(0);
        }
        let setup = json!({"services": [web(json!({}))], "check_every": "100ms", hook: [entry]});
        build(&rig, setup, merged(task, json!({"cmd": "sleep 1000"})));

        let build = run(&rig, 1, &[]);

        assert_has(message(&build, 0), words);
    }
}

#[test]
fn a_restart_during_a_test_hides_no_crash() {
    let Some(rig) = rig() else { return };
    let kill = format!(r#"{GET}; kill -KILL "$PERFLANE_SERVICE_PID"; while get; do :; done"#);
    let during = json!([
        {"at": 0, "on_web": {"exec": kill}},
        {"at": 0, "restart_services": {}},
        {"at": 0, "on_localhost": {"exec": r#"touch "$RIG/restarted""#}},
    ]);
    let setup = json!({"services": [web(json!({}))], "check_every": 0, "during_test": during});
    let cmd = r#"until [ -e "$RIG/restarted" ]; do sleep 0.05; done"#;
    build(&rig, setup, json!({"cmd": cmd}));

    let build = run(&rig, 1, &[]);

    assert_has(message(&build, 0), "is no longer running");
}

#[test]
fn a_log_that_is_written_anew_is_read_from_its_start() {
    let rewrite = r#"{ echo PANIC; seq 100; } > "$RIG/app.log""#;
    let service = web(
        json!({"init": r#"seq 10 > "$RIG/app.log"; ln -s "$RIG/app.log" ."#,
                             "logs": "app.log", "fatal": "PANIC"}),
    );
    first_test_fails(service, json!({}), rewrite, "logged a fatal line");
}

#[test]
fn a_fatal_line_of_an_earlier_task_fails_no_test() {
    let Some(rig) = rig() else { return };
    rig.write("app.log", "PANIC of last week\n");
    let service = web(json!({"logs": rig.path("app.log"), "fatal": "PANIC"}));
    build(&rig, json!({"services": [service]}), json!({"cmd": "true"}));

    run(&rig, 0, &[]);
}

#[test]
fn another_server_on_the_port_is_not_measured() {
    let Some(rig) = rig() else { return };
    let slow = web(json!({"start": "sleep 1000"}));
    let setup = json!({"services": [web(json!({"id": "other"})), slow]});
    build(&rig, setup, json!({"cmd": "true"}));

    let build = run(&rig, 3, &[]);

    assert_has(message(&build, 0), "the service `web`");
    assert_has(message(&build, 0), "another server answers at its address");
}
