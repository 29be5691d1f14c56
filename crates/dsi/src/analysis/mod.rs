//! The analysis stage: judges a run by what it left in `reports/`, and writes `report.json`.

mod lag;
mod logs;
#[cfg(test)]
mod mongod_tests;
mod no_data;
mod outcomes;
mod resources;
mod rules;
#[cfg(test)]
mod tests;
mod throughput;

use std::path::{Path, PathBuf};

use perflane_formats::perf::PerfJson;
use perflane_formats::report::{Check, Report, Status};
use regex::RegexSet;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::config::{Config, ConfigError, write_file};
use crate::redact::Redactor;
use crate::results::{self, WINDOW_FILE, Window};

/// What the analysis found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// As written to `report.json`.
    pub report: Report,
    /// The checks that failed and are not quarantined. The stage passes if there are none.
    pub failed: Vec<Check>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Exit,
    Core,
    Log,
    DbCorrectness,
    Ftdc,
    YcsbThroughput,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Overwrite,
    #[serde(alias = "add")]
    Append,
}

/// Runs `analysis.checks` in order. It blocks while it reads the files.
pub fn run(config: &Config) -> Result<Verdict, ConfigError> {
    let kinds: Vec<Kind> = config.read("analysis.checks")?;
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
            Kind::Exit => outcomes::exit(config, &evidence)?,
            Kind::Core => outcomes::core(config, &evidence)?,
            Kind::DbCorrectness => outcomes::db_correctness(&evidence),
            Kind::Log => logs::check(config, &evidence)?,
            Kind::Ftdc => vec![resources::check(config, &evidence)?],
            Kind::YcsbThroughput => throughput::check(&evidence),
        };
        if checks.is_empty() {
            checks.extend(no_data::check(kind, config)?);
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

/// What a run left behind.
struct Evidence {
    reports: PathBuf,
    /// Paths below `reports`, sorted, with `/` between their parts.
    files: Vec<String>,
    folders: Vec<String>,
    perf: Option<PerfJson>,
    windows: Windows,
}

impl Evidence {
    fn gather(config: &Config) -> Result<Self, ConfigError> {
        let reports = results::reports_dir(config)?;
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for entry in WalkDir::new(&reports).min_depth(1).sort_by_file_name() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(_) if !reports.exists() => break,
                Err(error) => {
                    return Err(perflane_formats::Error::new(reports.display(), error).into());
                }
            };
            let name = entry
                .path()
                .strip_prefix(&reports)
                .unwrap_or(entry.path())
                .to_string_lossy()
                .into_owned();
            if entry.file_type().is_dir() {
                &mut folders
            } else {
                &mut files
            }
            .push(name);
        }
        let perf_json = results::perf_json_path(config)?;
        let perf = perf_json
            .exists()
            .then(|| PerfJson::read(&perf_json))
            .transpose()?;
        let mut spans: Vec<_> = perf
            .iter()
            .flat_map(|perf| &perf.results)
            .map(|entry| Window {
                start: entry.start,
                end: entry.end,
            })
            .collect();
        spans.extend(
            files
                .iter()
                .filter(|name| base_name(name) == WINDOW_FILE)
                .filter_map(|name| read_window(&reports.join(name))),
        );
        Ok(Self {
            reports,
            files,
            folders,
            perf,
            windows: Windows::new(spans),
        })
    }
}

fn read_window(path: &Path) -> Option<Window> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The times at which a test was running. If none is known, all times count.
#[derive(Default)]
struct Windows(Vec<Window>);

impl Windows {
    fn new(mut spans: Vec<Window>) -> Self {
        spans.dedup_by(|a, b| (a.start, a.end) == (b.start, b.end));
        Self(spans)
    }

    fn contain(&self, epoch_ms: i64) -> bool {
        let seconds = epoch_ms as f64 / 1000.0;
        self.0.is_empty()
            || self
                .0
                .iter()
                .any(|span| (span.start..=span.end).contains(&seconds))
    }
}

/// A time for a message, to the second and in UTC.
fn clock(epoch_ms: i64) -> String {
    jiff::Timestamp::from_second(epoch_ms / 1000)
        .map_or_else(|_| format!("{epoch_ms} ms"), |time| time.to_string())
}
