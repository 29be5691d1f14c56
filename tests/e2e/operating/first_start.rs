//! What someone does who has only the binary.

use std::process::Command;

use crate::rig::Rig;
use crate::support::{assert_has, expect};

#[test]
fn the_examples_are_sound_and_the_quickstart_runs_by_its_name() {
    let rig = Rig::new();
    rig.write("lanes.yml", rig.expect(0, &["example", "lanes"]));
    rig.write("mine.yml", rig.expect(0, &["example"]));

    assert_has(
        &rig.expect(0, &["check", "lanes.yml"]),
        "a sound lanes file",
    );
    assert_has(&rig.expect(0, &["check", "mine.yml"]), "a sound build file");
    assert_has(&rig.expect(0, &["run", "quickstart"]), "sha256_mib_per_s");
    assert_has(
        &rig.expect(2, &["example", "quikstart"]),
        "did you mean `quickstart`?",
    );

    assert_has(
        &rig.expect(2, &["run", "quikstart"]),
        "did you mean `quickstart`?",
    );
    assert_has(
        &rig.expect(0, &["check", "mongodb-replica"]),
        "a sound build file",
    );
    let full = std::fs::File::create("/dev/full").unwrap();
    assert_has(
        &expect(3, &rig.command(&["example"]).stdout(full).output().unwrap()),
        "cannot write to stdout",
    );

    rig.write(
        "quickstart",
        "project: mine\ntasks: [{name: own, cmd: 'true'}]",
    );
    assert_eq!(rig.json(0, &["run", "quickstart"])["project"], "mine");
}

#[test]
fn bash_completes_commands_and_each_command_has_a_man_page() {
    let rig = Rig::new();
    rig.write("complete", rig.expect(0, &["completions", "bash"]));
    let press_tab = "source complete; COMP_WORDS=(perflane doc) COMP_CWORD=1; \
                     _perflane perflane doc perflane; echo $COMPREPLY";
    let bash = Command::new("bash")
        .args(["-c", press_tab])
        .current_dir(rig.path(""))
        .output();
    assert_eq!(expect(0, &bash.unwrap()), "doctor\n");

    let secret = "redis://:hunter2@127.0.0.1:1";
    expect(
        0,
        &rig.command(&["man", "--into=man"])
            .env("PERFLANE_REDIS_URL", secret)
            .output()
            .unwrap(),
    );
    assert_has(&rig.expect(0, &["man"]), ".TH perflane 1");
    let page = rig.read("man/perflane-worker.1");
    assert_has(&page, "permanent");
    assert!(!page.contains("hunter2"));
}

#[test]
fn a_path_that_leads_through_a_file_is_bad_input_for_every_command() {
    let rig = Rig::new();
    rig.write("taken", "mine");
    rig.write("b.yml", "project: p\ntasks: [{name: t, cmd: 'echo hi'}]");
    let build = rig.json(0, &["run", "b.yml"]);
    let id = build["id"].as_str().unwrap();

    for args in [
        &["man", "--into", "taken"][..],
        &["man", "--into", "taken/below"],
        &["fetch", id, "taken"],
        &["fetch", id, "taken/below"],
        &["backup", "taken/below"],
        &["run", "b.yml", "--junit", "taken/below"],
        &["run", "b.yml", "--state", "taken/below"],
    ] {
        assert_has(&rig.expect(2, args), "taken");
    }
    assert_eq!(std::fs::read_to_string(rig.path("taken")).unwrap(), "mine");
}
