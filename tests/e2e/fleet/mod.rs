//! Builds from submission to results: in one process, and on RabbitMQ and Redis.

mod api;
mod bad_input;
mod check;
mod files;
mod hosts;
mod lanes;
mod live_logs;
mod mongodb;
mod reports;
mod run;
mod suites;
mod workers;

use crate::rig::ONE_LANE;

/// Short enough to wait out, and long enough for a live worker on a loaded machine.
const QUICK_LOCKS: &str = "lanes: [{name: main}]\nworkers: {lock_ttl: 4s}";
