//! The web pages: one document whose scripts draw whatever its address names.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::assets;
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::Timeline;

/// Nothing from elsewhere, no inline script or style, and no way to turn text into markup.
/// The chart library loads two `data:` images when it starts, to see which formats the browser has.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

const USUAL_PERIOD: Duration = Duration::from_secs(3600);
const LONGEST_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);

/// The library is large and seldom changes, so a browser keeps it for a week.
const CHART_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plotly.js"));

fn file(kind: &'static str, caching: &'static str, content: &'static [u8]) -> Response {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, caching),
    ];
    (headers, content).into_response()
}

/// The path is taken only so that one that is not text is refused.
pub(super) async fn document(_: Path<Vec<String>>) -> Result<Response, Error> {
    asset(Path("index.html".to_owned())).await
}

pub(super) async fn asset(Path(name): Path<String>) -> Result<Response, Error> {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    if name == "plotly.js" {
        return Ok(file(kind, "private, max-age=604800", CHART_LIBRARY));
    }
    let content = assets::find(&name).ok_or_else(|| Error::not_found("asset", &name))?;
    Ok(file(kind, "no-cache", content))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Window {
    /// How far to go back: an hour if it is left out, and at most a week.
    since_s: Option<u64>,
}

/// Show what each worker has been doing
#[utoipa::path(
    get,
    path = "/api/v1/timeline",
    operation_id = "show_timeline",
    params(Window),
    responses((status = 200, description = "Set-up and tests, by worker", body = Timeline)),
)]
pub(super) async fn timeline(
    State(dispatcher): State<Dispatcher>,
    Query(window): Query<Window>,
) -> Result<Json<Timeline>, Error> {
    let period = window.since_s.map_or(USUAL_PERIOD, Duration::from_secs);
    dispatcher
        .timeline(period.min(LONGEST_PERIOD))
        .await
        .map(Json)
}
