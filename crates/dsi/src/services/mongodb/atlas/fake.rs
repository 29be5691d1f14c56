//! For tests: the parts of Atlas's Administration API that we use, as its specification has them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use digest_auth::{AuthContext, AuthorizationHeader, HttpMethod};
use serde_json::{Value, json};

pub(crate) const CLIENT: (&str, &str) = ("client-id", "client-secret");
pub(crate) const KEYS: (&str, &str) = ("public-key", "private-key");
/// Tokens expire this soon, so that every test renews them.
const USES_OF_A_TOKEN: u32 = 3;

#[derive(Default)]
pub(crate) struct Atlas {
    pub(crate) connection_string: String,
    /// How often a new cluster is described as `CREATING`.
    pub(crate) polls_to_idle: u32,
    /// Every other request meets a rate limit, and the answer to a creation is lost.
    pub(crate) flaky: bool,
    pub(crate) refuses_deletion: bool,
    /// The body of each creation.
    pub(crate) created: Vec<Value>,
    /// The live clusters, and how often each was described.
    pub(crate) clusters: BTreeMap<String, u32>,
    requests: u32,
    token: u32,
    token_uses: u32,
}

pub(crate) type Shared = Arc<Mutex<Atlas>>;

/// Returns the state and the site's address.
pub(crate) async fn serve() -> (Shared, String) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    let atlas = Shared::default();
    let app = Router::new().fallback(answer).with_state(atlas.clone());
    tokio::spawn(axum::serve(listener, app).into_future());
    (atlas, site)
}

fn problem(status: u16, code: &str) -> Response {
    let body =
        json!({"error": status, "errorCode": code, "detail": "See the code.", "reason": "Refused"});
    let challenge =
        r#"Digest realm="MMS Public API", nonce="abc", algorithm=MD5, qop="auth", stale=false"#;
    let headers = [("retry-after", "0"), ("www-authenticate", challenge)];
    (
        StatusCode::from_u16(status).unwrap(),
        headers,
        axum::Json(body),
    )
        .into_response()
}

async fn answer(
    State(atlas): State<Shared>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut atlas = atlas.lock().unwrap();
    let header = |name| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    if uri.path() == "/api/oauth/token" {
        return atlas.grant(header("authorization"), &body);
    }
    if !atlas.admits(header("authorization"), &method, &uri) {
        return problem(401, "UNAUTHORIZED");
    }
    atlas.requests += 1;
    if atlas.flaky && atlas.requests % 2 == 1 {
        return problem(429, "RATE_LIMITED");
    }
    let Some(path) = uri
        .path()
        .strip_prefix("/api/atlas/v2/groups/project/clusters")
    else {
        return problem(404, "GROUP_NOT_FOUND");
    };
    let path: Vec<_> = path.split('/').skip(1).collect();
    let version = header("accept").trim_start_matches("application/vnd.atlas.");
    match (method.as_str(), &path[..], version) {
        ("POST", [], "2024-10-23+json") if header("content-type") == header("accept") => {
            atlas.create(serde_json::from_str(&body).unwrap())
        }
        ("GET", [name], "2024-08-05+json") => atlas.describe(name),
        ("DELETE", [_], "2023-02-01+json") if atlas.refuses_deletion => problem(403, "FORBIDDEN"),
        ("DELETE", [name], "2023-02-01+json") => match atlas.clusters.remove(*name) {
            Some(_) => StatusCode::ACCEPTED.into_response(),
            None => problem(404, "CLUSTER_NOT_FOUND"),
        },
        ("GET", [host, "logs", "mongodb.gz"], "2023-02-01+gzip") if uri.query().is_some() => {
            format!("log of {host}").into_response()
        }
        _ => problem(406, "INVALID_VERSION_DATE"),
    }
}

impl Atlas {
    fn grant(&mut self, authorization: &str, body: &str) -> Response {
        let login = base64::prelude::BASE64_STANDARD.encode(format!("{}:{}", CLIENT.0, CLIENT.1));
        if authorization != format!("Basic {login}") || body != "grant_type=client_credentials" {
            return problem(401, "INVALID_CLIENT");
        }
        (self.token, self.token_uses) = (self.token + 1, USES_OF_A_TOKEN);
        axum::Json(json!({"access_token": format!("token{}", self.token), "expires_in": 3600}))
            .into_response()
    }

    fn admits(&mut self, authorization: &str, method: &Method, uri: &Uri) -> bool {
        if authorization == format!("Bearer token{}", self.token) && self.token_uses > 0 {
            self.token_uses -= 1;
            return true;
        }
        let Ok(given) = AuthorizationHeader::parse(authorization) else {
            return false;
        };
        let method = HttpMethod::from(method.as_str());
        let mut context =
            AuthContext::new_with_method(KEYS.0, KEYS.1, uri.to_string(), None::<&[u8]>, method);
        context.set_custom_cnonce(given.cnonce.clone().unwrap_or_default());
        let mut expected = given.clone();
        expected.digest(&context);
        expected.response == given.response
    }

    fn create(&mut self, body: Value) -> Response {
        let name = body["name"].as_str().unwrap().to_owned();
        let outdated = ["providerSettings", "numShards", "diskSizeGB"]
            .iter()
            .any(|key| body.get(key).is_some());
        let size =
            &body["replicationSpecs"][0]["regionConfigs"][0]["electableSpecs"]["instanceSize"];
        if outdated
            || !size
                .as_str()
                .is_some_and(|size| size.starts_with(['M', 'R']))
        {
            return problem(400, "INVALID_ATTRIBUTE");
        }
        if self.clusters.contains_key(&name) {
            return problem(400, "DUPLICATE_CLUSTER_NAME");
        }
        self.clusters.insert(name, 0);
        self.created.push(body.clone());
        if self.flaky {
            problem(503, "UNAVAILABLE")
        } else {
            (StatusCode::CREATED, axum::Json(body)).into_response()
        }
    }

    fn describe(&mut self, name: &str) -> Response {
        let Some(polls) = self.clusters.get_mut(name) else {
            return problem(404, "CLUSTER_NOT_FOUND");
        };
        *polls += 1;
        let mut cluster =
            json!({"name": name, "clusterType": "REPLICASET", "stateName": "CREATING"});
        if *polls > self.polls_to_idle {
            cluster["stateName"] = "IDLE".into();
            cluster["connectionStrings"] = json!({"standard": self.connection_string});
        }
        axum::Json(cluster).into_response()
    }
}
