//! Single faults that a running test must not even notice.

use futures::StreamExt;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Connection, ConnectionProperties};
use nix::sys::signal::Signal;

use super::world::World;
use crate::rig::{Rig, column};
use crate::servers::Server;
use crate::support::{skip_even_in_ci, sorted, wait_until};

const LANES: &str = "lanes: [{name: main}]\nworkers: {lock_ttl: 4s}";

#[test]
fn a_redis_restart_longer_than_lock_ttl_interrupts_no_running_test() {
    let Some((rig, mut redis)) = Rig::on_servers().zip(Server::redis(&[])) else {
        return;
    };
    let rig = rig.with("PERFLANE_REDIS_URL", &redis.url());
    let dispatcher = rig.dispatcher(LANES, &[]);
    let workers = [rig.worker(&[]), rig.worker(&[])];
    let id = rig.submit(&[&rig.gated_build("t", &["ends", "goes-on"])]);
    rig.started(2);

    redis.kill();
    rig.open("ends");
    // The outage itself, not a wait for anything.
    std::thread::sleep(std::time::Duration::from_secs(6));
    redis.start();

    for worker in &workers {
        worker.await_log("the lock had lapsed");
    }
    // A third worker is lost in earnest, which shows that the leader revokes again.
    rig.worker(&[]).signal(Signal::SIGKILL);
    dispatcher.await_log("is lost; 0 job");
    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1, 1]);
    assert_eq!(sorted(rig.started(2)), ["ends", "goes-on"]);
}

#[test]
fn after_kill_9_of_the_dispatcher_dead_locks_lapse_and_live_ones_are_kept() {
    let Some(rig) = Rig::on_servers() else { return };
    let dispatcher = rig.dispatcher(LANES, &[]);
    let _live = rig.worker(&[]);
    let kept = rig.submit(&[&rig.gated_build("t", &["kept"])]);
    rig.started(1);
    let doomed = rig.worker(&[]);
    let moved = rig.submit(&[&rig.gated_build("u", &["moved"])]);
    rig.started(2);

    drop((dispatcher, doomed));
    let _successors = (rig.dispatcher(LANES, &[]), rig.worker(&[]));

    assert_eq!(rig.started(3), ["kept", "moved", "moved"]);
    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &kept), "attempts"), [1]);
    assert_eq!(column(&rig.outcome(0, &moved), "attempts"), [2]);
}

#[test]
fn a_full_artifact_disk_costs_a_test_no_attempt() {
    let Some(mut world) = World::new(1, 1) else {
        return;
    };
    let Some(disk) = &world.disk else {
        return skip_even_in_ci("filling a disk needs user namespaces");
    };
    disk.fill();
    world.rig.open("all");
    world.submit(0, "a", &["0".into()]);

    world.members[1]
        .process
        .await_log("No space left on device");
    world.disk.as_ref().unwrap().free();

    assert_eq!(world.conclude().0.faults, [""; 0]);
    assert_eq!(world.rig.started(1).len(), 1);
}

/// Takes a message and never acknowledges it. Returns when the broker has had enough.
async fn hold_a_delivery(url: String) {
    let connection = Connection::connect(&url, ConnectionProperties::default())
        .await
        .unwrap();
    let channel = connection.create_channel().await.unwrap();
    let mut quorum = FieldTable::default();
    quorum.insert(
        "x-queue-type".into(),
        AMQPValue::LongString("quorum".into()),
    );
    let declared = channel.queue_declare("held".into(), QueueDeclareOptions::durable(), quorum);
    declared.await.unwrap();
    let sent = channel.basic_publish(
        "".into(),
        "held".into(),
        Default::default(),
        b"",
        Default::default(),
    );
    sent.await.unwrap();
    let consumer = channel.basic_consume(
        "held".into(),
        "".into(),
        Default::default(),
        Default::default(),
    );
    let mut consumer = consumer.await.unwrap();
    let _held = consumer.next().await.unwrap().unwrap();
    consumer.next().await;
}

#[test]
fn a_job_outlives_the_brokers_consumer_timeout_and_runs_once() {
    let Some(rig) = Rig::on_servers() else { return };
    let Some(rabbitmq) = Server::rabbitmq(&["consumer_timeout = 5000"]) else {
        return;
    };
    let rig = rig.with("PERFLANE_AMQP_URL", &rabbitmq.url());
    let _dispatcher = rig.dispatcher(LANES, &[]);
    let workers = [rig.worker(&[]), rig.worker(&[])];
    let id = rig.submit(&[&rig.gated_build("t", &["long"])]);
    rig.started(1);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let control = runtime.spawn(hold_a_delivery(rabbitmq.url()));
    wait_until("the broker takes back a later delivery", || {
        control.is_finished()
    });
    runtime.block_on(control).unwrap();

    rig.open("all");
    assert_eq!(column(&rig.outcome(0, &id), "attempts"), [1]);
    assert_eq!(rig.started(1), ["long"]);
    assert!(
        workers
            .iter()
            .all(|worker| !worker.log().contains("RabbitMQ"))
    );
}
