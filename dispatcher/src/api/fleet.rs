//! The routes that show and steer the fleet.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use perflane_fleet::lanes::LanesInForce;
use perflane_scheduler::WorkerId;
use perflane_scheduler::sim::Scenario;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::views::{FleetView, LanesView};
use crate::{Dispatcher, Error};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LanesUpload {
    /// The file's name, for messages.
    pub file: String,
    pub source: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Period {
    /// How far to go back; a day if it is left out.
    pub since_s: Option<u64>,
}

/// Healthy means able to accept a build, which takes the store but not the broker.
pub(super) async fn health(State(dispatcher): State<Dispatcher>) -> Result<&'static str, Error> {
    dispatcher.fleet.has_leader().await?;
    Ok("ok\n")
}

pub(super) async fn view(State(dispatcher): State<Dispatcher>) -> Result<Json<FleetView>, Error> {
    dispatcher.fleet_view().await.map(Json)
}

pub(super) async fn drain(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<WorkerId>,
) -> Result<StatusCode, Error> {
    match dispatcher.fleet.drain(&id).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Error::not_found("worker", id)),
    }
}

pub(super) async fn lanes(State(dispatcher): State<Dispatcher>) -> Result<Json<LanesView>, Error> {
    dispatcher.lanes_view().await.map(Json)
}

pub(super) async fn apply_lanes(
    State(dispatcher): State<Dispatcher>,
    Json(upload): Json<LanesUpload>,
) -> Result<Json<LanesView>, Error> {
    let lanes = LanesInForce::parse(upload.source, upload.file)?;
    dispatcher.fleet.apply_lanes(lanes).await?;
    dispatcher.lanes_view().await.map(Json)
}

pub(super) async fn scenario(
    State(dispatcher): State<Dispatcher>,
    Query(period): Query<Period>,
) -> Result<Json<Scenario>, Error> {
    let since = Duration::from_secs(period.since_s.unwrap_or(24 * 3600));
    dispatcher.scenario(since).await.map(Json)
}
