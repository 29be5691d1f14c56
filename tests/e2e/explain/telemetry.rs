//! What the hosts did during a test.

use std::process::{Child, Command};

use super::*;
use crate::sshd::Sshd;
use crate::support::{assert_has, installed};

const BUSY: &str = "timeout 3.5 bash -c 'while :; do :; done'; echo '>>> ops : 1'";

fn assert_busy(host: &Value) {
    for figure in ["cpu_user_percent", "memory_bytes", "context_switches_per_s"] {
        assert!(host[figure].as_f64() > Some(0.0), "{figure} of {host:#}");
    }
}

#[test]
fn a_test_has_the_means_of_its_host_and_a_file_of_them_over_time() {
    let rig = Rig::new();
    let build = run(&rig, json!({"cmd": BUSY}), &[]);

    let [host] = &build["tests"][0]["telemetry"].as_array().unwrap()[..] else {
        panic!("{build:#}")
    };
    assert_busy(host);
    let whole: Value = serde_json::from_str(&fetched(&rig, &build, "telemetry.json")).unwrap();
    assert_busy(&whole["hosts"][0]["timeline"][1]);
}

#[test]
fn every_host_of_a_cluster_is_read_over_ssh() {
    let Some((sshd, _)) = Sshd::start(2).zip(installed("awk")) else {
        return;
    };
    let rig = Rig::new();
    rig.write(
        "hosts.yml",
        sshd.hosts_file(&[("server", 1), ("workload_client", 1)]),
    );
    let service = json!({"id": "idle", "start": "exec sleep 600", "ready": "true"});
    let task = json!({
        "infrastructure_provisioning": "one-server",
        "service_setup": {"services": [service]},
        "test_control": {"run": [{"id": "a", "type": "shell", "cmd": BUSY}]},
    });

    let build = run(&rig, task, &["--hosts=hosts.yml"]);

    let whole: Value = serde_json::from_str(&fetched(&rig, &build, "telemetry.json")).unwrap();
    let hosts = whole["hosts"].as_array().unwrap();
    assert_eq!(hosts.len(), 2, "{build:#}");
    hosts
        .iter()
        .for_each(|host| assert_busy(&host["timeline"][0]));
    assert_eq!(sshd.processes_at_home(), []);
}

struct Hog(Child);

impl Drop for Hog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_run_beside_other_work_is_flagged_and_still_passes() {
    let (rig, cores) = (Rig::new(), std::thread::available_parallelism().unwrap());
    let hog = |_| Hog(Command::new("sha1sum").arg("/dev/zero").spawn().unwrap());
    let hogs = Vec::from_iter((0..cores.get()).map(hog));

    let build = run(&rig, json!({"cmd": "sleep 3; echo '>>> ops : 1'"}), &[]);

    drop(hogs);
    let text = rig.expect(0, &["status", id(&build)]);
    assert_has(&text, "worker was disturbed: ");
    assert_has(&text, "other processes used");
}
