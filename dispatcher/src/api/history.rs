//! The routes that import and export durations, as `{"test": seconds}`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use perflane_fleet::durations::TaskDurations;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::dispatcher::Dispatcher;
use crate::error::Error;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

type Seconds = BTreeMap<String, f64>;

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryOf {
    pub project: String,
    pub task: String,
    pub variant: Option<String>,
}

impl HistoryOf {
    fn history(&self) -> TaskDurations {
        TaskDurations::new(&self.project, self.variant.as_deref(), &self.task)
    }
}

/// Export the durations of a task's tests
#[utoipa::path(
    get,
    path = "/api/v1/history",
    operation_id = "export_history",
    params(HistoryOf),
    responses((status = 200, description = "Seconds by test", body = BTreeMap<String, f64>)),
)]
pub(super) async fn export(
    State(dispatcher): State<Dispatcher>,
    Query(of): Query<HistoryOf>,
) -> Result<Json<Seconds>, Error> {
    let durations = dispatcher.fleet.export_history(&of.history()).await?;
    let seconds = durations
        .into_iter()
        .map(|(test, d)| (test, d.as_secs_f64()));
    Ok(Json(seconds.collect()))
}

/// Import the durations of a task's tests
#[utoipa::path(
    post,
    path = "/api/v1/history",
    operation_id = "import_history",
    params(HistoryOf),
    request_body = BTreeMap<String, f64>,
    responses((status = 204, description = "They are stored")),
)]
pub(super) async fn import(
    State(dispatcher): State<Dispatcher>,
    Query(of): Query<HistoryOf>,
    Json(seconds): Json<Seconds>,
) -> Result<StatusCode, Error> {
    let duration = |(test, seconds): (String, f64)| match Duration::try_from_secs_f64(seconds) {
        Ok(duration) if duration <= LONGEST => Ok((test, duration)),
        _ => Err(Error::Request(format!(
            "test `{test}`: {seconds} is not a number of seconds from 0 to a year"
        ))),
    };
    let durations = seconds.into_iter().map(duration);
    let durations = durations.collect::<Result<Vec<_>, _>>()?;
    let history = of.history();
    dispatcher
        .fleet
        .import_history(&history, &durations)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
