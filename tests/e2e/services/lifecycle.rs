//! The order in which services and their hooks run, where, and what a restart keeps.

use nix::sys::signal::Signal;
use nix::unistd::Uid;

use super::*;
use crate::rig::column;
use crate::sshd::Sshd;
use crate::support::{assert_has, wait_until};

/// A command that adds a line to `$RIG/order`.
fn note(words: &str) -> String {
    format!(r#"echo {words} >> "$RIG/order""#)
}

/// A service that only notes what happens to it.
fn noting(id: &str, more: Value) -> Value {
    let service = json!({
        "id": id,
        "install": note(&format!("install-{id}")),
        "init": note(&format!("init-{id}")),
        "start": format!("{}; touch up; exec sleep 1000", note(&format!("start-{id}"))),
        "ready": "test -e up",
        "stop": format!("{}; rm up; kill $PERFLANE_SERVICE_PID", note(&format!("stop-{id}"))),
    });
    merged(service, more)
}

fn order(rig: &Rig) -> String {
    Vec::from_iter(rig.read("order").lines()).join(" ")
}

#[test]
fn services_start_in_order_stop_in_reverse_and_restart_between_tests() {
    for kind in both_kinds(&["one", "two"], &note("test")) {
        let Some(rig) = rig() else { return };
        let services = [
            noting("a", json!({})),
            noting("b", json!({"reset": note("reset-b")})),
        ];
        let mut setup = json!({"services": services});
        for hook in [
            "pre_task",
            "pre_test",
            "post_test",
            "between_tests",
            "post_task",
        ] {
            setup[hook] = json!([{"on_b": {"exec": format!("test -e up && {}", note(hook))}}]);
        }
        build(&rig, setup, kind);

        let build = run(&rig, 0, &[]);

        assert_eq!(
            order(&rig),
            "install-a install-b init-a start-a init-b start-b pre_task pre_test test post_test \
             stop-b stop-a init-a start-a reset-b start-b between_tests pre_test test post_test \
             post_task stop-b stop-a"
        );
        let files = archived(&rig, &build);
        assert!(!files.iter().any(|(path, _)| path.contains("mongod.log")));
    }
}

#[test]
fn a_restart_keeps_what_was_installed_and_removes_the_rest() {
    let script = r#"set -x; [ "$(get deep/kept)" = installed ] && [ "$(get deep/count)" = once ]"#;
    for kind in both_kinds(&["one", "two"], script) {
        let Some(rig) = rig() else { return };
        let service = web(json!({
            "install": "mkdir deep; echo installed > deep/kept",
            "init": "echo once >> deep/count; mkdir data; touch data/f; chmod 500 data",
        }));
        build(&rig, json!({"services": [service]}), kind);

        run(&rig, 0, &[]);
    }
}

#[test]
fn what_a_task_prepared_itself_is_not_wiped() {
    let [plain, mut dsi] = both_kinds(&["one", "two"], "true");
    dsi["test_control"]["between_tests"] = json!([]);
    for kind in [merged(plain, json!({"setup": "true"})), dsi] {
        let Some(rig) = rig() else { return };
        build(&rig, json!({"services": [noting("a", json!({}))]}), kind);

        run(&rig, 0, &[]);

        assert_eq!(order(&rig), "install-a init-a start-a stop-a");
    }
}

#[test]
fn tasks_share_warm_hosts_and_none_of_each_others_files() {
    let Some(rig) = rig() else { return };
    let task = |name: &str| {
        let service = web(json!({"init": "test ! -e ~/left && touch ~/left"}));
        json!({"name": name, "infrastructure_provisioning": "local-single",
               "service_setup": {"services": [service]},
               "cmd": note("$PERFLANE_SERVICE_WEB_HOST")})
    };
    rig.write(
        "b.yml",
        format!("project: p\ntasks: [{}, {}]", task("a"), task("b")),
    );

    run(&rig, 0, &[]);

    let addresses = order(&rig);
    let (first, second) = addresses.split_once(' ').unwrap();
    assert_eq!(first, second);
}

#[test]
fn files_and_the_binary_reach_every_host_of_a_service_over_ssh() {
    let Some((rig, sshd)) = rig().zip(Sshd::start(3)) else {
        return;
    };
    let hosts = sshd.hosts_file(&[("cache", 2), ("workload_client", 1)]);
    rig.write("hosts.yml", hosts);
    rig.write("page", "shipped\n");
    rig.write("program", "#!/bin/sh\necho \"$0\"\n");
    let service = web(json!({
        "hosts": "server",
        "user": "nobody",
        "init": r#""$PERFLANE_BINARY" > where; id -u > uid"#,
        "version": "echo 1.2.3",
    }));
    let script = r#"for PERFLANE_SERVICE_WEB_HOST in $PERFLANE_SERVICE_WEB_HOSTS; do
        for name in page where uid; do get $name; done; done >> "$RIG/order""#;
    let [plain, _] = both_kinds(&["one"], script);
    let kind = merged(plain, json!({"infrastructure_provisioning": "two-servers"}));
    build(&rig, json!({"services": [service]}), kind);
    rig.write("b.yml", rig.read("b.yml") + "\nfiles: [page]");

    let build = run(&rig, 0, &["--hosts=hosts.yml", "--binary=program"]);

    let uid = Some(Uid::effective().as_raw()).filter(|uid| *uid != 0);
    let served = rig.read("order");
    let served = Vec::from_iter(served.lines());
    assert_eq!(served.len(), 6, "{served:?}");
    for (host, lines) in served.chunks(3).enumerate() {
        assert_eq!(lines[0], "shipped");
        assert!(lines[1].starts_with(sshd.home(host).to_str().unwrap()));
        assert_eq!(lines[2], uid.unwrap_or(65534).to_string());
    }
    assert_archived(&archived(&rig, &build), "service_setup.out.yml", "1.2.3");
    wait_until("no process is left", || sshd.processes_at_home().is_empty());
}

#[test]
fn the_stages_run_by_hand_and_the_service_outlives_each() {
    let Some(rig) = rig() else { return };
    let [_, kind] = both_kinds(&["one"], "get");
    let modules = json!({"infrastructure_provisioning": "local",
                         "service_setup": {"services": [web(json!({}))]}});
    rig.write("bootstrap.yml", merged(modules, kind).to_string());
    rig.expect(0, &["dsi", "bootstrap"]);
    rig.expect(0, &["dsi", "infrastructure_provisioning"]);

    let outputs = ["service_setup", "service_setup", "test_control", "analysis"]
        .map(|stage| rig.command(&["dsi", stage]).output().unwrap());
    let running = processes_in(&rig.path(""));
    rig.expect(0, &["dsi", "infrastructure_teardown"]);

    let printed = outputs.map(|output| crate::support::expect(0, &output));
    assert_has(&printed[0], "service_setup done");
    assert_eq!((running, processes_in(&rig.path(""))), (2, 0));
    assert!(!rig.path("mongodb_setup.yml").exists());
    assert_has(&rig.read("reports/one/web.0/web.log"), "GET / HTTP");
}

#[test]
fn a_killed_run_leaves_no_service() {
    let Some(rig) = rig() else { return };
    let service = noting(
        "a",
        json!({"user": "nobody", "init": "setsid sleep 1000 > /dev/null &"}),
    );
    let cmd = format!("{}; sleep 1000", note("test"));
    build(&rig, json!({"services": [service]}), json!({"cmd": cmd}));
    let run = rig.spawn(&["run", "b.yml"]);
    wait_until("the test runs", || order(&rig).ends_with("test"));

    run.signal(Signal::SIGKILL);

    wait_until("no process is left", || processes_in(&rig.path("")) == 0);
}

#[test]
fn a_service_can_use_the_mongodb_of_its_task() {
    let Some(rig) = installed("mongod").and_then(|_| rig()) else {
        return;
    };
    // Loading the same records twice would fail, so MongoDB is reset between the tests as well.
    let service = web(json!({"init": "perflane load load -p recordcount=10 > loaded"}));
    let [_, kind] = both_kinds(&["one", "two"], "get loaded | grep 'Return=OK, 10'");
    let kind = merged(kind, json!({"mongodb_setup": "standalone"}));
    build(&rig, json!({"services": [service]}), kind);
    rig.write("program", "#!/bin/sh\n");

    let build = run(&rig, 0, &["--binary=program"]);

    assert_eq!(column(&build, "status"), ["passed", "passed"]);
}

#[test]
fn a_service_is_stopped_while_the_mongodb_that_it_uses_restarts() {
    let Some(rig) = installed("mongod").and_then(|_| rig()) else {
        return;
    };
    let hook = json!([{"on_localhost": {"exec": note("mongodb")}}]);
    let overrides = json!({"mongodb_setup": {"pre_cluster_restart": hook}});
    let task = json!({"mongodb_setup": "standalone", "overrides": overrides,
                      "cmd": "true", "tests": ["one", "two"]});
    build(&rig, json!({"services": [noting("a", json!({}))]}), task);

    run(&rig, 0, &[]);

    assert_has(&order(&rig), "start-a stop-a mongodb init-a start-a");
}

#[test]
fn what_setup_stored_in_mongodb_is_not_wiped() {
    let Some(rig) = installed("mongod").and_then(|_| rig()) else {
        return;
    };
    let service = noting("a", json!({"reset": note("reset-a")}));
    let task = json!({"mongodb_setup": "standalone", "setup": "true",
                      "cmd": "true", "tests": ["one", "two"]});
    build(&rig, json!({"services": [service]}), task);

    run(&rig, 0, &[]);

    assert_eq!(order(&rig), "install-a init-a start-a stop-a");
}

#[test]
fn a_restart_removes_what_was_added_to_a_shipped_directory() {
    let Some(rig) = rig() else { return };
    std::fs::create_dir(rig.path("data")).unwrap();
    rig.write("data/seed", "shipped\n");
    let service = web(json!({"init": "echo once >> data/count"}));
    let script = r#"[ "$(get data/seed) $(get data/count)" = "shipped once" ]"#;
    let [plain, _] = both_kinds(&["one", "two"], script);
    build(&rig, json!({"services": [service]}), plain);
    rig.write("b.yml", rig.read("b.yml") + "\nfiles: [data/seed]");

    run(&rig, 0, &[]);
}
