//! `check` refuses all that `run` would, in the same words.

use perflane_fleet::store::{EmbeddedStore, Store, Write};

use crate::rig::Rig;
use crate::support::assert_has;

const TASK: &str = "{name: t, cmd: 'touch \"$RIG/started\"'}";

/// The build's one task, more lines of its file, flags, and a part of the refusal.
#[rustfmt::skip]
const REFUSALS: &[(&str, &str, &[&str], &str)] = &[
    (TASK, "revison: 1", &[], "unknown key `revison`"),
    (TASK, "lane: persnal", &[], "there is no lane `persnal`"),
    (TASK, "", &["--lane=nope"], "there is no lane `nope`"),
    (TASK, "", &["--lanes=broken.yml"], "broken.yml"),
    (TASK, "files: [nowhere]", &[], "cannot ship"),
    (TASK, "files: ['.', '![a']", &[], "b.yml:3: cannot ship ![a"),
    (TASK, "files: ['!a']", &[], "only exclusions"),
    (TASK, "", &["--task=other"], "no task matches"),
    (TASK, "", &["--repeat=0"], "repeated 1 to"),
    (TASK, "", &["--set=a..b=1"], "cannot be a key"),
    (TASK, "", &["--branch= "], "must not be empty"),
    (TASK, "", &["--binary=nowhere"], "cannot read --binary"),
    (TASK, "", &["--binary=huge"], "at most 16 GiB"),
    (TASK, "", &["--hosts=nowhere"], "nowhere"),
    (TASK, "", &["--hosts=nowhere", "--workers=2"], "only one worker"),
    (TASK, "", &["--secrets=broken.yml"], "broken.yml"),
    (TASK, "", &["--configurations=nowhere"], "nowhere"),
    (TASK, "", &["--namespace=a b"], "cannot be a namespace"),
    (TASK, "", &["--state=b.yml"], "must be a directory"),
    (TASK, "", &["--state=b.yml/below"], "Not a directory"),
    (TASK, "", &["--state=newer"], "format"),
    (TASK, "", &["--artifacts=b.yml"], "must be a directory"),
    (TASK, "", &["--artifacts=ftp://x"], "s3://bucket/prefix"),
    ("{name: t, cmd: x, skip: [nap]}", "", &[], "nap"),
    ("{name: t, cmd: x, tests_from: nowhere}", "", &[], "nowhere"),
    ("{name: t, cmd: x, tests_cmd: exit 3}", "", &[], "`tests_cmd` failed"),
    ("{name: t, cmd: x, tests_cmd: 'ls . nowhere | sort'}", "", &[], "inside a pipe"),
    ("{name: t, cmd: x, tests_cmd: 'true'}", "", &[], "list of tests is empty"),
    ("{name: t, cmd: x, tests_cmd: seq 501}", "", &["--repeat=1000"], "the limit is 500000"),
    ("{name: t, test_control: nope}", "", &[], "nope"),
    ("{name: t, cmd: x, infrastructure_provisioning: local-replica}", "", &["--lanes=small.yml"], "`max_hosts` is 1"),
];

#[tokio::test]
async fn check_and_run_refuse_alike() {
    let rig = Rig::new();
    rig.write("broken.yml", "a: [");
    rig.write("small.yml", "lanes: [{name: a}]\nscaling: {max_hosts: 1}");
    let huge = std::fs::File::create(rig.path("huge")).unwrap();
    huge.set_len(17 << 30).unwrap();
    std::fs::create_dir(rig.path("newer")).unwrap();
    let (newer, mut format) = (rig.path("newer/state.redb"), Write::default());
    let store = EmbeddedStore::open(&newer).unwrap();
    store.write(format.put("format", "2")).await.unwrap();
    drop(store);

    for (task, more, flags, cause) in REFUSALS {
        rig.write("b.yml", format!("project: p\ntasks: [{task}]\n{more}"));
        let [run, check] = ["run", "check"].map(|command| {
            let output = rig.command(&[command, "b.yml"]).args(*flags).output();
            let output = output.unwrap();
            (
                output.status.code(),
                String::from_utf8(output.stderr).unwrap(),
            )
        });
        assert_has(&run.1, cause);
        assert!(matches!(run.0, Some(2 | 3)), "{run:?}");
        assert_eq!(check, run);
    }
    assert!(!rig.path("started").exists());
}

#[test]
fn check_counts_the_listed_tests_and_leaves_nothing_behind() {
    let rig = Rig::new();
    let task = "{name: t, cmd: touch $RIG/started, tests_cmd: touch listed; seq 3}";
    rig.write("b.yml", format!("project: p\ntasks: [{task}]"));

    assert_eq!(
        rig.json(0, &["check", "b.yml", "--skip-tests-cmd"])["tests"],
        1
    );
    assert!(!rig.path("listed").exists());
    assert_eq!(rig.json(0, &["check", "b.yml"])["tests"], 3);
    assert!(!rig.path("started").exists() && !rig.path(".perflane").exists());
}
