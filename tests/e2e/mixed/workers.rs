//! A worker gets only the jobs whose needs it has.

use perflane_fleet::NewBuild;
use perflane_fleet::records::Build;
use perflane_scheduler::BuildId;

use super::*;
use crate::support::{assert_has, wait_until};

#[test]
fn an_old_worker_runs_plain_builds_while_one_with_needs_waits_for_a_new_worker() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (leader, old) = (rig.new_leader(LANES), rig.old_worker());
    rig.open("all");
    let measuring = rig.submit(&[&measuring_build(&rig, "m", &["x", "y"])]);
    let plain = plain_build(&rig, "plain");

    rig.outcome(0, &rig.submit(&[&plain]));
    await_waiting(&rig, &measuring, NO_CAPABLE_WORKER);

    // One that starts after the format was raised joins too.
    old.signal(nix::sys::signal::Signal::SIGTERM);
    let (mut old, _restarted) = (old, rig.old_worker());
    old.exit();
    rig.outcome(0, &rig.submit(&[&plain]));
    assert_eq!(rig.read("started"), "");

    let _new = rig.worker(&[]);
    assert_measured(&rig.outcome(0, &measuring));
    assert_eq!(leader.log().matches(LEADS).count(), 1, "{}", leader.log());
}

#[test]
fn a_paired_build_waits_for_a_worker_that_runs_pairs() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (_leader, _old) = (rig.new_leader(LANES), rig.old_worker());
    crate::paired::build(&rig, json!({"cmd": crate::paired::OPS}));

    let id = rig.submit(&["b.yml", "--revision=900", "--against=1000"]);

    await_waiting(&rig, &id, "`pairs`");
    let _new = rig.worker(&[]);
    assert_eq!(
        rig.outcome(0, &id)["comparison"]["metrics"][0]["verdict"],
        "slower"
    );
}

#[test]
fn builds_of_both_kinds_share_a_lane_and_a_mixed_pool() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let _leader = rig.new_leader(LANES);
    let (_old, new) = ([rig.old_worker(), rig.old_worker()], rig.worker(&[]));
    let new_id = worker_id(&rig, &new);
    let measuring = measuring_build(&rig, "m", &["x", "y", "z"]);
    let plain = plain_build(&rig, "plain");
    let mut measurings = vec![rig.submit(&[&measuring])];
    rig.started(1);
    measurings.push(rig.submit(&[&measuring]));
    await_waiting(
        &rig,
        &measurings[1],
        "every upgraded worker of its lane is busy",
    );

    let overtaking = rig.outcome(0, &rig.submit(&[&plain]));
    assert!(!column(&overtaking, "worker").contains(&new_id));

    let mut plains = Vec::new();
    rig.open("all");
    for _ in 0..4 {
        plains.push(rig.submit(&[&plain]));
        measurings.push(rig.submit(&[&measuring]));
    }
    for id in &measurings {
        let build = rig.outcome(0, id);
        assert_measured(&build);
        assert_eq!(column(&build, "worker"), [(); 3].map(|()| new_id.clone()));
    }
    plains.iter().for_each(|id| drop(rig.outcome(0, id)));
    assert_eq!(rig.started(0).len(), 3 * measurings.len());
}

#[test]
fn a_serial_lane_keeps_its_order_and_holds_up_no_other_lane() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let _leader = rig.new_leader("lanes: [{name: serial, admission: serial}, {name: other}]");
    let _old = rig.old_worker();
    let first = rig.submit(&[&measuring_build(&rig, "m", &["x"])]);
    let plain = plain_build(&rig, "plain");
    let second = rig.submit(&[&plain]);

    rig.outcome(0, &rig.submit(&[&plain, "--lane=other"]));
    await_waiting(&rig, &second, &format!("{first} has not finished"));

    rig.expect(0, &["cancel", &first]);
    rig.outcome(0, &second);
}

