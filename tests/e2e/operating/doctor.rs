//! `perflane doctor` on servers that are really misconfigured.

use lapin::options::QueueDeclareOptions;
use lapin::{Connection, ConnectionProperties};
use serde_json::Value;

use super::ONE_LANE;
use crate::rig::Rig;
use crate::servers::Server;
use crate::support::assert_has;

fn checks<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let findings = findings.filter(|finding| finding["status"] == status);
    findings.map(|f| f["check"].as_str().unwrap()).collect()
}

#[test]
fn a_sound_fleet_passes_before_and_after_its_first_build() {
    let Some(rig) = Rig::on_servers() else { return };
    assert_has(&rig.expect(0, &["doctor"]), "nothing is stored yet");
    assert_has(&rig.expect(2, &["backup", "b.gz"]), "nothing is stored");
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    rig.open("a");
    rig.expect(0, &["submit", &rig.gated_build("t", &["a"]), "--wait"]);

    let report = rig.json(0, &["doctor"]);

    let expected = [
        "redis",
        "eviction",
        "persistence",
        "format",
        "rabbitmq",
        "dispatcher",
        "artifacts",
    ];
    assert_eq!(checks(&report, "ok")[..7], expected);
    assert_has(
        &rig.expect(1, &["doctor", "--artifacts=unmounted"]),
        "is not on this machine",
    );
    assert_has(
        &rig.expect(0, &["doctor", "--artifacts=."]),
        "the very same files",
    );

    let alone = Rig::new();
    alone.expect(0, &["doctor"]);
    assert!(!alone.path(".perflane").exists());
}

#[tokio::test]
async fn each_unsafe_thing_is_named() {
    let careless = ["--appendonly", "no", "--maxmemory-policy", "allkeys-lru"];
    let Some((rig, mut redis)) = Rig::on_servers().zip(Server::redis(&careless)) else {
        return;
    };
    let rig = rig.with("PERFLANE_REDIS_URL", &redis.url());
    // Not even root can make a file here.
    let rig = rig.with("PERFLANE_ARTIFACTS", "/proc");
    rig.write(
        "lanes.yml",
        "lanes: [{name: a}, {name: b}]\nscaling: {provider: asg, group: g, max_workers: 1}",
    );
    let broker = Connection::connect(rig.setting("AMQP_URL"), ConnectionProperties::default());
    let broker = broker.await.unwrap();
    let classic = format!("{}.lane.b", rig.setting("NAMESPACE"));
    let channel = broker.create_channel().await.unwrap();
    let declared = channel.queue_declare(
        classic.as_str().into(),
        QueueDeclareOptions::durable(),
        Default::default(),
    );
    declared.await.unwrap();

    let report = rig.json(1, &["doctor"]);

    let mut expected = vec!["eviction", "persistence", "queue", "artifacts"];
    expected.extend((!cfg!(feature = "aws")).then_some("aws"));
    assert_eq!(checks(&report, "unsafe"), expected);
    let printed = rig.expect(1, &["doctor"]);
    for words in ["allkeys-lru", "appendonly yes", &classic, "/proc"] {
        assert_has(&printed, words);
    }
    redis.kill();
    assert_eq!(checks(&rig.json(3, &["doctor"]), "unreachable"), ["redis"]);
}

#[test]
fn a_broker_that_takes_no_messages_is_named_by_doctor_and_by_status() {
    let Some(rig) = Rig::on_servers() else { return };
    let Some(alarmed) = Server::rabbitmq(&["vm_memory_high_watermark.absolute = 1MB"]) else {
        return;
    };
    let rig = rig.with("PERFLANE_AMQP_URL", &alarmed.url().replace("%2f", ""));
    let _dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let id = rig.submit(&["quickstart"]);

    assert_has(&rig.expect(1, &["doctor"]), "memory or disk alarm");
    rig.await_build(&id, |build| {
        build["waiting"]
            .as_str()
            .is_some_and(|why| why.contains("cannot use RabbitMQ"))
    });
}
