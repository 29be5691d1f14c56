//! The routes of one test's logs.

use axum::Json;
use axum::extract::{Path, Query, State};
use perflane_fleet::LogPiece;
use perflane_scheduler::BuildId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::views::TestLogs;

const CLAIM_LENGTH: usize = 32;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OfTest {
    /// `variant/name`, or the name of a task that has no variant.
    task: String,
    test: String,
    /// The `after` of the answer before.
    #[serde(default)]
    #[param(required = false)]
    after: u64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Offset {
    /// How many bytes have been read so far.
    #[serde(default)]
    #[param(required = false)]
    offset: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct LivePiece {
    /// At most 1 MiB, in Base64. Null until the worker has sent it; ask again.
    data: Option<String>,
}

/// List the logs of one test, with its attempts and retries
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/test-logs",
    operation_id = "list_test_logs",
    params(("id" = String, Path, description = "The build"), OfTest),
    responses((status = 200, description = "Its logs", body = TestLogs)),
)]
pub(super) async fn of_test(
    State(dispatcher): State<Dispatcher>,
    Path(id): Path<BuildId>,
    Query(OfTest { task, test, after }): Query<OfTest>,
) -> Result<Json<TestLogs>, Error> {
    let logs = dispatcher.test_logs(&id, (&task, &test), after);
    logs.await.map(Json)
}

/// Read a piece of a running test's log
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/live-logs/{claim}/{log}",
    operation_id = "read_live_log",
    params(
        ("id" = String, Path, description = "The build"),
        ("claim" = String, Path, description = "From the `live` of a running log"),
        ("log" = u32, Path, description = "From the same"),
        Offset,
    ),
    responses((status = 200, description = "What follows the offset", body = LivePiece)),
)]
pub(super) async fn live(
    State(dispatcher): State<Dispatcher>,
    Path((id, claim, log)): Path<(BuildId, String, u32)>,
    Query(Offset { offset }): Query<Offset>,
) -> Result<Json<LivePiece>, Error> {
    let build = dispatcher.build(&id).await?;
    if claim.len() != CLAIM_LENGTH {
        return Err(Error::not_found("claim", claim));
    }
    let piece = LogPiece::new(log, offset);
    let data = dispatcher.fleet.log_piece(&build.id, &claim, piece).await?;
    Ok(Json(LivePiece { data }))
}
