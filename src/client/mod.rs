//! The client of a dispatcher's API. Commands read and change a fleet through it.

mod find;

use std::error::Error as _;
use std::io;
use std::path::Path;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use perflane_dispatcher::api::{IDEMPOTENCY_KEY, ProblemBody, Uploaded};
use perflane_fleet::artifacts::Digest;
use perflane_fleet::{Backoff, Token, without_password};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use tokio_util::bytes::Bytes;
use tokio_util::io::ReaderStream;
use tokio_util::sync::DropGuard;

pub(crate) use self::find::Target;
use crate::failure::Failure;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// For all but uploads and downloads.
const ANSWER_LIMIT: Duration = Duration::from_secs(120);
const TRIES_TO_START: usize = 4;
const UPLOAD_CHUNK: usize = 256 << 10;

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
        ClientError::Unreachable {
            url: without_password(self.base.as_str().trim_end_matches('/')),
            cause: causes.last().unwrap_or(error).to_string(),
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
        self.json(self.request(Method::GET, path).query(&[("after", after)]))
            .await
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
            let content = Body::wrap_stream(ReaderStream::with_capacity(file, UPLOAD_CHUNK));
            let request = self.unlimited(Method::POST, &["uploads"]).body(content);
            match self.json::<Uploaded>(request).await {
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
        let request = self.unlimited(Method::GET, &["builds", build, "artifacts", name]);
        Ok(self
            .send(request)
            .await?
            .bytes_stream()
            .map_err(io::Error::other))
    }
}
