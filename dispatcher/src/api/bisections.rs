//! The routes of bisections.

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};

use super::builds::{Paging, Repeatable, idempotency_key};
use crate::bisection::{
    BisectChange, BisectRequest, BisectionList, BisectionView, CandidateList, Limits,
};
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::intake::Submitter;

type Answer<T> = Result<Json<T>, Error>;
type Started = Result<(StatusCode, Json<BisectionView>), Error>;

/// Start a bisection of a build file
#[utoipa::path(
    post,
    path = "/api/v1/bisections",
    operation_id = "start_bisection",
    params(Repeatable),
    request_body = BisectRequest,
    responses((status = 201, description = "The bisection, now stored", body = BisectionView)),
)]
pub(super) async fn start(
    State(dispatcher): State<Dispatcher>,
    Extension(submitter): Extension<Submitter>,
    headers: HeaderMap,
    Json(request): Json<BisectRequest>,
) -> Started {
    let key = idempotency_key(&headers)?.map(|key| submitter.own_key(key));
    let started = dispatcher.bisect(request, submitter, key.as_deref());
    Ok((StatusCode::CREATED, Json(started.await?)))
}

/// Start a bisection of a regression
#[utoipa::path(
    post,
    path = "/api/v1/trends/changes/{id}/bisection",
    operation_id = "bisect_change",
    params(("id" = String, Path, description = "A change"), Repeatable),
    request_body = BisectChange,
    responses((status = 201, description = "The bisection, now stored", body = BisectionView)),
)]
pub(super) async fn start_of_change(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
    Extension(submitter): Extension<Submitter>,
    headers: HeaderMap,
    Json(request): Json<BisectChange>,
) -> Started {
    dispatcher.record_due_of_change(&id).await?;
    let key = idempotency_key(&headers)?.map(|key| submitter.own_key(key));
    let started = dispatcher.bisect_change(&id, request, submitter, key.as_deref());
    Ok((StatusCode::CREATED, Json(started.await?)))
}

/// List bisections, newest first
#[utoipa::path(
    get,
    path = "/api/v1/bisections",
    operation_id = "list_bisections",
    params(Paging),
    responses((status = 200, description = "One page", body = BisectionList)),
)]
pub(super) async fn list(
    State(dispatcher): State<Dispatcher>,
    Query(paging): Query<Paging>,
) -> Answer<BisectionList> {
    let page = dispatcher.bisections(paging.cursor.as_deref(), paging.limit());
    page.await.map(Json)
}

/// Show a bisection with its steps
#[utoipa::path(
    get,
    path = "/api/v1/bisections/{id}",
    operation_id = "show_bisection",
    params(("id" = String, Path, description = "The bisection")),
    responses((status = 200, description = "The bisection", body = BisectionView)),
)]
pub(super) async fn view(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
) -> Answer<BisectionView> {
    Ok(Json(dispatcher.bisection(&id).await?.view()))
}

/// List a bisection's revisions, with how likely each is to be a culprit
#[utoipa::path(
    get,
    path = "/api/v1/bisections/{id}/candidates",
    operation_id = "list_bisection_candidates",
    params(("id" = String, Path, description = "The bisection")),
    responses((status = 200, description = "Its revisions", body = CandidateList)),
)]
pub(super) async fn candidates(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
) -> Answer<CandidateList> {
    dispatcher.candidates(&id).await.map(Json)
}

/// Stop a bisection and its steps
#[utoipa::path(
    post,
    path = "/api/v1/bisections/{id}/cancel",
    operation_id = "cancel_bisection",
    params(("id" = String, Path, description = "The bisection")),
    responses((status = 200, description = "The bisection", body = BisectionView)),
)]
pub(super) async fn cancel(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
) -> Answer<BisectionView> {
    let cancelled = dispatcher.cancel_bisection(&id, "cancelled on request");
    cancelled.await.map(Json)
}

/// Go on with a bisection that was cancelled, failed or spent its budget
#[utoipa::path(
    post,
    path = "/api/v1/bisections/{id}/resume",
    operation_id = "resume_bisection",
    params(("id" = String, Path, description = "The bisection"), Limits),
    responses((status = 200, description = "The bisection", body = BisectionView)),
)]
pub(super) async fn resume(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
    Query(limits): Query<Limits>,
) -> Answer<BisectionView> {
    dispatcher.resume_bisection(&id, limits).await.map(Json)
}
