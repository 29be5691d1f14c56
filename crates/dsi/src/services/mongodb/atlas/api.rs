//! Atlas's Administration API, version 2: logging in, versions of resources, and retries.

use std::time::Duration;

use digest_auth::{AuthContext, HttpMethod};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use crate::base::error::{Blame, Error, OrBlame, Result, with_causes};
use crate::config::Config;

const CREATE: &str = "application/vnd.atlas.2024-10-23+json";
const GET: &str = "application/vnd.atlas.2024-08-05+json";
const DELETE: &str = "application/vnd.atlas.2023-02-01+json";
const LOGS: &str = "application/vnd.atlas.2023-02-01+gzip";

const TRIES: u32 = 6;
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE_S: u64 = 120;

/// The clusters of one Atlas project.
pub(super) struct Api {
    http: reqwest::Client,
    root: Url,
    project: String,
    login: Login,
}

enum Login {
    ServiceAccount {
        id: String,
        secret: String,
        token: Mutex<Option<String>>,
    },
    Keys {
        public: String,
        private: String,
    },
}

/// The parts of a cluster's description that we use.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Description {
    pub(super) state_name: String,
    pub(super) cluster_type: String,
    #[serde(rename = "mongoDBVersion")]
    pub(super) version: String,
    pub(super) connection_strings: ConnectionStrings,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ConnectionStrings {
    pub(super) standard: String,
    pub(super) standard_srv: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Problem {
    error_code: String,
    detail: String,
}

impl Api {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let path = "mongodb_setup.atlas.api.root";
        // DSI's files name the first version of the API, which is at the same site.
        let root = config
            .read::<String>(path)?
            .replace("/atlas/v1.0", "/atlas/v2");
        let root = Url::parse(root.trim_end_matches('/'))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let http = reqwest::Client::builder()
            .user_agent(concat!("perflane/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(SILENCE_LIMIT)
            .read_timeout(SILENCE_LIMIT);
        Ok(Self {
            http: http
                .build()
                .or_infrastructure("cannot make an HTTP client")?,
            root: root.ok_or_else(|| config.refuse(path, "expected an https address"))?,
            project: config.read("mongodb_setup.atlas.api.group_id")?,
            login: Login::read(config)?,
        })
    }

    pub(super) async fn create(&self, body: &Value) -> Result<()> {
        let doing = "cannot create an Atlas cluster";
        let response = self
            .send(Method::POST, self.url(&[]), CREATE, Some(body))
            .await;
        match refusal(response.map_err(|error| error.within(doing))?).await {
            // The name is random, so this is our own earlier try, whose answer was lost.
            Err((problem, _)) if problem.error_code == "DUPLICATE_CLUSTER_NAME" => Ok(()),
            other => other.map(drop).map_err(|(_, error)| error.within(doing)),
        }
    }

    pub(super) async fn describe(&self, name: &str) -> Result<Option<Description>> {
        let response = self.send(Method::GET, self.url(&[name]), GET, None).await?;
        match found(response).await? {
            Some(response) => response
                .json()
                .await
                .map(Some)
                .or_infrastructure("cannot read Atlas's answer"),
            None => Ok(None),
        }
    }

    /// A cluster that is gone, or going, is no error.
    pub(super) async fn delete(&self, name: &str) -> Result<()> {
        let response = self
            .send(Method::DELETE, self.url(&[name]), DELETE, None)
            .await?;
        let Err(error) = found(response).await else {
            return Ok(());
        };
        match self.describe(name).await {
            Ok(now) if now.as_ref().is_none_or(|now| now.state_name == "DELETING") => Ok(()),
            _ => Err(error),
        }
    }

    /// The compressed log of one host from `since`, in seconds of Unix time, if it has that log.
    pub(super) async fn log(&self, host: &str, log: &str, since: i64) -> Result<Option<Response>> {
        let mut url = self.url(&[host, "logs", &format!("{log}.gz")]);
        let now = jiff::Timestamp::now().as_second();
        url.set_query(Some(&format!(
            "startDate={since}&endDate={}",
            now.max(since) + 1
        )));
        found(self.send(Method::GET, url, LOGS, None).await?).await
    }

    fn url(&self, below_clusters: &[&str]) -> Url {
        let mut url = self.root.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(["groups", &self.project, "clusters"])
                .extend(below_clusters);
        }
        url
    }

    /// Tries again after a broken connection, a rate limit or an error of the server.
    async fn send(
        &self,
        method: Method,
        url: Url,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let request = || {
            let request = self
                .http
                .request(method.clone(), url.clone())
                .header(ACCEPT, media);
            match body {
                Some(body) => request.header(CONTENT_TYPE, media).body(body.to_string()),
                None => request,
            }
        };
        let mut tries = 0;
        loop {
            tries += 1;
            let outcome = self.logged_in(&method, &url, request).await;
            let asked_pause = match &outcome {
                _ if tries == TRIES => return outcome,
                Err(error) if error.blame() == Blame::Infrastructure => None,
                Ok(response) if is_passing(response.status()) => {
                    header(response, RETRY_AFTER).and_then(|seconds| seconds.parse().ok())
                }
                _ => return outcome,
            };
            let pause = asked_pause.unwrap_or(1 << (tries - 1)).min(LONGEST_PAUSE_S);
            tokio::time::sleep(Duration::from_secs(pause)).await;
        }
    }

    async fn logged_in(
        &self,
        method: &Method,
        url: &Url,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Response> {
        let known = match &self.login {
            Login::ServiceAccount { token, .. } => token.lock().await.clone(),
            Login::Keys { .. } => None,
        };
        let first = match (&self.login, known) {
            (Login::ServiceAccount { .. }, None) => None,
            (_, Some(token)) => Some(sent(request().bearer_auth(token)).await?),
            (_, None) => Some(sent(request()).await?),
        };
        let challenge = match first {
            Some(response) if response.status() != StatusCode::UNAUTHORIZED => return Ok(response),
            refused => refused.and_then(|response| header(&response, WWW_AUTHENTICATE)),
        };
        let authorized = match &self.login {
            // A token lasts an hour, which is less than many tasks.
            Login::ServiceAccount { id, secret, token } => {
                let fresh = self.token(id, secret).await?;
                request().bearer_auth(token.lock().await.insert(fresh))
            }
            Login::Keys { public, private } => {
                let target = &url[url::Position::BeforePath..];
                let method = HttpMethod::from(method.as_str());
                let context =
                    AuthContext::new_with_method(public, private, target, None::<&[u8]>, method);
                let answer = digest_auth::parse(&challenge.unwrap_or_default())
                    .and_then(|mut prompt| prompt.respond(&context))
                    .or_blame(Blame::Input, "Atlas did not ask for a digest login")?;
                request().header(AUTHORIZATION, answer.to_header_string())
            }
        };
        sent(authorized).await
    }

    async fn token(&self, id: &str, secret: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
        }
        let doing = "cannot log in with atlas_client_id and atlas_client_secret";
        let url = self
            .root
            .join("/api/oauth/token")
            .or_blame(Blame::Input, doing)?;
        let request = self
            .http
            .post(url)
            .basic_auth(id, Some(secret))
            .header(ACCEPT, "application/json");
        let response = sent(request.form(&[("grant_type", "client_credentials")])).await?;
        let response = refusal(response)
            .await
            .map_err(|(_, error)| error.within(doing))?;
        Ok(response
            .json::<Grant>()
            .await
            .or_infrastructure(doing)?
            .access_token)
    }
}

impl Login {
    fn read(config: &Config) -> Result<Self> {
        let secret = |name| config.read_opt::<String>(&format!("runtime_secret.atlas_{name}"));
        if let Some((id, secret)) = secret("client_id")?.zip(secret("client_secret")?) {
            let token = Mutex::default();
            return Ok(Self::ServiceAccount { id, secret, token });
        }
        let keys = secret("api_public_key")?.zip(secret("api_private_key")?);
        keys.map(|(public, private)| Self::Keys { public, private })
            .ok_or_else(|| {
                Error::input(
                    "Atlas needs the secrets atlas_client_id and atlas_client_secret, \
                 or atlas_api_public_key and atlas_api_private_key",
                )
            })
    }
}

async fn sent(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|error| {
        Error::infrastructure(format!("cannot reach Atlas: {}", with_causes(&error)))
    })
}

fn header(response: &Response, name: reqwest::header::HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

fn is_passing(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

async fn refusal(response: Response) -> Result<Response, (Problem, Error)> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let problem: Problem = response.json().await.unwrap_or_default();
    let blame = if is_passing(status) {
        Blame::Infrastructure
    } else {
        Blame::Input
    };
    let message = format!(
        "Atlas answered {status} {} {}",
        problem.error_code, problem.detail
    );
    let error = Error::new(blame, message.trim_end());
    Err((problem, error))
}

async fn found(response: Response) -> Result<Option<Response>> {
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    refusal(response)
        .await
        .map(Some)
        .map_err(|(_, error)| error)
}
