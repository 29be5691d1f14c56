//! Public functions that take only a configuration, from which they choose the services.

use crate::config::redact::Redactor;
use crate::config::{Config, ConfigError};
use crate::reports::{self, Parsed, Window};
use crate::services;
use crate::stages::analysis::{self, Verdict};

/// Runs `analysis.checks` in order. It blocks while it reads the files.
pub fn analyse(config: &Config) -> Result<Verdict, ConfigError> {
    analysis::run(config, &services::checks(config))
}

/// Parses the output of the `run` entry at `entry` and adds it to perf.json.
///
/// `start` and `end` are in seconds since the epoch.
pub fn record(config: &Config, entry: &str, start: f64, end: f64) -> Result<Parsed, ConfigError> {
    let deployment = services::all().wanted(config).describe(config)?;
    let (window, redactor) = (Window { start, end }, Redactor::for_config(config));
    let results = reports::record_test(config, entry, window, None, &[], &redactor, &deployment);
    Ok(results?.into())
}
