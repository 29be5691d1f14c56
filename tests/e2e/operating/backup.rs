//! Backups, and stores of other formats.

use std::os::unix::fs::PermissionsExt;

use perflane_fleet::store::{EmbeddedStore, Kind, RedisStore, Store, Write};

use super::{ONE_LANE, full_build, lasting};
use crate::rig::{Rig, column, shipped};
use crate::support::assert_has;

const FORMAT_1: &str = "tests/e2e/operating/format-1.jsonl";

#[test]
fn a_running_fleet_is_restored_into_either_store_and_finishes_its_builds() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let ended = rig.submit(&[full_build(&rig)]);
    let (build, kept) = (rig.outcome(0, &ended), lasting(&rig));
    rig.open("a");
    let open = rig.submit(&[&rig.gated_build("u", &["a", "b"])]);
    rig.started(2);

    let saved = rig.json(0, &["backup", "saved.gz"]);

    assert_eq!([&saved["builds"], &saved["open_builds"]], [2, 1]);
    let file = rig.path("saved.gz");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let restore = ["restore", file.to_str().unwrap()];
    assert_has(&rig.expect(2, &restore), "nothing was changed");
    let artifacts = rig.path(".perflane/artifacts");
    for new in [Rig::new(), Rig::on_servers().unwrap()] {
        let new = new.with("PERFLANE_ARTIFACTS", artifacts.to_str().unwrap());
        assert_eq!(new.json(0, &restore), saved);
        assert_eq!(new.json(0, &["status", &ended]), build);
        assert_eq!(lasting(&new), kept);
        assert_eq!(
            new.expect(0, &["logs", &ended]),
            rig.expect(0, &["logs", &ended])
        );
        new.open("all");
        let _dispatcher = new.dispatcher(ONE_LANE, &["--workers=1"]);
        assert_eq!(column(&new.outcome(0, &open), "attempts"), [1, 1]);
        new.expect(0, &["retry", &ended, "--wait"]);
    }
}

#[test]
fn what_format_1_stored_still_opens() {
    let rig = Rig::new();
    rig.expect(0, &["restore", &shipped(FORMAT_1)]);

    let builds = rig.json(0, &["status"])["builds"].clone();
    let [open, ended] = [0, 1].map(|index| builds[index]["id"].as_str().unwrap());
    let build = rig.json(0, &["status", ended]);
    assert_eq!(column(&build, "status"), ["passed", "passed"]);
    assert_eq!(column(&build, "metrics")[1][0]["value"], 8.0);
    assert!(lasting(&rig)[1]["a"].is_f64());
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    rig.outcome(0, open);
}

#[test]
fn the_local_state_never_stands_in_for_the_dispatcher_that_is_named() {
    let rig = Rig::new().with("PERFLANE_STATE", "local");
    rig.expect(0, &["status"]);
    let rig = rig.with("PERFLANE_URL", "http://127.0.0.1:9");
    let (doubt, saved) = ("PERFLANE_URL names a dispatcher", shipped(FORMAT_1));

    for command in [&["backup", "b.gz"][..], &["restore", &saved], &["reap"]] {
        assert_has(&rig.expect(2, command), doubt);
    }

    assert!(!rig.path("b.gz").exists());
    assert_has(&rig.expect(0, &["doctor"]), doubt);
    rig.write("b.yml", "project: p\ntasks: [{name: t, cmd: 'true'}]");
    assert_has(
        &rig.expect(0, &["run", "b.yml"]),
        "`run` uses the state in local",
    );
    assert_eq!(
        rig.json(0, &["backup", "b.gz", "--state=local"])["builds"],
        1
    );
    let rig = rig.with("PERFLANE_URL", "");
    assert_eq!(rig.json(0, &["backup", "b.gz"])["builds"], 1);
}

#[test]
fn a_damaged_or_newer_backup_changes_nothing() {
    let rig = Rig::new();
    assert_has(&rig.expect(2, &["backup", "none.gz"]), "nothing is stored");
    let whole = std::fs::read_to_string(shipped(FORMAT_1)).unwrap();
    let lines: Vec<_> = whole.lines().collect();
    for (text, cause) in [
        (
            lines[..5].join("\n"),
            "bad:6: the backup is damaged or cut short",
        ),
        ([&lines[..2], &lines[3..]].concat().join("\n"), "damaged"),
        (
            whole.replacen("\"1\"", "\"2\"", 1),
            "bad:1: this backup has format 2",
        ),
        ("lanes: []".to_owned(), "bad:1: this is not a file"),
    ] {
        rig.write("bad", text);
        assert_has(&rig.expect(2, &["restore", "bad"]), cause);
    }
    assert_has(&rig.expect(2, &["restore", "missing"]), "missing");
    assert!(rig.json(0, &["status"])["builds"][0].is_null());
    rig.write(
        "windows",
        format!("\u{feff}{}", whole.replace('\n', "\r\n")),
    );
    rig.expect(0, &["restore", "windows"]);
}

