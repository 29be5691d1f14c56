//! The routes of metric history, change points and comparisons.
//!
//! Those that read the history first bring that of their project up to date, so that whoever has
//! seen a build end finds its results.

use axum::Json;
use axum::extract::{Path, Query, State};
use perflane_scheduler::BuildId;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::trends::{
    Against, ChangeList, ChangeView, Comparison, Exclusion, Import, Imported, ProjectList,
    Selection, SeriesList, SeriesView, TriageRequest,
};

type Answer<T> = Result<Json<T>, Error>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OfProject {
    project: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Detail {
    /// `false` leaves out the points, baselines and excluded builds, and is much faster.
    points: Option<bool>,
}

/// List the projects that have a history of metrics
#[utoipa::path(
    get,
    path = "/api/v1/trends",
    operation_id = "list_trend_projects",
    responses((status = 200, description = "Their names", body = ProjectList)),
)]
pub(super) async fn projects(State(dispatcher): State<Dispatcher>) -> Answer<ProjectList> {
    let _reading = dispatcher.record_due_of_new_projects().await?;
    dispatcher.trend_projects().await.map(Json)
}

/// List a project's series
#[utoipa::path(
    get,
    path = "/api/v1/trends/series",
    operation_id = "list_series",
    params(Selection),
    responses((status = 200, description = "One page, by name", body = SeriesList)),
)]
pub(super) async fn list(
    State(dispatcher): State<Dispatcher>,
    Query(selection): Query<Selection>,
) -> Answer<SeriesList> {
    let _reading = dispatcher.record_due_of(&selection.project).await?;
    dispatcher.series_list(&selection).await.map(Json)
}

/// Show a series with its points, changes and release baselines
#[utoipa::path(
    get,
    path = "/api/v1/trends/series/{id}",
    operation_id = "show_series",
    params(("id" = String, Path, description = "A series"), Detail),
    responses((status = 200, description = "The series", body = SeriesView)),
)]
pub(super) async fn series(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
    Query(detail): Query<Detail>,
) -> Answer<SeriesView> {
    let _reading = dispatcher.record_due_of_series(&id).await?;
    match detail.points {
        Some(false) => dispatcher.series_summary(&id).await.map(Json),
        _ => dispatcher.series_view(&id).await.map(Json),
    }
}

/// List a project's regressions and improvements
#[utoipa::path(
    get,
    path = "/api/v1/trends/changes",
    operation_id = "list_changes",
    params(OfProject),
    responses((status = 200, description = "The largest first", body = ChangeList)),
)]
pub(super) async fn changes(
    State(dispatcher): State<Dispatcher>,
    Query(of): Query<OfProject>,
) -> Answer<ChangeList> {
    let _reading = dispatcher.record_due_of(&of.project).await?;
    dispatcher.change_list(&of.project).await.map(Json)
}

/// Show a change
#[utoipa::path(
    get,
    path = "/api/v1/trends/changes/{id}",
    operation_id = "show_change",
    params(("id" = String, Path, description = "A change")),
    responses((status = 200, description = "The change", body = ChangeView)),
)]
pub(super) async fn change(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
) -> Answer<ChangeView> {
    let _reading = dispatcher.record_due_of_change(&id).await?;
    let found = dispatcher.change_view(&id).await?.map(Json);
    found.ok_or_else(|| Error::not_found("change", &id))
}

/// Acknowledge, dismiss or reopen a change, or link a ticket to it
#[utoipa::path(
    post,
    path = "/api/v1/trends/changes/{id}",
    operation_id = "triage_change",
    params(("id" = String, Path, description = "A change")),
    request_body = TriageRequest,
    responses((status = 200, description = "The change as it now is", body = ChangeView)),
)]
pub(super) async fn triage(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<String>,
    Json(said): Json<TriageRequest>,
) -> Answer<ChangeView> {
    dispatcher.triage(&id, said).await.map(Json)
}

/// Add measurements that were made elsewhere
#[utoipa::path(
    post,
    path = "/api/v1/trends/imports",
    operation_id = "import_trends",
    request_body = Import,
    responses((status = 200, description = "What was added", body = Imported)),
)]
pub(super) async fn import(
    State(dispatcher): State<Dispatcher>,
    Json(import): Json<Import>,
) -> Answer<Imported> {
    dispatcher.record_due_of(&import.project).await?;
    dispatcher.import_trends(import).await.map(Json)
}

/// Take a build's points out of the history
#[utoipa::path(
    put,
    path = "/api/v1/trends/exclusions/{id}",
    operation_id = "exclude_build",
    params(("id" = String, Path, description = "A build that has points")),
    responses((status = 200, description = "It is excluded", body = Exclusion)),
)]
pub(super) async fn exclude(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
) -> Answer<Exclusion> {
    dispatcher.record_due_of_build(&id).await?;
    dispatcher.set_excluded(&id, true).await.map(Json)
}

/// Put an excluded build's points back
#[utoipa::path(
    delete,
    path = "/api/v1/trends/exclusions/{id}",
    operation_id = "include_build",
    params(("id" = String, Path, description = "A build that has points")),
    responses((status = 200, description = "It counts", body = Exclusion)),
)]
pub(super) async fn include(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
) -> Answer<Exclusion> {
    dispatcher.record_due_of_build(&id).await?;
    dispatcher.set_excluded(&id, false).await.map(Json)
}

/// Compare a build with mainline, a release or another of its tasks
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/comparison",
    operation_id = "compare_build",
    params(("id" = String, Path, description = "A build that has ended"), Against),
    responses((status = 200, description = "A verdict for each metric", body = Comparison)),
)]
pub(super) async fn compare(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
    Query(against): Query<Against>,
) -> Answer<Comparison> {
    let _reading = dispatcher.record_due_of_build(&id).await?;
    dispatcher.compare(&id, &against).await.map(Json)
}

/// Compare a build with another
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/comparison/{other}",
    operation_id = "compare_builds",
    params(
        ("id" = String, Path, description = "A build that has ended"),
        ("other" = String, Path, description = "The baseline"),
        Against,
    ),
    responses((status = 200, description = "A verdict for each metric", body = Comparison)),
)]
pub(super) async fn compare_two(
    state: State<Dispatcher>,
    Path((id, other)): Path<(BuildId, BuildId)>,
    Query(mut against): Query<Against>,
) -> Answer<Comparison> {
    against.build = Some(other);
    compare(state, Path(id), Query(against)).await
}
