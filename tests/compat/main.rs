//! Programs written against a release keep working. `docs/compatibility.md` describes the checks.

mod commands;
mod items;
mod outputs;
mod release;
mod releases;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/rig.rs"]
mod rig;
mod routes;
mod shapes;
#[path = "../e2e/skip.rs"]
mod skip;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/support.rs"]
mod support;
mod surface;
