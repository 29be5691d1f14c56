//! Runs one performance task on one cluster, stage by stage.

pub mod bootstrap;
pub mod config;
mod error;
pub mod host;
pub mod library;
mod lines;
mod process;
pub mod redact;
pub mod results;

pub use error::{Blame, Error, Result};