fn embedded(rig: &Rig) -> EmbeddedStore {
    EmbeddedStore::open(&rig.path(".perflane/state.redb")).unwrap()
}

#[tokio::test]
async fn a_restore_that_was_cut_off_is_closed_to_all_but_another_restore() {
    let (rig, mut half) = (Rig::new(), Write::default());
    half.put("format", "restoring")
        .put("build/x", "{")
        .insert("builds", "1-x");
    embedded(&rig).write(&half).await.unwrap();
    assert_has(&rig.expect(3, &["status"]), "run `perflane restore` again");

    rig.expect(0, &["restore", &shipped(FORMAT_1)]);

    assert_eq!(
        rig.json(0, &["status"])["builds"].as_array().unwrap().len(),
        2
    );
}

#[tokio::test]
async fn every_command_leaves_a_store_of_a_newer_format_untouched() {
    let Some(fleet) = Rig::on_servers() else {
        return;
    };
    let redis = RedisStore::connect(fleet.setting("REDIS_URL"), fleet.setting("NAMESPACE"));
    let (redis, alone, mut newer) = (redis.await.unwrap(), Rig::new(), Write::default());
    redis.write(newer.put("format", "2")).await.unwrap();
    embedded(&alone).write(&newer).await.unwrap();

    let backup = shipped(FORMAT_1);
    for (rig, own) in [(&fleet, &["worker"][..]), (&alone, &["run", "quickstart"])] {
        let shared: [&[&str]; 5] = [
            &["status"],
            &["submit", "quickstart"],
            &["dispatcher", "--listen=127.0.0.1:0"],
            &["backup", "b.gz"],
            &["restore", &backup],
        ];
        for command in shared.into_iter().chain([own]) {
            assert_has(&rig.expect(3, command), "has format 2");
        }
        assert_has(&rig.expect(1, &["doctor"]), "has format 2");
    }

    for store in [&redis as &dyn Store, &embedded(&alone)] {
        assert_eq!(store.names(Kind::Key).await.unwrap(), ["format"]);
        assert_eq!(
            store.read(&["format".into()]).await.unwrap(),
            [Some("2".into())]
        );
        assert!(store.names(Kind::Log).await.unwrap().is_empty());
    }
}

#[test]
fn a_backup_replaces_only_a_backup_and_does_not_name_the_artifacts() {
    let Some(rig) = Rig::on_servers() else { return };
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let id = rig.submit(&[full_build(&rig)]);
    rig.outcome(0, &id);
    for path in ["lanes.yml", ".perflane", "no/such.gz", "-"] {
        assert_has(&rig.expect(2, &["backup", path]), path);
    }
    assert_eq!(rig.read("lanes.yml"), ONE_LANE);
    rig.expect(0, &["backup", "b.gz"]);
    rig.expect(0, &["backup", "b.gz"]);

    let copy = Rig::on_servers().unwrap();
    copy.expect(0, &["restore", rig.path("b.gz").to_str().unwrap()]);

    let logs = copy.expect(0, &["logs", &id]);
    assert_has(&logs, "only the end of that output");
    assert_has(&logs, "\n2000\n");
}

#[test]
fn a_store_that_was_emptied_under_its_dispatcher_can_be_backed_up_again() {
    let Some((rig, redis)) = Rig::on_servers().zip(crate::servers::Server::redis(&[])) else {
        return;
    };
    let rig = rig.with("PERFLANE_REDIS_URL", &redis.url());
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let mut own = redis::Client::open(redis.url()).unwrap();
    redis::cmd("FLUSHALL").exec(&mut own).unwrap();

    rig.expect(
        0,
        &["lanes", "apply", "lanes.yml", "--url", &dispatcher.url()],
    );
    rig.submit(&["quickstart", "--url", &dispatcher.url()]);

    assert_eq!(rig.json(0, &["backup", "b.gz"])["builds"], 1);
}
