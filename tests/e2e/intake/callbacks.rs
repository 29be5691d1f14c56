use serde_json::Value;

use super::fakes::{Receiver, await_delivery, from_jenkins, hooked, jenkins_event, signature};
use super::{BUILD, answer};
use crate::rig::Rig;
use crate::support::assert_has;

const LANES: &str = "
lanes: [{name: main}]
workers: {lock_ttl: 4s}
notify: {hosts: [127.0.0.1], credentials: notify.yml, dispatcher_url: 'https://perf.example.com'}
";

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_is_answered_through_two_failures_and_a_restart() {
    let Some(rig) = Rig::on_servers() else { return };
    let (rig, receiver) = (
        hooked(rig, BUILD),
        Receiver::start(&[500, 503, 200], "/").await,
    );
    rig.write(
        "notify.yml",
        format!("{}: {{secret: shared}}", receiver.url),
    );
    let lanes = format!(
        "{LANES}routes: [{{lane: main, build: perf, notify: '{}'}}]",
        receiver.url
    );
    let dispatcher = rig.dispatcher(&lanes, &[]);
    let _worker = rig.worker(&[]);

    let event = jenkins_event(1).to_string();
    let (_, delivery) = answer(from_jenkins(&dispatcher.url(), &event)).await;
    receiver.calls(1);
    drop(dispatcher);
    let _dispatcher = rig.dispatcher(&lanes, &[]);

    assert_eq!(await_delivery(&rig, "sent")["build"], delivery["build"]);
    let [first, _, last] = &receiver.calls(3)[..] else {
        panic!("it was called again after it had answered 200");
    };
    assert_eq!(
        first.headers["x-perflane-delivery"],
        last.headers["x-perflane-delivery"]
    );
    assert_eq!(
        last.headers["x-perflane-signature"],
        signature("shared", &last.body)
    );
    let result: Value = serde_json::from_str(&last.body).unwrap();
    assert_eq!(result["id"], delivery["build"]);
    assert_eq!(
        [&result["status"], &result["tests"][0]["status"]],
        ["passed"; 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_pipeline_is_called_with_its_token_which_shows_nowhere() {
    let (rig, jenkins) = (Rig::new(), Receiver::start(&[202], "/").await);
    rig.write("notify.yml", "");
    rig.write(
        "b.yml",
        "project: p\ntasks: [{name: t, cmd: env; cat *.yml; false}]",
    );
    let dispatcher = rig.dispatcher(LANES, &["--workers=1"]);
    let hook = format!("jenkins-webhook={}/webhook-step/hush-path", jenkins.url);

    let id = rig.submit(&["b.yml", "--notify", &hook, "--notify-token=hush-token"]);

    await_delivery(&rig, "sent");
    let [call] = &jenkins.calls(1)[..] else {
        panic!("it was called twice")
    };
    assert_eq!(call.path, "/webhook-step/hush-path");
    assert_eq!(call.headers["authorization"], "hush-token");
    assert_has(&call.body, r#""status":"failed""#);
    let shown = [
        rig.outcome(1, &id).to_string(),
        rig.expect(0, &["logs", &id]),
        rig.expect(0, &["deliveries"]),
        dispatcher.log(),
    ];
    assert!(!shown.concat().contains("hush"), "{shown:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_jenkins_build_that_sent_a_webhook_gets_a_description() {
    let (rig, jenkins) = (
        hooked(Rig::new(), BUILD),
        Receiver::start(&[302], ".").await,
    );
    rig.write(
        "notify.yml",
        format!("{}: {{user: u, api_token: t}}", jenkins.url),
    );
    let route = "{lane: main, build: perf, notify: {kind: jenkins-description}}";
    let dispatcher = rig.dispatcher(&format!("{LANES}routes: [{route}]"), &["--workers=1"]);
    let mut event = jenkins_event(7);
    event["build"]["full_url"] = format!("{}/job/db/job/linux/7/", jenkins.url).into();

    answer(from_jenkins(&dispatcher.url(), &event.to_string())).await;

    await_delivery(&rig, "sent");
    let call = &jenkins.calls(1)[0];
    assert_eq!(call.path, "/job/db/job/linux/7/submitDescription");
    assert_eq!(call.headers["authorization"], "Basic dTp0");
    assert!(call.body.starts_with("description=perflane+build+"));
    assert_has(&call.body, "passed%3A+1+of+1");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unlisted_host_is_never_called() {
    let unlisted = Receiver::start(&[200], "/").await;
    let listed = Receiver::start(&[307], &unlisted.url).await;
    let described = format!(
        "{BUILD}\nnotify: [{{kind: jenkins-description}}, '{}']",
        listed.url
    );
    let rig = hooked(Rig::new(), &described);
    let host = listed.url.trim_start_matches("http://");
    let lanes = format!(
        "lanes: [{{name: a}}]\nroutes: [{{lane: a, build: perf}}]\nnotify: {{hosts: ['{host}']}}"
    );
    let dispatcher = rig.dispatcher(&lanes, &["--workers=1"]);

    rig.write("b.yml", format!("{BUILD}\nnotify: {}", unlisted.url));
    for command in ["submit", "check"] {
        let refusal = rig.expect(2, &[command, "b.yml"]);
        assert_has(&refusal, "b.yml:3: 127.0.0.1");
        assert_has(&refusal, "may not be called");
    }
    let mut event = jenkins_event(1);
    event["build"]["full_url"] = format!("{}/job/db/1/", unlisted.url).into();
    answer(from_jenkins(&dispatcher.url(), &event.to_string())).await;

    assert_has(
        &await_delivery(&rig, "abandoned").to_string(),
        "may not be called",
    );
    assert_has(
        &await_delivery(&rig, "retrying").to_string(),
        "redirects are not followed",
    );
    assert!(unlisted.calls(0).is_empty());
}
