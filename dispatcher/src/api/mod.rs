//! The HTTP API.

mod archives;
mod assets;
mod bisections;
mod build_json;
mod builds;
mod connections;
mod error_page;
mod explain;
mod fleet;
mod guard;
mod history;
mod inputs;
mod logs;
mod metrics;
mod pages;
mod problem;
mod rate;
mod rights;
mod table;
mod tokens;
mod trends;
mod usage;
mod webhooks;

use std::io;

use axum::extract::DefaultBodyLimit;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

pub use builds::{RetryRequest, Uploaded};
pub use fleet::{LanesUpload, Period};
pub use guard::Access;
pub use history::HistoryOf;
pub use problem::ProblemBody;
pub use tokens::Tokens;
pub use webhooks::DeliverySearch;

use self::connections::Limits;
use self::guard::Need;
use self::table::Table;
use crate::dispatcher::Dispatcher;
use crate::intake::MOST_BODY_BYTES;

/// The header that makes a repeated submission harmless.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

fn routes(table: Table) -> Table {
    table
        .api(Need::Submit, routes!(builds::submit))
        .api(Need::Submit, routes!(builds::upload))
        .api(Need::Follow, routes!(builds::view))
        .api(Need::Follow, routes!(builds::progress))
        .api(Need::Follow, routes!(builds::logs))
        .api(Need::Follow, routes!(builds::artifact))
        .api(Need::Rerun, routes!(inputs::of_task))
        .api(Need::Rerun, routes!(inputs::upload))
        .api(Need::Follow, routes!(logs::of_test))
        .api(Need::Follow, routes!(logs::live))
        .api(Need::Follow, routes!(archives::list))
        .api(Need::Follow, routes!(archives::file))
        .api(Need::Steer, routes!(builds::cancel))
        .api(Need::Steer, routes!(builds::retry))
        .api(Need::Manage, routes!(builds::promote))
        .api(Need::Read, routes!(builds::list))
        .api(Need::Read, routes!(usage::usage))
        .api(Need::Read, routes!(usage::flaky))
        .api(Need::Read, routes!(fleet::view))
        .api(Need::Read, routes!(fleet::scenario))
        .api(Need::Read, routes!(fleet::lanes))
        .api(Need::Read, routes!(history::export))
        .api(Need::Read, routes!(webhooks::deliveries))
        .api(Need::Admin, routes!(fleet::drain))
        .api(Need::Admin, routes!(fleet::apply_lanes))
        .api(Need::ManageLane, routes!(fleet::pause))
        .api(Need::ManageLane, routes!(fleet::resume))
        .api(Need::Admin, routes!(history::import))
        .open(routes!(webhooks::evergreen))
        .open(routes!(webhooks::jenkins))
        .open(routes!(fleet::health))
        .page("/openapi.json", get(Redirect::to("/api/v1/openapi.json")))
}

fn trend_routes(table: Table) -> Table {
    table
        .api(Need::Follow, routes!(trends::compare))
        .api(Need::Read, routes!(trends::compare_two))
        .api(Need::Read, routes!(trends::projects))
        .api(Need::Read, routes!(trends::list))
        .api(Need::Read, routes!(trends::series))
        .api(Need::Read, routes!(trends::changes))
        .api(Need::Read, routes!(trends::change))
        .api(Need::Admin, routes!(trends::triage))
        .api(Need::Admin, routes!(trends::import))
        .api(Need::Admin, routes!(trends::exclude, trends::include))
}

fn cause_routes(table: Table) -> Table {
    table
        .api(Need::Submit, routes!(bisections::start))
        .api(Need::Rerun, routes!(bisections::start_of_change))
        .api(Need::Read, routes!(bisections::list))
        .api(Need::Follow, routes!(bisections::view))
        .api(Need::Follow, routes!(bisections::candidates))
        .api(Need::Steer, routes!(bisections::cancel))
        .api(Need::Steer, routes!(bisections::resume))
        .api(Need::Read, routes!(explain::explain))
        .api(Need::Read, routes!(explain::flame_graph))
}

fn page_routes(table: Table) -> Table {
    let paths = [
        "/",
        "/builds",
        "/builds/{id}",
        "/builds/{id}/archives/{name}",
        "/trends",
        "/trends/{id}",
        "/bisections",
        "/bisections/{id}",
        "/flaky",
        "/usage",
    ];
    let add = |table: Table, path| table.page(path, get(pages::document));
    (paths.into_iter().fold(table, add))
        .page("/assets/{name}", get(pages::asset))
        .page("/metrics", get(metrics::scrape))
        .api(Need::Read, routes!(pages::timeline))
        .api(Need::Read, routes!(rights::view))
}

fn router(dispatcher: Dispatcher, access: Access) -> Router {
    page_routes(cause_routes(trend_routes(routes(Table::new(
        dispatcher, access,
    )))))
    .into_router()
    .fallback(problem::no_route)
    .layer(middleware::map_response(problem::as_json))
    .layer(middleware::from_fn(error_page::for_browsers))
    .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
}

/// Answers requests until `stop`.
pub async fn serve(
    listener: TcpListener,
    dispatcher: Dispatcher,
    access: Access,
    stop: CancellationToken,
) -> io::Result<()> {
    let (router, limits) = (router(dispatcher, access), Limits::of_process()?);
    connections::serve(listener, router, limits, stop).await;
    Ok(())
}
