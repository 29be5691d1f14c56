//! Mistakes in a `service_setup` are refused with their line.

use crate::rig::Rig;
use crate::support::assert_has;

const HEAD: &str = "project: p
tasks:
  - name: t
    infrastructure_provisioning: local-single
    cmd: 'true'
    service_setup:
";
const SERVICE: &str = "      services:
        - id: a-b
          start: exec sleep 1000
          ready: 'true'
";

#[test]
fn check_finds_what_is_wrong_before_there_are_hosts() {
    let twin = "        - {id: a_b, start: x, ready: x}";
    for (lines, words) in [
        (
            "          rest: x",
            "b.yml:11: unknown key `rest`, did you mean `reset`?",
        ),
        (
            "          fatal: [ok, '(']",
            "b.yml:11: `fatal` needs a regular expression",
        ),
        (
            "          init: echo ${HOME}",
            "for a shell variable, write",
        ),
        ("          logs: {a: b}", "b.yml:11: "),
        ("        - {id: c, start: x}", "b.yml:11: "),
        (
            "        - {id: c, start: '', ready: x}",
            "b.yml:11: `start` needs a command",
        ),
        (
            "        - {id: ../c, start: x, ready: x}",
            "b.yml:11: the id",
        ),
        (twin, "both give the variable PERFLANE_SERVICE_A_B_HOST"),
        (
            "      timeouts: {strat: 1s}",
            "b.yml:11: unknown key `strat`",
        ),
        ("      check_every: often", "b.yml:11: "),
    ] {
        let rig = Rig::new();
        rig.write("b.yml", format!("{HEAD}{SERVICE}{lines}\n"));
        assert_has(&rig.expect(2, &["check", "b.yml"]), words);
    }
    let rig = Rig::new();
    rig.write("b.yml", format!("{HEAD}      service: []\n"));
    assert_has(
        &rig.expect(2, &["check", "b.yml"]),
        "expected a list of services",
    );
}

#[test]
fn a_host_or_a_hook_that_the_task_lacks_is_an_error() {
    for (lines, words) in [
        (
            "          hosts: server.1",
            "the cluster has no host or group `server.1`",
        ),
        (
            "      pre_test: [restart_mongodb: {}]",
            "is neither an action nor a group",
        ),
        (
            "      pre_task: [restart_services: {services: [c]}]",
            "no service has the id `c`",
        ),
    ] {
        let rig = Rig::new();
        rig.write("b.yml", format!("{HEAD}{SERVICE}{lines}\n"));
        let output = rig.command(&["run", "b.yml"]).output().unwrap();
        assert!(!output.status.success());
        assert_has(&String::from_utf8_lossy(&output.stdout), words);
    }
}