#[test]
fn an_old_worker_runs_a_dsi_task_unless_its_results_are_read_in_a_new_way() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (_leader, _old) = (rig.new_leader(LANES), rig.old_worker());
    let submit = |mut entry: Value| {
        (entry["id"], entry["cmd"]) = (json!("t"), json!("echo '>>> ops : 5 1'"));
        let task = json!({
            "name": "t",
            "infrastructure_provisioning": "local",
            "mongodb_setup": null,
            "test_control": {"run": [entry]},
        });
        rig.submit(&[&write_build(&rig, "dsi", task)])
    };

    for entry in [
        json!({"type": "go"}),
        json!({"type": "shell", "max_failed": "1%"}),
    ] {
        await_waiting(&rig, &submit(entry), NO_CAPABLE_WORKER);
    }
    let known = rig.outcome(0, &submit(json!({"type": "shell"})));
    assert_eq!(known["tests"][0]["metrics"][0]["value"], 5.0);
}

#[test]
fn a_task_with_services_waits_for_a_new_worker() {
    let Some(rig) = Mixed::on_servers() else {
        return;
    };
    let (_leader, _old) = (rig.new_leader(LANES), rig.old_worker());
    let task = json!({
        "name": "t",
        "infrastructure_provisioning": "local",
        "service_setup": {"services": [{"id": "idle", "start": "exec sleep 600", "ready": "true"}]},
        "cmd": r#"test -n "$PERFLANE_SERVICE_IDLE_HOST""#,
    });
    let id = rig.submit(&[&write_build(&rig, "served", task)]);

    rig.outcome(0, &rig.submit(&[&plain_build(&rig, "plain")]));
    await_waiting(&rig, &id, "the feature `services`, which no worker");

    let _new = rig.worker(&[]);
    assert_eq!(rig.outcome(0, &id)["setbacks"], json!([]));
}

#[test]
fn a_lane_that_is_removed_and_added_again_still_runs_builds_with_needs() {
    let Some(rig) = Rig::on_servers() else {
        return;
    };
    let both = "lanes: [{name: main}, {name: extra}]";
    let (_leader, _worker) = (rig.dispatcher(both, &[]), rig.worker(&[]));
    let measuring = measuring_build(&rig, "m", &["x"]);
    let run = || assert_measured(&rig.outcome(0, &rig.submit(&[&measuring, "--lane=extra"])));
    let apply = |lanes| {
        rig.write("new.yml", lanes);
        rig.expect(0, &["lanes", "apply", "new.yml"]);
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let fleet = runtime.block_on(open_fleet(&rig));
    rig.open("all");
    run();

    apply("lanes: [{name: main}]");
    wait_until("the lane's queue is unlisted", || {
        let listed = runtime.block_on(fleet.queues_with_needs());
        listed.unwrap().is_empty()
    });

    apply(both);
    run();
}

#[tokio::test]
async fn a_need_of_a_later_release_keeps_this_one_away_from_the_build() {
    let Some(rig) = Rig::on_servers() else {
        return;
    };
    let (_leader, _worker) = (rig.dispatcher(LANES, &[]), rig.worker(&[]));
    let plain = plain_build(&rig, "plain");
    let model = BuildId(rig.submit(&[&plain]));
    rig.outcome(0, &model.0);
    let fleet = open_fleet(&rig).await;
    let ended = fleet.build(&model).await.unwrap().unwrap().into_record();
    let later = NewBuild {
        inputs: fleet.inputs(&model).await.unwrap(),
        units: fleet.units(&ended).await.unwrap(),
        pinned: vec![None],
        callbacks: Vec::new(),
        build: Build {
            id: Build::new_id(),
            planned_at: None,
            ended: None,
            ..ended
        },
    };
    let detail = serde_json::from_value(json!({"needs": ["later"]})).unwrap();
    let (id, lanes) = (&later.build.id.0, fleet.lanes().await.unwrap().unwrap());
    let accept = fleet.accept_detailed(&later, &detail, &lanes, None);
    accept.await.unwrap();

    rig.outcome(0, &rig.submit(&[&plain]));
    let waiting = await_waiting(&rig, id, "the feature `later`, which the leader lacks");
    assert_eq!(waiting["status"], "queued");

    rig.expect(0, &["cancel", id]);
    rig.await_build(id, |build| build["ended_at"].is_string());
    assert_has(&rig.expect(2, &["retry", id]), "this dispatcher lacks");
}
