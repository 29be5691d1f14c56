//! An old dispatcher serves the API without harm, and leads only while nothing new is stored.

use std::time::Duration;

use nix::sys::signal::Signal;
use perflane_scheduler::BuildId;

use super::*;
use crate::support::{assert_has, eventually, wait_until};

fn id_of(build: &Value) -> String {
    build["id"].as_str().unwrap().to_owned()
}

/// The unit of the project's only series, and how many values it has.
fn recorded(rig: &Rig) -> (Value, usize) {
    let trends = rig.json(0, &["trends", "--project=p"]);
    let series = &trends["series"][0];
    let points = series["points"].as_array().unwrap().iter();
    let values = points.map(|point| point["values"].as_array().unwrap().len());
    (series["unit"].clone(), values.sum())
}

#[test]
fn an_old_standby_does_not_lead_when_the_new_leader_dies_and_nothing_is_lost() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (leader, standby) = (rig.new_leader(LANES), rig.old_dispatcher());
    let _new = rig.worker(&[]);
    let measuring = measuring_build(&rig, "m", &["x"]);
    let running = rig.submit(&[&measuring]);
    rig.started(1);
    let _old = rig.old_worker();
    let waiting = rig.submit(&[&measuring]);
    await_waiting(&rig, &waiting, "every upgraded worker");
    // The old dispatcher can read the overview that holds this reason.
    assert!(rig.through(&standby, &["status", &waiting])["waiting"].is_string());

    leader.signal(Signal::SIGKILL);
    rig.open("all");
    let plain = id_of(&rig.through(&standby, &["submit", &plain_build(&rig, "plain")]));
    // The overview lasts longer than the dead leader's lock, so a standby would have led by then.
    await_waiting(&rig, &plain, "no dispatcher is scheduling");
    assert!(!standby.log().contains(LEADS), "{}", standby.log());

    let _successor = rig.new_leader(LANES);
    assert_measured(&rig.outcome(0, &running));
    assert_measured(&rig.outcome(0, &waiting));
    rig.outcome(0, &plain);
    assert_eq!(rig.started(0), ["x", "x"]);
    assert_eq!(recorded(&rig), (json!("ns/op"), 2));
}

#[test]
fn a_cancel_and_a_retry_through_an_old_dispatcher_keep_a_builds_needs() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (_leader, standby) = (rig.new_leader(LANES), rig.old_dispatcher());
    let (_old, mut new) = (rig.old_worker(), rig.worker(&[]));
    let file = measuring_build(&rig, "m", &["x"]);
    rig.write(
        &file,
        rig.read(&file)
            .replacen('{', r#"{"base_revision": "r1", "#, 1),
    );
    let mut id = rig.submit(&[&file]);
    rig.started(1);
    let cancel_and_retry = |id: &str| {
        rig.through(&standby, &["cancel", id]);
        let ended = rig.await_build(id, |build| build["ended_at"].is_string());
        assert_eq!(ended["status"], "cancelled");
        id_of(&rig.through(&standby, &["retry", id]))
    };

    new.signal(Signal::SIGTERM);
    for _ in 0..2 {
        id = cancel_and_retry(&id);
        new.exit();
        await_waiting(&rig, &id, NO_CAPABLE_WORKER);
    }

    rig.open("all");
    let _new = rig.worker(&[]);
    let retried = rig.outcome(0, &id);
    assert_measured(&retried);
    assert_eq!(retried["base_revision"], "r1");
}

#[test]
fn an_old_standby_leads_while_nothing_new_is_stored_and_needs_are_refused_meanwhile() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (leader, standby) = (rig.new_leader(LANES), rig.old_dispatcher());
    let _workers = [rig.old_worker(), rig.worker(&[])];
    let plain = rig.submit(&[&rig.gated_build("gated", &["a", "b"])]);
    rig.started(2);

    leader.signal(Signal::SIGKILL);
    standby.await_log(LEADS);
    rig.open("all");
    rig.outcome(0, &plain);

    let (successor, measuring) = (
        rig.dispatcher(LANES, &[]),
        measuring_build(&rig, "m", &["x"]),
    );
    let refusal = rig.expect(3, &["submit", &measuring]);
    assert_has(&refusal, "a dispatcher of another release leads");
    standby.signal(Signal::SIGTERM);
    successor.await_log(LEADS);
    assert_measured(&rig.outcome(0, &rig.submit(&[&measuring])));
}

#[test]
fn an_old_standby_leaves_due_metrics_for_a_new_dispatcher_to_record() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (leader, standby) = (rig.new_leader(LANES), rig.old_dispatcher());
    let _worker = rig.worker(&[]);
    let id = BuildId(rig.submit(&[&measuring_build(&rig, "m", &["x"])]));
    rig.started(1);
    leader.signal(Signal::SIGKILL);
    rig.open("all");

    // The test ends the build as the leader, so that no new dispatcher records it first.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let fleet = runtime.block_on(open_fleet(&rig));
    wait_until("the job is done", || {
        runtime.block_on(fleet.jobs(&id)).unwrap().is_empty()
    });
    let lead = eventually("the lock has lapsed", || {
        let lead = fleet.try_to_lead(Duration::from_secs(600));
        runtime.block_on(lead).unwrap()
    });
    runtime.block_on(async {
        let (build, inputs) = tokio::try_join!(fleet.build(&id), fleet.inputs(&id)).unwrap();
        lead.finish(&build.unwrap(), &inputs.tasks).await.unwrap();
    });

    // Any request for trends makes a dispatcher record the builds that it sees as due.
    let arguments = ["trends", "--project=p", "--url", &standby.url()];
    assert_has(&rig.expect_old(2, &arguments), "project `p`");
    assert_eq!(recorded(&rig), (json!("ns/op"), 1));
}

#[test]
fn a_command_does_not_keep_the_only_dispatchers_from_leading() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let mut old = rig.old_dispatcher();
    old.await_log(LEADS);
    old.signal(Signal::SIGTERM);
    old.exit();

    let refusal = rig.expect(3, &["submit", &measuring_build(&rig, "m", &["x"])]);

    assert_has(&refusal, "another release leads, or led last");
    rig.old_dispatcher().await_log(LEADS);
}

#[test]
fn a_retry_gets_the_needs_that_an_old_dispatcher_did_not_store() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (_leader, standby) = (rig.new_leader(LANES), rig.old_dispatcher());
    let _old = rig.old_worker();
    let entry = json!({"id": "t", "type": "shell", "cmd": "false", "max_failed": "1%"});
    let task = json!({
        "name": "t",
        "infrastructure_provisioning": "local",
        "mongodb_setup": null,
        "test_control": {"run": [entry]},
    });
    let id = id_of(&rig.through(&standby, &["submit", &write_build(&rig, "dsi", task)]));
    rig.outcome(1, &id);

    let retry = id_of(&rig.json(0, &["retry", &id]));

    await_waiting(&rig, &retry, NO_CAPABLE_WORKER);
}
