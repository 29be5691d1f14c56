//! The client of a dispatcher's API. Commands read and change a fleet through it.

mod find;
mod silence;

use std::error::Error as _;
use std::io;
use std::path::Path;
use std::time::Duration;

use futures::Stream;
use perflane_dispatcher::api::{IDEMPOTENCY_KEY, ProblemBody, Uploaded};
use perflane_fleet::artifacts::Digest;
use perflane_fleet::{Backoff, Token, without_password};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::sync::DropGuard;

pub(crate) use self::find::Target;
use self::silence::Silence;
use crate::failure::Failure;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// For a whole request, or for each pause in an upload or a download.
const ANSWER_LIMIT: Duration = Duration::from_secs(120);
/// A poll that takes longer is sent again on another connection.
const POLL_LIMIT: Duration = Duration::from_secs(10);
const TRIES_TO_START: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    #[error("cannot reach the dispatcher at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
}

impl ClientError {
    /// Whether the same request may succeed later.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Refused { status, .. } => {
                !status.is_client_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
        }
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        match error.may_pass() {
            true => Self::infrastructure(error),
            false => Self::bad_input(error),
        }
    }
}

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<String>,
    /// Stops the API that this process serves for itself.
    own_server: Option<DropGuard>,
    /// It has the embedded state open, and nothing schedules meanwhile.
    pub(crate) is_alone: bool,
}

impl Client {
    pub(crate) fn new(url: &str, token: Option<String>) -> Result<Self, Failure> {
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let base = Url::parse(url).ok().filter(is_http).ok_or_else(|| {
            let url = without_password(url);
            Failure::bad_input(format!("`{url}` is not a URL like http://127.0.0.1:7340"))
        })?;
        let mut http = reqwest::Client::builder().connect_timeout(CONNECT_LIMIT);
        // Idle connections go silent together, and each would cost a time limit.
        http = http.pool_max_idle_per_host(1);
        if base.scheme() == "http" {
            // Reading the system's certificates takes longer than most commands do.
            http = http.tls_certs_only([]);
        }
        if base
            .host_str()
            .is_some_and(|host| host == "localhost" || host.starts_with("127."))
        {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build().map_err(Failure::infrastructure)?,
            base,
            // A token that was read from a file often ends in a line break.
            token: token.map(|token| token.trim().to_owned()),
            own_server: None,
            is_alone: false,
        })
    }

    /// A request for the route whose `path` follows `/api/v1`. Each segment may be any text.
    fn unlimited(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        let request = self.http.request(method, url);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.unlimited(method, path).timeout(ANSWER_LIMIT)
    }

    fn unreachable(&self, error: &reqwest::Error) -> ClientError {
        let causes = std::iter::successors(error.source(), |cause| (*cause).source());
        self.unreachable_as(causes.last().unwrap_or(error))
    }

    fn unreachable_as(&self, cause: impl ToString) -> ClientError {
        ClientError::Unreachable {
            url: without_password(self.base.as_str().trim_end_matches('/')),
            cause: cause.to_string(),
        }
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request.send().await.map_err(|e| self.unreachable(&e))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let url = without_password(self.base.as_str());
        let problem = response.json::<ProblemBody>().await;
        let message = problem.map_or_else(|_| format!("{url} answered {status}"), |p| p.error);
        Err(ClientError::Refused { status, message })
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ClientError> {
        let answer = self.send(request).await?.json().await;
        answer.map_err(|error| self.unreachable(&error))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, ClientError> {
        self.json(self.request(Method::GET, path)).await
    }

    /// A page of a route that is read with `?after=`.
    pub(crate) async fn get_after<T: DeserializeOwned>(
        &self,
        path: &[&str],
        after: u64,
    ) -> Result<T, ClientError> {
        self.poll(|| self.request(Method::GET, path).query(&[("after", after)]))
            .await
    }

    /// A read that is normally answered at once, so a long wait suggests a silent connection.
    pub(crate) async fn poll<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, ClientError> {
        match timeout(POLL_LIMIT, self.json(request())).await {
            Ok(outcome) => outcome,
            Err(_) => self.json(request()).await,
        }
    }

    /// Sends a request that starts a build or a bisection. Its key lets it be repeated when the
    /// answer is lost.
    pub(crate) async fn start<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T, ClientError> {
        let (key, mut backoff) = (Token::random(), Backoff::default());
        let attempt = || self.json(request().header(IDEMPOTENCY_KEY, key.as_str()));
        for _ in 1..TRIES_TO_START {
            match attempt().await {
                Err(error) if error.may_pass() => backoff.pause().await,
                outcome => return outcome,
            }
        }
        attempt().await
    }

    pub(crate) async fn upload(&self, path: &Path) -> Result<Digest, Failure> {
        let (mut backoff, mut tries) = (Backoff::default(), 1..TRIES_TO_START);
        loop {
            let file = tokio::fs::File::open(path).await;
            let file = file.map_err(|cause| Failure::file(path, cause))?;
            let (content, stalled) = silence::upload(file, ANSWER_LIMIT);
            let request = self.unlimited(Method::POST, &["uploads"]).body(content);
            let outcome = tokio::select! {
                outcome = self.json::<Uploaded>(request) => outcome,
                silence = stalled => Err(self.unreachable_as(silence)),
            };
            match outcome {
                Err(error) if error.may_pass() && tries.next().is_some() => backoff.pause().await,
                outcome => return Ok(outcome?.digest),
            }
        }
    }

    pub(crate) async fn artifact(
        &self,
        build: &str,
        name: &str,
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>, ClientError> {
        self.download(&["builds", build, "artifacts", name]).await
    }

    pub(crate) async fn download(
        &self,
        path: &[&str],
    ) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>, ClientError> {
        let request = self.unlimited(Method::GET, path);
        let response = timeout(ANSWER_LIMIT, self.send(request)).await;
        let response = response.map_err(|_| self.unreachable_as(Silence(ANSWER_LIMIT)))??;
        Ok(silence::download(response, ANSWER_LIMIT))
    }
}
