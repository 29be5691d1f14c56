//! The routes of builds and their artifacts.

use std::io;

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::StreamExt;
use perflane_fleet::artifacts::{ArtifactPath, Digest};
use perflane_formats::text;
use perflane_scheduler::BuildId;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::IDEMPOTENCY_KEY;
use super::build_json;
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::intake::{MOST_UPLOAD_BYTES, Receipt, Submission, Submitter};
use crate::views::{BuildFilter, BuildList, BuildProgress, BuildSummary, BuildView, LogPage};

const MOST_PER_PAGE: usize = 500;

type Answer<T> = Result<Json<T>, Error>;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    pub digest: Digest,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RetryRequest {
    /// Only the tests that did not pass.
    #[serde(default)]
    #[param(required = false)]
    pub failed: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    pub(super) cursor: Option<String>,
    /// 50 if it is left out, and at most 500.
    limit: Option<usize>,
}

impl Paging {
    pub(super) fn limit(&self) -> usize {
        self.limit.unwrap_or(50).clamp(1, MOST_PER_PAGE)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct After {
    /// The `after` of the answer before.
    #[serde(default)]
    #[param(required = false)]
    after: u64,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes the header")]
pub(super) struct Repeatable {
    /// Requests with the same key make one build, or one bisection.
    #[param(rename = "Idempotency-Key")]
    key: Option<String>,
}

/// Submit a build
#[utoipa::path(
    post,
    path = "/api/v1/builds",
    operation_id = "submit_build",
    params(Repeatable),
    request_body(content((Submission = "application/json"), (String = "application/yaml"))),
    responses(
        (status = 201, description = "The build, now stored", body = BuildView),
        (status = 200, description = "The build that this key made before", body = BuildView),
    ),
)]
pub(super) async fn submit(
    State(dispatcher): State<Dispatcher>,
    Extension(submitter): Extension<Submitter>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Error> {
    let key = idempotency_key(&headers)?.map(|key| submitter.own_key(key));
    let mut submission = submission(body)?;
    submission.submitter = submitter;
    let receipt = dispatcher.submit(submission, key.as_deref());
    accepted(&dispatcher, receipt.await?).await
}

/// The body is a [`Submission`], or else a build file as it is.
fn submission(body: Bytes) -> Result<Submission, Error> {
    #[derive(Deserialize)]
    struct Wrapped {
        #[serde(rename = "build_file")]
        _build_file: IgnoredAny,
    }
    let text = text::decode(&body, "the request")?;
    drop(body);
    if serde_json::from_str::<Wrapped>(&text).is_err() {
        return Ok(Submission::new(text, None));
    }
    serde_json::from_str(&text).map_err(|cause| Error::Request(format!("the request: {cause}")))
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Error> {
    let Some(key) = headers.get(IDEMPOTENCY_KEY) else {
        return Ok(None);
    };
    let key = key.to_str().ok().filter(|k| (1..=255).contains(&k.len()));
    let rule = "Idempotency-Key must be 1 to 255 ASCII characters";
    key.map(Some).ok_or_else(|| Error::Request(rule.into()))
}

async fn accepted(dispatcher: &Dispatcher, receipt: Receipt) -> Result<Response, Error> {
    let view = build_json::answer(dispatcher, &receipt.id, receipt.warnings).await?;
    let status = match receipt.new {
        true => StatusCode::CREATED,
        false => StatusCode::OK,
    };
    let location = [(header::LOCATION, format!("/api/v1/builds/{}", receipt.id))];
    Ok((status, location, view).into_response())
}

/// Run an ended build again
#[utoipa::path(
    post,
    path = "/api/v1/builds/{id}/retry",
    operation_id = "retry_build",
    params(("id" = String, Path, description = "The build"), RetryRequest, Repeatable),
    responses(
        (status = 201, description = "The build, now stored", body = BuildView),
        (status = 200, description = "The build that this key made before", body = BuildView),
    ),
)]
pub(super) async fn retry(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
    Query(request): Query<RetryRequest>,
    Extension(submitter): Extension<Submitter>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let key = idempotency_key(&headers)?.map(|key| submitter.own_key(key));
    let receipt = dispatcher.retry(&id, request.failed, submitter, key.as_deref());
    accepted(&dispatcher, receipt.await?).await
}

/// Store a file under its SHA-256
#[utoipa::path(
    post,
    path = "/api/v1/uploads",
    operation_id = "upload",
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "Its name", body = Uploaded)),
)]
pub(super) async fn upload(State(dispatcher): State<Dispatcher>, body: Body) -> Answer<Uploaded> {
    let (mut total, mut broken) = (0, None);
    let content = body.into_data_stream().map(|bytes| {
        total += bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        let cause = match bytes {
            Ok(bytes) if total <= MOST_UPLOAD_BYTES => return Ok(bytes),
            Ok(_) => format!("an upload may be at most {} GiB", MOST_UPLOAD_BYTES >> 30),
            Err(cause) => format!("the upload broke off: {cause}"),
        };
        Err(io::Error::other(broken.insert(cause).clone()))
    });
    match (dispatcher.artifacts.upload(content).await, broken) {
        (_, Some(cause)) => Err(Error::Request(cause)),
        (digest, None) => Ok(Json(Uploaded { digest: digest? })),
    }
}

