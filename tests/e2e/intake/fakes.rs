//! Jenkins and Evergreen as they send, and a receiver that answers as it is told.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::http;
use crate::rig::Rig;
use crate::support::eventually;

const EVERGREEN_SECRET: &str = "example-webhook-secret";
pub(super) const JENKINS_TOKEN: &str = "jenkins+token";

/// With the secrets of both webhooks, and `build` as `builds/perf.yml` of its library.
pub(super) fn hooked(rig: Rig, build: &str) -> Rig {
    rig.write("library/builds/perf.yml", build);
    rig.with("PERFLANE_EVERGREEN_SECRET", EVERGREEN_SECRET)
        .with("PERFLANE_JENKINS_TOKEN", JENKINS_TOKEN)
        .with("PERFLANE_CONFIGURATIONS", "library")
}

pub(super) fn signature(secret: &str, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    let digest = mac.chain_update(body).finalize().into_bytes();
    format!("sha256={}", hex::encode(digest))
}

/// It sends no Content-Type.
pub(super) fn from_evergreen(url: &str, body: &str) -> RequestBuilder {
    let request = http().post(format!("{url}/hooks/evergreen"));
    let request = request.header("X-Evergreen-Signature", signature(EVERGREEN_SECRET, body));
    request.body(body.to_owned())
}

pub(super) fn from_jenkins(url: &str, body: &str) -> RequestBuilder {
    let request = http().post(format!("{url}/hooks/jenkins?token={JENKINS_TOKEN}"));
    let request = request.header("Content-Type", "application/json;charset=UTF-8");
    request.body(body.to_owned())
}

/// The event of a build that has succeeded.
pub(super) fn jenkins_event(number: u32) -> Value {
    json!({"name": "linux", "url": "job/db/job/linux/", "build": {
        "number": number, "phase": "COMPLETED", "status": "SUCCESS",
        "scm": {"branch": "origin/main", "commit": "c0ffee"},
    }})
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(super) path: String,
    pub(super) headers: HeaderMap,
    pub(crate) body: String,
}

pub(crate) struct Receiver {
    pub(crate) url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Receiver {
    /// Answers with each status in turn, and with the last from then on. All name `location`.
    pub(crate) async fn start(statuses: &'static [u16], location: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (calls, location) = (Arc::new(Mutex::new(Vec::new())), location.to_owned());
        let seen = Arc::clone(&calls);
        let answer = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let (mut seen, path) = (seen.lock().unwrap(), uri.path().to_owned());
            let status = statuses[seen.len().min(statuses.len() - 1)];
            seen.push(Call {
                path,
                headers,
                body,
            });
            (
                StatusCode::from_u16(status).unwrap(),
                [("location", location)],
            )
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { url, calls }
    }

    /// All its calls, once there are at least `count`.
    pub(crate) fn calls(&self, count: usize) -> Vec<Call> {
        eventually(&format!("{count} calls have come"), || {
            Some(self.calls.lock().unwrap().clone()).filter(|calls| calls.len() >= count)
        })
    }
}

/// Passes connections on to the server of `url` until it is aborted. Gives the URL through it.
pub(super) async fn relay(url: &str) -> (String, JoinHandle<()>) {
    let mut url = url::Url::parse(url).unwrap();
    let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port()))
        .unwrap();
    let relay = tokio::spawn(async move {
        let mut links = JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&server).await.unwrap();
            links.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    (url.into(), relay)
}

/// The newest delivery with `outcome`, once there is one.
pub(super) fn await_delivery(rig: &Rig, outcome: &str) -> Value {
    eventually(&format!("a delivery is {outcome}"), || {
        rig.json(0, &["deliveries", outcome])["deliveries"]
            .get(0)
            .cloned()
    })
}
