//! The analysis stage: judges a run by what it left in `reports/`, and writes `report.json`.

mod exit;
mod throughput;

use perflane_formats::report::{Check, Report, Status};
use regex::RegexSet;
use serde::Deserialize;

use crate::config::redact::Redactor;
use crate::config::{Config, ConfigError, write_file};
use crate::reports::evidence::{CheckKind, Evidence, ServiceChecks};

/// What the analysis found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// As written to `report.json`.
    pub report: Report,
    /// The checks that failed and are not quarantined. The stage passes if there are none.
    pub failed: Vec<Check>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Overwrite,
    #[serde(alias = "add")]
    Append,
}

/// Runs `analysis.checks` in order. It blocks while it reads the files.
pub(crate) fn run(config: &Config, services: &[ServiceChecks]) -> Result<Verdict, ConfigError> {
    let kinds: Vec<CheckKind> = config.read("analysis.checks")?;
    let quarantine = quarantine(config)?;
    let path = config
        .dir()
        .join(config.read::<String>("analysis.results_json.path")?);
    let appends = config.read::<Mode>("analysis.results_json.mode")? == Mode::Append;
    let mut results = if appends && path.exists() {
        Report::read(&path)?.results
    } else {
        Vec::new()
    };

    let (evidence, redactor) = (Evidence::gather(config)?, Redactor::for_config(config));
    for kind in kinds {
        let mut checks = match kind {
            CheckKind::Exit => exit::check(config, &evidence)?,
            CheckKind::YcsbThroughput => throughput::check(config, &evidence)?,
            _ => Vec::new(),
        };
        for service_checks in services {
            checks.extend(service_checks(kind, config, &evidence)?);
        }
        results.extend(checks.into_iter().map(|check| Check {
            log_raw: redactor.text(&check.log_raw),
            ..check
        }));
    }
    let counts =
        |check: &&Check| check.status == Status::Fail && !quarantine.is_match(&check.test_file);
    let failed: Vec<_> = results.iter().filter(counts).cloned().collect();
    let report = Report {
        failures: failed.len(),
        results,
    };
    write_file(&path, report.to_json().as_bytes())?;
    Ok(Verdict { report, failed })
}

fn quarantine(config: &Config) -> Result<RegexSet, ConfigError> {
    const PATH: &str = "analysis.rules.quarantined_rules";
    let patterns: Vec<String> = config.read_opt(PATH)?.unwrap_or_default();
    RegexSet::new(patterns.iter().map(|pattern| format!("^(?:{pattern})")))
        .map_err(|error| config.error(PATH, error))
}
