//! The routes that report on the builds of some days.

use axum::Json;
use axum::extract::{Query, State};
use perflane_fleet::lanes::Prices;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::{Days, FlakyView, UsageKey, UsageView};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Division {
    /// Any of `project`, `lane`, `author` and `task`, with commas between; all if it is left out.
    by: Option<String>,
    /// In place of the lanes file's price.
    worker_hour: Option<f64>,
    /// In place of the lanes file's price.
    host_hour: Option<f64>,
}

/// Show worker-hours and their cost
#[utoipa::path(
    get,
    path = "/api/v1/usage",
    operation_id = "show_usage",
    params(Days, Division),
    responses((status = 200, description = "The usage", body = UsageView)),
)]
pub(super) async fn usage(
    State(dispatcher): State<Dispatcher>,
    Query(days): Query<Days>,
    Query(division): Query<Division>,
) -> Result<Json<UsageView>, Error> {
    let mut by = Vec::new();
    for key in division.by.iter().flat_map(|keys| keys.split(',')) {
        let key: UsageKey = key.trim().parse()?;
        by.extend((!by.contains(&key)).then_some(key));
    }
    if by.is_empty() {
        by = UsageKey::ALL.to_vec();
    }
    let mut prices = Prices::default();
    (prices.worker_hour, prices.host_hour) = (division.worker_hour, division.host_hour);
    if let Some(key) = prices.first_invalid() {
        return Err(Error::Request(format!("`{key}` {}", Prices::RULE)));
    }
    dispatcher.usage(&days, by, prices).await.map(Json)
}

/// List the flakiest tests
#[utoipa::path(
    get,
    path = "/api/v1/flaky",
    operation_id = "list_flaky_tests",
    params(Days),
    responses((status = 200, description = "The tests", body = FlakyView)),
)]
pub(super) async fn flaky(
    State(dispatcher): State<Dispatcher>,
    Query(days): Query<Days>,
) -> Result<Json<FlakyView>, Error> {
    dispatcher.flaky(&days).await.map(Json)
}
