//! Mistakes get a message that names the cause, and the exit status for whose fault it is.

use crate::rig::{Rig, shipped};
use crate::servers::lasting_port;
use crate::support::assert_has;

const BUILD: &str = "project: p\ntasks: [{name: t, cmd: 'true'}]\n";

#[test]
fn every_shipped_file_is_sound() {
    let rig = Rig::new();
    assert_has(
        &rig.expect(0, &["check", &shipped("lanes.yml")]),
        "5 lane(s)",
    );
    for build in std::fs::read_dir(shipped("configurations/builds")).unwrap() {
        let checked = rig.expect(0, &["check", build.unwrap().path().to_str().unwrap()]);
        assert!(!checked.contains("warning"), "{checked}");
    }
}

#[test]
fn a_mistake_in_a_build_names_its_line() {
    let rig = Rig::new();
    for (more, expected) in [
        (
            "revison: 1",
            "b.yml:3: unknown key `revison`, did you mean `revision`?",
        ),
        (
            "lane: persnal",
            "b.yml:3: there is no lane `persnal`, did you mean `personal`?",
        ),
        ("files: [nowhere]", "b.yml:3: cannot ship ./nowhere"),
        ("project: q", "b.yml:3: "),
        (
            "variants: [{name: v, mongodb_setup: replcia}]",
            "did you mean `replica`?",
        ),
    ] {
        rig.write("b.yml", format!("{BUILD}{more}"));
        assert_has(&rig.expect(2, &["run", "b.yml"]), expected);
    }
    assert_has(&rig.expect(2, &["run", "missing.yml"]), "missing.yml");
    assert_has(
        &rig.expect(2, &["status", "nope"]),
        "there is no build `nope`",
    );
}

#[test]
fn a_file_saved_on_windows_works_like_a_clean_one() {
    let rig = Rig::new();
    let text = "project: p\r\ntasks:\r\n- name: t\r\n  cmd: |\r\n    true\r\n    true\r\n  tests_from: list\r\n";
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    rig.write(
        "b.yml",
        utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    rig.write("list", "\u{feff}a\r\n\r\nb\r\n");

    assert_eq!(
        crate::rig::column(&rig.json(0, &["run", "b.yml"]), "name"),
        ["a", "b"]
    );
}

#[test]
fn an_unreachable_dispatcher_is_named() {
    let url = format!("http://127.0.0.1:{}", lasting_port());
    let rig = Rig::new().with("PERFLANE_URL", &url);
    rig.write("b.yml", BUILD);

    let printed = rig.expect(3, &["submit", "b.yml", "--wait"]);

    assert_has(
        &printed,
        &format!("cannot reach the dispatcher at {url}: Connection refused"),
    );
}

#[test]
fn an_unreachable_server_is_named_without_its_password() {
    let Some(rig) = Rig::on_servers() else { return };
    let port = lasting_port();
    for (flag, name) in [
        ("--redis-url=redis", "Redis"),
        ("--amqp-url=amqp", "RabbitMQ"),
    ] {
        let flag = format!("{flag}://me:hunter2@127.0.0.1:{port}");
        for service in [&["worker"][..], &["dispatcher", "--listen=127.0.0.1:0"]] {
            let printed = rig.expect(3, &[service, &[&flag]].concat());
            assert_has(&printed, &format!("cannot use {name} at"));
            assert!(!printed.contains("hunter2"), "{printed}");
        }
    }
}

#[test]
fn settings_that_cannot_work_are_refused_at_once() {
    let rig = Rig::new();
    rig.write("b.yml", BUILD);
    assert_has(&rig.expect(2, &["worker"]), "PERFLANE_AMQP_URL");
    assert_has(
        &rig.expect(2, &["status", "--redis-url=redis://127.0.0.1:1"]),
        "set both",
    );
    assert_has(
        &rig.expect(2, &["dispatcher", "--listen=0.0.0.0:0"]),
        "loopback only",
    );
    assert_has(
        &rig.expect(3, &["submit", "b.yml", "--wait"]),
        "no dispatcher is running",
    );
}