/// List builds, newest first
///
/// A filter looks at 5,000 builds at most, so a page that is not full may still have a `next`.
#[utoipa::path(
    get,
    path = "/api/v1/builds",
    operation_id = "list_builds",
    params(Paging, BuildFilter),
    responses((status = 200, description = "One page", body = BuildList)),
)]
pub(super) async fn list(
    State(dispatcher): State<Dispatcher>,
    Query(paging): Query<Paging>,
    Query(filter): Query<BuildFilter>,
) -> Answer<BuildList> {
    dispatcher
        .find(&filter, paging.cursor.as_deref(), paging.limit())
        .await
        .map(Json)
}

/// Show a build and all its tests
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}",
    operation_id = "show_build",
    params(("id" = String, Path, description = "The build")),
    responses((status = 200, description = "The build", body = BuildView)),
)]
pub(super) async fn view(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
) -> Result<Response, Error> {
    build_json::answer(&dispatcher, &id, Vec::new()).await
}

/// Show what is new in a build
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/progress",
    operation_id = "follow_build",
    params(("id" = String, Path, description = "The build"), After),
    responses((status = 200, description = "The news", body = BuildProgress)),
)]
pub(super) async fn progress(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
    Query(After { after }): Query<After>,
) -> Answer<BuildProgress> {
    dispatcher.progress(&id, after).await.map(Json)
}

/// Read what a build's tests printed
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/logs",
    operation_id = "read_logs",
    params(("id" = String, Path, description = "The build"), After),
    responses((status = 200, description = "One page", body = LogPage)),
)]
pub(super) async fn logs(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
    Query(After { after }): Query<After>,
) -> Answer<LogPage> {
    dispatcher.logs(&id, after).await.map(Json)
}

/// Stop a build
#[utoipa::path(
    post,
    path = "/api/v1/builds/{id}/cancel",
    operation_id = "cancel_build",
    params(("id" = String, Path, description = "The build")),
    responses((status = 200, description = "The build", body = BuildSummary)),
)]
pub(super) async fn cancel(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
) -> Answer<BuildSummary> {
    dispatcher.fleet.cancel(&id, "cancelled on request").await?;
    dispatcher.summary(&id).await.map(Json)
}

/// Move a build to the front of its lane
#[utoipa::path(
    post,
    path = "/api/v1/builds/{id}/promote",
    operation_id = "promote_build",
    params(("id" = String, Path, description = "The build")),
    responses((status = 200, description = "The build", body = BuildSummary)),
)]
pub(super) async fn promote(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
) -> Answer<BuildSummary> {
    let is_promoted = dispatcher.fleet.promote(&id).await?;
    let build = dispatcher.summary(&id).await?;
    match is_promoted {
        true => Ok(Json(build)),
        false => Err(Error::Conflict(format!(
            "build {id} has ended: {}",
            build.status
        ))),
    }
}

/// Download an archive, a long log, telemetry or a profile
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/artifacts/{name}",
    operation_id = "download_artifact",
    params(("id" = String, Path, description = "The build"), ("name" = String, Path)),
    responses((status = 200, description = "The file", content(("application/gzip"), ("text/plain"), ("application/json"), ("image/svg+xml")))),
)]
pub(super) async fn artifact(
    State(dispatcher): State<Dispatcher>,
    Path((id, name)): Path<(BuildId, String)>,
) -> Result<Response, Error> {
    let build = dispatcher.build(&id).await?;
    if !is_artifact_name(&name) {
        return Err(Error::not_found("artifact", name));
    }
    let path = ArtifactPath::of_build(&build.id).join(&name);
    let content = match dispatcher.artifacts.read(&path).await {
        Err(error) if error.is_not_found() => return Err(Error::not_found("artifact", name)),
        found => found?,
    };
    Ok(file_of_test(&name, Body::from_stream(content)))
}

pub(super) fn is_artifact_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    name.len() <= 200 && !name.starts_with('.') && name.chars().all(is_plain)
}

/// What a test made must never act as a page of the dispatcher. A flame graph has a script for
/// zooming, which runs in a sandbox.
pub(super) fn file_of_test(name: &str, content: Body) -> Response {
    const POLICY: &str = "sandbox allow-scripts allow-modals; default-src 'none'; \
        script-src 'unsafe-inline'; style-src 'unsafe-inline'";
    let kind = match name.rsplit('.').next() {
        Some("log" | "folded") => "text/plain; charset=utf-8",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        _ => "application/gzip",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let policy = (kind == "image/svg+xml").then_some([(header::CONTENT_SECURITY_POLICY, POLICY)]);
    (headers, policy, content).into_response()
}
