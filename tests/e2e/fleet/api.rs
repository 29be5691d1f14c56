//! The builds API, as a program other than perflane uses it.

use reqwest::{Client, StatusCode};
use serde_json::Value;

use super::ONE_LANE;
use crate::rig::Rig;
use crate::support::assert_has;

const BUILD: &str = "project: p\ntasks: [{name: t, cmd: 'true'}]";

async fn answer(request: reqwest::RequestBuilder) -> (StatusCode, Value) {
    let response = request.send().await.unwrap();
    (response.status(), response.json().await.unwrap())
}

#[tokio::test]
async fn a_build_file_is_accepted_once_per_key_and_listed_newest_first() {
    let rig = Rig::new();
    let dispatcher = rig.dispatcher(ONE_LANE, &["--workers=1"]);
    let (http, builds) = (Client::new(), format!("{}/api/v1/builds", dispatcher.url()));
    let post = |key| {
        answer(
            http.post(&builds)
                .header("Idempotency-Key", key)
                .body(BUILD),
        )
    };

    let (first, repeated, second) = (post("1").await, post("1").await, post("2").await);

    assert_eq!((first.0, repeated.0), (StatusCode::CREATED, StatusCode::OK));
    assert_eq!(first.1["id"], repeated.1["id"]);
    let (_, page) = answer(http.get(format!("{builds}?limit=1"))).await;
    assert_eq!(page["builds"][0]["id"], second.1["id"]);
    let cursor = page["next"].as_str().unwrap();
    let (_, page) = answer(http.get(format!("{builds}?limit=1&cursor={cursor}"))).await;
    assert_eq!(
        (&page["builds"][0]["id"], &page["next"]),
        (&first.1["id"], &Value::Null)
    );
    rig.outcome(0, first.1["id"].as_str().unwrap());
}

#[tokio::test]
async fn every_refusal_is_json_with_its_cause() {
    let rig = Rig::new();
    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let (http, builds) = (Client::new(), format!("{}/api/v1/builds", dispatcher.url()));
    let submit = || http.post(&builds).body(BUILD);

    for (request, status, cause) in [
        (
            http.post(&builds).body("tasks: []\ntask: 1"),
            400,
            ":2: unknown key `task`",
        ),
        (http.get(format!("{builds}?limit=many")), 400, "limit"),
        (http.get(format!("{builds}/nope")), 404, "no build `nope`"),
        (http.delete(&builds), 405, "Method Not Allowed"),
        (
            submit().header("Origin", "http://example.com"),
            403,
            "own machine",
        ),
        (submit().header("Host", "example.com"), 403, "own machine"),
    ] {
        let (found, body) = answer(request).await;
        assert_eq!(found, status);
        assert_has(body["error"].as_str().unwrap(), cause);
    }
}
