//! The routes that show and steer the fleet.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use perflane_fleet::lanes::LanesInForce;
use perflane_scheduler::{LaneName, WorkerId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::{FleetView, LanesView};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LanesUpload {
    /// The file's name, for messages.
    pub file: String,
    pub source: String,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// How far to go back; a day if it is left out.
    pub since_s: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ScenarioOptions {
    /// Whether to add routes, labels and authors, which earlier releases cannot read.
    #[serde(default)]
    detailed: bool,
}

/// Healthy means able to accept a build, which takes the store but not the broker.
#[utoipa::path(
    get,
    path = "/healthz",
    operation_id = "health",
    responses((status = 200, description = "It can accept builds", body = String)),
)]
pub(super) async fn health(State(dispatcher): State<Dispatcher>) -> Result<&'static str, Error> {
    dispatcher.fleet.has_leader().await?;
    Ok("ok\n")
}

/// Show lanes, workers and recent builds
#[utoipa::path(
    get,
    path = "/api/v1/fleet",
    operation_id = "show_fleet",
    responses((status = 200, description = "The fleet", body = FleetView)),
)]
pub(super) async fn view(State(dispatcher): State<Dispatcher>) -> Result<Json<FleetView>, Error> {
    dispatcher.fleet_view().await.map(Json)
}

/// Make a worker leave once its current test has ended
#[utoipa::path(
    post,
    path = "/api/v1/workers/{id}/drain",
    operation_id = "drain_worker",
    params(("id" = String, Path, description = "The worker")),
    responses((status = 204, description = "It has been told")),
)]
pub(super) async fn drain(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<WorkerId>,
) -> Result<StatusCode, Error> {
    match dispatcher.fleet.drain(&id).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Error::not_found("worker", id)),
    }
}

/// Show the lanes file in force
#[utoipa::path(
    get,
    path = "/api/v1/lanes",
    operation_id = "show_lanes",
    responses((status = 200, description = "The lanes", body = LanesView)),
)]
pub(super) async fn lanes(State(dispatcher): State<Dispatcher>) -> Result<Json<LanesView>, Error> {
    dispatcher.lanes_view().await.map(Json)
}

/// Replace the lanes file in force
#[utoipa::path(
    put,
    path = "/api/v1/lanes",
    operation_id = "apply_lanes",
    request_body = LanesUpload,
    responses((status = 200, description = "The new lanes", body = LanesView)),
)]
pub(super) async fn apply_lanes(
    State(dispatcher): State<Dispatcher>,
    Json(upload): Json<LanesUpload>,
) -> Result<Json<LanesView>, Error> {
    let lanes = LanesInForce::parse(upload.source, upload.file)?;
    dispatcher.fleet.apply_lanes(lanes).await?;
    dispatcher.lanes_view().await.map(Json)
}

/// Have a lane start no job, whatever the lanes file says
#[utoipa::path(
    post,
    path = "/api/v1/lanes/{id}/pause",
    operation_id = "pause_lane",
    params(("id" = String, Path, description = "The lane")),
    responses((status = 200, description = "The new lanes", body = LanesView)),
)]
pub(super) async fn pause(
    State(dispatcher): State<Dispatcher>,
    Path(lane): Path<LaneName>,
) -> Result<Json<LanesView>, Error> {
    set_paused(&dispatcher, lane, true).await
}

/// Have a lane start jobs again, whatever the lanes file says
#[utoipa::path(
    post,
    path = "/api/v1/lanes/{id}/resume",
    operation_id = "resume_lane",
    params(("id" = String, Path, description = "The lane")),
    responses((status = 200, description = "The new lanes", body = LanesView)),
)]
pub(super) async fn resume(
    State(dispatcher): State<Dispatcher>,
    Path(lane): Path<LaneName>,
) -> Result<Json<LanesView>, Error> {
    set_paused(&dispatcher, lane, false).await
}

async fn set_paused(
    dispatcher: &Dispatcher,
    lane: LaneName,
    paused: bool,
) -> Result<Json<LanesView>, Error> {
    match dispatcher.fleet.set_paused(&lane, paused).await? {
        true => dispatcher.lanes_view().await.map(Json),
        false => Err(Error::not_found("lane", lane)),
    }
}

/// Export recent builds for `perflane simulate`
#[utoipa::path(
    get,
    path = "/api/v1/scenario",
    operation_id = "export_scenario",
    params(Period, ScenarioOptions),
    responses((status = 200, description = "The scenario", body = Object)),
)]
pub(super) async fn scenario(
    State(dispatcher): State<Dispatcher>,
    Query(period): Query<Period>,
    Query(options): Query<ScenarioOptions>,
) -> Result<Response, Error> {
    let since = Duration::from_secs(period.since_s.unwrap_or(24 * 3600));
    Ok(match options.detailed {
        true => Json(dispatcher.scenario_file(since).await?).into_response(),
        false => Json(dispatcher.scenario(since).await?).into_response(),
    })
}
