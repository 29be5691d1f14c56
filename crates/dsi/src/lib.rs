//! Runs one performance task on one cluster, stage by stage.

mod error;
pub mod host;
mod process;

pub use error::{Blame, Error, Result};
