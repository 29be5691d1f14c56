//! The `static` provider, through `perflane dsi`, against a real sshd.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::sshd::Sshd;
use crate::support::wait_until;

/// Leaves a daemon behind, says so, and waits for the file `go`.
const LINGER: &str =
    "(setsid sleep 600 & echo $! >id); mv id daemon; until [ -e go ]; do sleep 0.05; done";

/// A work directory whose one test runs `cmd`, with no database.
fn task(provisioning: &str, cmd: &str) -> TempDir {
    let dir = TempDir::new().unwrap();
    let tests = format!("run: [{{id: one, type: shell, cmd: {cmd:?}}}]");
    for (name, text) in [
        ("infrastructure_provisioning.yml", provisioning),
        ("workload_setup.yml", "shell: []"),
        ("test_control.yml", &tests),
    ] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    dir
}

fn listing(sshd: &Sshd, groups: &[(&str, usize)]) -> String {
    format!("provider: static\n{}", sshd.hosts_file(groups))
}

fn dsi(dir: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perflane"));
    command
        .arg("dsi")
        .args(arguments.split(' '))
        .current_dir(dir);
    // No key or agent of whoever runs the tests is within reach.
    command
        .env("HOME", dir.path())
        .env_remove("SSH_AUTH_SOCK")
        .env_remove("PERFLANE_STATE");
    command
        .stdout(Stdio::null())
        .stderr(fs::File::create(dir.path().join("stderr")).unwrap());
    command
}

fn read(dir: impl AsRef<Path>, name: &str) -> String {
    fs::read_to_string(dir.as_ref().join(name)).unwrap_or_default()
}

#[track_caller]
fn assert_exit(dir: &TempDir, arguments: &str, code: i32, saying: &str) {
    let status = dsi(dir, arguments).status().unwrap();
    let said = read(dir, "stderr");
    assert!(
        status.code() == Some(code) && said.contains(saying),
        "{status}\n{said}"
    );
}

#[test]
fn stages_by_hand_keep_their_processes_until_teardown_and_tune_nothing() {
    let Some(sshd) = Sshd::start(2) else { return };
    let hook = "post_provisioning: [on_mongod: {exec: 'setsid sleep 600 & echo $! >daemon'}]";
    let groups = [("mongod", 1), ("workload_client", 1)];
    let dir = task(&(listing(&sshd, &groups) + hook), "pwd");
    for stage in [
        "infrastructure_provisioning",
        "system_setup",
        "test_control",
    ] {
        assert_exit(&dir, stage, 0, "");
    }
    assert!(read(&dir, "reports/one/test_output.log").starts_with(sshd.home(1).to_str().unwrap()));
    let recorded = read(&dir, "reports/system_setup.out.yml");
    assert!(
        recorded.contains("kernel: Linux") && !recorded.contains("applied"),
        "{recorded}"
    );

    let daemon = read(sshd.home(0), "daemon");
    assert!(
        sshd.processes_at_home()
            .iter()
            .any(|id| id.to_string() == daemon.trim())
    );
    assert_exit(&dir, "infrastructure_teardown", 0, "");
    wait_until("the hosts to be empty", || {
        sshd.processes_at_home().is_empty()
    });
}

#[test]
fn a_task_waits_for_a_busy_machine_and_ends_what_its_killed_owner_left() {
    let Some(sshd) = Sshd::start(1) else { return };
    let hosts = listing(&sshd, &[("workload_client", 1)]);
    let first = task(&hosts, LINGER);
    let mut owner = dsi(&first, "all").spawn().unwrap();
    wait_until("the daemon", || sshd.home(0).join("daemon").exists());

    let second = task(&hosts, "! grep -s sleeping /proc/$(cat daemon)/status");
    let mut next = dsi(&second, "all").spawn().unwrap();
    let impatient = task(&hosts.replace("ssh:", "ssh:\n  wait_ms: 0"), "true");
    assert_exit(
        &impatient,
        "all",
        3,
        &format!("in use by process {} ", owner.id()),
    );
    wait_until("three logins", || {
        sshd.log().matches("Accepted publickey").count() == 3
    });
    assert!(next.try_wait().unwrap().is_none());
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert!(
        next.wait().unwrap().success(),
        "{}",
        read(&second, "stderr")
    );
}

