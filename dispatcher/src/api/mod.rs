//! The HTTP API.

mod builds;
mod fleet;
mod guard;
mod history;
mod problem;

use std::io;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use builds::{RetryRequest, Uploaded};
pub use fleet::{LanesUpload, Period};
pub use guard::Access;
pub use history::HistoryOf;
pub use problem::ProblemBody;

use crate::Dispatcher;

/// The header that makes a repeated submission harmless.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// The largest request body, uploads aside.
const MOST_BODY_BYTES: usize = 64 << 20;

fn router(dispatcher: Dispatcher, access: Access) -> Router {
    let api = Router::new()
        .route("/builds", post(builds::submit).get(builds::list))
        .route("/builds/{id}", get(builds::view))
        .route("/builds/{id}/progress", get(builds::progress))
        .route("/builds/{id}/logs", get(builds::logs))
        .route("/builds/{id}/artifacts/{name}", get(builds::artifact))
        .route("/builds/{id}/cancel", post(builds::cancel))
        .route("/builds/{id}/retry", post(builds::retry))
        .route("/uploads", post(builds::upload))
        .route("/fleet", get(fleet::view))
        .route("/scenario", get(fleet::scenario))
        .route("/workers/{id}/drain", post(fleet::drain))
        .route("/lanes", get(fleet::lanes).put(fleet::apply_lanes))
        .route("/history", get(history::export).post(history::import))
        .layer(middleware::from_fn_with_state(
            Arc::new(access),
            guard::admit,
        ));
    Router::new()
        .nest("/api/v1", api)
        .route("/healthz", get(fleet::health))
        .fallback(problem::no_route)
        .layer(middleware::map_response(problem::as_json))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .with_state(dispatcher)
}

/// Answers requests until `stop`.
pub async fn serve(
    listener: TcpListener,
    dispatcher: Dispatcher,
    access: Access,
    stop: CancellationToken,
) -> io::Result<()> {
    // Small answers would otherwise wait 40 ms for an acknowledgement.
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| {
        let _ = stream.set_nodelay(true);
    });
    axum::serve(listener, router(dispatcher, access))
        .with_graceful_shutdown(stop.cancelled_owned())
        .await
}
