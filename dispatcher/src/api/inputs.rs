//! The routes that give back what a build was submitted with.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use perflane_fleet::artifacts::ArtifactPath;
use perflane_scheduler::BuildId;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::TaskInputs;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OfTask {
    /// Its name, or `variant/name`.
    task: String,
}

/// Write a plain task as a build file
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/inputs",
    operation_id = "show_task_inputs",
    params(("id" = String, Path, description = "The build"), OfTask),
    responses((status = 200, description = "The build file", body = TaskInputs)),
)]
pub(super) async fn of_task(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
    Query(OfTask { task }): Query<OfTask>,
) -> Result<Json<TaskInputs>, Error> {
    dispatcher.task_inputs(&id, &task).await.map(Json)
}

/// Download the files or the binary that a build was sent with
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/inputs/{name}",
    operation_id = "download_input",
    params(
        ("id" = String, Path, description = "The build"),
        ("name" = String, Path, description = "`files`, which is a .tar.gz, or `binary`"),
    ),
    responses((status = 200, description = "The upload", content(("application/octet-stream")))),
)]
pub(super) async fn upload(
    State(dispatcher): State<Dispatcher>,
    Path((id, name)): Path<(BuildId, String)>,
) -> Result<Response, Error> {
    let build = dispatcher.build(&id).await?;
    let inputs = dispatcher.fleet.detailed_inputs(&build.id).await?.record;
    let digest = match name.as_str() {
        "files" => inputs.files,
        "binary" => inputs.binary,
        _ => None,
    };
    let digest = digest.ok_or_else(|| Error::not_found("input", &name))?;
    dispatcher
        .require_uploads(&id, [&digest].into_iter())
        .await?;
    let path = ArtifactPath::upload(&digest);
    let content = Body::from_stream(dispatcher.artifacts.read(&path).await?);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, content).into_response())
}