#[test]
fn a_dropped_connection_is_a_failure_of_infrastructure_that_leaves_no_process() {
    let Some(sshd) = Sshd::start(1) else { return };
    let dir = task(&listing(&sshd, &[("workload_client", 1)]), LINGER);
    let mut running = dsi(&dir, "all").spawn().unwrap();
    wait_until("the daemon", || sshd.home(0).join("daemon").exists());
    sshd.signal_connections(Signal::SIGKILL);
    assert_eq!(running.wait().unwrap().code(), Some(3));
    assert!(read(&dir, "stderr").contains("lost the connection to workload_client.0"));
    wait_until("the hosts to be empty", || {
        sshd.processes_at_home().is_empty()
    });
}

#[test]
fn a_hosts_file_stands_in_for_ec2_and_only_it_can_allow_tuning() {
    let Some(sshd) = Sshd::start(3) else { return };
    // Were the task's `tune` heeded, these settings would still change nothing here.
    let inert = "{read_ahead: null, limits: null, core_pattern: null, transparent_hugepages: null, hyperthreading: null}";
    let dir = task("{tune: true, hostnames: {method: null}}", "true");
    fs::write(dir.path().join("system_setup.yml"), inert).unwrap();
    let file = sshd.hosts_file(&[("mongod", 2), ("workload_client", 1)]);
    fs::write(
        dir.path().join("hosts"),
        format!("\u{feff}{}", file.replace('\n', "\r\n")),
    )
    .unwrap();

    assert_exit(&dir, "all --hosts hosts", 0, "");
    let given = read(&dir, "infrastructure_provisioning.out.yml");
    assert!(
        given.contains(&sshd.addresses[0]) && !given.contains(&sshd.addresses[1]),
        "{given}"
    );
    assert!(!read(&dir, "system_setup.out.yml").contains("applied"));

    let more = "infrastructure_provisioning: {tfvars: {mongod_instance_count: 3}}";
    fs::write(dir.path().join("overrides.yml"), more).unwrap();
    assert_exit(&dir, "all --hosts hosts", 3, "the task needs 3 of `mongod`");
}

#[test]
fn one_machine_may_serve_in_several_groups_over_one_connection() {
    let Some(sshd) = Sshd::start(1) else { return };
    let also = format!("  mongod: [{{public_ip: {}}}]\n", sshd.addresses[0]);
    assert_exit(
        &task(&(listing(&sshd, &[("workload_client", 1)]) + &also), "true"),
        "all",
        0,
        "",
    );
    assert_eq!(sshd.log().matches("Accepted publickey").count(), 1);
}

#[test]
fn mistakes_in_a_listing_are_bad_input_and_an_unreachable_host_is_not() {
    for (text, code, saying) in [
        ("", 2, "must be listed here"),
        ("hosts: {mongod: ['me@127.0.0.1']}", 2, ".yml:2"),
        (
            "hosts: {mongod: [{public_ip: 127.0.0.1, ssh_prot: 1}]}",
            2,
            "ssh_port",
        ),
        (
            "hosts: {mongod: [{public_ip: 127.0.0.1, host_key: SHA256}]}",
            2,
            "expected a public key",
        ),
        (
            "hosts: {mongod: [127.0.0.1]}\nssh: {port: 70000}",
            2,
            ".yml:3",
        ),
        (
            "hosts: {mongod: [127.0.0.80]}",
            3,
            "cannot log in to mongod.0",
        ),
    ] {
        let dir = task(&format!("provider: static\n{text}"), "true");
        let closed = std::net::TcpListener::bind("127.0.0.80:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        if !text.contains("ssh: ") {
            let port = format!("infrastructure_provisioning: {{ssh: {{port: {closed}}}}}");
            fs::write(dir.path().join("overrides.yml"), port).unwrap();
        }
        assert_exit(&dir, "all", code, saying);
    }
}
