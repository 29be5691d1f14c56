//! Runs one performance task on one cluster, stage by stage.

pub mod analysis;
mod archive;
mod atlas;
pub mod bootstrap;
pub mod by_hand;
pub mod cache;
mod cluster;
pub mod config;
mod context;
mod error;
mod ftdc;
mod homes;
mod hooks;
pub mod host;
pub mod library;
mod lines;
mod machines;
mod mongodb;
mod network_delays;
mod options;
mod outcome;
mod process;
pub mod provider;
pub mod redact;
pub mod results;
mod run;
mod shell;
mod stage;
mod system_setup;
mod task;
mod test_control;
#[cfg(test)]
mod testing;
mod transcript;
mod workload_setup;

pub use archive::pack;
pub use cluster::Cluster;
pub use context::{Context, Event, sweep};
pub use error::{Blame, Error, Result};
pub use options::TaskOptions;
pub use outcome::{FailedCheck, TaskOutcome, TestResult, TestStatus};
pub use provider::{Provider, check_hosts_file};
pub use shell::{Ran, Shell};
pub use stage::Stage;
