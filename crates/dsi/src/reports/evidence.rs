//! The files that a run left in its reports, as the checks of the analysis stage read them.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use perflane_formats::perf::PerfJson;
use perflane_formats::report::Check;
use perflane_formats::results::excerpt;
use serde::Deserialize;
use walkdir::WalkDir;

use super::{WINDOW_FILE, Window};
use crate::base::lines::for_each_line;
use crate::config::{Config, ConfigError};

/// An item of `analysis.checks`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckKind {
    Exit,
    Core,
    Log,
    DbCorrectness,
    Ftdc,
    YcsbThroughput,
}

/// Gives a service's entries of `report.json` for one of `analysis.checks`.
pub(crate) type ServiceChecks =
    fn(CheckKind, &Config, &Evidence) -> Result<Vec<Check>, ConfigError>;

/// What a run left behind.
pub(crate) struct Evidence {
    pub(crate) reports: PathBuf,
    /// Paths below `reports`, sorted, with `/` between their parts.
    pub(crate) files: Vec<String>,
    pub(crate) folders: Vec<String>,
    pub(crate) perf: Option<PerfJson>,
    pub(crate) windows: Windows,
}

impl Evidence {
    pub(crate) fn gather(config: &Config) -> Result<Self, ConfigError> {
        let reports = super::reports_dir(config)?;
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
        let perf_json = super::perf_json_path(config)?;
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

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The times at which a test was running. If none is known, all times count.
#[derive(Default)]
pub(crate) struct Windows(Vec<Window>);

impl Windows {
    pub(crate) fn new(mut spans: Vec<Window>) -> Self {
        spans.dedup_by(|a, b| (a.start, a.end) == (b.start, b.end));
        Self(spans)
    }

    pub(crate) fn contain(&self, epoch_ms: i64) -> bool {
        let seconds = epoch_ms as f64 / 1000.0;
        self.0.is_empty()
            || self
                .0
                .iter()
                .any(|span| (span.start..=span.end).contains(&seconds))
    }
}

/// A time for a message, to the second and in UTC.
pub(crate) fn clock(epoch_ms: i64) -> String {
    jiff::Timestamp::from_second(epoch_ms / 1000)
        .map_or_else(|_| format!("{epoch_ms} ms"), |time| time.to_string())
}

/// The last lines of a file that are not blank.
pub(crate) fn tail(path: &Path) -> std::io::Result<Vec<String>> {
    const LINES: usize = 20;
    let mut lines = VecDeque::new();
    for_each_line(path, |_, line| {
        if !line.trim().is_empty() {
            lines.push_back(excerpt(line));
            lines.drain(..lines.len().saturating_sub(LINES));
        }
    })?;
    Ok(lines.into())
}

/// What a check says when it found nothing to read: a failure, if it `applies` to the run.
pub(crate) fn nothing_to_check(name: &str, missing: &str, applies: bool) -> Vec<Check> {
    if !applies {
        tracing::info!("the check `{name}` does not apply to this run, which has {missing}");
    }
    let evidence = format!("The reports hold {missing}, so nothing could be checked.");
    Vec::from_iter(applies.then(|| Check::new(name, false, evidence)))
}
