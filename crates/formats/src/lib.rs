//! The file formats that perflane reads and writes.

pub mod duration;
mod error;
pub mod evergreen;
mod json;
pub mod junit;
pub mod metric;
pub mod names;
pub mod perf;
pub mod profile;
pub mod report;
pub mod results;
pub mod sheet;
#[cfg(test)]
#[path = "../../../tests/e2e/skip.rs"]
mod skip;
pub mod telemetry;
pub mod test_list;
pub mod text;
pub mod timings;
pub mod yaml;

pub use error::{Error, did_you_mean};
